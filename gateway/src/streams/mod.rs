//! What a client does in a session's sandbox beside its turns: programs, ports in both directions,
//! and edits that travel meanwhile. All but the edits are channels of one link.

mod copy;
mod ports;
mod process;
mod programs;

use std::collections::BTreeSet;
use std::future::ready;
use std::sync::Arc;
use std::time::Duration;

use axum::extract::State;
use axum::extract::ws::{self, WebSocket, WebSocketUpgrade};
use axum::response::Response;
use futures_util::{SinkExt, StreamExt};
use remote_llm_broker::Broker;
use remote_llm_link::{Channel, Link, MAX_CONNECTIONS, MAX_SOCKET_MESSAGE_BYTES, Message, Side};
use remote_llm_protocol::{Failure, FailureKind, SessionId};
use remote_llm_store::Switch;
use remote_llm_web::{ApiError, Authenticated, PathParameters, UserCounts};
use tokio::sync::Semaphore;
use tokio::task::JoinSet;
use tokio_util::sync::CancellationToken;

pub use self::copy::exchange;
use self::programs::Programs;
use crate::disk_limits::DiskLimits;
use crate::revocation::{Revocation, Revocations};
use crate::session::{Session, Sessions};

/// Each may hold a window of unread bytes.
const MAX_CHANNELS_OF_A_USER: usize = 1024;
const PURPOSE_TIMEOUT: Duration = Duration::from_secs(20);
const SWITCH_INTERVAL: Duration = Duration::from_secs(1);

/// What all links share.
pub struct Streams {
    sessions: Arc<Sessions>,
    revocations: Arc<Revocations>,
    broker: Broker,
    disk: DiskLimits,
    most_links_of_a_user: usize,
    stopped: CancellationToken,
    links: UserCounts,
    channels: UserCounts,
    programs: Programs,
}

/// The client at the other end of one link.
struct Peer {
    streams: Arc<Streams>,
    session: Arc<Session>,
    revocation: Revocation,
    link: Link,
    /// For the connections that go to the client.
    connections: Arc<Semaphore>,
    /// The audit log has each once.
    forwarded: tokio::sync::Mutex<BTreeSet<u16>>,
    exposed: Semaphore,
}

impl Streams {
    pub fn new(
        sessions: Arc<Sessions>,
        revocations: Arc<Revocations>,
        broker: Broker,
        disk: DiskLimits,
        most_links_of_a_user: usize,
        stopped: CancellationToken,
    ) -> Self {
        let (links, channels, programs) = Default::default();
        Self {
            sessions,
            revocations,
            broker,
            disk,
            most_links_of_a_user,
            stopped,
            links,
            channels,
            programs,
        }
    }

    /// Returns when the admin has turned this off.
    async fn turned_off(&self, switch: Switch) -> Failure {
        loop {
            tokio::time::sleep(SWITCH_INTERVAL).await;
            if let Ok(settings) = self.sessions.store.settings().await
                && let Err(failure) = switch.check(&settings.turned_off)
            {
                return failure;
            }
        }
    }
}

pub async fn accept(
    State(streams): State<Arc<Streams>>,
    Authenticated(identity): Authenticated,
    PathParameters(id): PathParameters<SessionId>,
    upgrade: WebSocketUpgrade,
) -> Result<Response, ApiError> {
    let most = streams.most_links_of_a_user;
    let place = streams.links.enter(&identity.user, most).ok_or_else(|| {
        let message = format!("you have {most} links for shells and ports, which is the limit");
        Failure::new(FailureKind::Conflict, message)
            .hint("close some chats or shells, or ask the operator to raise USER_CONNECTIONS")
    })?;
    let session = streams.sessions.open(&identity.user, &id).await?;
    let revocation = streams.revocations.watch(identity);
    let upgrade =
        upgrade.max_frame_size(MAX_SOCKET_MESSAGE_BYTES).max_message_size(MAX_SOCKET_MESSAGE_BYTES);
    Ok(upgrade.on_upgrade(|socket| async move {
        serve(streams, session, revocation, socket).await;
        drop(place);
    }))
}

async fn serve(
    streams: Arc<Streams>,
    session: Arc<Session>,
    revocation: Revocation,
    socket: WebSocket,
) {
    let (outgoing, incoming) = socket.split();
    let outgoing = outgoing.with(|bytes| ready(Ok::<_, axum::Error>(ws::Message::Binary(bytes))));
    let incoming = incoming.take_while(|it| ready(it.is_ok())).filter_map(|message| {
        ready(if let Ok(ws::Message::Binary(bytes)) = message { Some(bytes) } else { None })
    });
    let (link, mut arrivals) = Link::over(Side::Gateway, outgoing, incoming);
    let peer = Arc::new(Peer {
        streams,
        session,
        revocation,
        link,
        connections: Arc::new(Semaphore::new(MAX_CONNECTIONS)),
        forwarded: Default::default(),
        exposed: Semaphore::new(remote_llm_link::MAX_PORTS),
    });
    let mut channels = JoinSet::new();
    loop {
        tokio::select! {
            channel = arrivals.next() => {
                let Some(channel) = channel else { return };
                if let Some(place) = peer.enter() {
                    let peer = peer.clone();
                    channels.spawn(async move { (peer.serve(channel).await, drop(place)) });
                }
            }
            Some(_) = channels.join_next() => {}
            () = peer.revocation.cancelled() => return,
            _ = peer.session.closing() => return,
            () = peer.streams.stopped.cancelled() => return,
        }
    }
}

impl Peer {
    async fn serve(self: Arc<Self>, mut channel: Channel) {
        let Ok(Some(purpose)) = tokio::time::timeout(PURPOSE_TIMEOUT, channel.next()).await else {
            return;
        };
        let served = match purpose {
            Message::Connect(port) => return ports::connect(&self, port, channel).await,
            Message::Run(id, program) => return programs::run(&self, id, *program, channel).await,
            Message::Rejoin(id) => return programs::rejoin(&self, id, channel).await,
            Message::Forward(port) => ports::forward(&self, port, &mut channel).await,
            Message::Expose(port) => ports::expose(&self, port, &mut channel).await,
            Message::WatchPorts => ports::watch(&self, &mut channel).await,
            Message::FollowCopy => copy::follow(&self.session, &mut channel).await,
            _ => Err(Failure::invalid("a channel cannot begin with that message")),
        };
        if let Err(failure) = served {
            self.refuse(channel, failure).await;
        }
    }

    async fn refuse(&self, mut channel: Channel, failure: Failure) {
        let failure = self.streams.sessions.workspaces.conceal(failure);
        let _ = channel.send(Message::Failed(failure)).await;
    }

    fn enter(&self) -> Option<Arc<()>> {
        self.streams.channels.enter(&self.session.user, MAX_CHANNELS_OF_A_USER)
    }
}

fn no_sandbox() -> Failure {
    Failure::new(FailureKind::NotFound, "the session's sandbox is not running")
        .hint("a prompt, `remote-llm exec` or `remote-llm shell` starts it")
}
