//! Carries one TCP connection on a channel.

use bytes::{BufMut, BytesMut};
use futures_util::{SinkExt, StreamExt};
use remote_llm_protocol::Failure;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;
use tokio_util::sync::CancellationToken;

use crate::{Channel, Message};

/// With its header, a message then fits one frame of the multiplexer.
const READ_BYTES: usize = 63 << 10;

/// Returns when both directions have ended. Gives the reason if the other end has named one.
pub async fn splice(channel: Channel, socket: TcpStream) -> Option<Failure> {
    let _ = socket.set_nodelay(true);
    let mut socket = ResetUnlessEnded { socket, has_ended: false };
    let (mut reader, mut writer) = socket.socket.split();
    let (mut outgoing, mut incoming) = channel.0.split();
    let (mut failure, is_all_received) = (None, CancellationToken::new());
    let send = async {
        let mut buffer = BytesMut::with_capacity(READ_BYTES);
        loop {
            let read = reader.read_buf(&mut (&mut buffer).limit(READ_BYTES)).await;
            let message = match read {
                Ok(0) => Message::End,
                Ok(_) => Message::Data(buffer.split().freeze()),
                Err(_) => return false,
            };
            let is_last = message == Message::End;
            // After a failure, what the other end said last is still to be read.
            if outgoing.send(message).await.is_err() || is_last {
                is_all_received.cancelled().await;
                return true;
            }
            buffer.reserve(READ_BYTES);
        }
    };
    // It goes on after `End`, to notice a channel that closes while this end is silent.
    let receive = async {
        loop {
            match incoming.next().await {
                Some(Ok(Message::Data(bytes))) if writer.write_all(&bytes).await.is_ok() => {}
                Some(Ok(Message::End)) if writer.shutdown().await.is_ok() => {
                    is_all_received.cancel();
                }
                Some(Ok(Message::Failed(reason))) => failure = Some(reason),
                _ => return is_all_received.is_cancelled(),
            }
        }
    };
    socket.has_ended = tokio::select! {
        has_ended = send => has_ended,
        has_ended = receive => has_ended,
    };
    failure
}

/// A download that was cut must not look like one that has ended.
struct ResetUnlessEnded {
    socket: TcpStream,
    has_ended: bool,
}

impl Drop for ResetUnlessEnded {
    fn drop(&mut self) {
        if !self.has_ended {
            let _ = self.socket.set_zero_linger();
        }
    }
}
