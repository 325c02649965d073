//! What we add to ACP v1. Our methods start with `_remote-llm/` and our fields go under
//! `_meta["remote-llm"]`. A peer that sends no [`Hello`] sees plain ACP.
//! `docs/internals/protocol.md` tells how the pieces are used together.

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use jiff::Timestamp;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use ts_rs::TS;

use crate::conversation::Task;
use crate::files::{ChangeSummary, Offer, SyncRefusal, SyncRequest};
use crate::http::{Me, SessionInfo};
use crate::local::LocalServer;
use crate::{ChatId, Failure, Mode, Model, ProjectKey, TurnId, Usage, acp};

/// The key of our fields in an ACP `_meta`.
pub const META_KEY: &str = "remote-llm";

/// Notification from the gateway, with [`EventParams`].
pub const EVENT: &str = "_remote-llm/event";

/// Notification from the gateway: git in the copy waits for the history that a prompt announced.
pub const HISTORY_WANTED: &str = "_remote-llm/history_wanted";

/// Makes a `_meta` that holds `fields`.
pub fn to_meta(fields: &impl Serialize) -> acp::Meta {
    let fields = serde_json::to_value(fields).expect("wire types have string keys");
    acp::Meta::from_iter([(META_KEY.to_owned(), fields)])
}

/// Takes our fields from a `_meta`, if it has any.
pub fn from_meta<T: DeserializeOwned>(meta: Option<&acp::Meta>) -> Result<Option<T>, Failure> {
    let fields = meta.and_then(|meta| meta.get(META_KEY));
    fields.map(T::deserialize).transpose().map_err(|error| {
        Failure::invalid(format!("_meta[\"{META_KEY}\"] has the wrong shape: {error}"))
            .hint("the client and the server must be of the same release")
    })
}

/// On `initialize`.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Hello {
    /// A client that has no project, such as the user's page, leaves the session as it is.
    pub project: Option<ProjectKey>,
    /// What lists call the session.
    #[serde(default)]
    pub label: String,
    /// The session is deleted soon after its last client has gone.
    #[serde(default)]
    pub ephemeral: bool,
}

/// On the response to `initialize`.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Welcome {
    pub me: Me,
    /// The project's sessions in which changes wait, without its jobs.
    #[serde(default)]
    pub offering: Vec<SessionInfo>,
}

/// On `session/new`, `session/load` and `session/resume`.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct OpenChat {
    /// For `session/new`: the id that the client chose, so that a prompt can follow in the same
    /// flight. If that chat exists it is opened, so the frame can be sent again after a reconnect.
    pub chat: Option<ChatId>,
    /// Sends the events with greater numbers. Without it, `session/resume` sends only new ones
    /// and the other two send all.
    pub after: Option<u64>,
    /// Each setting that is given replaces the chat's own.
    pub model: Option<Model>,
    pub mode: Option<Mode>,
    pub effort: Option<String>,
    /// The settings are only what the client last knew, for a server that has lost the chat.
    pub only_if_lost: bool,
    /// The chat's events may come several to a message, as a JSON array.
    pub batches: bool,
}

/// On the response to a request with [`OpenChat`], which follows the replayed events.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct ChatOpened {
    /// The number of the chat's last event. If it is less than `after`, the server lost the log.
    pub last_event: u64,
    /// This chat's turn that runs or waits to.
    pub running: Option<TurnId>,
    /// That turn has not started. It may be withdrawn, and then no event tells of it.
    #[serde(default)]
    pub waiting: bool,
    /// The folder that the chat's last prompt came from, as in [`TurnRequest`].
    #[serde(default)]
    pub subfolder: String,
}

/// On `session/cancel`. With it, a cancel that comes late cannot hit the next turn.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct CancelTurn {
    pub turn: TurnId,
}

/// On `session/prompt`.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct TurnRequest {
    /// A prompt with the id of a turn that runs or has run joins that turn.
    pub turn: TurnId,
    /// The tree to run on. Without it, the turn runs on the copy as it is.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub sync: Option<SyncRequest>,
    /// Whose tree that is. The turn is refused while changes wait for another folder.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub recipient: Option<Recipient>,
    /// The user's folder below the project root, with `/` between its parts.
    #[serde(default)]
    pub subfolder: String,
    /// Runs this program and arguments in place of an agent. Its output comes as [`Event::Output`].
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub exec: Option<Vec<String>>,
    /// All of that program's standard input. It is not logged.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub input: Option<Base64>,
    /// What the agent should know before it reads the prompt, such as a turn that was undone.
    #[serde(default)]
    pub notes: Vec<String>,
    /// Hosts that this turn's commands may reach without a question.
    #[serde(default)]
    pub allow_hosts: Vec<String>,
    /// Nobody can answer, so every permission request is denied.
    #[serde(default)]
    pub unattended: bool,
    /// The user's client cannot show a form, so the agent is told that nobody can be asked.
    #[serde(default)]
    pub no_forms: bool,
    /// The user's own MCP servers. Without this, the chat keeps those that it was last told of.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub local_servers: Option<Vec<LocalServer>>,
    /// Fails with [`FailureKind::Busy`](crate::FailureKind::Busy) in place of queueing.
    #[serde(default)]
    pub no_queue: bool,
    /// The prompt is still being typed. The copy and the agent get ready for it, and no turn runs.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub rehearsal: bool,
}

