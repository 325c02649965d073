//! Everything before a turn starts: its slot, the copy, the sandbox and the agent. Nothing is
//! logged here, so this can be dropped at any point and the turn sent again.

use std::collections::BTreeSet;
use std::sync::Arc;

use remote_llm_agents::Agent;
use remote_llm_broker::{Meter, TurnAccess};
use remote_llm_protocol::{Failure, acp};
use remote_llm_store::{ProjectSettings, Terms};
use remote_llm_turns::session::TurnResult;
use tokio_util::sync::CancellationToken;

use super::running_agent::AgentSettings;
use super::runtime::SessionRuntime;
use super::slots::TurnSlot;
use super::{TurnServices, local, prompt};
use crate::chat::options;
use crate::models::ModelCatalog;
use crate::revocation::revoked;
use crate::session::{Origin, Session, Turn};

/// A turn that can start. The runtime is up, with the agent running unless this is a command.
pub struct Prepared {
    pub turn: Arc<Turn>,
    pub settings: AgentSettings,
    pub meter: Meter,
    /// The commands that the user has approved for the project.
    pub approved: BTreeSet<String>,
    pub catalog: ModelCatalog,
    pub slot: TurnSlot,
    /// Why the turn may only delete files.
    pub shortage: Option<Failure>,
    /// The model becomes the user's default if the turn works.
    pub is_new_choice: bool,
}

pub async fn prepare(
    services: &TurnServices,
    session: &Arc<Session>,
    turn: &Arc<Turn>,
    runtime: &mut Option<Box<SessionRuntime>>,
) -> Result<Prepared, TurnResult> {
    let shortage = services.disk.shortage(session).await;
    // A sandbox would go on showing a copy that has been removed from under it.
    let has_copy = session.has_copy();
    // A command of the user's may still run in a copy that exists, to delete files.
    let may_clean_up = has_copy && turn.origin != Origin::Job && !turn.is_for_agent();
    if let Some(failure) = shortage.clone().filter(|_| !may_clean_up) {
        return Err(failure.into());
    }
    // An agent could not start under the last turn's restriction.
    runtime.as_ref().inspect(|runtime| runtime.sandbox.restrict(None));

    services.places.give_way().await;
    let (terms, slot) = services.slots.take(session, turn.origin).await?;
    let (settings, access, approved) = settings_for(services, session, turn, &terms).await?;
    let user = &terms.user;
    session.save().await?;
    let changes_hands = session.changes_hands(&turn.request).await?;
    let is_unfit = |runtime: &SessionRuntime| changes_hands || !has_copy || !runtime.suits(turn);
    if let Some(unfit) = runtime.take_if(|runtime| is_unfit(runtime)) {
        unfit.stop().await;
    }
    if changes_hands {
        session.hand_over().await?;
    }
    if turn.request.sync.is_none() {
        session.copy.check().await?;
    }

    let synced = CancellationToken::new();
    let sync = async { sync(session, turn).await.map(|()| synced.cancel()) };
    let start = async {
        let runtime = match runtime {
            Some(runtime) => runtime,
            None => runtime.insert(Box::new(SessionRuntime::start(services, session, turn).await?)),
        };
        runtime.adopt(turn);
        let meter = runtime.gate.begin_turn(access);
        let mut agent = None;
        if turn.is_for_agent() {
            agent = Some(runtime.agents.agent_for(&turn.chat, &settings, &synced).await?);
        }
        Ok((meter, agent))
    };
    let ((), (meter, agent)) = tokio::try_join!(sync, start)?;

    if let Some(agent) = agent {
        apply_choices(turn, agent).await?;
        let offered = options::values_in(&agent.options, "model");
        services.models.note_offered(&user.id, settings.model.agent(), offered);
    }
    let is_new_choice = turn.is_for_agent()
        && matches!(turn.origin, Origin::Client { .. })
        && turn.settings.model.is_some()
        && user.last_model.as_ref() != Some(&settings.model);
    let (turn, catalog) = (turn.clone(), services.models.catalog_of(&terms).await?);
    Ok(Prepared { turn, settings, meter, approved, catalog, slot, shortage, is_new_choice })
}

