//! An agent's tasks, and the sessions in which its subagents speak.

use std::collections::HashMap;

use remote_llm_protocol::conversation::{Task, TaskKind, TaskState};
use remote_llm_protocol::extension::Event;
use remote_llm_protocol::methods::CANCEL;
use serde_json::{Value, json};

use super::frames::{self, Frames, text};

/// Past this, those that have ended are forgotten.
const MAX_KNOWN: usize = 1024;
const MAX_ID_BYTES: usize = 256;
const MAX_TITLE_BYTES: usize = 512;
const SHOWN_OF_SUBAGENTS: [&str; 5] =
    ["agent_message_chunk", "agent_thought_chunk", "plan", "tool_call", "tool_call_update"];

/// By id. A subagent's is that of its session.
#[derive(Default)]
pub struct Tasks(HashMap<String, Known>);

struct Known {
    kind: TaskKind,
    title: String,
    is_running: bool,
    is_stopping: bool,
}

impl Tasks {
    /// Notes what may become a task. Its first title holds.
    pub fn expect(&mut self, id: &str, kind: TaskKind, title: &str) {
        if self.0.len() >= MAX_KNOWN {
            self.0.retain(|_, known| known.is_running);
        }
        if self.0.len() < MAX_KNOWN && id.len() <= MAX_ID_BYTES {
            let new = Known { kind, title: String::new(), is_running: false, is_stopping: false };
            let known = self.0.entry(id.to_owned()).or_insert(new);
            if known.title.is_empty() {
                known.title = title[..title.floor_char_boundary(MAX_TITLE_BYTES)].to_owned();
            }
        }
    }

    pub fn begin(&mut self, id: &str, frames: &mut Frames) {
        if let Some(known) = self.0.get_mut(id).filter(|known| !known.is_running) {
            (known.is_running, known.is_stopping) = (true, false);
            frames.event(&known.event(id, TaskState::Running));
        }
    }

    pub fn end(&mut self, id: &str, state: TaskState, frames: &mut Frames) {
        if let Some(known) = self.0.get_mut(id).filter(|known| known.is_running) {
            known.is_running = false;
            frames.event(
                &known.event(id, if known.is_stopping { TaskState::Stopped } else { state }),
            );
        }
    }

    /// Takes the gateway's request to stop a task. One that does not run is answered here.
    pub fn stop(&mut self, request: &Value, frames: &mut Frames) -> Option<(TaskKind, String)> {
        let id = text(&request["params"]["task"]);
        let Some(known) = self.0.get_mut(id).filter(|known| known.is_running) else {
            frames.to_gateway.push(frames::response(&request["id"], json!({})));
            return None;
        };
        known.is_stopping = true;
        Some((known.kind, id.to_owned()))
    }

    pub fn is_subagent(&self, id: &str) -> bool {
        self.0.get(id).is_some_and(|known| known.kind == TaskKind::Subagent)
    }

    /// Passes on an update of this session, as the chat's own or as a subagent's.
    pub fn pass(&self, session: &str, update: Value, frames: &mut Frames) {
        if !self.is_subagent(session) {
            frames.to_gateway.push(frames::update(update));
        } else if SHOWN_OF_SUBAGENTS.contains(&text(&update["sessionUpdate"])) {
            frames.event(&Event::TaskUpdate { task: session.to_owned(), update });
        }
    }

    /// Takes an update of ACP's draft on subagents, and says whether it was one.
    pub fn take_subagent_update(&mut self, update: &Value, frames: &mut Frames) -> bool {
        match text(&update["sessionUpdate"]) {
            "subagent_update" => {
                let (id, state) = (text(&update["sessionId"]), &update["state"]);
                self.expect(id, TaskKind::Subagent, text(&update["title"]));
                match (text(&state["state"]), text(&state["stopReason"])) {
                    ("", _) => {}
                    ("running" | "requires_action", _) => self.begin(id, frames),
                    (_, "end_turn" | "") => self.end(id, TaskState::Done, frames),
                    (_, "cancelled") => self.end(id, TaskState::Stopped, frames),
                    _ => self.end(id, TaskState::Failed, frames),
                }
            }
            // A subagent without a title is known by what it was asked.
            "session_message" => {
                let recipient = text(&update["recipientSessionId"]);
                if self.0.contains_key(recipient) {
                    self.expect(recipient, TaskKind::Subagent, text(&update["content"][0]["text"]));
                }
            }
            _ => return false,
        }
        true
    }
}

impl Known {
    fn event(&self, id: &str, state: TaskState) -> Event {
        let task = Task { id: id.to_owned(), kind: self.kind, title: self.title.clone(), state };
        Event::Task { task }
    }
}

/// Stops a subagent as that draft says, and answers the gateway.
pub fn cancel_subagent(request: &Value, session: &str, frames: &mut Frames) {
    frames.to_agent.push(frames::notification(CANCEL, json!({ "sessionId": session })));
    frames.to_gateway.push(frames::response(&request["id"], json!({})));
}

/// How agents name a task's end.
pub fn state_of(status: &Value) -> TaskState {
    match text(status) {
        "completed" => TaskState::Done,
        "stopped" | "killed" | "cancelled" => TaskState::Stopped,
        _ => TaskState::Failed,
    }
}
