//! What a session has while it is awake: a sandbox, its gate to the broker, and its agents.

use std::future::pending;
use std::sync::Arc;

use futures_util::future::OptionFuture;
use remote_llm_broker::{Counted, Gate, Serving};
use remote_llm_protocol::Failure;
use remote_llm_protocol::conversation::Task;
use remote_llm_sandbox::{Layout, Sandbox};
use tokio_util::task::AbortOnDropHandle;

use super::TurnServices;
use super::launching::Launching;
use super::session_agents::SessionAgents;
use crate::project_memory;
use crate::revocation::Revocation;
use crate::session::{AgentsTurn, Origin, Session, Turn, TurnKind};

/// In a row. An agent that starts a task in each of its turns would otherwise never end.
const MAX_TURNS_BY_AGENT: u32 = 25;

pub struct SessionRuntime {
    pub sandbox: Sandbox,
    pub gate: Gate,
    pub agents: SessionAgents,
    /// Otherwise it was started ahead of a prompt that has not come.
    pub has_run: bool,
    /// The session has had no sandbox before this.
    pub is_the_first: bool,
    /// What a turn that the agent starts takes from its last one.
    agents_turn: Option<AgentsTurn>,
    turns_by_agent: u32,
    /// An agent is to get ready for another chat once nobody has the last one open.
    expects_next_chat: bool,
    /// Of the last turn.
    revocation: Revocation,
    /// A turn whose changes wait for review has run in it.
    ran_for_review: bool,
    is_ephemeral: bool,
    _serving: Serving,
    _counted: Counted,
    _measuring: AbortOnDropHandle<()>,
}

impl SessionRuntime {
    pub async fn start(
        services: &TurnServices,
        session: &Arc<Session>,
        turn: &Turn,
    ) -> Result<Self, Failure> {
        let record = session.record.lock().clone();
        let workspaces = &services.sessions.workspaces;
        let memory = |project| project_memory::directory(workspaces, &session.user, project);
        let layout = Layout {
            project: session.directory.join("project"),
            home: session.directory.join("home"),
            history: Some(session.directory.join("history")),
            memory: record.project.as_ref().map(memory),
            read_only: turn.settings.mode.is_read_only(),
            mounts: services.agents.mounts(),
        };
        let is_the_first = !layout.home.exists();
        let launcher = services.launcher.for_user(session.user.as_str());
        let sandbox = launcher.start(layout.clone()).await?;
        let gate = services.broker.open_gate(session.user.clone(), session.id.clone());
        let gate = gate.among(&session.sandbox.gates);
        let measure = services.disk.clone().watch(session.clone(), sandbox.clone());
        let serving = gate.serve_in(&sandbox).await?;
        let launching = Launching {
            sandbox: sandbox.clone(),
            gate: gate.clone(),
            broker_address: serving.address(),
            layout,
        };
        Ok(Self {
            sandbox,
            gate,
            agents: SessionAgents::new(services, session.clone(), launching),
            has_run: false,
            is_the_first,
            agents_turn: None,
            turns_by_agent: 0,
            expects_next_chat: false,
            revocation: turn.revocation.clone(),
            ran_for_review: false,
            is_ephemeral: record.ephemeral,
            _serving: serving,
            _counted: Counted::new(&services.metrics.sandboxes),
            _measuring: AbortOnDropHandle::new(tokio::spawn(measure)),
        })
    }

    pub fn suits(&self, turn: &Turn) -> bool {
        // What a reviewed turn's background process wrote later would pass for this turn's edits.
        let skips_review = turn.request.sync.as_ref().is_some_and(|sync| !sync.review);
        self.sandbox.is_alive()
            && !self.revocation.is_cancelled()
            && self.sandbox.is_read_only() == turn.settings.mode.is_read_only()
            && !(self.ran_for_review && skips_review)
    }

    /// The sandbox now ends with this turn's token.
    pub fn adopt(&mut self, turn: &Turn) {
        (self.revocation, self.has_run) = (turn.revocation.clone(), true);
        if turn.is_for_agent() {
            // A job has no turns but its own.
            self.agents_turn = (turn.origin != Origin::Job).then(|| AgentsTurn::after(turn));
            let is_by_agent = matches!(turn.kind, TurnKind::ByAgent);
            self.turns_by_agent = if is_by_agent { self.turns_by_agent + 1 } else { 0 };
            self.expects_next_chat = self.agents_turn.is_some() && !self.is_ephemeral;
        }
        self.ran_for_review |= turn.request.sync.as_ref().is_some_and(|sync| sync.review);
    }

    pub async fn stop_agent(&mut self) {
        self.gate.expect_turn(false);
        self.agents.stop_running().await;
    }

    pub fn open_tasks(&self) -> &[Task] {
        self.agents.running.as_ref().map_or(&[], |agent| agent.listener.activity.running())
    }

    /// Logs what the agent says between turns. Gives the turn in which the agent goes on by itself,
    /// or nothing when the sandbox must go. Cancel-safe.
    pub async fn watch_between_turns(&mut self) -> Option<Turn> {
        let (sandbox, revocation) = (self.sandbox.clone(), self.revocation.clone());
        loop {
            let given_up =
                self.agents.place.as_ref().map(|place| place.given_up.clone().cancelled_owned());
            let agent = self.agents.running.as_ref().filter(|_| self.expects_next_chat);
            let followers = agent.map(|agent| agent.listener.chat.followers.subscribe());
            tokio::select! {
                turn = self.listen() => return turn,
                _ = sandbox.failed() => return None,
                () = revocation.cancelled() => return None,
                Some(()) = OptionFuture::from(given_up) => {
                    self.agents.give_up_waiting();
                    if !self.has_run {
                        return None;
                    }
                }
                Some(()) = async { followers?.wait_for(|count| *count == 0).await.map(drop).ok() } => {
                    self.expects_next_chat = false;
                    self.agents.expect_next_chat();
                }
            }
        }
    }

    pub async fn stop(mut self) {
        self.agents.give_up_waiting();
        self.stop_agent().await;
        self.sandbox.stop().await;
    }

    async fn listen(&mut self) -> Option<Turn> {
        let running = self.agents.running.as_ref();
        if running.is_some_and(|it| !it.listener.chat.is_held_by(&it.peer)) {
            self.stop_agent().await;
        }
        if let Some(running) = &mut self.agents.running {
            let chat = running.listener.chat.clone();
            let wanted = tokio::select! {
                wanted = running.until_turn_is_wanted(&self.gate) => wanted,
                // The deletion waits for this handle, so the agent must write nothing after it.
                () = chat.deletion.notified() => return None,
            };
            match wanted.ok().and(self.agents_turn.as_ref()) {
                Some(next) if self.turns_by_agent < MAX_TURNS_BY_AGENT => {
                    return Some(next.for_chat(chat));
                }
                Some(_) => chat.notice(format!(
                    "The agent has gone on by itself {MAX_TURNS_BY_AGENT} times, and now waits for a prompt."
                )),
                None => {}
            }
            let _ = chat.log.flush();
        }
        self.agents.running = None;
        self.gate.expect_turn(false);
        pending().await
    }
}
