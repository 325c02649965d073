//! A conversation that outlasts its channels: each message arrives once and in order.
//!
//! An end keeps what it has sent until the other acknowledges it, and both begin a new channel by
//! saying how much they have. An acknowledgement also says how much has been dealt with, which is
//! the back-pressure. So messages are always read at once, and a signal can pass unread input.

use std::collections::VecDeque;
use std::future::poll_fn;
use std::task::{Context, Poll, ready};

use futures_util::{SinkExt, StreamExt};

use crate::{Channel, Message};

/// How far a sender may be ahead of what its receiver has dealt with.
const WINDOW_BYTES: u64 = 512 << 10;
/// What a message counts for beside its data.
const OVERHEAD_BYTES: u64 = 256;

#[derive(Default)]
pub struct Resumable {
    channel: Option<Channel>,
    unacknowledged: VecDeque<Message>,
    /// The number of the first of those.
    first: u64,
    /// How many of them this channel has carried. `None` until the other end has said what it has.
    sent: Option<usize>,
    pushed_bytes: u64,
    bytes_taken_there: u64,
    received: u64,
    received_bytes: u64,
    taken_bytes: u64,
    /// `taken_bytes` as this channel last acknowledged it.
    acknowledged_bytes: Option<u64>,
}

impl Resumable {
    pub fn new(channel: Channel) -> Self {
        let (sent, acknowledged_bytes) = (Some(0), Some(0));
        Self { channel: Some(channel), sent, acknowledged_bytes, ..Self::default() }
    }

    pub fn resume(&mut self, channel: Channel) {
        (self.channel, self.sent, self.acknowledged_bytes) = (Some(channel), None, None);
    }

    pub fn is_connected(&self) -> bool {
        self.channel.is_some()
    }

    /// Whether more data may be pushed.
    pub fn has_room(&self) -> bool {
        self.pushed_bytes.saturating_sub(self.bytes_taken_there) < WINDOW_BYTES
    }

    /// It leaves while [`next`](Self::next) is awaited.
    pub fn push(&mut self, message: Message) {
        self.pushed_bytes += OVERHEAD_BYTES + data_bytes(&message);
        self.unacknowledged.push_back(message);
    }

    /// Says that this much of the data that came has been dealt with.
    pub fn take(&mut self, bytes: usize) {
        self.taken_bytes += bytes as u64;
    }

    /// Gives `None` when the channel is lost, and when room has opened up. Without a channel it
    /// never resolves. Cancel-safe.
    pub async fn next(&mut self) -> Option<Message> {
        poll_fn(|task| self.poll_next(task)).await
    }

    fn poll_next(&mut self, task: &mut Context) -> Poll<Option<Message>> {
        loop {
            // Reading reports a channel that cannot be written to, after what it still holds.
            let _ = self.poll_send(task);
            let Some(channel) = &mut self.channel else { return Poll::Pending };
            match ready!(channel.0.poll_next_unpin(task)) {
                Some(Ok(Message::Acknowledge { received, taken_bytes })) => {
                    let had_room = self.has_room();
                    if self.acknowledged(received, taken_bytes).is_none() {
                        break;
                    }
                    if !had_room && self.has_room() {
                        return Poll::Ready(None);
                    }
                }
                Some(Ok(message)) if self.received_bytes < self.taken_bytes + 2 * WINDOW_BYTES => {
                    self.received += 1;
                    self.received_bytes += OVERHEAD_BYTES + data_bytes(&message);
                    self.taken_bytes += OVERHEAD_BYTES;
                    return Poll::Ready(Some(message));
                }
                _ => break,
            }
        }
        self.channel = None;
        Poll::Ready(None)
    }

