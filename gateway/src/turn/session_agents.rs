//! The agents in a session's sandbox: one that has a chat, and one that waits for the next.

use std::sync::Arc;

use remote_llm_agents::{Agent, Agents, OwnChat};
use remote_llm_protocol::Failure;
use remote_llm_storage::blocking;
use remote_llm_store::Store;
use tokio::task::JoinSet;
use tokio_util::sync::CancellationToken;

use super::TurnServices;
use super::launching::Launching;
use super::places::{Place, WaitingPlaces};
use super::recording::Recorder;
use super::running_agent::{AgentSettings, RunningAgent};
use super::waiting_agent::{Starter, WaitingAgent};
use crate::chat::{AgentChat, Chat, ChatHandle, recap};
use crate::session::Session;

/// Both have the same settings in HOME, which the later one has written.
pub struct SessionAgents {
    pub running: Option<RunningAgent>,
    /// Held for the agent that waits, or for a sandbox that was started ahead of its first turn.
    pub place: Option<Place>,
    pub launching: Launching,
    waiting: Option<WaitingAgent>,
    /// Agents of other chats, for whose exit no prompt need wait.
    leaving: JoinSet<()>,
    catalogue: Agents,
    places: Arc<WaitingPlaces>,
    store: Store,
    session: Arc<Session>,
}

impl SessionAgents {
    pub fn new(services: &TurnServices, session: Arc<Session>, launching: Launching) -> Self {
        Self {
            running: None,
            place: None,
            launching,
            waiting: None,
            leaving: JoinSet::new(),
            catalogue: services.agents.clone(),
            places: services.places.clone(),
            store: services.sessions.store.clone(),
            session,
        }
    }

    /// The agent that has this chat with these settings. It reads the copy only once that is `synced`.
    pub async fn agent_for(
        &mut self,
        chat: &ChatHandle,
        settings: &AgentSettings,
        synced: &CancellationToken,
    ) -> Result<&mut Agent, Failure> {
        let agent = match self.adapt_running(chat, settings).await {
            true => self.running.take().expect("it has been adapted"),
            false => {
                let peer = self.start(chat, settings, synced).await?;
                let recorder =
                    settings.is_recorded.then(|| Recorder::start(&self.store, &self.session, chat));
                RunningAgent::new(peer, chat.clone(), settings.clone(), recorder)
            }
        };
        Ok(&mut self.running.insert(agent).peer)
    }

    /// Begins to start the agent that a prompt to this chat would need.
    pub async fn expect(&mut self, chat: &ChatHandle, settings: &AgentSettings) {
        if self.adapt_running(chat, settings).await || !self.catalogue.can_wait(&settings.model) {
            return;
        }
        let is_in_the_way =
            |it: &mut RunningAgent| it.listener.chat.id == chat.id || it.settings != *settings;
        if let Some(other) = self.running.take_if(is_in_the_way) {
            other.stop().await;
        }
        self.keep_waiting(chat, settings);
    }

    /// Follows [`Self::expect`], once the copy is whole.
    pub fn open_early(&self, chat: &Chat, settings: &AgentSettings) {
        let is_served = self.running.as_ref().is_some_and(|it| it.listener.chat.id == chat.id);
        if let Some(waiting) = self.waiting.as_ref().filter(|_| !is_served) {
            waiting.open(own_chat(chat, settings));
        }
    }

    /// Gets an agent like the running one ready for a new chat.
    pub fn expect_next_chat(&mut self) {
        let Some(RunningAgent { listener, settings, .. }) = &self.running else { return };
        let (chat, settings) = (listener.chat.clone(), settings.clone());
        if self.catalogue.can_wait(&settings.model) {
            self.keep_waiting(&chat, &settings);
            self.waiting.iter().for_each(|waiting| waiting.open(OwnChat::New));
        }
    }

    pub fn give_up_waiting(&mut self) {
        (self.waiting, self.place) = (None, None);
    }

    pub async fn stop_running(&mut self) {
        if let Some(agent) = self.running.take() {
            agent.stop().await;
        }
        self.wait_for_leaving().await;
    }

    /// Says whether the running agent now serves this chat with these settings.
    async fn adapt_running(&mut self, chat: &Chat, settings: &AgentSettings) -> bool {
        let has_chat =
            |it: &&mut RunningAgent| it.listener.chat.id == chat.id && chat.is_held_by(&it.peer);
        let Some(running) = self.running.as_mut().filter(has_chat) else { return false };
        running.settings == *settings
            || self.catalogue.can_wait(&settings.model) && running.adapt(settings).await
    }

