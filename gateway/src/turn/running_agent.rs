//! A chat's agent while it runs, and what it says that is for the chat's log.

use std::time::Duration;

use remote_llm_agents::{Agent, LocalTools};
use remote_llm_broker::{Gate, Policy};
use remote_llm_protocol::conversation::{Task, TaskState};
use remote_llm_protocol::extension::Event;
use remote_llm_protocol::methods::AgentMessage;
use remote_llm_protocol::{Failure, Mode, Model, rpc};
use serde::Deserialize;
use serde_json::Value;

use super::activity::Activity;
use super::recording::Recorder;
use super::updates;
use crate::chat::lines::STOP_TASK;
use crate::chat::{ChatHandle, options};

const MAX_BYTES_BETWEEN_TURNS: usize = 64 << 20;
/// How long after the end of its last task an agent may still begin a turn of its own.
const TO_HEED_A_TASK: Duration = Duration::from_secs(5);

pub struct RunningAgent {
    pub peer: Agent,
    /// The chat's options as clients were last told them.
    pub shown_options: Option<Vec<Value>>,
    pub settings: AgentSettings,
    pub listener: Listener,
}

/// What an agent is started with.
#[derive(Clone, PartialEq)]
pub struct AgentSettings {
    pub model: Model,
    pub mode: Mode,
    pub unattended: bool,
    pub effort: Option<String>,
    pub policy: Policy,
    /// Its commands go into the audit log.
    pub is_recorded: bool,
    /// The project's.
    pub variables: Vec<(String, String)>,
    pub instructions: String,
    /// The digest of the user's personal setup.
    pub personal: Option<String>,
    pub local: Option<LocalTools>,
}

/// Logs what an agent says. When it goes, it logs the end of the agent's tasks.
pub struct Listener {
    pub chat: ChatHandle,
    pub activity: Activity,
    is_built_in: bool,
    recorder: Option<Recorder>,
    /// Ends of tasks that belong in the turn that follows them.
    held: Vec<Task>,
    bytes_between_turns: usize,
}

/// The events that an agent may send.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase", tag = "kind")]
enum AgentEvent {
    Activity { busy: bool },
    Task { task: Task },
    TaskUpdate { task: String, update: Value },
    Notice { text: String },
}

impl AgentSettings {
    /// A pin is in the agent's variables, and only a new agent knows its own default effort.
    fn can_become(&self, wanted: &Self) -> bool {
        let (model, effort) = (wanted.model.clone(), wanted.effort.clone());
        Self { model, effort, ..self.clone() } == *wanted
            && self.model.agent() == wanted.model.agent()
            && (self.model == wanted.model || !self.policy.is_pinned)
            && (self.effort.is_none() || wanted.effort.is_some())
    }
}

impl RunningAgent {
    pub fn new(
        peer: Agent,
        chat: ChatHandle,
        settings: AgentSettings,
        recorder: Option<Recorder>,
    ) -> Self {
        chat.lines.set_agent(Some((peer.link.sender(), peer.chat.clone())));
        let listener = Listener {
            chat,
            activity: Activity::default(),
            is_built_in: peer.is_built_in(),
            recorder,
            held: Vec::new(),
            bytes_between_turns: 0,
        };
        Self { peer, shown_options: None, settings, listener }
    }

    /// Changes its model and its effort, if only those differ and it offers them. After a no, it
    /// must be started anew.
    pub async fn adapt(&mut self, wanted: &AgentSettings) -> bool {
        let offered = options::values_in(&self.peer.options, "model");
        let model = wanted.model.id().unwrap_or_default();
        let is_new_model = self.settings.model != wanted.model;
        if !self.settings.can_become(wanted)
            || is_new_model && !offered.iter().any(|it| it == model)
        {
            return false;
        }
        // A change that is cut short leaves it with settings that nobody wants.
        self.settings.effort = Some(String::new());
        let has_changed = (!is_new_model || self.peer.set_option("model", model).await.is_ok())
            && self.peer.set_effort(wanted.effort.as_deref()).await.is_ok();
        if has_changed {
            self.settings = wanted.clone();
            let mut record = self.listener.chat.record.lock();
            record.agent.iter_mut().for_each(|it| it.options.clone_from(&self.peer.options));
        }
        has_changed
    }

