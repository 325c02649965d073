//! One client's WebSocket: requests come in, and logs go out.

mod connection;
mod opening;
mod outbox;
mod prompting;
mod steering;

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use axum::extract::State;
use axum::extract::ws::{Message, WebSocket, WebSocketUpgrade};
use axum::response::Response;
use futures_util::StreamExt;
use futures_util::stream::SplitStream;
use prometheus::IntGauge;
use remote_llm_broker::Counted;
use remote_llm_protocol::{Failure, FailureKind, MAX_FRAME_BYTES, SessionId};
use remote_llm_turns::session::Stop;
use remote_llm_web::{ApiError, Authenticated, PathParameters, UserCounts};
use tokio::task::JoinSet;
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

use self::connection::Connection;
use self::outbox::Outgoing;
use crate::models::Models;
use crate::revocation::Revocations;
use crate::session::Sessions;

/// Our pings get an answer three times in this while.
const SILENCE_LIMIT: Duration = Duration::from_secs(90);
const CLOSE_GRACE: Duration = Duration::from_secs(1);

const RESTARTING: (u16, &str) = (1012, "the server is restarting");
const TOO_LONG: (u16, &str) = (1009, "a frame was too long or malformed");
const TOKEN_REVOKED: (u16, &str) = (4401, "the token was revoked");
const SESSION_DELETED: (u16, &str) = (4404, "the session was deleted");

/// What all sockets share.
pub struct Sockets {
    pub sessions: Arc<Sessions>,
    pub models: Arc<Models>,
    pub revocations: Arc<Revocations>,
    pub most_of_a_user: usize,
    pub of_users: UserCounts,
    pub gauge: IntGauge,
    pub open: TaskTracker,
    /// Each closes once its prompts are answered.
    pub stopped: CancellationToken,
}

pub async fn accept(
    State(sockets): State<Arc<Sockets>>,
    Authenticated(identity): Authenticated,
    PathParameters(id): PathParameters<SessionId>,
    upgrade: WebSocketUpgrade,
) -> Result<Response, ApiError> {
    let most = sockets.most_of_a_user;
    let place = sockets.of_users.enter(&identity.user, most).ok_or_else(|| {
        let message = format!("you have {most} connections open, which is the limit");
        Failure::new(FailureKind::Conflict, message)
            .hint("close some chats, or ask the operator to raise USER_CONNECTIONS")
    })?;
    let (outbox, outgoing) = tokio::sync::mpsc::channel(8);
    let connection = Connection {
        sessions: sockets.sessions.clone(),
        models: sockets.models.clone(),
        session: sockets.sessions.open(&identity.user, &id).await?,
        revocation: sockets.revocations.watch(identity),
        outbox,
        replies: JoinSet::new(),
        extended: false,
        takes_forms: false,
        chats: HashMap::new(),
    };
    let upgrade = upgrade
        .read_buffer_size(4 << 10)
        .write_buffer_size(64 << 10)
        .max_frame_size(MAX_FRAME_BYTES)
        .max_message_size(MAX_FRAME_BYTES);
    Ok(upgrade.on_upgrade(|socket| {
        sockets.open.clone().track_future(async move {
            serve(&sockets, connection, outgoing, socket).await;
            drop(place);
        })
    }))
}

async fn serve(
    sockets: &Sockets,
    connection: Connection,
    outgoing: tokio::sync::mpsc::Receiver<Outgoing>,
    socket: WebSocket,
) {
    let _counted = Counted::new(&sockets.gauge);
    let (sink, stream) = socket.split();
    let (session, outbox) = (connection.session.clone(), connection.outbox.clone());
    let revocation = connection.revocation.clone();
    // Reading and writing are apart, so that neither end can wait on the other to read.
    let write = outbox::write(sink, outgoing);
    let read = async {
        let reason = tokio::select! {
            reason = read(connection, stream, &sockets.stopped) => reason,
            () = revocation.cancelled() => Some(TOKEN_REVOKED),
            stop = session.closing() => match stop {
                Stop::Shutdown => Some(RESTARTING),
                Stop::Cancelled | Stop::Failed(_) => Some(SESSION_DELETED),
            },
        };
        let close = async {
            let _ = outbox.send(Outgoing::Close(reason)).await;
            outbox.closed().await;
        };
        let _ = tokio::time::timeout(CLOSE_GRACE, close).await;
    };
    // A client may send a last request and leave, so reading goes on when writing has failed.
    tokio::select! {
        () = read => {}
        () = async { write.await; tokio::time::sleep(SILENCE_LIMIT).await } => {}
    }
}

/// Gives the reason for closing, if the client has not left by itself.
async fn read(
    mut connection: Connection,
    mut stream: SplitStream<WebSocket>,
    stopped: &CancellationToken,
) -> Option<(u16, &'static str)> {
    let mut heard = tokio::time::Instant::now();
    loop {
        tokio::select! {
            message = stream.next() => {
                match message? {
                    Ok(Message::Text(text)) => Box::pin(connection.handle(&text)).await,
                    Ok(Message::Close(_)) => return None,
                    Ok(_) => {}
                    Err(_) => return Some(TOO_LONG),
                }
                heard = tokio::time::Instant::now();
            }
            Some(_) = connection.replies.join_next() => {}
            () = tokio::time::sleep_until(heard + SILENCE_LIMIT) => return None,
            () = stopped.cancelled() => {
                while connection.replies.join_next().await.is_some() {}
                return Some(RESTARTING);
            }
        }
    }
}
