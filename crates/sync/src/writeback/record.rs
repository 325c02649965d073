//! What the history stores of a turn. Changing these types changes its format.

use std::collections::BTreeSet;

use jiff::Timestamp;
use remote_llm_protocol::files::{Change, RelativePath};
use remote_llm_protocol::{ChatId, SessionId, TurnId};
use serde::{Deserialize, Serialize};
use ts_rs::TS;

use super::commits::GitRecord;
use super::content::{Content, Version, bytes_of};
use super::lines::{self, Comparison, Span};
use super::reason::Reason;
use super::reconcile::Resolution;
use super::settlement::Settlement;

/// Where a hunk or a file stands.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, TS)]
#[serde(rename_all = "camelCase")]
#[ts(rename = "ChangeStatus")]
pub enum Status {
    /// Undecided. Of a file: some of its hunks are.
    Waiting,
    Applied,
    /// Only of a file: it is decided, and some of its hunks are applied.
    Partial,
    Rejected,
    Undone,
}

#[derive(Serialize, Deserialize)]
pub(super) struct TurnRecord {
    /// Counts this project's change sets, over all sessions, from 1.
    pub number: u32,
    pub change_set: String,
    pub session: SessionId,
    pub id: Option<TurnId>,
    #[serde(default)]
    pub chat: Option<ChatId>,
    /// It is a command that the user typed, and no agent's work.
    #[serde(default)]
    pub typed: bool,
    pub at: Timestamp,
    /// The branch that the changes belong on.
    pub branch: Option<String>,
    /// How many files the project has with the whole turn applied.
    pub project_files: usize,
    /// The size of both versions of all its files.
    pub bytes: u64,
    /// The user undid all that could be, so that the next undo goes to an earlier turn.
    pub undone: bool,
    pub files: Vec<FileRecord>,
    /// The directories that were empty in the copy before or after it.
    #[serde(default)]
    pub empty_directories: BTreeSet<RelativePath>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub git: Option<GitRecord>,
    /// Present while files are being changed.
    pub journal: Option<Journal>,
}

#[derive(Clone, Serialize, Deserialize)]
pub(super) struct FileRecord {
    pub path: RelativePath,
    /// The agent's versions at first. Once the change is merged, the local ones around the merge.
    pub before: Option<Version>,
    pub after: Option<Version>,
    /// The permissions that it last had, for when its deletion is undone.
    pub mode: Option<u32>,
    /// Orders the turn's files by their modification times in the copy, oldest first.
    #[serde(default)]
    pub rank: u32,
    pub uploaded: bool,
    /// The local file had edits of its own when this was applied.
    pub merged: bool,
    pub added: usize,
    pub removed: usize,
    /// Never empty: a change that cannot be divided by line is one hunk.
    pub hunks: Vec<Span>,
    /// One for each hunk.
    pub statuses: Vec<Status>,
    /// Why the last attempt left it as it is.
    pub reason: Option<Reason>,
    /// What the agent believes.
    pub told: Status,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub settlement: Option<Settlement>,
}

#[derive(Serialize, Deserialize)]
pub(super) struct Journal {
    /// In the names of the temporary files.
    pub token: String,
    pub branch: Option<String>,
    pub intents: Vec<Intent>,
}

/// A file whose hunks are to get these statuses.
#[derive(Serialize, Deserialize)]
pub(super) struct Intent {
    /// Its place in [`TurnRecord::files`].
    pub file: usize,
    pub statuses: Vec<Status>,
    pub step: Option<Step>,
}

/// A write or deletion that may be made only while the path holds what was found there.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub(super) struct Step {
    pub found: Option<Version>,
    pub target: Option<Version>,
}

impl TurnRecord {
    /// The commits count as one.
    pub fn waiting_files(&self) -> usize {
        let statuses = self.files.iter().map(FileRecord::status);
        statuses
            .chain(self.git.iter().map(|git| git.status))
            .filter(|it| *it == Status::Waiting)
            .count()
    }
}

impl FileRecord {
    /// It is yet to be [divided](Self::divide).
    pub fn of(change: &Change) -> Self {
        Self {
            path: change.path.clone(),
            before: change.before.as_ref().map(Version::from),
            after: change.after.as_ref().map(Version::from),
            mode: None,
            rank: 0,
            uploaded: false,
            merged: false,
            added: 0,
            removed: 0,
            hunks: Vec::new(),
            statuses: Vec::new(),
            reason: None,
            told: Status::Applied,
            settlement: None,
        }
    }

    pub fn status(&self) -> Status {
        let any = |status| self.statuses.contains(&status);
        match (any(Status::Waiting), any(Status::Applied), any(Status::Undone)) {
            (true, ..) => Status::Waiting,
            (_, true, _) if self.resolution() == Some(Resolution::Mine) => Status::Partial,
            _ if all_applied(&self.statuses) => Status::Applied,
            (_, true, _) => Status::Partial,
            (.., true) => Status::Undone,
            _ => Status::Rejected,
        }
    }

    /// The version that these statuses give, if it is one of the two ends.
    pub fn end_with(&self, statuses: &[Status]) -> Option<Option<Version>> {
        if all_applied(statuses) {
            Some(self.after)
        } else {
            (!statuses.contains(&Status::Applied)).then_some(self.before)
        }
    }

    /// Works out the hunks between the two versions, and gives each this status.
    pub fn divide(&mut self, before: Option<&Content>, after: Option<&Content>, status: Status) {
        let Comparison { mut hunks, added, removed } = if by_line(before, after) {
            lines::compare(bytes_of(before), bytes_of(after))
        } else {
            Comparison::default()
        };
        if hunks.is_empty() {
            hunks.push(Span::default());
        }
        self.statuses = vec![status; hunks.len()];
        (self.hunks, self.added, self.removed) = (hunks, added, removed);
    }
}

pub(super) fn all_applied(statuses: &[Status]) -> bool {
    statuses.iter().all(|status| *status == Status::Applied)
}

pub(super) fn by_line(before: Option<&Content>, after: Option<&Content>) -> bool {
    before.into_iter().chain(after).all(Content::is_text)
}
