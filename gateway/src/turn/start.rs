//! Everything before a turn starts: admission, the copy, the sandbox and the agent. Nothing is
//! logged here, so the turn can be sent again if this does not finish.

use std::sync::Arc;

use remote_llm_agents::Agent;
use remote_llm_broker::{Meter, TurnAccess};
use remote_llm_protocol::{Failure, Mode, acp};
use remote_llm_storage::blocking;
use tokio_util::sync::CancellationToken;

use super::admission::{self, Place};
use super::workshop::{Seat, Terms, Workshop};
use super::{Outcome, Submission, Turn, prompt};
use crate::Gateway;
use crate::chat::{AgentChat, Chat, options, recap};
use crate::models::Menu;
use crate::session::Session;

/// A turn that can start. The workshop is open, and has the agent seated unless this is a command.
pub struct Ready {
    pub submission: Arc<Submission>,
    pub terms: Terms,
    pub meter: Meter,
    pub menu: Menu,
    pub place: Place,
    /// The model becomes the user's default if the turn works.
    pub is_new_choice: bool,
}

impl From<Failure> for Outcome {
    fn from(failure: Failure) -> Self {
        Self::Refused(failure)
    }
}

pub async fn get_ready(
    gateway: &Gateway,
    session: &Session,
    turn: &Turn,
    submission: Arc<Submission>,
    workshop: &mut Option<Workshop>,
) -> Result<Ready, Outcome> {
    let (user, place) = admission::admit(gateway, session, submission.is_job).await?;
    let menu = Menu::of(gateway, &user);
    let model = menu.choose_to_run(submission.model.as_ref())?;
    let for_agent = submission.command().is_none();
    let mut access = TurnAccess {
        model: None,
        provider: None,
        project: session.record.lock().project.clone(),
        allowed_hosts: submission.request.allow_hosts.clone(),
    };
    if for_agent {
        let agent = menu.agent(&model)?;
        agent.problem.clone().map_or(Ok(()), Err)?;
        (access.model, access.provider) = (Some(model.clone()), agent.provider.clone());
    }
    let variables = match &access.project {
        Some(key) => gateway.store.project(&user.id, key).await?.variables.into_iter().collect(),
        None => Vec::new(),
    };
    let (mode, effort) = (submission.mode, submission.effort.clone());
    let own =
        if for_agent { gateway.store.instructions(&user.id).await?.text } else { String::new() };
    let policy = gateway.broker.policy(user.allowance.pinned_model.as_ref()).await?;
    let instructions = prompt::instructions(mode, &own);
    let terms = Terms { model, mode, effort, policy, variables, instructions };
    // A sandbox would go on showing a copy that has been removed from under it.
    let copy_is_there = session.has_copy();
    session.save().await?;
    if session.changes_hands(&submission.request).await? {
        if let Some(workshop) = workshop.take() {
            workshop.close().await;
        }
        session.hand_over().await?;
    }

    // What a reviewed turn's background process wrote from now on would pass for this turn's edits.
    let review = submission.request.sync.as_ref().map(|request| request.review);
    if let Some(reviewed) = workshop.take_if(|it| it.ran_for_review && review == Some(false)) {
        reviewed.close().await;
    }
    if submission.request.sync.is_none() {
        session.copy.check().await?;
    }

    let synced = CancellationToken::new();
    let sync = async {
        if let Some(request) = &submission.request.sync {
            let prepared = session.copy.prepare(request).await?;
            prepared.map_err(|refusal| Outcome::NotSynced(Box::new(refusal)))?;
            session.follow(submission.request.recipient.clone()).await?;
        }
        synced.cancel();
        Ok::<_, Outcome>(())
    };
    let staff = async {
        let workshop = open(gateway, session, turn, mode, copy_is_there, workshop).await?;
        workshop.ran_for_review |= review == Some(true);
        let meter = workshop.gate.begin_turn(access);
        if for_agent {
            seat(gateway, &turn.chat, &terms, workshop, &synced).await?;
        }
        Ok(meter)
    };
    let ((), meter) = tokio::try_join!(sync, staff)?;

    let seated = workshop.as_mut().and_then(|workshop| workshop.seat.as_mut());
    let Some(Seat { agent, .. }) = seated.filter(|_| for_agent) else {
        return Ok(Ready { submission, terms, meter, menu, place, is_new_choice: false });
    };
    brief(&turn.chat, &submission, agent).await?;
    let offered = options::values_in(&agent.options, "model");
    gateway.offered_models.note(&user.id, terms.model.agent(), offered);
    let is_new_choice = submission.model.is_some()
        && !submission.is_job
        && user.last_model.as_ref() != Some(&terms.model);
    Ok(Ready { submission, terms, meter, menu: Menu::of(gateway, &user), place, is_new_choice })
}

