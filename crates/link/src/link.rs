//! Runs the multiplexer on a WebSocket's binary messages. The first byte of each is a number of
//! receipts, and that byte alone also serves as a heartbeat.

use std::future::poll_fn;
use std::pin::pin;
use std::task::Poll;
use std::time::{Duration, Instant};

use bytes::{BufMut, Bytes, BytesMut};
use futures_util::{Sink, SinkExt, Stream, StreamExt};
use tokio::io::{AsyncReadExt, AsyncWriteExt, DuplexStream};
use tokio::sync::{mpsc, oneshot, watch};
use tokio::time::timeout;
use tokio_util::task::AbortOnDropHandle;

use crate::channel::Adapted;
use crate::pace::Pace;
use crate::{Channel, Message};

pub const MAX_SOCKET_MESSAGE_BYTES: usize = 128 << 10;
const HEARTBEAT: Duration = Duration::from_secs(5);
const SILENCE_LIMIT: Duration = Duration::from_secs(20);
/// Then bytes go without room, since the receipts may lie behind what the multiplexer reads only
/// once it has written.
const LONGEST_PAUSE: Duration = Duration::from_millis(200);
/// More than the connections of both directions and the other channels together.
const MAX_CHANNELS: usize = 512;
/// What the busy channels of a link may add to their windows, together.
const SPARE_WINDOW_BYTES: usize = 16 << 20;

#[derive(Clone, Copy)]
pub enum Side {
    Client,
    Gateway,
}

/// Opens channels.
#[derive(Clone)]
pub struct Link(mpsc::Sender<oneshot::Sender<Channel>>);

/// The channels that the other end opens. Dropping this closes the link.
pub struct Arrivals {
    channels: mpsc::Receiver<Channel>,
    _task: AbortOnDropHandle<()>,
}

impl Link {
    /// `incoming` ends when the socket does.
    pub fn over(
        side: Side,
        outgoing: impl Sink<Bytes> + Send + 'static,
        incoming: impl Stream<Item = Bytes> + Send + 'static,
    ) -> (Self, Arrivals) {
        let (openings, wanted) = mpsc::channel(16);
        let (arrived, channels) = mpsc::channel(MAX_CHANNELS);
        let (near, far) = tokio::io::duplex(2 * MAX_SOCKET_MESSAGE_BYTES);
        let task = tokio::spawn(async move {
            tokio::select! {
                () = multiplex(side, near, wanted, arrived) => {}
                () = carry(far, outgoing, incoming) => {}
            }
        });
        (Self(openings), Arrivals { channels, _task: AbortOnDropHandle::new(task) })
    }

    /// Waits for no answer from the other end. `None` if the link is lost.
    pub async fn open(&self, purpose: Message) -> Option<Channel> {
        let (answer, opened) = oneshot::channel();
        self.0.send(answer).await.ok()?;
        let mut channel = opened.await.ok()?;
        channel.send(purpose).await.ok().map(|()| channel)
    }

    pub fn is_lost(&self) -> bool {
        self.0.is_closed()
    }
}

impl Arrivals {
    /// `None` once the link is lost. Cancel-safe.
    pub async fn next(&mut self) -> Option<Channel> {
        self.channels.recv().await
    }
}

async fn multiplex(
    side: Side,
    socket: DuplexStream,
    mut wanted: mpsc::Receiver<oneshot::Sender<Channel>>,
    arrived: mpsc::Sender<Channel>,
) {
    let mut config = yamux::Config::default();
    let windows = MAX_CHANNELS * yamux::DEFAULT_CREDIT as usize + SPARE_WINDOW_BYTES;
    config.set_max_num_streams(MAX_CHANNELS).set_max_connection_receive_window(Some(windows));
    config.set_split_send_size(MAX_SOCKET_MESSAGE_BYTES / 2);
    let mode = match side {
        Side::Client => yamux::Mode::Client,
        Side::Gateway => yamux::Mode::Server,
    };
    let mut connection = yamux::Connection::new(Adapted(socket), config, mode);
    let mut opener = None;
    poll_fn(|task| {
        loop {
            if opener.is_none()
                && let Poll::Ready(next) = wanted.poll_recv(task)
            {
                opener = next;
            }
            if let Some(answer) = opener.take() {
                match connection.poll_new_outbound(task) {
                    Poll::Ready(Ok(stream)) => {
                        drop(answer.send(Channel::new(stream)));
                        continue;
                    }
                    Poll::Ready(Err(_)) => return Poll::Ready(()),
                    Poll::Pending => opener = Some(answer),
                }
            }
            // This is also what moves the bytes of every channel.
            match connection.poll_next_inbound(task) {
                Poll::Ready(Some(Ok(stream))) => drop(arrived.try_send(Channel::new(stream))),
                Poll::Ready(_) => return Poll::Ready(()),
                Poll::Pending => return Poll::Pending,
            }
        }
    })
    .await;
}

/// Reading and writing are apart, so that neither end can wait on the other to read.
async fn carry(
    socket: DuplexStream,
    outgoing: impl Sink<Bytes>,
    incoming: impl Stream<Item = Bytes>,
) {
    let (mut reader, mut writer) = tokio::io::split(socket);
    let (mut outgoing, mut incoming) = (pin!(outgoing), pin!(incoming));
    let pace = watch::Sender::new(Pace::default());
    let until = |holds: fn(&Pace) -> bool, longest: Duration| {
        let mut pace = pace.subscribe();
        timeout(longest, async move { pace.wait_for(holds).await.is_ok() })
    };
    let receive = async {
        while let Ok(Some(message)) = timeout(SILENCE_LIMIT, incoming.next()).await {
            let Some((&receipts, bytes)) = message.split_first() else { continue };
            pace.send_modify(|pace| pace.receive(receipts, bytes.len(), Instant::now()));
            let Ok(Ok(())) = timeout(SILENCE_LIMIT, writer.write_all(bytes)).await else { return };
        }
    };
    let send = async {
        let mut buffer = BytesMut::new();
        loop {
            buffer.reserve(MAX_SOCKET_MESSAGE_BYTES / 2);
            buffer.put_u8(0);
            let mut room = (&mut buffer).limit(MAX_SOCKET_MESSAGE_BYTES - 1);
            let read = async {
                until(Pace::has_room, LONGEST_PAUSE).await.ok();
                reader.read_buf(&mut room).await
            };
            tokio::select! {
                biased;
                read = read => if matches!(read, Ok(0) | Err(_)) { return },
                _ = until(Pace::owes_receipts, HEARTBEAT) => {}
            }
            pace.send_modify(|pace| buffer[0] = pace.send(buffer.len() - 1, Instant::now()));
            if outgoing.send(buffer.split().freeze()).await.is_err() {
                return;
            }
        }
    };
    tokio::select! {
        () = receive => {}
        () = send => {}
    }
}