    fn keep_waiting(&mut self, chat: &Chat, settings: &AgentSettings) {
        if self.waiting.as_ref().is_some_and(|waiting| waiting.suits(settings)) {
            return;
        }
        self.place.take_if(|place| place.given_up.is_cancelled());
        self.place = self.place.take().or_else(|| self.places.take(&self.session.user));
        let given_up = self.place.as_ref().map(|place| place.given_up.clone());
        let start = |it| WaitingAgent::start(self.starter(chat, settings), settings.clone(), it);
        self.waiting = given_up.map(start);
    }

    async fn start(
        &mut self,
        chat: &Chat,
        settings: &AgentSettings,
        synced: &CancellationToken,
    ) -> Result<Agent, Failure> {
        let own_chat = own_chat(chat, settings);
        if let Some(other) = self.running.take() {
            let may_linger = other.settings == *settings && own_chat == OwnChat::New;
            self.leaving.spawn(other.stop());
            if !may_linger {
                self.wait_for_leaving().await;
            }
        }
        let directory = chat.agent_directory();
        blocking("make the chat's directory", || std::fs::create_dir_all(directory)).await?;
        let agent = match self.take_waiting(settings, &own_chat, synced).await {
            Some(agent) => agent,
            None => {
                let mut started = self.starter(chat, settings).start().await?;
                synced.cancelled().await;
                started.open(own_chat).await?;
                started.into_agent()
            }
        };
        introduce(&agent, chat, settings.model.agent()).await.map(|()| agent)
    }

    /// It stays here until the copy is whole, since a sync may be refused and come again.
    async fn take_waiting(
        &mut self,
        settings: &AgentSettings,
        chat: &OwnChat,
        synced: &CancellationToken,
    ) -> Option<Agent> {
        if self.waiting.as_ref().is_some_and(|waiting| waiting.suits(settings)) {
            synced.cancelled().await;
        }
        if *chat != OwnChat::New {
            self.wait_for_leaving().await;
        }
        let (waiting, _place) = (self.waiting.take(), self.place.take());
        waiting.filter(|waiting| waiting.suits(settings))?.take(chat.clone()).await
    }

    async fn wait_for_leaving(&mut self) {
        while self.leaving.join_next().await.is_some() {}
    }

    fn starter(&self, chat: &Chat, settings: &AgentSettings) -> Starter {
        Starter {
            agents: self.catalogue.clone(),
            store: self.store.clone(),
            session: self.session.clone(),
            has_personal_setup: settings.personal.is_some(),
            launch: self.launching.launch(chat, settings.clone()),
        }
    }
}

fn own_chat(chat: &Chat, settings: &AgentSettings) -> OwnChat {
    let record = chat.record.lock();
    let same = record.agent.as_ref().filter(|agent| agent.name == settings.model.agent());
    same.map(AgentChat::own_chat).unwrap_or_default()
}

/// Makes this the chat's agent, and gives it a recap if it lacks the chat's context.
async fn introduce(agent: &Agent, chat: &Chat, name: &str) -> Result<(), Failure> {
    let earlier = chat.record.lock().agent.clone();
    let same = earlier.clone().filter(|agent| agent.name == name);
    agent.notices.iter().for_each(|notice| chat.notice(notice));
    if earlier.is_some() && (same.is_none() || agent.context_lost) {
        give_recap(chat, name, same.is_some()).await?;
    }
    let place = same.as_ref().filter(|_| !agent.context_lost).map(|it| it.place.clone());
    chat.record.lock().agent = Some(AgentChat {
        name: name.to_owned(),
        chat: agent.chat.clone(),
        place: place.unwrap_or(crate::chat::Place::Start),
        options: agent.options.clone(),
        choices: same.map(|agent| agent.choices).unwrap_or_default(),
    });
    Ok(())
}

/// Gives an agent that lacks the chat's context what the log has of it, and tells the user.
async fn give_recap(chat: &Chat, agent: &str, lost: bool) -> Result<(), Failure> {
    let Some(recap) = recap::note(&chat.log, 1..u64::MAX).await? else { return Ok(()) };
    let mut record = chat.record.lock();
    record.subfolder.clear();
    record.notes.retain(|note| !recap::is_note(note));
    record.add_note(recap);
    let news = if lost { "lost this chat's context" } else { "takes over this chat" };
    chat.notice(format!("{agent} {news}. It is given the latest messages, without tool calls."));
    Ok(())
}
