//! Keeps a running sandbox's copy in step between turns. Each step borrows the copy, so it never
//! overlaps a turn, and what it captures is offered like any other change set.

use std::sync::Arc;
use std::time::{Duration, Instant};

use axum::Json;
use axum::extract::State;
use remote_llm_link::{Channel, CopyState, Exchange, Exchanged, Message};
use remote_llm_protocol::{Failure, FailureKind, SessionId};
use remote_llm_turns::session::Phase;
use remote_llm_web::{ApiError, Authenticated, JsonBody, PathParameters};

use super::Streams;
use crate::session::Session;

const STATE_INTERVAL: Duration = Duration::from_millis(100);
const CAPTURE_INTERVAL: Duration = Duration::from_secs(1);
/// A log that grows all the time must not become a change set each second.
const LONGEST_CAPTURE_INTERVAL: Duration = Duration::from_secs(60);
/// Looking for changes takes at most one part in this many of the time.
const CAPTURE_SHARE: u32 = 20;

pub async fn exchange(
    State(streams): State<Arc<Streams>>,
    Authenticated(caller): Authenticated,
    PathParameters(id): PathParameters<SessionId>,
    JsonBody(request): JsonBody<Exchange>,
) -> Result<Json<Exchanged>, ApiError> {
    let session = streams.sessions.open(&caller.user, &id).await?;
    tokio::select! {
        exchanged = carry_out(&streams, &session, request) => Ok(Json(exchanged?)),
        _ = session.closing() => Err(Failure::new(FailureKind::Unavailable, "the session is closing").into()),
    }
}

/// Keeps the sandbox up, captures what is written in it, and tells the client what it can do.
pub async fn follow(session: &Arc<Session>, channel: &mut Channel) -> Result<(), Failure> {
    let _kept = session.keep_sandbox();
    let (mut told, mut interval) = (None, CAPTURE_INTERVAL);
    let mut next_capture = Instant::now() + interval;
    loop {
        let is_free = session.status().turns.is_empty() && session.sandbox.running().is_some();
        if is_free && Instant::now() >= next_capture {
            let started = Instant::now();
            // On a task of its own, so that the copy stays borrowed until the capture has ended.
            let captured = tokio::spawn(capture_if_free(session.clone())).await;
            if let Ok(Err(failure)) = &captured {
                tracing::warn!(%failure, "could not capture a copy between turns");
            }
            interval = match captured {
                Ok(Ok(false)) => CAPTURE_INTERVAL,
                _ => LONGEST_CAPTURE_INTERVAL.min(interval * 3 / 2),
            };
            next_capture = Instant::now() + interval.max(started.elapsed() * CAPTURE_SHARE);
        }
        let offered = session.copy.waiting().await.map(|waiting| waiting.last);
        let state = CopyState { is_free, offered };
        if told.replace(state.clone()).as_ref() != Some(&state)
            && channel.send(Message::Copy(state)).await.is_err()
            || tokio::time::timeout(STATE_INTERVAL, channel.next()).await.is_ok()
        {
            return Ok(());
        }
    }
}

/// Returns once no turn is about to start, since its files may be half written.
pub async fn wait_for_whole_copy(session: &Session) {
    while matches!(session.status().phase, Phase::Preparing(_) | Phase::StoppingSandbox) {
        tokio::time::sleep(STATE_INTERVAL / 10).await;
    }
}

async fn carry_out(
    streams: &Streams,
    session: &Arc<Session>,
    Exchange { recipient, sync }: Exchange,
) -> Result<Exchanged, Failure> {
    let line = session.sandbox.line_for_copy.lock().await;
    wait_for_whole_copy(session).await;
    let borrowed = session.borrow_copy_briefly(&line).await;
    let is_theirs = session.record.lock().recipient == recipient;
    let Some(sandbox) = session.sandbox.running().filter(|_| is_theirs && session.has_copy())
    else {
        return Ok(Exchanged::NoSandbox);
    };
    let Ok(_borrowed) = borrowed else { return Ok(Exchanged::Busy) };
    match sync {
        Some(mut request) => {
            streams.disk.shortage(session).await.map_or(Ok(()), Err)?;
            // Only a turn ends a review, since it also ends the processes of the reviewed one.
            request.review |= session.copy.is_under_review().await?;
            if let Err(refusal) = session.copy.prepare(&request).await? {
                return Ok(Exchanged::NotSynced(refusal));
            }
            session.copy.refresh_git(&sandbox);
        }
        None => _ = capture(session).await?,
    }
    Ok(Exchanged::Done(session.copy.offer().await?))
}

async fn capture_if_free(session: Arc<Session>) -> Result<bool, Failure> {
    let line = session.sandbox.line_for_copy.lock().await;
    let Ok(_borrowed) = session.borrow_copy_briefly(&line).await else { return Ok(false) };
    capture(&session).await
}

/// Says whether anything had changed.
async fn capture(session: &Arc<Session>) -> Result<bool, Failure> {
    Ok(session.copy.capture(None).await?.inspect(|_| session.publish()).is_some())
}
