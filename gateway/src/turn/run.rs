//! A turn from start to end. Once it has started, every path through here captures its edits and
//! logs its end.

use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::Instant;

use jiff::Timestamp;
use remote_llm_agents::{ShellReply, ShellRequest};
use remote_llm_broker::Counted;
use remote_llm_protocol::extension::{self, TurnEnd};
use remote_llm_protocol::files::Manifest;
use remote_llm_protocol::{Failure, acp};
use serde_json::json;

use super::relay::Relay;
use super::start::{self, Ready};
use super::workshop::{Terms, Workshop};
use super::{Outcome, Stop, Submission, Turn, setup};
use crate::chat::log::Kind;
use crate::chat::title_from;
use crate::models::Menu;
use crate::session::Session;
use crate::{Gateway, disk_limits};

/// How long a turn that is still getting ready waits for its client to come back.
const ABANDONED_AFTER: std::time::Duration = std::time::Duration::from_secs(5);

pub async fn run(
    gateway: &Gateway,
    session: &Arc<Session>,
    turn: &Turn,
    slot: &mut Option<Workshop>,
) -> Outcome {
    let mut submissions = turn.submission.subscribe();
    let _in_turn = session.in_turn.lock().await;
    let shortage = disk_limits::shortage(gateway, session).await;
    if let Some(failure) = &shortage {
        let submission = submissions.borrow().clone();
        // A command of the user's may still run in a copy that exists, to delete files.
        if submission.is_job || submission.command().is_none() || !session.has_copy() {
            return Outcome::Refused(failure.clone());
        }
    }
    // An agent could not start under the last turn's restriction.
    slot.as_ref().inspect(|workshop| workshop.sandbox.restrict(None));
    let Ready { submission, terms, meter, menu, place: _place, is_new_choice } = loop {
        let submission = submissions.borrow_and_update().clone();
        let uploads = submission
            .request
            .sync
            .as_ref()
            .is_some_and(|sync| matches!(sync.manifest, Manifest::Paged { .. }));
        let abandoned = async {
            turn.outcome.closed().await;
            tokio::time::sleep(ABANDONED_AFTER).await;
        };
        tokio::select! {
            biased;
            () = gateway.draining.cancelled() => return Outcome::Withdrawn,
            stop = turn.stopped() => return turn.stopped_early(&stop),
            _ = submissions.changed() => {}
            ready = start::get_ready(gateway, session, turn, submission, slot) => match ready {
                Ok(ready) => break ready,
                Err(outcome) => return outcome,
            },
            () = abandoned, if uploads => return Outcome::Withdrawn,
        }
    };
    let Some(workshop) = slot else { return Outcome::Withdrawn };
    workshop.sandbox.restrict(shortage);
    let command = submission.command();
    if let Err(failure) = begin(session, turn, &submission, &terms, command.is_none()).await {
        return Outcome::Refused(failure);
    }
    turn.started.store(true, Ordering::Relaxed);
    gateway.directory.publish(session);
    let (started, _counted) = (Instant::now(), Counted::new(&gateway.metrics.running_turns));
    let agent = if command.is_some() { "exec" } else { terms.model.agent() };

    let mut relay =
        Relay::new(gateway, session, turn, &submission, meter, workshop.sandbox.clone());
    let conducted = async {
        session.copy.refresh_git(&workshop.sandbox);
        setup::set_up(gateway, session, &mut relay, workshop, &terms).await?;
        match command {
            Some((line, request)) => {
                execute(gateway, &mut relay, workshop, &terms, line, request).await
            }
            None => converse(&mut relay, workshop, &submission, &menu).await,
        }
    };
    let conducted = conducted.await;
    let (usage, stop, overran) = relay.finish().await;
    if overran {
        // What ignores a cancel would go on writing after the change set was taken.
        workshop.sandbox.stop().await;
    }

    let mut end = conducted.unwrap_or_else(|failure| TurnEnd {
        failure: Some(failure),
        ..turn.ending(acp::StopReason::EndTurn)
    });
    if let Some(stop) = stop {
        end.stop_reason = acp::StopReason::Cancelled;
        end.failure = match stop {
            Stop::Cancelled => None,
            Stop::Failed(failure) => Some(failure),
        };
    }
    if is_new_choice
        && end.failure.is_none()
        && end.stop_reason != acp::StopReason::Cancelled
        && let Err(failure) = gateway.store.remember_model(&session.user, &terms.model).await
    {
        tracing::warn!(%failure, "could not remember a user's choice of model");
    }
    match session.copy.capture(Some((&turn.chat.id, &turn.id))).await {
        Ok(changes) => end.changes = changes,
        Err(failure) => end.failure = end.failure.or(Some(failure)),
    }
    end.failure = end.failure.map(|failure| gateway.workspaces.conceal(failure));
    (end.usage, end.at) = (usage, Timestamp::now());
    let log_end = async {
        turn.chat.end_turn(end.clone())?;
        session.mark_running(None).await
    };
    if let Err(failure) = log_end.await {
        end.failure = end.failure.or(Some(failure));
    }

    let outcome = match (&end.failure, end.stop_reason) {
        (Some(_), _) => "failed",
        (None, acp::StopReason::Cancelled) => "cancelled",
        (None, _) => "done",
    };
    let seconds = started.elapsed().as_secs_f64();
    gateway.metrics.turns.with_label_values(&[agent, outcome]).inc();
    gateway.metrics.turn_seconds.observe(seconds);
    let (user, tokens) = (&session.user, usage.total());
    tracing::info!(%user, session = %session.id, turn = %turn.id, agent, outcome, seconds, tokens, "turn ended");
    Outcome::Ended(Box::new(end))
}

