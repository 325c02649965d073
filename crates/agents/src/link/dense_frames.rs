//! Keeps frames that would cost too much to parse out of the server.

use remote_llm_protocol::density;
use remote_llm_protocol::rpc::{self, Frame};
use serde::{Deserialize, Serialize};
use serde_json::json;

/// What an update keeps, so that its tool call is still shown and still ends.
#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
struct UpdateSummary {
    session_update: String,
    tool_call_id: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    title: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    kind: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    status: Option<String>,
}

/// Gives an ACP frame as it is, or else what may stand in for it. One dense tool result thus does
/// not end a turn, and nobody waits for an answer in vain.
pub fn thin(text: String) -> Option<String> {
    #[derive(Deserialize)]
    struct Notification {
        update: UpdateSummary,
    }
    let Err(failure) = density::check(&text) else { return Some(text) };
    Some(match Frame::parse(&text).ok()? {
        Frame::Response { id, .. } => rpc::error_response(&id, &failure.into()),
        // Its receiver refuses it for the missing parameters.
        Frame::Request { id, method, .. } => rpc::request(&id, &method, &()),
        Frame::Notification { method, params } => {
            let mut update = json!(rpc::decode::<Notification>(params).ok()?.update);
            let text = format!("The details are left out, as {}.", failure.message);
            update["content"] =
                json!([{"type": "content", "content": {"type": "text", "text": text}}]);
            rpc::notification(&method, &json!({ "update": update }))
        }
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    fn dense() -> Vec<u8> {
        vec![0; 100_000]
    }

    #[test]
    fn a_dense_request_or_response_keeps_its_id() {
        let request = thin(rpc::request(&7, "ask", &dense())).unwrap();
        assert_eq!(request, rpc::request(&7, "ask", &()));
        let response = thin(rpc::response(&json!(7), &dense())).unwrap();
        assert!(matches!(Frame::parse(&response), Ok(Frame::Response { id, result: Err(error) })
            if id == 7 && error.message.contains("JSON values")));
    }
}
