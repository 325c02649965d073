//! What a session has while it is awake: a sandbox, its gate to the broker, and at most one agent.

use std::sync::Arc;

use remote_llm_agents::{Agent, Agents, Launch};
use remote_llm_broker::{Counted, Gate, Serving};
use remote_llm_protocol::Failure;
use remote_llm_protocol::conversation::Task;
use remote_llm_sandbox::{Layout, Sandbox};
use remote_llm_storage::blocking;
use remote_llm_store::{Store, UserId};
use tokio_util::sync::CancellationToken;
use tokio_util::task::AbortOnDropHandle;

use super::TurnServices;
use super::running_agent::{AgentSettings, RunningAgent};
use crate::chat::{AgentChat, Chat, ChatHandle, Place, recap};
use crate::project_memory;
use crate::revocation::Revocation;
use crate::session::{AgentsTurn, Origin, Session, Turn, TurnKind};

/// In a row. An agent that starts a task in each of its turns would otherwise never end.
const MAX_TURNS_BY_AGENT: u32 = 25;

pub struct SessionRuntime {
    pub sandbox: Sandbox,
    pub gate: Gate,
    pub agent: Option<RunningAgent>,
    /// What a turn that the agent starts takes from its last one.
    agents_turn: Option<AgentsTurn>,
    turns_by_agent: u32,
    /// Of the last turn.
    revocation: Revocation,
    /// A turn whose changes wait for review has run in it.
    ran_for_review: bool,
    layout: Layout,
    store: Store,
    user: UserId,
    serving: Serving,
    _counted: Counted,
    _measuring: AbortOnDropHandle<()>,
}

impl SessionRuntime {
    pub async fn start(
        services: &TurnServices,
        session: &Arc<Session>,
        turn: &Turn,
    ) -> Result<Self, Failure> {
        let project = session.record.lock().project.clone();
        let workspaces = &services.sessions.workspaces;
        let layout = Layout {
            project: session.directory.join("project"),
            home: session.directory.join("home"),
            history: Some(session.directory.join("history")),
            memory: project.map(|it| project_memory::directory(workspaces, &session.user, &it)),
            read_only: turn.settings.mode.is_read_only(),
            mounts: services.agents.mounts(),
        };
        let launcher = services.launcher.for_user(session.user.as_str());
        let sandbox = launcher.start(layout.clone()).await?;
        let gate = services.broker.open_gate(session.user.clone(), session.id.clone());
        let measure = services.disk.clone().watch(session.clone(), sandbox.clone());
        Ok(Self {
            serving: gate.serve_in(&sandbox).await?,
            sandbox,
            gate,
            agent: None,
            agents_turn: None,
            turns_by_agent: 0,
            revocation: turn.revocation.clone(),
            ran_for_review: false,
            layout,
            store: services.sessions.store.clone(),
            user: session.user.clone(),
            _counted: Counted::new(&services.metrics.sandboxes),
            _measuring: AbortOnDropHandle::new(tokio::spawn(measure)),
        })
    }

    pub fn suits(&self, turn: &Turn) -> bool {
        // What a reviewed turn's background process wrote later would pass for this turn's edits.
        let skips_review = turn.request.sync.as_ref().is_some_and(|sync| !sync.review);
        self.sandbox.is_alive()
            && !self.revocation.is_cancelled()
            && self.layout.read_only == turn.settings.mode.is_read_only()
            && !(self.ran_for_review && skips_review)
    }

    /// The sandbox now ends with this turn's token.
    pub fn adopt(&mut self, turn: &Turn) {
        self.revocation = turn.revocation.clone();
        if turn.is_for_agent() {
            // A job has no turns but its own.
            self.agents_turn = (turn.origin != Origin::Job).then(|| AgentsTurn::after(turn));
            let is_by_agent = matches!(turn.kind, TurnKind::ByAgent);
            self.turns_by_agent = if is_by_agent { self.turns_by_agent + 1 } else { 0 };
        }
        self.ran_for_review |= turn.request.sync.as_ref().is_some_and(|sync| sync.review);
    }

    /// Starts the agent, unless it runs already for this chat with these settings. It reads the
    /// copy only once that is `synced`.
    pub async fn agent_for(
        &mut self,
        agents: &Agents,
        chat: &ChatHandle,
        settings: &AgentSettings,
        synced: &CancellationToken,
    ) -> Result<&mut Agent, Failure> {
        let is_other = |it: &mut RunningAgent| {
            it.listener.chat.id != chat.id || it.settings != *settings || !chat.is_held_by(&it.peer)
        };
        if let Some(other) = self.agent.take_if(is_other) {
            other.peer.stop().await;
        }
        let agent = match self.agent.take() {
            Some(agent) => agent,
            None => {
                let peer = self.start_agent(agents, chat, settings, synced).await?;
                RunningAgent::new(peer, chat.clone(), settings.clone())
            }
        };
        Ok(&mut self.agent.insert(agent).peer)
    }

