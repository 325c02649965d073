//! Lets the scenarios script the mock provider and break the link to the gateway.

use std::net::SocketAddr;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use axum::extract::State;
use axum::routing::post;
use axum::{Json, Router};
use remote_llm_tests::{Hold, Relay, Reply, Server};
use serde_json::Value;
use tokio::net::TcpListener;

pub struct Parts {
    server: Server,
    relay: Relay,
    /// Those in the queued replies that have not been released.
    holds: Mutex<Vec<Hold>>,
}

type Rig = Arc<Parts>;

pub async fn serve(server: Server, relay: Relay) -> (SocketAddr, Rig) {
    let rig = Arc::new(Parts { server, relay, holds: Mutex::default() });
    let routes = Router::new()
        .route("/reply", post(reply))
        .route("/refusal", post(refusal))
        .route("/release", post(release))
        .route("/last-request", post(last_request))
        .route("/link-down", post(link_down))
        .with_state(rig.clone());
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let address = listener.local_addr().unwrap();
    tokio::spawn(axum::serve(listener, routes).into_future());
    (address, rig)
}

async fn reply(State(rig): State<Rig>, Json(parts): Json<Vec<Value>>) -> Json<()> {
    let add = |reply: Reply, part: Value| match part {
        Value::String(text) => reply.text(text),
        Value::Number(time) => reply.pause(Duration::from_millis(time.as_u64().unwrap())),
        Value::Null => {
            let hold = Hold::new();
            rig.holds.lock().unwrap().push(hold.clone());
            reply.hold(&hold)
        }
        _ => match part["tool"].as_str() {
            Some(tool) => reply.tool_call(tool, part["arguments"].clone()),
            None => reply.reasoning(part["reasoning"].as_str().unwrap()),
        },
    };
    rig.server.provider.push(parts.into_iter().fold(Reply::new(), add));
    Json(())
}

async fn refusal(State(rig): State<Rig>, Json(status): Json<u16>) -> Json<()> {
    rig.server.provider.push(Reply::error(status, "overloaded").header("retry-after", "0"));
    Json(())
}

async fn release(State(rig): State<Rig>) -> Json<()> {
    rig.holds.lock().unwrap().remove(0).release();
    Json(())
}

async fn last_request(State(rig): State<Rig>) -> Json<Option<Value>> {
    Json(rig.server.provider.requests().pop().map(|request| request.body))
}

async fn link_down(State(rig): State<Rig>, Json(down): Json<bool>) -> Json<()> {
    rig.relay.set_down(down);
    Json(())
}