async fn open<'a>(
    gateway: &Gateway,
    session: &Session,
    turn: &Turn,
    mode: Mode,
    copy_is_there: bool,
    slot: &'a mut Option<Workshop>,
) -> Result<&'a mut Workshop, Failure> {
    if let Some(unfit) = slot.take_if(|workshop| !workshop.suits(mode) || !copy_is_there) {
        unfit.close().await;
    }
    let workshop = match slot.take() {
        Some(workshop) => workshop,
        None => Workshop::open(gateway, session, turn.pass.clone(), mode).await?,
    };
    let workshop = slot.insert(workshop);
    workshop.pass = turn.pass.clone();
    Ok(workshop)
}

async fn seat(
    gateway: &Gateway,
    chat: &Arc<Chat>,
    terms: &Terms,
    workshop: &mut Workshop,
    synced: &CancellationToken,
) -> Result<(), Failure> {
    if workshop.seat.as_ref().is_some_and(|it| Arc::ptr_eq(&it.chat, chat) && it.terms == *terms) {
        return Ok(());
    }
    workshop.dismiss_agent().await;
    let name = terms.model.agent();
    let earlier = chat.record.lock().agent.clone();
    let same = earlier.clone().filter(|agent| agent.name == name);
    let launch = workshop.launch(chat, terms.clone(), same.as_ref().map(|it| it.chat.clone()));
    let state_directory = launch.state_directory.clone();
    blocking("make the chat's directory", || std::fs::create_dir_all(state_directory)).await?;
    let agent = gateway.agents.start(launch, synced.cancelled()).await?;
    agent.notices.iter().for_each(|notice| chat.notice(notice));
    if earlier.is_some() && (same.is_none() || agent.context_lost) {
        hand_over(chat, name, same.is_some()).await?;
    }
    chat.record.lock().agent = Some(AgentChat {
        name: name.to_owned(),
        chat: agent.chat.clone(),
        options: agent.options.clone(),
        choices: same.map(|agent| agent.choices).unwrap_or_default(),
    });
    workshop.seat = Some(Seat { agent, chat: chat.clone(), terms: terms.clone(), shown: None });
    Ok(())
}

/// Gives an agent that lacks the chat's context what the log has of it, and tells the user.
async fn hand_over(chat: &Arc<Chat>, agent: &str, lost: bool) -> Result<(), Failure> {
    let recap = recap::recap(&chat.log).await?;
    if recap.is_empty() {
        return Ok(());
    }
    let mut record = chat.record.lock();
    record.subfolder.clear();
    record.add_note(format!("You join a chat that is under way. This was said last:\n\n{recap}"));
    let news = if lost { "lost this chat's context" } else { "takes over this chat" };
    chat.notice(format!("{agent} {news}. It is given the latest messages, without tool calls."));
    Ok(())
}

/// Refuses a prompt that the agent cannot take, and passes on the user's choices of its options.
async fn brief(chat: &Chat, submission: &Submission, agent: &mut Agent) -> Result<(), Failure> {
    let is_image = |block| matches!(block, &acp::ContentBlock::Image(_));
    if !agent.takes_images && submission.prompt.iter().any(is_image) {
        return Err(Failure::invalid("this agent takes no images").hint("choose another model"));
    }
    let choices = chat.record.lock().agent.as_ref().map(|agent| agent.choices.clone());
    for (id, value) in choices.into_iter().flatten() {
        if let Err(failure) = agent.set_option(&id, value).await {
            chat.notice(format!("The agent did not take its option {id}: {}", failure.message));
            chat.record.lock().agent.as_mut().map(|agent| agent.choices.remove(&id));
        }
    }
    Ok(())
}
