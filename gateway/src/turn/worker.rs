//! The task that runs a session's turns. It lives from the first turn until the session idles.

use std::panic::AssertUnwindSafe;
use std::sync::Arc;

use futures_util::FutureExt;
use remote_llm_protocol::Failure;

use super::workshop::Workshop;
use super::{Outcome, Turn, run};
use crate::session::Session;
use crate::{Gateway, disk_limits};

pub async fn work(gateway: Gateway, session: Arc<Session>) {
    let mut workshop: Option<Workshop> = None;
    loop {
        let next = tokio::select! {
            biased;
            turn = session.queue.next() => turn,
            () = gateway.draining.cancelled() => None,
            () = tokio::time::sleep(gateway.limits.idle_time) => None,
            () = tend(&mut workshop) => None,
        };
        let Some(turn) = next else {
            rest(&gateway, &session, workshop.take()).await;
            if session.queue.retire() {
                return;
            }
            continue;
        };
        let outcome = AssertUnwindSafe(run::run(&gateway, &session, &turn, &mut workshop));
        let outcome = match outcome.catch_unwind().await {
            Ok(outcome) => outcome,
            Err(_) => end_after_panic(&gateway, &session, &turn, workshop.take()).await,
        };
        // A job's driver waits for ever, so a turn that can no longer start here must not stay.
        let can_start = !gateway.draining.is_cancelled() && !session.closed.is_cancelled();
        let rejoinable = matches!(outcome, Outcome::Withdrawn) && can_start;
        session.queue.finish(outcome, rejoinable);
        gateway.directory.publish(&session);

        let chat = turn.chat.clone();
        let saved = chat.save().await.and(session.save().await);
        tokio::spawn(async move {
            let rested = chat.log.rest().await;
            if let Err(failure) = saved.and(rested) {
                tracing::warn!(%failure, "a turn is not safe on disk");
            }
        });
    }
}

/// A turn that had started ends as one that a crash cut, so that its followers see an end.
async fn end_after_panic(
    gateway: &Gateway,
    session: &Session,
    turn: &Turn,
    workshop: Option<Workshop>,
) -> Outcome {
    let failure = Failure::other("the server met a fault of its own in this turn")
        .hint("try again, and ask the operator to report the server's log");
    let _in_turn = session.in_turn.lock().await;
    turn.chat.questions.close();
    if let Some(workshop) = workshop {
        workshop.close().await;
    }
    if turn.has_started() {
        let end = async {
            session.end_cut_turn(&gateway.store, &turn.chat, failure.clone()).await?;
            session.mark_running(None).await
        };
        if let Err(failure) = end.await {
            tracing::warn!(%failure, "could not log the end of a turn that panicked");
        }
    }
    let end = turn.chat.ending_of(&turn.id);
    end.map_or(Outcome::Refused(failure), |end| Outcome::Ended(Box::new(end)))
}

/// Looks after the sandbox between turns, and returns when it is of no more use.
async fn tend(workshop: &mut Option<Workshop>) {
    match workshop {
        Some(workshop) => workshop.tend().await,
        None => std::future::pending().await,
    }
}

async fn rest(gateway: &Gateway, session: &Arc<Session>, workshop: Option<Workshop>) {
    let Some(workshop) = workshop else { return };
    workshop.close().await;
    if session.closed.is_cancelled() {
        return;
    }
    let tidy = async {
        // What background processes wrote is offered like any edit, and kept as long.
        session.copy.capture(None).await?;
        session.copy.release().await;
        if !gateway.draining.is_cancelled() {
            disk_limits::measure(gateway, session, true).await;
        }
        session.save().await
    };
    if let Err(failure) = tidy.await {
        tracing::warn!(%failure, "could not put a session to rest");
    }
}
