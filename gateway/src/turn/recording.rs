//! Puts the commands that an agent runs into the audit log, where the admin has asked for that.

use std::collections::HashMap;

use remote_llm_store::{Actor, AuditEntry, AuditKind, Store, UserId};
use serde::Deserialize;
use serde_json::Value;

use crate::chat::Chat;
use crate::session::Session;

/// More calls than any agent has open at once.
const MOST_CALLS: usize = 1024;

pub struct Recorder {
    store: Store,
    user: UserId,
    /// The session's label.
    place: String,
    calls: Calls,
}

/// The command that each open tool call has last named.
#[derive(Default)]
struct Calls(HashMap<String, String>);

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct ToolCall {
    tool_call_id: String,
    status: Option<String>,
    raw_input: Option<Value>,
}

impl Recorder {
    /// It tells the user, so that nothing is recorded without their knowing.
    pub fn start(store: &Store, session: &Session, chat: &Chat) -> Self {
        chat.notice("Your admin has the commands that agents run recorded in the audit log.");
        let place = session.record.lock().label.clone().unwrap_or_else(|| session.id.to_string());
        Self { store: store.clone(), user: session.user.clone(), place, calls: Calls::default() }
    }

    /// Takes an update of the agent or of one of its subagents.
    pub fn hear(&mut self, update: &Value) {
        let Some(subject) =
            ToolCall::deserialize(update).ok().and_then(|call| self.calls.note(call))
        else {
            return;
        };
        let (store, who) = (self.store.clone(), Actor::User(self.user.clone()));
        let entry = AuditEntry {
            who,
            kind: AuditKind::Command,
            subject,
            outcome: format!("in {}", self.place),
        };
        tokio::spawn(async move { store.audit_change(entry).await });
    }
}

impl Calls {
    /// Gives a command when a call first names it. Agents repeat it in their updates.
    fn note(&mut self, call: ToolCall) -> Option<String> {
        let command = call.raw_input.as_ref().and_then(|input| match &input["command"] {
            Value::Array(words) => {
                Some(Vec::from_iter(words.iter().filter_map(Value::as_str)).join(" "))
            }
            other => other.as_str().map(str::to_owned),
        });
        let earlier = self.0.remove(&call.tool_call_id);
        let is_over = matches!(call.status.as_deref(), Some("completed" | "failed"));
        if !is_over && self.0.len() < MOST_CALLS {
            self.0.extend(command.clone().or(earlier.clone()).map(|it| (call.tool_call_id, it)));
        }
        command.filter(|command| Some(command) != earlier.as_ref())
    }
}
