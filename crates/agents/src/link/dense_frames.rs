//! Keeps frames that would cost too much to parse out of the server.

use std::io::{self, Cursor};

use futures_util::StreamExt;
use remote_llm_protocol::rpc::{self, Frame};
use remote_llm_protocol::{MAX_FRAME_BYTES, density};
use serde::{Deserialize, Serialize};
use serde_json::json;
use tokio::io::AsyncRead;
use tokio_util::codec::{FramedRead, LinesCodec};
use tokio_util::io::StreamReader;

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

/// For a library that reads JSON by lines with no limit. A line that is too long or too dense is
/// an error of the stream.
pub fn checked_lines(input: impl AsyncRead + Send + Unpin) -> impl AsyncRead + Send + Unpin {
    let lines = FramedRead::new(input, LinesCodec::new_with_max_length(MAX_FRAME_BYTES));
    StreamReader::new(lines.map(|line| {
        let line = line.map_err(io::Error::other)?;
        density::check(&line).map_err(io::Error::other)?;
        io::Result::Ok(Cursor::new(line + "\n"))
    }))
}

#[cfg(test)]
mod tests {
    use tokio::io::AsyncReadExt;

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

    #[tokio::test]
    async fn reading_stops_at_a_dense_or_endless_line() {
        let dense = format!("{}\n", json!(dense()));
        let inputs: [Box<dyn AsyncRead + Send + Unpin>; 2] =
            [Box::new(dense.as_bytes()), Box::new(tokio::io::repeat(b' '))];
        for input in inputs {
            let (mut lines, mut read) = (checked_lines(b"{}\n".chain(input)), Vec::new());
            assert!(lines.read_to_end(&mut read).await.is_err());
            assert_eq!(read, b"{}\n");
        }
    }
}