async fn begin(
    session: &Session,
    turn: &Turn,
    submission: &Submission,
    terms: &Terms,
    for_agent: bool,
) -> Result<(), Failure> {
    let chat = &turn.chat;
    session.mark_running(Some(chat)).await?;
    let model = for_agent.then(|| terms.model.clone());
    if submission.request.exec.is_none() {
        let mut record = chat.record.lock();
        record.title.get_or_insert_with(|| title_from(&submission.text()));
        record.model.get_or_insert_with(|| terms.model.clone());
        submission.request.notes.iter().for_each(|note| record.add_note(note.clone()));
    }
    chat.save().await?;
    let notices = std::mem::take(&mut session.record.lock().notices);
    chat.record.lock().notices.extend(notices);
    chat.start_turn(&turn.id, model, terms.mode, &submission.prompt)
}

async fn converse(
    relay: &mut Relay<'_>,
    workshop: &mut Workshop,
    submission: &Submission,
    menu: &Menu,
) -> Result<TurnEnd, Failure> {
    let chat = &relay.turn.chat;
    let seat = workshop.seat.as_mut().ok_or_else(|| Failure::other("the agent is not running"))?;
    let (blocks, options) = {
        let mut record = chat.record.lock();
        (submission.for_agent(&mut record), record.options(menu))
    };
    if seat.shown.replace(options.clone()).as_ref() != Some(&options) {
        let update = json!({"sessionUpdate": "config_option_update", "configOptions": options});
        chat.push_update(Kind::Update, &update);
    }
    let request = acp::PromptRequest::new(seat.agent.chat.clone(), blocks);
    let response = relay.prompt(&mut seat.agent, request, false).await;
    if relay.peer_is_gone() {
        workshop.dismiss_agent().await;
    }
    Ok(relay.turn.ending(response?.stop_reason))
}

pub async fn execute(
    gateway: &Gateway,
    relay: &mut Relay<'_>,
    workshop: &Workshop,
    terms: &Terms,
    line: String,
    request: ShellRequest,
) -> Result<TurnEnd, Failure> {
    let chat = &relay.turn.chat;
    let mut shell = gateway.agents.start_shell(workshop.launch(chat, terms.clone(), None)).await?;
    let prompt = acp::PromptRequest::new(shell.chat.clone(), vec![line.clone().into()]);
    let response =
        relay.prompt(&mut shell, prompt.meta(extension::to_meta(&request)), true).await?;
    let reply: Option<ShellReply> = extension::from_meta(response.meta.as_ref())?;
    let exit_code = reply.map(|reply| reply.exit_code);
    let output = relay.take_output();
    if let (None, Some(code)) = (request.exec, exit_code) {
        let line = request.title.unwrap_or(line);
        let note =
            format!("Outside your turns, `{line}` ran and ended with status {code}:\n{output}");
        chat.record.lock().add_note(note);
    }
    Ok(TurnEnd { exit_code, ..relay.turn.ending(response.stop_reason) })
}
