//! What a conversation has beside prompts and answers: plans, steering and tasks.

use serde::{Deserialize, Serialize};
use ts_rs::TS;

use crate::{TurnId, acp};

/// The ids of the options that a user gets for a plan.
pub mod plan_option {
    /// Carries it out, with edits and commands unasked. It is not offered in the mode `ask`.
    pub const APPROVE: &str = "approve";
    /// Carries it out, asking before edits and commands. It is not offered in the mode `auto`.
    pub const APPROVE_AND_ASK: &str = "approve-and-ask";
    /// The answer may have a [`Revision`](super::Revision).
    pub const REVISE: &str = "revise";
    pub const REJECT: &str = "reject";
}

/// On the answer that sends a plan back.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Revision {
    pub revision: String,
}

/// Work that an agent runs beside its conversation. It may outlast the turn that began it.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, TS)]
#[serde(rename_all = "camelCase")]
pub struct Task {
    pub id: String,
    pub kind: TaskKind,
    pub title: String,
    pub state: TaskState,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, TS)]
#[serde(rename_all = "camelCase")]
pub enum TaskKind {
    Background,
    Subagent,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, TS)]
#[serde(rename_all = "camelCase")]
pub enum TaskState {
    Running,
    Done,
    Failed,
    Stopped,
}

/// A message for the turn that runs.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Steer {
    pub session_id: String,
    pub prompt: Vec<acp::ContentBlock>,
    /// Of all messages to a chat with one id, only the first counts.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub message: Option<TurnId>,
    #[serde(rename = "_meta", skip_serializing_if = "Option::is_none")]
    pub meta: Option<acp::Meta>,
}

/// The result of a [`Steer`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", tag = "outcome")]
pub enum Steering {
    Injected,
    /// No turn has taken the message, so its sender must make a prompt of it.
    PromptRequired,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct StopTask {
    pub session_id: String,
    pub task: String,
}

/// The Markdown of the plan that this tool call presents, if it presents one.
pub fn plan_in(call: &acp::ToolCallUpdate) -> Option<&str> {
    let text = call.fields.content.iter().flatten().find_map(|content| match content {
        acp::ToolCallContent::Content(acp::Content {
            content: acp::ContentBlock::Text(text),
            ..
        }) => Some(text.text.as_str()),
        _ => None,
    });
    (call.fields.kind == Some(acp::ToolKind::SwitchMode)).then(|| text.unwrap_or_default())
}
