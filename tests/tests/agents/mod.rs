//! Agents that are programs of their own: a scripted one for faults, and the real ones.

pub mod doctor;
pub mod live;
mod profiles;
pub mod real;
mod streams;

use remote_llm_tests::{AcpClient, Server};
use serde_json::Value;

/// `ours` is an `OpenChat`. Gives the chat's id too.
async fn open_chat(server: &Server, token: &str, ours: Value) -> (AcpClient, String) {
    let mut client = AcpClient::connect(server, token, "session").await;
    client.initialize().await;
    let chat = client.new_chat(ours).await;
    (client, chat)
}
