//! Carries frames between a [`AgentLink`] and an agent's pipes or WebSocket.

use std::time::Duration;

use futures_util::{SinkExt, StreamExt, TryStreamExt};
use remote_llm_protocol::{Failure, MAX_FRAME_BYTES, Secret};
use remote_llm_sandbox::Sandbox;
use tokio::io::{AsyncBufReadExt, AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt, BufReader};
use tokio_tungstenite::tungstenite::protocol::WebSocketConfig;
use tokio_tungstenite::tungstenite::{ClientRequestBuilder, Error, Message};

use super::output_tail::OutputTail;
use crate::link::too_long;
use crate::{AgentLink, FrameSender};

const READ_BYTES: usize = 64 << 10;

pub enum Transport {
    Standard,
    WebSocket { sandbox: Sandbox, port: u16, path: String, secret: Secret },
}

/// Returns when the agent closes its output.
pub async fn over_pipes(
    link: &mut AgentLink,
    mut input: impl AsyncWrite + Unpin,
    output: impl AsyncRead + Unpin,
    tail: &OutputTail,
) -> Result<(), Failure> {
    let sender = link.sender();
    let write = async {
        while let Ok(frame) = link.next().await {
            // Outside a string a line break is only white space, and inside one it is escaped.
            let line = frame.replace(['\n', '\r'], " ") + "\n";
            // If the agent is gone, the end of its output says so.
            let _ = input.write_all(line.as_bytes()).await;
        }
    };
    tokio::select! {
        ended = read_lines(output, &sender, tail) => ended,
        () = write => Ok(()),
    }
}

/// Waits for the agent to listen, and returns when it closes the socket.
pub async fn over_websocket(
    link: &mut AgentLink,
    sandbox: Sandbox,
    port: u16,
    path: &str,
    secret: &Secret,
) -> Result<(), Failure> {
    let stream = loop {
        match sandbox.connect(port).await {
            Ok(stream) => break stream,
            Err(_) => tokio::time::sleep(Duration::from_millis(10)).await,
        }
    };
    drop(sandbox);
    let cannot_open = |error: &(dyn std::error::Error + 'static)| {
        Failure::because("cannot open the agent's WebSocket", error)
    };
    let address = format!("ws://127.0.0.1:{port}{path}").parse::<http::Uri>();
    let request = ClientRequestBuilder::new(address.map_err(|error| cannot_open(&error))?)
        .with_header("Authorization", format!("Bearer {}", secret.expose()));
    let limits = WebSocketConfig::default()
        .read_buffer_size(READ_BYTES)
        .max_frame_size(Some(MAX_FRAME_BYTES))
        .max_message_size(Some(MAX_FRAME_BYTES));
    let opened = tokio_tungstenite::client_async_with_config(request, stream, Some(limits)).await;
    let (mut outgoing, mut incoming) = opened.map_err(|error| cannot_open(&error))?.0.split();

    let sender = link.sender();
    let read = async {
        loop {
            match incoming.try_next().await {
                Ok(Some(Message::Text(text))) => sender.send(text.as_str().to_owned()).await?,
                Ok(Some(_)) => {}
                Err(Error::Capacity(_)) => return Err(too_long()),
                Ok(None) | Err(_) => return Ok(()),
            }
        }
    };
    let write = async {
        while let Ok(frame) = link.next().await {
            // If the agent is gone, the end of its messages says so.
            let _ = outgoing.send(Message::text(frame)).await;
        }
    };
    tokio::select! {
        ended = read => ended,
        () = write => Ok(()),
    }
}

async fn read_lines(
    output: impl AsyncRead + Unpin,
    sender: &FrameSender,
    tail: &OutputTail,
) -> Result<(), Failure> {
    let mut output = BufReader::with_capacity(READ_BYTES, output);
    loop {
        let mut line = Vec::new();
        let mut bounded = (&mut output).take(MAX_FRAME_BYTES as u64 + 1);
        match bounded.read_until(b'\n', &mut line).await {
            Ok(0) | Err(_) => return Ok(()),
            Ok(length) if length > MAX_FRAME_BYTES && !line.ends_with(b"\n") => {
                return Err(too_long());
            }
            Ok(_) => {}
        }
        match frame_in(line) {
            Ok(frame) => sender.send(frame).await?,
            Err(line) => tail.add(&line),
        }
    }
}

/// Judges by the line's two ends, since the gateway parses each frame anyway.
fn frame_in(mut line: Vec<u8>) -> Result<String, Vec<u8>> {
    // A sequence that sets the terminal's title or colour has no line break of its own.
    let start = match line.first() {
        Some(0x1b) => memchr::memchr(b'{', &line).unwrap_or_default(),
        _ => line.len() - line.trim_ascii_start().len(),
    };
    let end = line.trim_ascii_end().len();
    if line.get(start) != Some(&b'{') || line[end - 1] != b'}' {
        return Err(line);
    }
    line.truncate(end);
    line.drain(..start);
    Ok(String::from_utf8(line)
        .unwrap_or_else(|error| String::from_utf8_lossy(error.as_bytes()).into_owned()))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_line_that_holds_an_object_is_a_frame() {
        for tail in ["\n", "  \r\n", "42\n", "Welcome {user}\n", "\x1b[2J\n", "{ cut", "[{}]\n"] {
            assert_eq!(frame_in(tail.into()), Err(tail.into()));
        }
        for line in ["{}", " {}\r\n", "\x1b]0;title\x07{}\n"] {
            assert_eq!(frame_in(line.into()).unwrap(), "{}");
        }
    }

    #[tokio::test]
    async fn a_frame_that_is_split_inside_a_character_arrives_whole() {
        let (mut ours, theirs) = AgentLink::pair();
        let frame = format!("{{\"a\":\"{}\"}}", "é".repeat(40_000));
        let (first, rest) = frame.as_bytes().split_at(7);
        read_lines(AsyncReadExt::chain(first, rest), &theirs.sender(), &OutputTail::default())
            .await
            .unwrap();
        assert_eq!(ours.next().await.unwrap(), frame);
    }
}