    pub fn launch(&self, chat: &Chat, settings: AgentSettings, resume: Option<String>) -> Launch {
        let broker_address = self.serving.address();
        Launch {
            sandbox: self.sandbox.clone(),
            gate: self.gate.clone(),
            broker_address,
            layout: self.layout.clone(),
            state_directory: chat.agent_directory(),
            mode: settings.mode,
            unattended: settings.unattended,
            model: settings.model,
            effort: settings.effort,
            policy: settings.policy,
            variables: [settings.variables, self.gate.proxy_variables(broker_address)].concat(),
            instructions: settings.instructions,
            personal: Default::default(),
            local: settings.local,
            resume,
            bookmark: None,
        }
    }

    pub async fn stop_agent(&mut self) {
        self.gate.expect_turn(false);
        if let Some(agent) = self.agent.take() {
            agent.peer.stop().await;
        }
    }

    pub fn open_tasks(&self) -> &[Task] {
        self.agent.as_ref().map_or(&[], |agent| agent.listener.activity.running())
    }

    /// Logs what the agent says between turns. Gives the turn in which the agent goes on by itself,
    /// or nothing when the sandbox must go. Cancel-safe.
    pub async fn watch_between_turns(&mut self) -> Option<Turn> {
        let Self { agent, gate, agents_turn, turns_by_agent, .. } = self;
        let listen = async {
            if let Some(rewound) = agent.take_if(|it| !it.listener.chat.is_held_by(&it.peer)) {
                gate.expect_turn(false);
                rewound.peer.stop().await;
            }
            if let Some(running) = agent {
                let chat = running.listener.chat.clone();
                let wanted = tokio::select! {
                    wanted = running.until_turn_is_wanted(gate) => wanted,
                    // The deletion waits for this handle, so the agent must write nothing after it.
                    () = chat.deletion.notified() => return None,
                };
                match wanted.ok().and(agents_turn.as_ref()) {
                    Some(next) if *turns_by_agent < MAX_TURNS_BY_AGENT => return Some(next.for_chat(chat)),
                    Some(_) => chat.notice(format!(
                        "The agent has gone on by itself {MAX_TURNS_BY_AGENT} times, and now waits for a prompt."
                    )),
                    None => {}
                }
                let _ = chat.log.flush();
            }
            *agent = None;
            gate.expect_turn(false);
            std::future::pending().await
        };
        tokio::select! {
            turn = listen => turn,
            _ = self.sandbox.failed() => None,
            () = self.revocation.cancelled() => None,
        }
    }

    pub async fn stop(mut self) {
        // An agent stores its state as it stops, and its chat must not be deleted before that.
        let _chat = self.agent.as_ref().map(|agent| agent.listener.chat.clone());
        self.stop_agent().await;
        self.sandbox.stop().await;
    }

    async fn start_agent(
        &self,
        agents: &Agents,
        chat: &Chat,
        settings: &AgentSettings,
        synced: &CancellationToken,
    ) -> Result<Agent, Failure> {
        let name = settings.model.agent();
        let earlier = chat.record.lock().agent.clone();
        let same = earlier.clone().filter(|agent| agent.name == name);
        let (resume, bookmark) = same.as_ref().map(AgentChat::opening).unwrap_or_default();
        let mut launch = Launch { bookmark, ..self.launch(chat, settings.clone(), resume) };
        if settings.personal.is_some() {
            launch.personal = self.store.personal_setup(&self.user).await?;
        }
        let state_directory = launch.state_directory.clone();
        blocking("make the chat's directory", || std::fs::create_dir_all(state_directory)).await?;
        let agent = agents.start(launch, synced.cancelled()).await?;
        agent.notices.iter().for_each(|notice| chat.notice(notice));
        if earlier.is_some() && (same.is_none() || agent.context_lost) {
            give_recap(chat, name, same.is_some()).await?;
        }
        chat.record.lock().agent = Some(AgentChat {
            name: name.to_owned(),
            chat: agent.chat.clone(),
            place: same
                .as_ref()
                .filter(|_| !agent.context_lost)
                .map_or(Place::Start, |it| it.place.clone()),
            options: agent.options.clone(),
            choices: same.map(|agent| agent.choices).unwrap_or_default(),
        });
        Ok(agent)
    }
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