impl TurnRequest {
    /// A plain prompt on the copy as it is.
    pub fn new(turn: TurnId) -> Self {
        Self {
            turn,
            sync: None,
            recipient: None,
            subfolder: String::new(),
            exec: None,
            input: None,
            notes: Vec::new(),
            allow_hosts: Vec::new(),
            unattended: false,
            no_forms: false,
            local_servers: None,
            no_queue: false,
            rehearsal: false,
        }
    }
}

/// The folder that a session's copy last followed. All that changes in the copy is for that folder.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, utoipa::ToSchema)]
pub struct Recipient {
    /// A name that the client made for one folder on one machine.
    pub folder: ProjectKey,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct AddressedOffer {
    #[serde(flatten)]
    pub offer: Offer,
    pub recipient: Option<Recipient>,
    /// The chats with a turn that runs or waits, and so may offer more.
    #[serde(default)]
    pub unfinished: Vec<ChatId>,
    /// An agent has a background task, which may have made what is offered.
    #[serde(default)]
    pub has_tasks: bool,
}

/// On the response to a prompt with a [`TurnRequest`]. An error response means that nothing ran.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", tag = "result")]
#[expect(clippy::large_enum_variant, reason = "there is one for each turn")]
pub enum TurnReply {
    /// The turn ran, well or not. All of its events came before this.
    Ended { end: TurnEnd, offer: Offer, me: Option<Me> },
    /// It was cancelled before it started, so no log has it.
    Cancelled,
    /// The copy has the tree that the rehearsal named.
    Rehearsed { offer: Offer },
    /// The turn did not start. Once the client has dealt with this, it sends the same turn again.
    NotSynced { refusal: SyncRefusal },
}

/// Says that the change sets up to this number are durably applied, held or in conflict.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Confirm {
    pub confirmed: crate::files::Confirmed,
}

/// On every notification from the log: the event's number in its chat, from 1.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Numbered {
    pub event: u64,
}

/// The parameters of [`EVENT`], beside a `_meta` with [`Numbered`]. They have the shape of a
/// `session/update`.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct EventParams {
    pub session_id: ChatId,
    pub update: Event,
}

/// What happens in a chat that ACP has no update for.
#[derive(Clone, Debug, Serialize, Deserialize, TS)]
#[serde(rename_all = "camelCase", rename_all_fields = "camelCase", tag = "kind")]
pub enum Event {
    /// The prompt follows, as `user_message_chunk` updates. A command has no model.
    TurnStarted {
        turn: TurnId,
        #[ts(type = "string")]
        at: Timestamp,
        model: Option<Model>,
        mode: Mode,
        /// The agent goes on by itself, since a task has ended. No prompt follows.
        #[serde(default, skip_serializing_if = "std::ops::Not::not")]
        by_agent: bool,
    },
    /// A message has joined the turn. It follows, as `user_message_chunk` updates.
    Steered {
        message: TurnId,
    },
    /// A task has begun or ended. If the agent goes on after it, that turn has started before this.
    Task {
        task: Task,
    },
    /// What a subagent says or does.
    TaskUpdate {
        task: String,
        #[ts(type = "acp.SessionUpdate")]
        update: serde_json::Value,
    },
    /// The turn has added a change set to what its session offers. It may add several.
    ChangesOffered(ChangeSummary),
    TurnEnded(TurnEnd),
    /// The turn `before` and all that followed it have left the chat.
    Rewound {
        before: TurnId,
        /// The number of the first event that is dropped. A replay from the start skips them all.
        #[ts(type = "number")]
        first_event: u64,
        /// For the user.
        text: String,
    },
    /// Bytes that an `exec` wrote.
    Output {
        stream: Stream,
        data: Base64,
    },
    /// What the agent asks of the project's own machine has changed. This many requests wait for it.
    LocalRequests {
        waiting: usize,
    },
    /// Something the user should know that ends nothing, such as a limit that is near.
    Notice {
        text: String,
    },
    /// The permission request or question with this JSON-RPC id needs no answer any more.
    PermissionSettled {
        request: String,
        allowed: bool,
    },
}

#[derive(Clone, Debug, Serialize, Deserialize, TS)]
#[serde(rename_all = "camelCase")]
pub struct TurnEnd {
    pub turn: TurnId,
    #[ts(type = "string")]
    pub at: Timestamp,
    #[ts(type = "acp.StopReason")]
    pub stop_reason: acp::StopReason,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub failure: Option<Failure>,
    /// Of a command: its status, or 128 plus the signal that ended it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub exit_code: Option<i32>,
    pub usage: Usage,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub changes: Option<ChangeSummary>,
    /// These still run, and the agent may go on when one ends.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub open_tasks: Vec<Task>,
}

/// On the `update` of a `tool_call_update`: more of a running command's output. The call's last
/// update has the whole, clipped, as its content.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct LiveOutput {
    pub output: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, TS)]
#[serde(rename_all = "camelCase")]
pub enum Stream {
    Stdout,
    Stderr,
}

/// Bytes in JSON.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, TS)]
#[serde(try_from = "String", into = "String")]
#[ts(type = "string")]
pub struct Base64(pub Vec<u8>);

impl TryFrom<String> for Base64 {
    type Error = base64::DecodeError;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        STANDARD.decode(text).map(Self)
    }
}

impl From<Base64> for String {
    fn from(bytes: Base64) -> Self {
        STANDARD.encode(bytes.0)
    }
}
