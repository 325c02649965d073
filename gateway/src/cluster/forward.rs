//! Passes a request, or a whole WebSocket, to another gateway.

use std::sync::Arc;

use axum::body::{Body, HttpBody};
use axum::extract::Request;
use axum::http::StatusCode;
use axum::http::header::HOST;
use axum::http::request::Parts;
use axum::response::Response;
use futures_util::{StreamExt, stream};
use hyper::upgrade::OnUpgrade;
use hyper_util::rt::TokioIo;
use parking_lot::Mutex;
use remote_llm_protocol::{Failure, FailureKind};
use tokio_util::sync::CancellationToken;

use super::{Cluster, FORWARDED_HEADER};

/// A request that stays whole until a gateway has begun to read it.
pub struct Forwardable {
    parts: Parts,
    body: Arc<Mutex<Option<Body>>>,
    has_body: bool,
}

impl Forwardable {
    pub fn new(parts: Parts, body: Body) -> Self {
        Self { parts, has_body: !body.is_end_stream(), body: Arc::new(Mutex::new(Some(body))) }
    }

    pub fn into_request(self) -> Request {
        Request::from_parts(self.parts, self.body.lock().take().unwrap_or_default())
    }

    /// `None` if the gateway did not get the request, which can then go to another.
    pub async fn send(
        &mut self,
        cluster: &Cluster,
        stopped: &CancellationToken,
        node: String,
        url: &str,
    ) -> Result<Option<Response>, Failure> {
        let target = self.parts.uri.path_and_query().map_or("/", |target| target.as_str());
        let mut headers = self.parts.headers.clone();
        headers.remove(HOST);
        let mut request =
            cluster.client.request(self.parts.method.clone(), format!("{url}{target}"));
        if self.has_body {
            let body = self.body.clone();
            let taken = async move { body.lock().take().unwrap_or_default().into_data_stream() };
            request = request.body(reqwest::Body::wrap_stream(stream::once(taken).flatten()));
        }
        // A gateway that hangs closes no connection, but it loses its lease.
        let mut live = cluster.live.subscribe();
        let mut lapsed = Box::pin(async move {
            while live.changed().await.is_ok() && live.borrow().iter().any(|it| it.name == node) {}
        });
        let sent = tokio::select! {
            sent = request.headers(headers).header(FORWARDED_HEADER, "1").send() => sent.map_err(Some),
            () = &mut lapsed => Err(None),
        };
        let response = match sent {
            Ok(response) => response,
            Err(error) if error.as_ref().is_some_and(reqwest::Error::is_connect) => {
                return Ok(None);
            }
            Err(_) if self.parts.method.is_safe() => return Ok(None),
            Err(_) => {
                let message = "the gateway that has this session stopped answering";
                return Err(Failure::new(FailureKind::Unavailable, message).hint("try again"));
            }
        };
        let upgrade = self.parts.extensions.remove::<OnUpgrade>();
        let Some(ours) = upgrade.filter(|_| response.status() == StatusCode::SWITCHING_PROTOCOLS)
        else {
            return Ok(Some(Response::from(response).map(Body::new)));
        };

        let mut accepted = Response::new(Body::empty());
        (*accepted.status_mut(), *accepted.headers_mut()) =
            (response.status(), response.headers().clone());
        let stopped = stopped.clone();
        tokio::spawn(async move {
            let (Ok(ours), Ok(mut theirs)) = tokio::join!(ours, response.upgrade()) else { return };
            let mut ours = TokioIo::new(ours);
            tokio::select! {
                _ = tokio::io::copy_bidirectional(&mut ours, &mut theirs) => {}
                () = lapsed => {}
                () = stopped.cancelled() => {}
            }
        });
        Ok(Some(accepted))
    }
}
