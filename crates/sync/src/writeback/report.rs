//! What the history says, in the shapes that a terminal or an editor shows.

use jiff::Timestamp;
use remote_llm_protocol::files::RelativePath;
use remote_llm_protocol::{ChatId, Failure, SessionId, TurnId};
use serde::Serialize;
use serde_json::{Value, json};
use ts_rs::TS;

use super::content::{Content, bytes_of};
use super::history::Which;
use super::lines::{self, HunkText};
use super::record::{FileRecord, Status, TurnRecord, by_line};
use super::{CommitReport, GitReport, Reason, Resolution, Selection, WriteBack};

/// Where a turn's files and commits stand.
#[derive(Clone, Debug, Serialize, TS)]
#[serde(rename_all = "camelCase")]
pub struct Report {
    /// What the user calls the turn. It counts the project's change sets from 1.
    pub number: u32,
    pub session: SessionId,
    /// `None` for what a background process wrote between turns.
    pub turn: Option<TurnId>,
    pub chat: Option<ChatId>,
    #[ts(type = "string")]
    pub at: Timestamp,
    pub files: Vec<FileReport>,
    /// The new ones, oldest first.
    pub commits: Vec<CommitReport>,
    /// `None` if the repository did not change.
    pub git: Option<GitReport>,
}

#[derive(Clone, Debug, Serialize, TS)]
#[serde(rename_all = "camelCase")]
pub struct FileReport {
    pub path: RelativePath,
    pub kind: ChangeKind,
    /// It is an empty directory.
    pub directory: bool,
    /// Lines, of text.
    pub added: usize,
    pub removed: usize,
    pub status: Status,
    /// How many of its hunks are on disk. A file that waits may have some.
    pub applied_hunks: usize,
    /// The local file had edits of its own when the change was applied.
    pub merged: bool,
    /// How its last conflict was settled, which [`WriteBack::reopen`] takes back.
    pub resolution: Option<Resolution>,
    /// Why the last attempt to apply or undo it left the file as it is.
    pub reason: Option<Reason>,
    /// The same in words, for a reader of the JSON.
    reason_text: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, TS)]
#[serde(rename_all = "camelCase")]
pub enum ChangeKind {
    Added,
    Modified,
    Deleted,
    /// The local file had the change already.
    Unchanged,
}

/// One file of a turn in full. For a change that was merged, the versions are the local file's.
#[derive(Clone, Debug, Serialize, TS)]
pub struct FileDiff {
    #[serde(flatten)]
    pub file: FileReport,
    pub before: Option<Content>,
    pub after: Option<Content>,
    /// Empty unless text changed. Such a file is decided whole.
    pub hunks: Vec<HunkDiff>,
}

#[derive(Clone, Debug, Serialize, TS)]
pub struct HunkDiff {
    pub status: Status,
    #[serde(flatten)]
    pub text: HunkText,
}

impl Report {
    pub fn waits(&self) -> bool {
        self.files.iter().any(|file| file.status == Status::Waiting)
            || self.git.as_ref().is_some_and(|git| git.status == Status::Waiting)
    }

    /// Those of the files, and that of the commits.
    pub fn reasons(&self) -> impl Iterator<Item = &Reason> {
        let of_commits = self.git.iter().map(|git| &git.reason);
        self.files.iter().map(|file| &file.reason).chain(of_commits).flatten()
    }

    pub fn is_empty(&self) -> bool {
        self.files.is_empty() && self.git.is_none()
    }

    /// Its JSON, with both versions and the hunks of each file.
    pub fn with_diffs(
        &self,
        files: impl Iterator<Item = Result<FileDiff, Failure>>,
    ) -> Result<Value, Failure> {
        let mut turn = json!(self);
        turn["files"] = files.map(|diff| Ok(json!(diff?))).collect::<Result<_, Failure>>()?;
        Ok(turn)
    }

    pub(super) fn of(turn: &TurnRecord) -> Self {
        Self::of_files(turn, turn.files.iter(), true)
    }

    pub(super) fn of_files<'a>(
        turn: &TurnRecord,
        files: impl Iterator<Item = &'a FileRecord>,
        with_commits: bool,
    ) -> Self {
        let git = turn.git.as_ref().filter(|_| with_commits);
        Self {
            number: turn.number,
            session: turn.session.clone(),
            turn: turn.id.clone(),
            chat: turn.chat.clone(),
            at: turn.at,
            files: files.map(FileReport::of).collect(),
            commits: git.map(|git| git.commit_reports()).unwrap_or_default(),
            git: git.map(|git| git.report()),
        }
    }
}

impl FileReport {
    fn of(file: &FileRecord) -> Self {
        let kind = match (file.before, file.after) {
            (before, after) if before == after => ChangeKind::Unchanged,
            (None, _) => ChangeKind::Added,
            (_, None) => ChangeKind::Deleted,
            _ => ChangeKind::Modified,
        };
        Self {
            path: file.path.clone(),
            kind,
            directory: file.is_directory(),
            added: file.added,
            removed: file.removed,
            status: file.status(),
            applied_hunks: file.statuses.iter().filter(|it| **it == Status::Applied).count(),
            merged: file.merged,
            resolution: file.resolution(),
            reason: file.reason.clone(),
            reason_text: file.reason.as_ref().map(Reason::to_string),
        }
    }
}

impl WriteBack {
    /// The turns that are kept, oldest first.
    pub fn turns(&self) -> Result<Vec<u32>, Failure> {
        self.history.numbers(Which::All)
    }

    /// The turns with undecided changes, oldest first.
    pub fn waiting_turns(&self) -> Result<Vec<u32>, Failure> {
        self.history.numbers(Which::Waiting)
    }

    /// The turns that are not undone yet, oldest first.
    pub fn undoable_turns(&self) -> Result<Vec<u32>, Failure> {
        self.history.numbers(Which::Undoable)
    }

    /// How many changes are undecided, over all turns.
    pub fn waiting_files(&self) -> Result<usize, Failure> {
        self.history.waiting_files()
    }

    pub fn report(&self, turn: u32) -> Result<Report, Failure> {
        Ok(Report::of(&self.history.turn(turn)?))
    }

    /// The selected files for which `wanted` holds. Each is loaded when it is reached.
    pub fn diff<'a>(
        &'a self,
        selection: &'a Selection,
        wanted: impl Fn(Status) -> bool + 'a,
    ) -> Result<impl Iterator<Item = Result<FileDiff, Failure>> + 'a, Failure> {
        let files = self.history.turn(selection.turn)?.files.into_iter();
        let files =
            files.filter(move |file| selection.includes(&file.path) && wanted(file.status()));
        Ok(files.map(|file| self.file_diff(&file)))
    }

    fn file_diff(&self, file: &FileRecord) -> Result<FileDiff, Failure> {
        let (before, after) =
            (self.history.content(file.before)?, self.history.content(file.after)?);
        Ok(FileDiff::of(file, before, after))
    }
}

impl FileDiff {
    pub(super) fn of(file: &FileRecord, before: Option<Content>, after: Option<Content>) -> Self {
        let (old, new) = (bytes_of(before.as_ref()), bytes_of(after.as_ref()));
        let texts = match by_line(before.as_ref(), after.as_ref()) && old != new {
            true => lines::show(old, new, &file.hunks),
            false => Vec::new(),
        };
        let hunks = texts.into_iter().zip(&file.statuses);
        let hunks = hunks.map(|(text, status)| HunkDiff { status: *status, text }).collect();
        Self { file: FileReport::of(file), before, after, hunks }
    }
}
