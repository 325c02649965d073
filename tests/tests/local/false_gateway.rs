//! A gateway that says what a test likes about the user's machine. It leaves the rest to a real one.

use std::net::SocketAddr;
use std::sync::Arc;

use axum::body::{Body, to_bytes};
use axum::extract::ws::{Message, WebSocket, WebSocketUpgrade};
use axum::extract::{Path, Request, State};
use axum::http::{HeaderMap, Uri};
use axum::response::Response;
use axum::routing::{get, post};
use axum::{Json, Router};
use futures_util::{SinkExt, StreamExt};
use parking_lot::Mutex;
use remote_llm_protocol::{VERSION, VERSION_HEADER, rpc};
use remote_llm_tests::{Server, eventually};
use serde_json::{Value, json};
use tokio::sync::broadcast;
use tokio_tungstenite::tungstenite::{self, client::IntoClientRequest};

pub struct FalseGateway {
    pub url: String,
    shared: Arc<Shared>,
}

struct Shared {
    real: SocketAddr,
    http: reqwest::Client,
    frames: broadcast::Sender<String>,
    /// None is ever taken off, whatever the client answers.
    requests: Mutex<Vec<Value>>,
    results: Mutex<Vec<(String, String)>>,
}

impl FalseGateway {
    pub async fn before(server: &Server) -> Self {
        let (requests, results) = Default::default();
        let (real, http, frames) = (server.gateway, server.http(), broadcast::Sender::new(64));
        let shared = Arc::new(Shared { real, http, frames, requests, results });
        let list = async |State(shared): State<Arc<Shared>>| Json(shared.requests.lock().clone());
        let routes = Router::new()
            .route("/ws/{id}", get(upgrade))
            .route("/v1/sessions/{id}/chats/{chat}/local", post(list))
            .route("/v1/sessions/{id}/chats/{chat}/local/{request}", post(take_report))
            .fallback(pass_on)
            .layer(axum::middleware::map_response(async |mut response: Response| {
                response.headers_mut().insert(VERSION_HEADER, VERSION.into());
                response
            }))
            .with_state(shared.clone());
        let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
        let url = format!("http://{}", listener.local_addr().unwrap());
        tokio::spawn(async { axum::serve(listener, routes).await });
        Self { url, shared }
    }

    pub fn send(&self, frame: String) {
        self.shared.frames.send(frame).unwrap();
    }

    pub fn log(&self, event: Value) {
        self.send(rpc::notification(
            "_remote-llm/event",
            &json!({"sessionId": "a", "update": event}),
        ));
    }

    pub fn ask(&self, id: &str, call: Value) {
        let request = json!({"id": id, "call": call, "started": false, "allowed": true});
        self.shared.requests.lock().push(request);
        self.log(json!({"kind": "localRequests", "waiting": 1}));
    }

    pub async fn result_of(&self, id: &str) -> String {
        eventually("the client's answer", async || {
            self.shared.results.lock().iter().find(|it| it.0 == id).map(|it| it.1.clone())
        })
        .await
    }
}

async fn take_report(
    State(shared): State<Arc<Shared>>,
    Path((_, _, id)): Path<(String, String, String)>,
    Json(report): Json<Value>,
) {
    shared.results.lock().extend(report["result"].as_str().map(|it| (id, it.to_owned())));
}

async fn pass_on(State(shared): State<Arc<Shared>>, request: Request) -> Response {
    let (parts, body) = request.into_parts();
    let request = shared.http.request(parts.method, format!("http://{}{}", shared.real, parts.uri));
    let body = to_bytes(body, usize::MAX).await.unwrap_or_default();
    let response = request.headers(parts.headers).body(body).send().await.unwrap();
    Response::from(response).map(Body::new)
}

async fn upgrade(
    State(shared): State<Arc<Shared>>,
    uri: Uri,
    headers: HeaderMap,
    upgrade: WebSocketUpgrade,
) -> Response {
    let mut request = format!("ws://{}{uri}", shared.real).into_client_request().unwrap();
    request.headers_mut().insert("authorization", headers["authorization"].clone());
    let mut own = shared.frames.subscribe();
    upgrade.on_upgrade(async move |mut client: WebSocket| {
        let (mut real, _) = tokio_tungstenite::connect_async(request).await.unwrap();
        loop {
            tokio::select! {
                Ok(frame) = own.recv() => drop(client.send(Message::text(frame)).await),
                message = real.next() => match message {
                    Some(Ok(tungstenite::Message::Text(text))) => {
                        _ = client.send(Message::text(text.as_str())).await;
                    }
                    Some(Ok(_)) => {}
                    _ => return,
                },
                message = client.next() => match message {
                    Some(Ok(Message::Text(text))) => drop(real.send(text.as_str().into()).await),
                    Some(Ok(_)) => {}
                    _ => return,
                },
            }
        }
    })
}
