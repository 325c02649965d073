//! The JSON bodies of the routes that take a chat back to an earlier prompt.
//! `docs/internals/protocol.md` tells what each does.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use ts_rs::TS;

use crate::{ChatId, Failure, Mode, Model, SessionId, TurnId, Usage};

/// `GET /v1/sessions/{session}/chats/{chat}/turns`
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct PastTurns {
    /// Oldest first. Those that a rewind has dropped are here too, as their changes may still stand.
    pub turns: Vec<PastTurn>,
    /// A turn runs or waits in the session.
    pub is_busy: bool,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct PastTurn {
    pub turn: TurnId,
    pub has_changes: bool,
    /// `None` for a command, a turn that the agent began, and one that was dropped.
    pub prompt: Option<PastPrompt>,
}

/// A prompt that a chat can go back to.
#[derive(Clone, Debug, Serialize, Deserialize, TS)]
#[serde(rename_all = "camelCase")]
pub struct PastPrompt {
    pub turn: TurnId,
    #[ts(type = "string")]
    pub at: Timestamp,
    /// Its first line, cut to a length that suits a list.
    pub title: String,
    pub model: Model,
    pub mode: Mode,
    /// How many files its turn changed.
    pub files: usize,
    /// The agent cannot go back to here, so it would get the earlier messages without tool calls.
    pub recap_only: bool,
    /// Why the project's files cannot go back to here. Only a client knows.
    pub cannot_rewind_files: Option<Failure>,
    /// Why it cannot be tried again.
    pub cannot_retry: Option<Failure>,
    /// The jobs that try it again, and wait for the user's choice.
    pub retries: Vec<SessionId>,
}

/// `GET /v1/sessions/{session}/chats/{chat}/turns/{turn}`
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct TurnOutcome {
    /// The prompt's text.
    pub prompt: String,
    /// The agent's last message.
    pub answer: String,
    pub failure: Option<Failure>,
    pub usage: Usage,
    pub seconds: f64,
}

/// What a rewind takes back.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, TS)]
#[serde(rename_all = "camelCase")]
pub enum RewindScope {
    Chat,
    Files,
    Both,
}

impl RewindScope {
    pub fn has_chat(self) -> bool {
        self != Self::Files
    }

    pub fn has_files(self) -> bool {
        self != Self::Chat
    }
}

/// `POST /v1/sessions/{session}/chats/{chat}/rewind`. The client itself takes the files back.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct NewRewind {
    pub before: TurnId,
    pub scope: RewindScope,
    /// A retry of that prompt, whose turn takes the place of those that are dropped.
    pub adopt: Option<SessionId>,
}

/// `DELETE /v1/sessions/{session}/chats/{chat}/rewind`
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct RewindUndone {
    /// False if the last rewind dropped nothing, or the chat has gone on since.
    pub chat: bool,
}

/// `POST /v1/sessions/{session}/chats/{chat}/forks`
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct NewFork {
    /// The new chat's id.
    pub chat: ChatId,
    /// Without it, the fork has the whole chat.
    pub before: Option<TurnId>,
}

/// `POST /v1/sessions/{session}/chats/{chat}/retries`. The answer is a [`crate::jobs::JobInfo`].
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct NewRetry {
    pub turn: TurnId,
    pub model: Model,
    /// Nobody answers a job's requests, so a prompt that ran in the mode `ask` needs this.
    #[serde(default)]
    pub unasked: bool,
}
