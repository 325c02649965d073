//! Nothing is lost with a connection, a client or the server.

mod backup;
mod cancelling;
mod clients;
mod full_disks;
mod links;
mod lost_copies;
mod permissions;
mod real_agents;
mod restarts;
mod uploads;

use std::ops::RangeInclusive;

use remote_llm_protocol::extension::META_KEY;
use remote_llm_tests::{AcpClient, World};
use serde_json::{Value, json};

/// Sends a prompt with a turn id to the chat `talk`, and gives the request's id.
async fn start_turn(client: &mut AcpClient, turn: &str, steps: &[&str]) -> u64 {
    let prompt = json!([{"type": "text", "text": steps.join("\n")}]);
    let params =
        json!({"sessionId": "talk", "prompt": prompt, "_meta": {META_KEY: {"turn": turn}}});
    client.start("session/prompt", params).await
}

fn last_event(client: &AcpClient) -> u64 {
    let numbers = client.frames.iter().map(|frame| &frame["params"]["_meta"][META_KEY]["event"]);
    numbers.filter_map(Value::as_u64).max().unwrap_or(0)
}

/// What the step `count` says.
fn chunks(numbers: RangeInclusive<u32>) -> String {
    numbers.map(|number| format!("chunk {number}\n")).collect()
}