    /// `None` if the other end claims what it cannot have.
    fn acknowledged(&mut self, received: u64, taken_bytes: u64) -> Option<()> {
        let count = usize::try_from(received.checked_sub(self.first)?).ok()?;
        let sent = self.sent.unwrap_or(count).checked_sub(count)?;
        let left = self.unacknowledged.iter().skip(count);
        let unread: u64 = left.map(|message| OVERHEAD_BYTES + data_bytes(message)).sum();
        if count > self.unacknowledged.len() || taken_bytes > self.pushed_bytes - unread {
            return None;
        }
        self.unacknowledged.drain(..count);
        (self.first, self.sent, self.bytes_taken_there) = (received, Some(sent), taken_bytes);
        Some(())
    }

    fn poll_send(&mut self, task: &mut Context) -> Poll<std::io::Result<()>> {
        let Some(Channel(channel)) = &mut self.channel else { return Poll::Pending };
        loop {
            ready!(channel.poll_ready_unpin(task))?;
            let (received, taken_bytes) = (self.received, self.taken_bytes);
            if self.acknowledged_bytes.is_none_or(|last| taken_bytes - last >= WINDOW_BYTES / 8) {
                self.acknowledged_bytes = Some(taken_bytes);
                channel.start_send_unpin(Message::Acknowledge { received, taken_bytes })?;
            } else if let Some(sent) = &mut self.sent
                && let Some(message) = self.unacknowledged.get(*sent)
            {
                *sent += 1;
                channel.start_send_unpin(message.clone())?;
            } else {
                return channel.poll_flush_unpin(task);
            }
        }
    }
}

fn data_bytes(message: &Message) -> u64 {
    match message {
        Message::Data(bytes) | Message::ErrorData(bytes) => bytes.len() as u64,
        _ => 0,
    }
}

#[cfg(test)]
mod tests {
    use bytes::Bytes;
    use tokio_util::codec::{Framed, LengthDelimitedCodec};

    use super::*;
    use crate::{Arrivals, Link, Side};

    async fn channels() -> (Channel, Channel, [Arrivals; 2]) {
        let end = |side, socket| {
            // Like a WebSocket, it keeps the bounds of each message.
            let messages = Framed::new(socket, LengthDelimitedCodec::new());
            let (outgoing, incoming) = messages.split::<Bytes>();
            Link::over(side, outgoing, incoming.map(|it| it.unwrap_or_default().freeze()))
        };
        let (near, far) = tokio::io::duplex(1 << 16);
        let ((link, ours), (_, mut theirs)) = (end(Side::Client, near), end(Side::Gateway, far));
        let opened = link.open(Message::Ready).await.unwrap();
        let mut arrived = theirs.next().await.unwrap();
        assert_eq!(arrived.next().await, Some(Message::Ready));
        (opened, arrived, [ours, theirs])
    }

    #[tokio::test]
    async fn each_message_arrives_once_over_many_cuts_and_the_sender_is_held_back() {
        let piece = |number: u32| Message::Data(number.to_be_bytes().repeat(5000).into());
        let (near, far, mut _links) = channels().await;
        let (mut sender, mut receiver) = (Resumable::new(near), Resumable::new(far));
        let (mut pushed, mut received) = (0, 0);
        while received < 300 {
            while sender.has_room() {
                sender.push(piece(pushed));
                pushed += 1;
            }
            assert!(u64::from(pushed - received - 1) * 20_000 < WINDOW_BYTES);
            tokio::select! {
                _ = sender.next() => {}
                message = receiver.next() => {
                    assert_eq!(message, Some(piece(received)));
                    receiver.take(20_000);
                    received += 1;
                    if received % 37 == 0 {
                        let (near, far, links) = channels().await;
                        sender.resume(near);
                        receiver.resume(far);
                        _links = links;
                    }
                }
            }
        }
    }

    #[test]
    fn an_acknowledgement_of_what_was_never_sent_is_refused() {
        let mut sender = Resumable::default();
        sender.push(Message::End);
        assert_eq!(sender.acknowledged(2, 0), None);
        assert_eq!(sender.acknowledged(0, OVERHEAD_BYTES), None);
        assert_eq!(sender.acknowledged(1, OVERHEAD_BYTES), Some(()));
        assert_eq!(sender.acknowledged(0, 0), None);
    }
}
