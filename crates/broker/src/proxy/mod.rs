//! Commands' connections, through the HTTP proxy or `intercepted`. TLS is never opened, so a command
//! checks certificates itself.

mod address;
mod destination;
pub(crate) mod intercepted;
mod names;
mod own;
mod permission;
mod posting;

use std::io;
use std::sync::Arc;

use axum::body::Body;
use axum::response::IntoResponse;
use http::{HeaderMap, HeaderValue, Method, Request, Response, StatusCode, Uri, header};
use hyper_util::rt::TokioIo;
use remote_llm_protocol::Failure;
use tokio::sync::OwnedSemaphorePermit;
use tokio_util::sync::CancellationToken;
use tower::BoxError;
use url::Host;

use self::destination::RequestedHost;
use self::permission::{is_refusal, listed, permit};
use crate::gate::Gate;
use crate::outbound::Stream;

/// Keeps a connection's place under the cap for as long as any of its tasks runs.
#[derive(Clone)]
pub(crate) struct GateConnection {
    pub stop: CancellationToken,
    pub place: Arc<OwnedSemaphorePermit>,
}

impl GateConnection {
    /// Runs `work` until it ends or the gate stops serving. Its errors are those of a peer that
    /// went away, which the other peer learns from the closed socket.
    pub fn spawn(&self, work: impl Future + Send + 'static) {
        let Self { stop, place } = self.clone();
        tokio::spawn(async move {
            stop.run_until_cancelled(work).await;
            drop(place);
        });
    }
}

pub(crate) async fn handle(
    gate: &Gate,
    request: Request<Body>,
    connection: &GateConnection,
) -> Response<Body> {
    let Some((host, port)) = target(request.method(), request.uri()) else {
        let text = "this proxy takes CONNECT HOST:PORT, and requests for http:// URLs\n";
        return (StatusCode::BAD_REQUEST, text).into_response();
    };
    let served = match connect(gate, &host, port).await {
        Ok(stream) if request.method() == Method::CONNECT => {
            Ok(tunnel(request, stream, connection))
        }
        Ok(stream) => forward(request, stream, connection)
            .await
            .map_err(|error| Failure::because(format!("no answer from {host}"), &*error)),
        Err(failure) => Err(failure),
    };
    record(gate, &host, served).unwrap_or_else(|failure| {
        let status =
            if is_refusal(&failure) { StatusCode::FORBIDDEN } else { StatusCode::BAD_GATEWAY };
        (status, format!("remote-llm: {failure}\n")).into_response()
    })
}

/// Counts a connection, and tells the user why it was not made: few programs show a proxy's reasons.
fn record<T>(gate: &Gate, host: &Host, served: Result<T, Failure>) -> Result<T, Failure> {
    let outcome = match &served {
        Ok(_) => "allowed",
        Err(failure) => {
            match gate.latest_turn() {
                Some(turn) => turn.notice_host(host, format!("Network: {failure}")),
                None => tracing::info!(cause = failure.message, "a connection was not made"),
            }
            if is_refusal(failure) { "refused" } else { "failed" }
        }
    };
    gate.0.broker.metrics.connections.with_label_values(&[outcome]).inc();
    served
}

fn target(method: &Method, uri: &Uri) -> Option<(Host, u16)> {
    let port = match (method, uri.scheme_str()) {
        (&Method::CONNECT, None) => uri.port_u16()?,
        (_, Some("http")) if method != Method::CONNECT => uri.port_u16().unwrap_or(80),
        _ => return None,
    };
    Some((parse_host(uri.host()?)?, port))
}

/// Every spelling of an address, such as `0x7f.1`, becomes that address.
fn parse_host(name: &str) -> Option<Host> {
    let name = name.trim_end_matches('.');
    let plain = |byte: u8| byte.is_ascii_alphanumeric() || b"-_.[:]".contains(&byte);
    (name.len() <= 253 && name.bytes().all(plain)).then_some(Host::parse(name).ok()?)
}

async fn connect(gate: &Gate, host: &Host, port: u16) -> Result<Box<dyn Stream>, Failure> {
    if let Some(sandbox) = gate.0.sandbox.get().and_then(|sandbox| sandbox.upgrade())
        && let Some(inside) = own::connect_inside(&sandbox, host, port).await
    {
        return Ok(Box::new(inside?));
    }
    let broker = &gate.0.broker;
    let settings = broker.store.settings().await?;
    RequestedHost { host, port, listed: listed(gate, &settings) }
        .check(&broker.outbound, &settings)?;
    permit(gate, &settings, host, port).await?;
    // The outbound proxy may have changed while the user thought about the question. From here on
    // it must not, or a name that was meant for the proxy would be reached unchecked.
    let settings = broker.store.settings().await?;
    let wanted = RequestedHost { host, port, listed: listed(gate, &settings) };
    wanted.connect(&broker.outbound, &settings).await
}

fn tunnel(
    request: Request<Body>,
    stream: Box<dyn Stream>,
    connection: &GateConnection,
) -> Response<Body> {
    connection.spawn(async move {
        let command = hyper::upgrade::on(request).await.map_err(io::Error::other)?;
        carry(TokioIo::new(command), stream).await
    });
    Response::new(Body::empty())
}

async fn carry(mut command: impl Stream, mut host: Box<dyn Stream>) -> io::Result<()> {
    let (up, down) = (16 << 10, 64 << 10);
    tokio::io::copy_bidirectional_with_sizes(&mut command, &mut host, up, down).await.map(drop)
}

async fn forward(
    mut request: Request<Body>,
    stream: Box<dyn Stream>,
    connection: &GateConnection,
) -> Result<Response<Body>, BoxError> {
    let uri = request.uri().clone();
    let authority = uri.authority().and_then(|it| it.as_str().rsplit('@').next());
    remove_hop_headers(request.headers_mut());
    // Another `Host` would reach another site at the allowed one's address.
    request
        .headers_mut()
        .insert(header::HOST, HeaderValue::try_from(authority.unwrap_or_default())?);
    *request.uri_mut() = uri.path_and_query().map_or("/", |path| path.as_str()).parse()?;
    let (mut sender, driver) = hyper::client::conn::http1::handshake(TokioIo::new(stream)).await?;
    connection.spawn(driver);
    let mut response = sender.send_request(request).await?.map(Body::new);
    remove_hop_headers(response.headers_mut());
    Ok(response)
}

fn remove_hop_headers(headers: &mut HeaderMap) {
    let named = headers.get_all(header::CONNECTION).iter().filter_map(|value| value.to_str().ok());
    let named = named.collect::<Vec<_>>().join(",");
    let usual = "connection,keep-alive,proxy-connection,proxy-authorization,te,upgrade";
    for name in named.split(',').chain(usual.split(',')) {
        headers.remove(name.trim());
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_target_has_one_spelling() {
        for (method, uri, expected) in [
            (Method::CONNECT, "Registry.TEST.:443", Some("registry.test:443")),
            (Method::CONNECT, "0x7f.1:22", Some("127.0.0.1:22")),
            (Method::CONNECT, "2130706433:22", Some("127.0.0.1:22")),
            (Method::CONNECT, "[0::1]:22", Some("[::1]:22")),
            (Method::CONNECT, "registry.test", None),
            (Method::GET, "http://good.test@other.test/a", Some("other.test:80")),
            (Method::GET, "http://*.test/", None),
            (Method::GET, "https://registry.test/", None),
        ] {
            let found = target(&method, &uri.parse().unwrap());
            assert_eq!(found.map(|(host, port)| format!("{host}:{port}")).as_deref(), expected);
        }
    }
}