/// Brings the copy to the tree that the turn names, if it names one.
pub async fn sync(session: &Arc<Session>, turn: &Turn) -> Result<(), TurnResult> {
    if let Some(request) = &turn.request.sync {
        let prepared = session.copy.prepare(request).await?;
        prepared.map_err(|refusal| TurnResult::NotSynced(Box::new(refusal)))?;
        session.follow(turn.request.recipient.clone()).await?;
    }
    Ok(())
}

/// Starts the sandbox and the agent anew, for a turn that goes on in another mode.
pub async fn restart(
    services: &TurnServices,
    session: &Arc<Session>,
    turn: &Turn,
    runtime: &mut Option<Box<SessionRuntime>>,
) -> Result<(AgentSettings, Meter), Failure> {
    if let Some(earlier) = runtime.take() {
        earlier.stop().await;
    }
    let terms = services.sessions.store.terms(&session.user).await?.ok_or_else(revoked)?;
    let (settings, access, _) = settings_for(services, session, turn, &terms).await?;
    let runtime = runtime.insert(Box::new(SessionRuntime::start(services, session, turn).await?));
    runtime.adopt(turn);
    let (meter, synced) = (runtime.gate.begin_turn(access), CancellationToken::new());
    synced.cancel();
    let agent = runtime.agents.agent_for(&turn.chat, &settings, &synced).await?;
    apply_choices(turn, agent).await?;
    Ok((settings, meter))
}

/// What the agent is started with, and what the broker lets the turn do.
pub async fn settings_for(
    services: &TurnServices,
    session: &Arc<Session>,
    turn: &Turn,
    terms: &Terms,
) -> Result<(AgentSettings, TurnAccess, BTreeSet<String>), Failure> {
    let (store, catalog) = (&services.sessions.store, services.models.catalog_of(terms).await?);
    let (user, record) = (&terms.user, session.record.lock().clone());
    let model = catalog.choose_to_run(turn.settings.model.as_ref())?;
    let mut access = TurnAccess {
        model: None,
        provider: None,
        project: record.project.clone(),
        project_name: record.project_name(),
        allowed_hosts: turn.request.allow_hosts.clone(),
    };
    let (mut own_instructions, mut personal) = (String::new(), None);
    if turn.is_for_agent() {
        let agent = catalog.agent(&model)?;
        agent.problem.clone().map_or(Ok(()), Err)?;
        (access.model, access.provider) = (Some(model.clone()), agent.provider.clone());
        own_instructions = store.instructions(&user.id).await?.text;
        personal = store.personal_digest(&user.id).await?;
    }
    let project = match &access.project {
        Some(key) => store.project(&user.id, key).await?,
        None => ProjectSettings::default(),
    };
    let local = local::tools_for(store, session, turn).await?;
    let settings = AgentSettings {
        policy: services.broker.policy(&terms.models, &model).await?,
        model,
        mode: turn.settings.mode,
        unattended: turn.request.unattended,
        effort: turn.settings.effort.clone(),
        is_recorded: store.settings().await?.record_commands,
        variables: project.variables.into_iter().collect(),
        instructions: prompt::instructions(turn.settings.mode, local.as_ref(), &own_instructions),
        personal,
        local,
    };
    Ok((settings, access, project.commands))
}

/// Refuses a prompt that the agent cannot take, and passes on the user's choices of its options.
async fn apply_choices(turn: &Turn, agent: &mut Agent) -> Result<(), Failure> {
    let is_image = |block| matches!(block, &acp::ContentBlock::Image(_));
    if !agent.takes_images && turn.prompt.iter().any(is_image) {
        return Err(Failure::invalid("this agent takes no images").hint("choose another model"));
    }
    let chat = &turn.chat;
    let choices = chat.record.lock().agent.as_ref().map(|agent| agent.choices.clone());
    for (id, value) in choices.into_iter().flatten() {
        if let Err(failure) = agent.set_option(&id, value).await {
            chat.notice(format!("The agent did not take its option {id}: {}", failure.message));
            chat.record.lock().agent.as_mut().map(|agent| agent.choices.remove(&id));
        }
    }
    Ok(())
}
