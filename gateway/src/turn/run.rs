//! A turn from its start to its end. Once it has started, every path through here captures its
//! edits and logs its end.

use std::sync::Arc;
use std::time::Instant;

use jiff::Timestamp;
use remote_llm_broker::Counted;
use remote_llm_protocol::extension::TurnEnd;
use remote_llm_protocol::{Failure, acp};
use remote_llm_turns::session::{Stop, TurnResult};
use serde_json::json;
use tokio::sync::watch;

use super::command::{self, Command};
use super::consent::Consent;
use super::prepare::Prepared;
use super::relay::Relay;
use super::runtime::{AgentSettings, SessionRuntime};
use super::{TurnServices, prompt, setup};
use crate::chat::log::Kind;
use crate::chat::title_from;
use crate::models::ModelCatalog;
use crate::session::{Session, Turn, TurnKind};

pub async fn run(
    services: &TurnServices,
    session: &Arc<Session>,
    prepared: Prepared,
    runtime: &mut SessionRuntime,
    stop: watch::Receiver<Option<Stop>>,
) -> TurnResult {
    let Prepared { turn, settings, meter, catalog, slot: _slot, shortage, is_new_choice } =
        prepared;
    let (store, agents) = (&services.sessions.store, &services.agents);
    runtime.sandbox.restrict(shortage);
    if let Err(failure) = begin(session, &turn, &settings).await {
        return TurnResult::Refused(failure);
    }
    session.publish();
    let (started, _counted) = (Instant::now(), Counted::new(&services.metrics.running_turns));

    let consent = Consent::new(&turn.chat, store, session, settings.mode, turn.request.unattended);
    let sandbox = runtime.sandbox.clone();
    let mut relay = Relay::new(&turn, stop, consent, meter, sandbox, services.limits);
    let conducted = async {
        session.copy.refresh_git(&runtime.sandbox);
        session.sandbox.share(&runtime.sandbox).await;
        setup::set_up(agents, session, &mut relay, runtime, &settings).await?;
        match Command::of(&turn) {
            Some(it) => command::execute(agents, &mut relay, runtime, &settings, it).await,
            None => Ok((converse(&mut relay, runtime, &catalog).await?, None)),
        }
    };
    let conducted = conducted.await;
    let (usage, stop, overran) = relay.finish().await;
    if overran {
        // What ignores a cancel would go on writing after the change set was taken.
        runtime.sandbox.stop().await;
    }

    let (stop_reason, exit_code) = conducted.clone().unwrap_or((acp::StopReason::EndTurn, None));
    let (stop_reason, mut failure) = match stop {
        Some(stop) => (acp::StopReason::Cancelled, stop.failure()),
        None => (stop_reason, conducted.err()),
    };
    let has_worked = failure.is_none() && stop_reason != acp::StopReason::Cancelled;
    if is_new_choice
        && has_worked
        && let Err(failure) = store.remember_model(&session.user, &settings.model).await
    {
        tracing::warn!(%failure, "could not remember a user's choice of model");
    }
    let changes = session.offer_changes(&turn.chat, &turn.request.turn).await;
    failure = failure.or(changes.clone().err());
    let mut end = TurnEnd {
        turn: turn.request.turn.clone(),
        at: Timestamp::now(),
        stop_reason,
        failure: failure.map(|failure| services.sessions.workspaces.conceal(failure)),
        exit_code,
        open_tasks: Vec::new(),
        usage,
        changes: changes.unwrap_or_default(),
    };
    let log_end = async {
        turn.chat.end_turn(end.clone())?;
        session.mark_running(None).await
    };
    let logged = log_end.await;
    end.failure = end.failure.or(logged.err());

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

async fn begin(session: &Session, turn: &Turn, settings: &AgentSettings) -> Result<(), Failure> {
    let chat = &turn.chat;
    session.mark_running(Some(chat)).await?;
    let notices = std::mem::take(&mut session.record.lock().notices);
    chat.record.lock().notices.extend(notices);
    if !matches!(turn.kind, TurnKind::Exec(_)) {
        let mut record = chat.record.lock();
        record.title.get_or_insert_with(|| title_from(turn.text()));
        record.model.get_or_insert_with(|| settings.model.clone());
        turn.request.notes.iter().for_each(|note| record.add_note(note.clone()));
    }
    chat.save().await?;
    let model = turn.is_for_agent().then(|| settings.model.clone());
    chat.start_turn(&turn.request.turn, model, settings.mode, &turn.prompt)
}

async fn converse(
    relay: &mut Relay<'_>,
    runtime: &mut SessionRuntime,
    catalog: &ModelCatalog,
) -> Result<acp::StopReason, Failure> {
    let chat = &relay.turn.chat;
    let agent = runtime.agent.as_mut().ok_or_else(|| Failure::other("the agent is not running"))?;
    let (blocks, options) = {
        let mut record = chat.record.lock();
        (prompt::for_agent(relay.turn, &mut record), record.options(catalog))
    };
    if agent.shown_options.replace(options.clone()).as_ref() != Some(&options) {
        let update = json!({"sessionUpdate": "config_option_update", "configOptions": options});
        chat.push_update(Kind::Update, &update);
    }
    let request = acp::PromptRequest::new(agent.peer.chat.clone(), blocks);
    let response = relay.prompt(&mut agent.peer, request, false).await;
    if relay.peer_is_gone() {
        runtime.stop_agent().await;
    }
    Ok(response?.stop_reason)
}
