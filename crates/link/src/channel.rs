//! Messages on one stream of the multiplexer. Each has a length, a byte for its form, and a body.
//!
//! A stream is never half closed. Its end is a message, so that an end cannot be mistaken for a
//! lost link, and so that dropping a channel always tells the other side.

use std::io;
use std::pin::Pin;
use std::task::{Context, Poll, ready};

use bytes::{Buf, BufMut, BytesMut};
use futures_util::{SinkExt, StreamExt};
use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};
use tokio_util::codec::{Decoder, Encoder, Framed};

use crate::Message;

/// Fits the longest command that a sandbox takes.
const MAX_MESSAGE_BYTES: usize = 256 << 10;
const JSON: u8 = 0;
const DATA: u8 = 1;
const ERROR_DATA: u8 = 2;

pub struct Channel(pub(crate) Framed<Adapted<yamux::Stream>, Codec>);

impl Channel {
    pub(crate) fn new(stream: yamux::Stream) -> Self {
        Self(Framed::new(Adapted(stream), Codec))
    }

    /// Waits while the other end is behind.
    pub async fn send(&mut self, message: Message) -> io::Result<()> {
        self.0.send(message).await
    }

    /// `None` once the channel is closed, lost or misused. Cancel-safe.
    pub async fn next(&mut self) -> Option<Message> {
        self.0.next().await?.ok()
    }
}

pub(crate) struct Codec;

impl Encoder<Message> for Codec {
    type Error = io::Error;

    fn encode(&mut self, message: Message, buffer: &mut BytesMut) -> io::Result<()> {
        let (form, body) = match message {
            Message::Data(bytes) => (DATA, bytes),
            Message::ErrorData(bytes) => (ERROR_DATA, bytes),
            other => (JSON, serde_json::to_vec(&other)?.into()),
        };
        buffer.put_u32(checked(body.len())? as u32);
        buffer.put_u8(form);
        buffer.put(body);
        Ok(())
    }
}

impl Decoder for Codec {
    type Item = Message;
    type Error = io::Error;

    fn decode(&mut self, buffer: &mut BytesMut) -> io::Result<Option<Message>> {
        let Some(&[a, b, c, d, form]) = buffer.first_chunk() else { return Ok(None) };
        let length = checked(u32::from_be_bytes([a, b, c, d]) as usize)?;
        if buffer.len() < 5 + length {
            buffer.reserve(5 + length - buffer.len());
            return Ok(None);
        }
        buffer.advance(5);
        let body = buffer.split_to(length).freeze();
        Ok(Some(match form {
            DATA => Message::Data(body),
            ERROR_DATA => Message::ErrorData(body),
            _ => serde_json::from_slice(&body)?,
        }))
    }
}

fn checked(length: usize) -> io::Result<usize> {
    if length <= MAX_MESSAGE_BYTES {
        return Ok(length);
    }
    let text = format!("a message is over {} KiB", MAX_MESSAGE_BYTES >> 10);
    Err(io::Error::new(io::ErrorKind::InvalidData, text))
}

/// Passes between the I/O traits of `futures`, which the multiplexer has, and Tokio's.
pub(crate) struct Adapted<T>(pub T);

type Polled<T> = Poll<io::Result<T>>;

impl<T: futures_util::AsyncRead + Unpin> AsyncRead for Adapted<T> {
    fn poll_read(mut self: Pin<&mut Self>, task: &mut Context, into: &mut ReadBuf) -> Polled<()> {
        let length = ready!(Pin::new(&mut self.0).poll_read(task, into.initialize_unfilled()))?;
        into.advance(length);
        Poll::Ready(Ok(()))
    }
}

impl<T: futures_util::AsyncWrite + Unpin> AsyncWrite for Adapted<T> {
    fn poll_write(mut self: Pin<&mut Self>, task: &mut Context, bytes: &[u8]) -> Polled<usize> {
        Pin::new(&mut self.0).poll_write(task, bytes)
    }

    fn poll_flush(mut self: Pin<&mut Self>, task: &mut Context) -> Polled<()> {
        Pin::new(&mut self.0).poll_flush(task)
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, task: &mut Context) -> Polled<()> {
        Pin::new(&mut self.0).poll_close(task)
    }
}

impl<T: AsyncRead + Unpin> futures_util::AsyncRead for Adapted<T> {
    fn poll_read(mut self: Pin<&mut Self>, task: &mut Context, into: &mut [u8]) -> Polled<usize> {
        let mut into = ReadBuf::new(into);
        Pin::new(&mut self.0).poll_read(task, &mut into).map_ok(|()| into.filled().len())
    }
}

impl<T: AsyncWrite + Unpin> futures_util::AsyncWrite for Adapted<T> {
    fn poll_write(mut self: Pin<&mut Self>, task: &mut Context, bytes: &[u8]) -> Polled<usize> {
        Pin::new(&mut self.0).poll_write(task, bytes)
    }

    fn poll_flush(mut self: Pin<&mut Self>, task: &mut Context) -> Polled<()> {
        Pin::new(&mut self.0).poll_flush(task)
    }

    fn poll_close(mut self: Pin<&mut Self>, task: &mut Context) -> Polled<()> {
        Pin::new(&mut self.0).poll_shutdown(task)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn messages_survive_any_split_and_a_long_one_is_refused() {
        let messages =
            [Message::Connect(80), Message::Data("a\0".into()), Message::ErrorData("".into())];
        let mut wire = BytesMut::new();
        messages.iter().for_each(|it| Codec.encode(it.clone(), &mut wire).unwrap());
        let (mut arrived, mut read) = (BytesMut::new(), Vec::new());
        for byte in wire {
            arrived.put_u8(byte);
            read.extend(Codec.decode(&mut arrived).unwrap());
        }
        assert_eq!(read, messages);
        assert!(Codec.decode(&mut BytesMut::from(&[0xff; 5][..])).is_err());
    }
}
