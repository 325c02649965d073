//! What a session is told, and what it asks of the task that runs it.

use remote_llm_protocol::extension::TurnEnd;
use remote_llm_protocol::files::SyncRefusal;
use remote_llm_protocol::{ChatId, Failure, FailureKind, TurnId};

/// `R` is all that the task needs to run a turn. The session never looks into it.
#[derive(Debug)]
pub enum Event<R> {
    /// A turn to queue, or to join if the session knows its key. `logged` is its end, if the
    /// chat's log has one.
    Submitted {
        claim: ClaimId,
        submission: Submission<R>,
        logged: Option<Box<TurnEnd>>,
    },
    /// Something other than a turn needs the sandbox to stay up.
    SandboxWanted(ClaimId),
    /// Something other than a turn is to change the copy. It may if the phase then names it.
    CopyWanted(ClaimId),
    Released(ClaimId),
    Stop(Selection, Stop),
    /// The sandbox is to stop as soon as no turn needs it.
    SandboxUnwanted,
    /// The server is stopping, and lets the running turn finish.
    Drain,
    /// The session is being deleted or unloaded.
    Close(Stop),
    /// The time that [`State::timer`](super::State::timer) named has passed.
    TimedOut,
    /// Follows [`Effect::Prepare`].
    Prepared(Result<(), TurnResult>),
    /// Follows [`Effect::Run`].
    Ran(TurnResult),
    /// Follows [`Effect::StopSandbox`].
    SandboxStopped,
}

#[derive(Debug)]
pub enum Effect<R> {
    Answer(ClaimId, TurnResult),
    /// Brings the copy, the sandbox and the agent to where the turn can start. It logs nothing.
    Prepare(R),
    /// [`Event::Prepared`] still follows, with any result.
    InterruptPreparation,
    /// Starts the turn that was last prepared.
    Run,
    StopRun(Stop),
    /// Stores what a turn has changed of its chat's and its session's records.
    Save(R),
    StopSandbox,
}

/// Names one party's interest in the session, until it is [`Event::Released`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct ClaimId(pub u64);

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct TurnKey {
    pub chat: ChatId,
    pub turn: TurnId,
}

#[derive(Clone, Debug)]
pub struct Submission<R> {
    pub key: TurnKey,
    pub request: R,
    /// Otherwise a session that has another turn refuses it as busy.
    pub may_queue: bool,
    /// It cannot start without its client, which is still sending the project.
    pub awaits_upload: bool,
    /// It ends with its preparation, and no turn is refused for its sake.
    pub is_rehearsal: bool,
}

#[derive(Clone, Debug)]
pub enum Selection {
    All,
    Chat(ChatId),
    Turn(TurnKey),
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Stop {
    Cancelled,
    /// The server stops, or gives the session up. A turn that has not started can be sent again.
    Shutdown,
    Failed(Failure),
}

/// Only a turn that has `Ended` is in the log.
#[derive(Clone, Debug)]
pub enum TurnResult {
    Ended(Box<TurnEnd>),
    Cancelled,
    Rehearsed,
    NotSynced(Box<SyncRefusal>),
    /// The user must do something about it.
    Refused(Failure),
    /// The client sends the turn again when it has reconnected.
    Withdrawn,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Timer {
    /// Nothing uses the sandbox.
    Idle,
    /// A turn waits for an upload, and its client has gone.
    Abandoned,
}

impl Selection {
    pub(super) fn includes(&self, key: &TurnKey) -> bool {
        match self {
            Self::All => true,
            Self::Chat(chat) => *chat == key.chat,
            Self::Turn(turn) => turn == key,
        }
    }
}

impl Stop {
    /// What a turn that had started ends with.
    pub fn failure(self) -> Option<Failure> {
        match self {
            Self::Cancelled => None,
            Self::Shutdown => Some(interrupted()),
            Self::Failed(failure) => Some(failure),
        }
    }

    pub fn before_start(self) -> TurnResult {
        match self {
            Self::Cancelled => TurnResult::Cancelled,
            Self::Shutdown => TurnResult::Withdrawn,
            Self::Failed(failure) => TurnResult::Refused(failure),
        }
    }
}

impl From<Failure> for TurnResult {
    fn from(failure: Failure) -> Self {
        Self::Refused(failure)
    }
}

pub fn interrupted() -> Failure {
    Failure::new(FailureKind::Interrupted, "the turn was interrupted because the server stopped")
        .hint("its edits so far are kept; send a prompt to go on")
}
