use std::time::Duration;

use futures_util::FutureExt;
use futures_util::future::BoxFuture;
use remote_llm_protocol::{Failure, SessionId};
use tokio::sync::watch;
use tokio_tungstenite::tungstenite::Utf8Bytes;

use crate::Http;
use crate::retry::Retry;
use crate::socket::{Heartbeat, Loss, Socket};

/// How long a link may be silent before a ping, and how often it is dialled once it is lost.
const QUIET_IN_A_TURN: Duration = Duration::from_secs(2);
const QUIET_WHEN_IDLE: Duration = Duration::from_secs(20);
const REDIAL_IN_A_TURN: Duration = Duration::from_millis(400);
const REDIAL_WHEN_IDLE: Duration = Duration::from_secs(3);
/// How long a ping may go unanswered.
const LEAST_PATIENCE: Duration = Duration::from_secs(5);
const MOST_PATIENCE: Duration = Duration::from_secs(80);

/// The way to one session, over as many sockets as it takes.
pub struct Connection {
    http: Http,
    session: SessionId,
    give_up_after: Option<Duration>,
    state: State,
    in_turn: bool,
    patience: Duration,
    online: watch::Sender<bool>,
}

pub enum ConnectionEvent {
    Connected,
    Frame(Utf8Bytes),
    Lost(String),
}

enum State {
    /// The first attempt is the only one, so that a gateway that is down is reported at once.
    Connecting(BoxFuture<'static, Result<Socket, Failure>>),
    Reconnecting(BoxFuture<'static, Result<Socket, Failure>>),
    Up(Box<Socket>),
}

impl Connection {
    pub fn new(http: Http, session: SessionId, give_up_after: Option<Duration>) -> Self {
        let first = (http.clone(), session.clone());
        let state =
            State::Connecting(async move { Socket::connect(&first.0, &first.1).await }.boxed());
        let online = watch::Sender::new(false);
        Self {
            http,
            session,
            give_up_after,
            state,
            in_turn: false,
            patience: LEAST_PATIENCE,
            online,
        }
    }

    /// Cancel-safe. An error is final.
    pub async fn next(&mut self) -> Result<ConnectionEvent, Failure> {
        let socket = match &mut self.state {
            State::Up(socket) => socket,
            State::Connecting(attempt) | State::Reconnecting(attempt) => {
                self.state = State::Up(Box::new(attempt.await?));
                self.online.send_replace(true);
                return Ok(ConnectionEvent::Connected);
            }
        };
        let quiet = if self.in_turn { QUIET_IN_A_TURN } else { QUIET_WHEN_IDLE };
        let loss = match socket.next(Heartbeat { quiet, patience: self.patience }).await {
            Ok(frame) => return Ok(ConnectionEvent::Frame(frame)),
            Err(Loss::Final(failure)) => return Err(failure),
            Err(loss) => loss,
        };
        if matches!(loss, Loss::Silence) {
            // A large frame on a slow link is silent too, and must get through in the end.
            self.patience = MOST_PATIENCE.min(self.patience * 2);
        }
        self.online.send_replace(false);
        self.http.abandon_connections()?;
        self.redial();
        Ok(ConnectionEvent::Lost(Failure::from(loss).message))
    }

    /// Without a socket the frame is dropped.
    pub fn send(&self, frame: String) {
        if let State::Up(socket) = &self.state {
            socket.send(frame);
        }
    }

    /// A new event has come, so the link can carry them.
    pub fn made_progress(&mut self) {
        self.patience = LEAST_PATIENCE;
    }

    pub fn set_in_turn(&mut self, in_turn: bool) {
        let changed = std::mem::replace(&mut self.in_turn, in_turn) != in_turn;
        if changed && matches!(self.state, State::Reconnecting(_)) {
            self.redial();
        }
    }

    pub fn retry(&self) -> Retry {
        Retry::beside(self.online.subscribe())
    }

    pub async fn close(self) {
        if let State::Up(socket) = self.state {
            socket.close().await;
        }
    }

    fn redial(&mut self) {
        let (http, session, give_up) =
            (self.http.clone(), self.session.clone(), self.give_up_after);
        let interval = if self.in_turn { REDIAL_IN_A_TURN } else { REDIAL_WHEN_IDLE };
        let attempts = async move {
            // Keeps a gateway that accepts and then hangs up from being dialled without pause.
            tokio::time::sleep(Duration::from_millis(50)).await;
            Socket::reconnect(&http, &session, interval, give_up).await
        };
        self.state = State::Reconnecting(attempts.boxed());
    }
}
