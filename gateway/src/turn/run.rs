//! A turn from its start to its end. Once it has started, every path through here captures its
//! edits and logs its end.

use std::sync::Arc;
use std::time::Instant;

use jiff::Timestamp;
use remote_llm_broker::Counted;
use remote_llm_protocol::extension::TurnEnd;
use remote_llm_protocol::{Failure, acp};
use remote_llm_turns::session::{Stop, TurnResult};
use tokio::sync::watch;

use super::TurnServices;
use super::checkpoint::Checkpoint;
use super::conduct::{Conductor, Outcome};
use super::notifying::Notifying;
use super::prepare::Prepared;
use super::running_agent::AgentSettings;
use super::runtime::SessionRuntime;
use super::saving::Saving;
use crate::chat::title_from;
use crate::models::ModelCatalog;
use crate::session::{Session, Turn, TurnKind};

pub async fn run(
    services: &TurnServices,
    session: &Arc<Session>,
    prepared: Prepared,
    runtime: &mut Option<Box<SessionRuntime>>,
    stop: watch::Receiver<Option<Stop>>,
) -> TurnResult {
    let Prepared { turn, settings, meter, approved, catalog, slot: _slot, shortage, is_new_choice } =
        prepared;
    let (store, _visit) = (&services.sessions.store, session.sandbox.visit());
    runtime.iter().for_each(|runtime| runtime.sandbox.restrict(shortage.clone()));
    // A client may send a message as soon as it has seen the start.
    let messages = turn.chat.lines.open_turn();
    let checkpoint = Checkpoint::begin(session, &turn).await;
    if let Err(failure) = begin(session, &turn, &settings, &catalog).await {
        return TurnResult::Refused(failure);
    }
    session.publish();
    let (started, _counted) = (Instant::now(), Counted::new(&services.metrics.running_turns));
    let notifying = Notifying::begin(&services.notifier, session, &turn);

    let saving = Saving { session, turn: &turn, stop: stop.clone() };
    let conductor = Conductor { services, session, catalog: &catalog, approved, stop };
    let Outcome { stop_reason, exit_code, mut failure, usage } = match saving.start().await {
        Ok(()) => tokio::select! {
            outcome = conductor.conduct(&turn, &settings, meter, messages, runtime) => outcome,
            never = saving.meanwhile() => match never {},
        },
        Err(stop) => Outcome::of_nothing(stop),
    };
    let has_worked = failure.is_none() && stop_reason != acp::StopReason::Cancelled;
    if is_new_choice
        && has_worked
        && let Err(failure) = store.remember_model(&session.user, &settings.model).await
    {
        tracing::warn!(%failure, "could not remember a user's choice of model");
    }
    checkpoint.finish().await;
    let changes = session.offer_changes(&turn.chat, &turn.request.turn).await;
    failure = failure.or(changes.clone().err());
    let mut end = TurnEnd {
        turn: turn.request.turn.clone(),
        at: Timestamp::now(),
        stop_reason,
        failure: failure.map(|failure| services.sessions.workspaces.conceal(failure)),
        exit_code,
        open_tasks: runtime.as_ref().map_or(Vec::new(), |runtime| runtime.open_tasks().to_vec()),
        usage,
        changes: changes.unwrap_or_default(),
    };
    if let Err(failure) = saving.end(&end).await {
        end.stop_reason = acp::StopReason::Cancelled;
        end.failure = end.failure.or(Some(services.sessions.workspaces.conceal(failure)));
    }
    let log_end = async {
        turn.chat.end_turn(end.clone())?;
        session.mark_running(None).await
    };
    let logged = log_end.await;
    end.failure = end.failure.or(logged.err());
    notifying.end(&end);

    let agent = if turn.is_for_agent() { settings.model.agent() } else { "exec" };
    let outcome = match (&end.failure, end.stop_reason) {
        (Some(_), _) => "failed",
        (None, acp::StopReason::Cancelled) => "cancelled",
        (None, _) => "done",
    };
    let seconds = started.elapsed().as_secs_f64();
    services.metrics.turns.with_label_values(&[agent, outcome]).inc();
    services.metrics.turn_seconds.observe(seconds);
    let (user, tokens) = (&session.user, usage.total());
    tracing::info!(%user, session = %session.id, turn = %end.turn, agent, outcome, seconds, tokens, "turn ended");
    TurnResult::Ended(Box::new(end))
}

async fn begin(
    session: &Session,
    turn: &Turn,
    settings: &AgentSettings,
    catalog: &ModelCatalog,
) -> Result<(), Failure> {
    let chat = &turn.chat;
    session.mark_running(Some(chat)).await?;
    let notices = std::mem::take(&mut session.record.lock().notices);
    chat.record.lock().notices.extend(notices);
    if !matches!(turn.kind, TurnKind::Exec(_)) {
        let mut record = chat.record.lock();
        record.title.get_or_insert_with(|| title_from(turn.text()));
        if record.model.is_none() {
            record.notices.extend(catalog.notice_of_cheaper(&settings.model));
            record.model = Some(settings.model.clone());
        }
        turn.request.notes.iter().for_each(|note| record.add_note(note.clone()));
    }
    chat.save().await?;
    let model = turn.is_for_agent().then(|| settings.model.clone());
    chat.start_turn(&turn.request.turn, model, settings.mode, &turn.prompt)
}
