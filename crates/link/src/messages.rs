//! What the two ends say on a channel, and in an exchange of edits.

use bytes::Bytes;
use remote_llm_protocol::Failure;
use remote_llm_protocol::extension::Recipient;
use remote_llm_protocol::files::{Offer, SyncRefusal, SyncRequest};
use serde::{Deserialize, Serialize};

/// The first message on a channel says what the channel is for.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", rename_all_fields = "camelCase")]
pub enum Message {
    /// From either end: a connection to this port of the other's loopback.
    Connect(u16),
    /// Asks whether the client may connect to this port. `Ready` is the yes.
    Forward(u16),
    /// The sandbox may reach this port of the client's, for as long as the channel is open.
    /// `Ready` follows, and `Notice` if a sandbox cannot listen on it.
    Expose(u16),
    /// Asks for `Listening`, now and after each change.
    WatchPorts,
    /// Keeps the sandbox up, and asks for `Copy`, now and after each change.
    FollowCopy,
    Run(ProgramId, Box<Program>),
    /// Goes on with a program whose channel was lost.
    Rejoin(ProgramId),

    #[serde(skip)]
    Data(Bytes),
    /// What a program without a terminal wrote to standard error.
    #[serde(skip)]
    ErrorData(Bytes),
    /// No more `Data` comes from this end.
    End,
    Ready,
    /// The last message of a channel that could not do its job.
    Failed(Failure),
    Notice(String),
    Listening(Vec<u16>),
    Copy(CopyState),

    Resize(WindowSize),
    Signal(Signal),
    /// The program tries to reach a host, and the user is to decide.
    AskHost(String),
    /// `None` is a no that is not remembered.
    AnswerHost(String, Option<bool>),
    /// The status, or 128 plus the signal.
    Exited(i32),
    /// The client is done with the program, which is ended if it still runs.
    HangUp,
    /// See [`Resumable`](crate::Resumable).
    Acknowledge {
        received: u64,
        taken_bytes: u64,
    },
}

/// The client picks it at random.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct ProgramId(pub remote_llm_protocol::TurnId);

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct Program {
    /// The program and its arguments. Without any, the sandbox's shell runs.
    pub words: Vec<String>,
    pub subfolder: String,
    pub terminal: Option<Terminal>,
    pub allow_hosts: Vec<String>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Terminal {
    /// The value of `TERM`.
    pub kind: String,
    pub size: WindowSize,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct WindowSize {
    pub rows: u16,
    pub columns: u16,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Signal {
    Interrupt,
    Terminate,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct CopyState {
    /// The sandbox is up, and no turn works on the copy.
    pub is_free: bool,
    /// Names the last change set, while any is on offer.
    pub offered: Option<String>,
}

/// The body of `POST /v1/sessions/{id}/exchange`, which syncs a running sandbox between turns.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Exchange {
    /// `None` for a session without files.
    pub recipient: Option<Recipient>,
    /// Without a tree to bring the copy to, what has changed in the copy is captured.
    pub sync: Option<SyncRequest>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Exchanged {
    Done(Offer),
    NotSynced(SyncRefusal),
    /// A turn runs, and has the copy until it ends.
    Busy,
    /// No sandbox runs on this folder's files. A turn starts one.
    NoSandbox,
}