    /// An agent stores its state as it stops, and its chat must not be deleted before that.
    pub fn stop(self) -> impl Future<Output = ()> {
        let Self { peer, listener, .. } = self;
        let chat = listener.chat.clone();
        async move {
            peer.stop().await;
            drop(chat);
        }
    }

    /// Logs what the agent says between turns, until it wants a turn. It fails when the agent has
    /// gone, or has said too much. Cancel-safe.
    pub async fn until_turn_is_wanted(&mut self, gate: &Gate) -> Result<(), Failure> {
        let Self { peer, listener, .. } = self;
        while !listener.is_to_go_on() {
            let text = tokio::select! {
                text = peer.link.next() => text?,
                () = tokio::time::sleep(TO_HEED_A_TASK), if listener.activity.has_only_past_tasks() => {
                    listener.activity.forget_past_tasks();
                    gate.expect_turn(false);
                    continue;
                }
            };
            listener.bytes_between_turns += text.len();
            if listener.bytes_between_turns > MAX_BYTES_BETWEEN_TURNS {
                return Err(Failure::other("the agent has said too much between turns"));
            }
            let refusal = match AgentMessage::parse(&text) {
                Ok(AgentMessage::Permission { id, .. } | AgentMessage::Question { id, .. }) => {
                    rpc::error_response(&id, &Failure::other("no turn is running").into())
                }
                Ok(AgentMessage::Unsupported { refusal }) => refusal,
                // Any command can write to its agent's output, and so could make up a task.
                Ok(AgentMessage::Event(_)) if !listener.activity.may_go_on() => continue,
                Ok(message) => {
                    listener.hear(&message, false);
                    if !listener.is_to_go_on() {
                        listener.log_held();
                    }
                    let _ = listener.chat.log.flush();
                    continue;
                }
                Err(_) => continue,
            };
            let _ = peer.link.send(refusal).await;
        }
        Ok(())
    }
}

impl Listener {
    fn is_to_go_on(&self) -> bool {
        self.activity.wants_turn() && !self.chat.lines.is_agent_held_back()
    }

    pub fn begin_turn(&mut self) {
        self.bytes_between_turns = 0;
        self.activity.forget_past_tasks();
        self.log_held();
    }

    /// Takes what needs no answer. A task's start or end waits for [`Self::log_held`].
    pub fn hear(&mut self, message: &AgentMessage, is_prompted: bool) {
        match message {
            AgentMessage::Update(update) => {
                if let Some(recorder) = &mut self.recorder {
                    recorder.hear(&rpc::decode(update.update).unwrap_or_default());
                }
                updates::record(&self.chat, update);
            }
            AgentMessage::Event(event) => match rpc::decode(event.update) {
                Ok(AgentEvent::Activity { busy }) => self.activity.set_busy(busy),
                Ok(AgentEvent::Task { task }) if self.activity.note(&task, is_prompted) => {
                    self.held.push(task);
                }
                Ok(AgentEvent::TaskUpdate { task, update }) => {
                    self.recorder.iter_mut().for_each(|recorder| recorder.hear(&update));
                    self.chat.log.push_event(&Event::TaskUpdate { task, update });
                }
                // Clients show a notice as the server's word.
                Ok(AgentEvent::Notice { text }) if self.is_built_in => self.chat.notice(text),
                _ => {}
            },
            AgentMessage::Response { id, result: Err(error) } if id == STOP_TASK => {
                let cause = Failure::from(error.clone()).message;
                self.chat.notice(format!("The agent could not stop the task: {cause:.200}"));
            }
            _ => {}
        }
    }

    pub fn log_held(&mut self) {
        self.held.drain(..).for_each(|task| self.chat.log.push_event(&Event::Task { task }));
    }
}

impl Drop for Listener {
    fn drop(&mut self) {
        self.chat.lines.set_agent(None);
        let stopped = |task: &Task| Task { state: TaskState::Stopped, ..task.clone() };
        self.held.extend(self.activity.running().iter().map(stopped));
        if !self.held.is_empty() {
            self.log_held();
            let _ = self.chat.log.flush();
        }
    }
}
