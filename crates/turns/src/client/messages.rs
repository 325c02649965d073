//! What a client's chat is told, and what it asks of the task that runs it.

use std::collections::BTreeSet;

use remote_llm_protocol::conversation::{self, Steering};
use remote_llm_protocol::extension::{self, ChatOpened, OpenChat, TurnEnd, TurnReply};
use remote_llm_protocol::files::{Offer, SyncRefusal};
use remote_llm_protocol::http::Me;
use remote_llm_protocol::{Failure, SessionId, TurnId, acp};
use serde::Serialize;
use ts_rs::TS;

use super::Wish;

/// `P` is a prompt as the user gave it, and `R` the request that a scan makes of it. The client
/// looks into neither.
#[derive(Debug)]
pub enum Event<P, R> {
    // From the user.
    Prompt(TurnId, P),
    /// A prompt may come soon. Nothing follows for the user, whatever becomes of this.
    Rehearse(TurnId, P),
    /// A message for the turn that runs.
    Steer(TurnId, P),
    StopTask(String),
    SetOption(OptionChange),
    Cancel,
    Answer(Answer),
    /// The running turn's changes are wanted now.
    FetchSoFar(Wish),

    // From the connection.
    Connected,
    Disconnected,
    /// A session of the project has changes for this folder.
    Offering {
        session: SessionId,
        is_the_chats: bool,
    },
    Opened(ChatOpened, Vec<acp::SessionConfigOption>),
    /// The log's event with this number has come.
    Saw(u64),
    Logged(extension::Event),
    Asked(Asked),
    /// Follows [`Effect::SendMessage`].
    Steered(Steering),
    /// With the chat's options, or none if the change was refused.
    OptionSet(Vec<acp::SessionConfigOption>),
    Replied(Result<Box<TurnReply>, Failure>),

    /// Follows [`Effect::Scan`].
    Scanned(Result<Request<R>, Failure>),
    UploadFailed(Failure),
    /// Follows [`Effect::MoveToSibling`].
    Moved(Result<(), Failure>),
    /// Follows each effect that writes changes back.
    WroteBack(Result<(), Failure>),
}

#[derive(Debug)]
pub enum Effect<P, R> {
    // Frames. The two that greet come first on every connection.
    OpenNew(OpenChat),
    OpenExisting {
        open: OpenChat,
        with_history: bool,
    },
    SendOption(OptionChange),
    SendPrompt(R),
    SendMessage(TurnId, P),
    SendStopTask(String),
    SendCancel(TurnId),
    SendAnswer(Answer),

    Scan {
        turn: TurnId,
        prompt: P,
        may_queue: bool,
    },
    /// Takes the place of an upload that runs.
    Upload(R),
    StopUpload,
    MoveToSibling,
    /// The session holds nothing of this chat's for a later run to fetch.
    MarkSettled,
    WriteBack(Changes),

    // For the user.
    Ask(Asked),
    Warn(Failure),
    /// Follows [`Event::FetchSoFar`].
    Fetched(Wish, Result<(), Failure>),
    Finished(Box<Finished>),
}

/// Which changes to bring to the project.
#[derive(Debug)]
pub enum Changes {
    /// They came with the end of our own turn.
    OfOwnTurn(Offer),
    /// They keep our turn from starting, or the client's memory of the copy does.
    InTheWay(SyncRefusal),
    /// The chat's log has announced them, for a turn that this client did not start.
    Announced,
    /// Of the turn that runs.
    SoFar { is_own: bool },
    /// Of turns that earlier clients left open, and of these sessions.
    Leftovers(BTreeSet<SessionId>),
}

#[derive(Clone, Debug)]
pub struct Request<R> {
    pub content: R,
    /// A slow link may never carry it in time.
    pub is_large: bool,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct OptionChange {
    pub id: String,
    pub value: String,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Answer {
    pub request: String,
    /// That of the JSON-RPC response.
    pub result: serde_json::Value,
}

#[derive(Debug)]
pub enum Asked {
    Permission(Box<Permission>),
    Question(Box<Question>),
}

/// A form that the agent asks the user to fill in.
#[derive(Debug, Serialize)]
pub struct Question {
    pub id: String,
    pub request: acp::CreateElicitationRequest,
}

#[derive(Debug, Serialize)]
pub struct Permission {
    pub id: String,
    pub request: acp::RequestPermissionRequest,
}

#[derive(Debug, Serialize, TS)]
pub struct Finished {
    pub turn: TurnId,
    /// Missing if the turn never started.
    pub end: Option<TurnEnd>,
    /// Why the turn did not start, did not end well, or could not bring its changes back. With
    /// neither this nor an end, it was cancelled before it started.
    pub failure: Option<Failure>,
    /// The user's limit and usage after the turn.
    pub me: Option<Me>,
}

impl Asked {
    pub fn id(&self) -> &str {
        match self {
            Self::Permission(permission) => &permission.id,
            Self::Question(question) => &question.id,
        }
    }
}

impl Question {
    /// The gateway passes on no other kind of question.
    pub fn form(&self) -> Option<&acp::ElicitationSchema> {
        match &self.request.mode {
            acp::ElicitationMode::Form(form) => Some(&form.requested_schema),
            _ => None,
        }
    }
}

impl Permission {
    /// The Markdown, if this presents a plan. Its options are then of [`conversation::plan_option`].
    pub fn plan(&self) -> Option<&str> {
        conversation::plan_in(&self.request.tool_call)
    }

    /// Agents differ in the ids and the order of their options, but not in the kinds.
    pub fn option(&self, kind: acp::PermissionOptionKind) -> Option<acp::PermissionOptionId> {
        let option = self.request.options.iter().find(|option| option.kind == kind)?;
        Some(option.option_id.clone())
    }
}

impl Finished {
    pub fn stop_reason(&self) -> acp::StopReason {
        self.end.as_ref().map_or(acp::StopReason::Cancelled, |end| end.stop_reason)
    }

    pub(super) fn ran(end: TurnEnd, me: Option<Me>) -> Box<Self> {
        Box::new(Self { turn: end.turn.clone(), failure: end.failure.clone(), end: Some(end), me })
    }

    pub(super) fn never_ran(turn: TurnId, failure: Option<Failure>) -> Box<Self> {
        Box::new(Self { turn, end: None, failure, me: None })
    }
}
