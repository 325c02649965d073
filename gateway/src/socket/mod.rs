//! One client's WebSocket: requests come in, and logs go out.

mod connection;
mod opening;
mod outbox;
mod prompting;

use std::sync::Arc;
use std::time::Duration;

use axum::extract::State;
use axum::extract::ws::{Message, WebSocket, WebSocketUpgrade};
use axum::response::Response;
use futures_util::StreamExt;
use futures_util::stream::SplitStream;
use remote_llm_broker::Counted;
use remote_llm_protocol::{Failure, FailureKind, MAX_FRAME_BYTES, SessionId};
use remote_llm_web::{ApiError, Authenticated, PathParameters};

use self::connection::Connection;
use self::outbox::Outgoing;
use crate::Gateway;
use crate::passes::Pass;
use crate::session::Session;

/// Our pings get an answer three times in this while.
const SILENCE_LIMIT: Duration = Duration::from_secs(90);
const CLOSE_GRACE: Duration = Duration::from_secs(1);

const RESTARTING: (u16, &str) = (1012, "the server is restarting");
const TOO_LONG: (u16, &str) = (1009, "a frame was too long or malformed");
const TOKEN_WITHDRAWN: (u16, &str) = (4401, "the token was revoked");
const SESSION_DELETED: (u16, &str) = (4404, "the session was deleted");

pub async fn accept(
    State(gateway): State<Gateway>,
    Authenticated(identity): Authenticated,
    PathParameters(id): PathParameters<SessionId>,
    upgrade: WebSocketUpgrade,
) -> Result<Response, ApiError> {
    let most = gateway.limits.user_connections;
    let place = gateway.connected.enter(&identity.user, most).ok_or_else(|| {
        let message = format!("you have {most} connections open, which is the limit");
        Failure::new(FailureKind::Conflict, message)
            .hint("close some chats, or ask the operator to raise USER_CONNECTIONS")
    })?;
    let session = gateway.session(&identity.user, &id).await?;
    let pass = gateway.passes.issue(identity);
    let upgrade = upgrade
        .read_buffer_size(4 << 10)
        .write_buffer_size(64 << 10)
        .max_frame_size(MAX_FRAME_BYTES)
        .max_message_size(MAX_FRAME_BYTES);
    Ok(upgrade.on_upgrade(|socket| {
        gateway.sockets.clone().track_future(async move {
            serve(gateway, session, pass, socket).await;
            drop(place);
        })
    }))
}

async fn serve(gateway: Gateway, session: Arc<Session>, pass: Arc<Pass>, socket: WebSocket) {
    let _counted = Counted::new(&gateway.metrics.sockets);
    let (sink, stream) = socket.split();
    let (outbox, outgoing) = tokio::sync::mpsc::channel(8);
    let connection =
        Connection::new(gateway.clone(), session.clone(), pass.clone(), outbox.clone());
    // Reading and writing are apart, so that neither end can wait on the other to read.
    let write = outbox::write(sink, outgoing);
    let read = async {
        let reason = tokio::select! {
            reason = read(connection, stream) => reason,
            () = pass.withdrawn.cancelled() => Some(TOKEN_WITHDRAWN),
            () = session.closed.cancelled() => match session.close_reason.get() {
                Some(reason) if reason.kind == FailureKind::Interrupted => Some(RESTARTING),
                _ => Some(SESSION_DELETED),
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
) -> Option<(u16, &'static str)> {
    let stopped = connection.gateway.stopped.clone();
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
