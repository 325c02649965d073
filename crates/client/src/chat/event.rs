use remote_llm_protocol::extension::Event;
use remote_llm_protocol::files::Skipped;
use remote_llm_protocol::http::Me;
use remote_llm_protocol::{ChatId, Failure, SessionId, TurnId, acp};
use remote_llm_sync::writeback::Report;
use remote_llm_turns::client::{Finished, Permission, Question};
use serde::Serialize;
use serde_json::value::RawValue;
use ts_rs::TS;

use super::LocalEvent;
use crate::streams::PortEvent;
use crate::transfer::Settled;

/// What happens in a chat. Its JSON form is the output of `--json`.
#[derive(Debug, Serialize, TS)]
#[serde(rename_all = "camelCase", rename_all_fields = "camelCase", tag = "type")]
pub enum ChatEvent {
    /// Follows the history. It comes again after each reconnect, and after a move to a sibling.
    Opened(Opened),
    /// The link is lost, and is being restored.
    Offline {
        reason: String,
    },
    /// An ACP update, each once and in order.
    #[ts(skip)]
    Update(Update),
    /// What the chat's log holds beside ACP updates, in the same order.
    Log(Event),
    /// Comes once, and stands until it is answered or [`Event::PermissionSettled`] names it.
    #[ts(skip)]
    Permission(Box<Permission>),
    /// Stands as a permission request does.
    #[ts(skip)]
    Question(Box<Question>),
    /// A question about this machine, or what runs on it for the agent.
    Local(LocalEvent),
    /// The chat's options after [`Chat::set_option`](super::Chat::set_option), or why not.
    #[ts(skip)]
    OptionSet {
        options: Vec<acp::SessionConfigOption>,
        failure: Option<Failure>,
    },
    /// Files that do not travel, whenever that list changes.
    Skipped {
        files: Vec<Skipped>,
    },
    /// Progress in bytes, as is `Download`. Some are dropped when the face is behind.
    Upload {
        done: u64,
        total: u64,
    },
    Download {
        done: u64,
        total: u64,
    },
    /// A change set has reached the local project. An `earlier` one is not from the present turn.
    Changes {
        report: Report,
        earlier: bool,
    },
    /// Files that a turn made and that stay in the copy, until they are fetched by name.
    Withheld {
        files: Vec<Skipped>,
    },
    /// A turn that an earlier client left behind still runs, so its changes are yet to come.
    StillRunning {
        chat: ChatId,
    },
    /// About a port of the sandbox, or of this machine.
    Port(PortEvent),
    /// A turn is over and its changes are settled, whoever started it.
    Finished(Box<Finished>),
    /// Something failed that does not end the chat.
    Warning(Failure),
    /// The chat has ended for this reason. No event follows.
    Failed(Failure),
}

impl ChatEvent {
    pub(crate) fn of_settled(settled: Settled, earlier: bool) -> Vec<Self> {
        let Settled { reports, withheld, notices, .. } = settled;
        let changes = reports.into_iter().map(|report| Self::Changes { report, earlier });
        let withheld = (!withheld.is_empty()).then_some(Self::Withheld { files: withheld });
        let notices = notices.into_iter().map(|text| Self::Log(Event::Notice { text }));
        notices.chain(changes).chain(withheld).collect()
    }
}

#[derive(Debug, Serialize, TS)]
pub struct Opened {
    pub session: SessionId,
    pub chat: ChatId,
    /// Whether turns are synced with the local project.
    pub synced: bool,
    pub me: Option<Me>,
    #[ts(type = "acp.SessionConfigOption[]")]
    pub options: Vec<acp::SessionConfigOption>,
    pub running: Option<TurnId>,
}

#[derive(Debug, Serialize)]
pub struct Update {
    /// The `update` of a `session/update`, as the gateway sent it.
    #[serde(rename = "update")]
    pub raw: Box<RawValue>,
}

impl Update {
    /// Nothing, for an update of a kind that this version of ACP does not have.
    pub fn parse(&self) -> Option<acp::SessionUpdate> {
        serde_json::from_str(self.raw.get()).ok()
    }
}
