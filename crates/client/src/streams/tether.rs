//! Keeps a link to a session up, and answers the channels that the gateway opens on it.
//!
//! This is the only place where a gateway can ask something of this machine's network, and all that
//! it can get is a connection to a loopback port that the user has exposed.

use std::collections::BTreeSet;
use std::future::ready;
use std::net::{Ipv4Addr, Ipv6Addr, SocketAddr};
use std::sync::Arc;
use std::time::Duration;

use futures_util::{SinkExt, StreamExt};
use remote_llm_link::{Arrivals, Channel, Link, MAX_SOCKET_MESSAGE_BYTES, Message, Side, splice};
use remote_llm_protocol::{Failure, FailureKind, SessionId};
use tokio::net::TcpStream;
use tokio::sync::watch;
use tokio::task::JoinSet;
use tokio_tungstenite::tungstenite;
use tokio_util::task::AbortOnDropHandle;

use crate::{Http, socket};

const FIRST_PAUSE: Duration = Duration::from_millis(50);
const LONGEST_PAUSE: Duration = Duration::from_secs(2);

#[derive(Clone)]
pub struct Tether {
    state: watch::Receiver<State>,
    _task: Arc<AbortOnDropHandle<()>>,
}

#[derive(Clone)]
enum State {
    Connecting,
    Up(Link),
    Down(Failure),
    /// Connecting again would not help.
    Refused(Failure),
}

impl Tether {
    /// `on_loss` is called each time that a link is lost.
    pub fn open(
        http: Http,
        session: SessionId,
        exposed: BTreeSet<u16>,
        on_loss: impl Fn() + Send + 'static,
    ) -> Self {
        let (shown, state) = watch::channel(State::Connecting);
        let task = tokio::spawn(async move {
            let (exposed, mut pause) = (Arc::new(exposed), FIRST_PAUSE);
            loop {
                let failure = match dial(&http, &session).await {
                    Ok((link, arrivals)) => {
                        shown.send_replace(State::Up(link));
                        answer_all(arrivals, &exposed).await;
                        on_loss();
                        pause = FIRST_PAUSE;
                        Failure::new(FailureKind::Unavailable, "the connection broke")
                    }
                    // A bad certificate is not final: a hotel's sign-in page shows one.
                    Err(it) if matches!(it.kind, FailureKind::Unavailable | FailureKind::Other) => {
                        it
                    }
                    Err(failure) => return drop(shown.send_replace(State::Refused(failure))),
                };
                shown.send_replace(State::Down(failure));
                tokio::time::sleep(pause).await;
                pause = LONGEST_PAUSE.min(pause * 2);
            }
        });
        Self { state, _task: Arc::new(AbortOnDropHandle::new(task)) }
    }

    /// Fails unless the first attempt has worked, so that a gateway that is down is reported at once.
    pub async fn first_attempt(&self) -> Result<(), Failure> {
        match self.wait_for(|state| !matches!(state, State::Connecting)).await {
            State::Down(failure) | State::Refused(failure) => Err(failure),
            State::Connecting | State::Up(_) => Ok(()),
        }
    }

    /// Opens a channel as soon as there is a link. An error is final.
    pub async fn channel(&self, purpose: Message) -> Result<Channel, Failure> {
        let is_decided = |state: &State| match state {
            State::Up(link) => !link.is_lost(),
            other => matches!(other, State::Refused(_)),
        };
        loop {
            match self.wait_for(is_decided).await {
                State::Up(link) => match link.open(purpose.clone()).await {
                    Some(channel) => return Ok(channel),
                    None if link.is_lost() => {}
                    None => return Err(Failure::invalid("the request is too long to be sent")),
                },
                State::Refused(failure) => return Err(failure),
                State::Connecting | State::Down(_) => {}
            }
        }
    }

    pub async fn refused(&self) -> Failure {
        match self.wait_for(|state| matches!(state, State::Refused(_))).await {
            State::Refused(failure) => failure,
            _ => std::future::pending().await,
        }
    }

    async fn wait_for(&self, is_wanted: impl FnMut(&State) -> bool) -> State {
        let state = self.state.clone().wait_for(is_wanted).await.map(|state| state.clone());
        state.unwrap_or_else(|_| State::Refused(Failure::other("the connection has ended")))
    }
}

async fn dial(http: &Http, session: &SessionId) -> Result<(Link, Arrivals), Failure> {
    let path = format!("/ws/{session}/link");
    let (outgoing, incoming) =
        socket::upgrade(http, &path, MAX_SOCKET_MESSAGE_BYTES).await?.split();
    let outgoing = outgoing
        .with(|bytes| ready(Ok::<_, tungstenite::Error>(tungstenite::Message::Binary(bytes))));
    let incoming = incoming.take_while(|it| ready(it.is_ok())).filter_map(|message| {
        ready(if let Ok(tungstenite::Message::Binary(bytes)) = message {
            Some(bytes)
        } else {
            None
        })
    });
    Ok(Link::over(Side::Client, outgoing, incoming))
}

async fn answer_all(mut arrivals: Arrivals, exposed: &Arc<BTreeSet<u16>>) {
    let mut answers = JoinSet::new();
    loop {
        tokio::select! {
            channel = arrivals.next() => match channel {
                Some(channel) => drop(answers.spawn(answer(channel, exposed.clone()))),
                None => return,
            },
            Some(_) = answers.join_next() => {}
        }
    }
}

async fn answer(mut channel: Channel, exposed: Arc<BTreeSet<u16>>) {
    if let Some(Message::Connect(port)) = channel.next().await
        && exposed.contains(&port)
    {
        let localhost: [SocketAddr; 2] =
            [(Ipv4Addr::LOCALHOST, port).into(), (Ipv6Addr::LOCALHOST, port).into()];
        if let Ok(socket) = TcpStream::connect(&localhost[..]).await {
            splice(channel, socket).await;
        }
    }
}
