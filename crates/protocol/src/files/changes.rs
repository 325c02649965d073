//! What comes back from a copy.

use serde::{Deserialize, Serialize};
use ts_rs::TS;

use super::{Edit, Entry, GitWork, RelativePath, Skipped};
use crate::extension::Base64;
use crate::{ChatId, TurnId};

/// What a turn did to the copy.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct ChangeSet {
    /// From 1 in each copy.
    pub number: u64,
    /// `None` for what a background process wrote between turns.
    pub turn: Option<TurnId>,
    pub chat: Option<ChatId>,
    /// The user's branch when the copy was last brought up to date.
    pub branch: Option<String>,
    /// The user had asked to review the changes when the copy was last brought up to date.
    pub review: bool,
    /// In the order of their paths.
    pub changes: Vec<Change>,
    /// What was made or changed in the copy and stays there.
    pub withheld: Vec<Skipped>,
    /// Those of the deletions that are really moves.
    pub moved_away: Vec<MovedAway>,
    /// The files that were written or touched, oldest first. Those in one group are of one age.
    pub ages: Vec<Vec<RelativePath>>,
    /// The user's commit when the copy was last brought up to date.
    pub commit: Option<String>,
    pub git: Option<GitWork>,
}

/// A file that was moved to a place from which nothing comes back.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct MovedAway {
    pub from: RelativePath,
    pub to: Skipped,
}

/// `None` on either side is a path that holds no entry.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Change {
    pub path: RelativePath,
    pub before: Option<Entry>,
    pub after: Option<Entry>,
}

/// A change set in short, for transcripts.
#[derive(Clone, Debug, Serialize, Deserialize, TS)]
pub struct ChangeSummary {
    pub files: usize,
    /// The first [`Self::MOST_PATHS`] of them.
    pub paths: Vec<RelativePath>,
    /// Commits, refs or the index have changed too.
    #[serde(default)]
    pub git: bool,
}

/// What a running turn has changed so far. Nothing of it is to be applied.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Preview {
    /// The first [`Self::MOST_FILES`], in the order of their paths.
    pub changes: Vec<Change>,
    pub left_out: usize,
    /// Both versions of as many of them as fit.
    pub chunk: Option<Base64>,
}

impl Preview {
    pub const MOST_FILES: usize = 1000;
    pub const MOST_FILE_BYTES: u64 = 1 << 20;
    pub const MOST_BYTES: u64 = 8 << 20;
}

impl ChangeSet {
    pub fn edits(&self) -> impl Iterator<Item = Edit> {
        self.changes.iter().map(|it| Edit { path: it.path.clone(), entry: it.after.clone() })
    }

    /// Whether it has anything for write-back.
    pub fn has_work(&self) -> bool {
        !self.changes.is_empty() || self.git.is_some()
    }

    pub fn summary(&self) -> ChangeSummary {
        let changes = Change::to_show(&self.changes);
        let paths = changes.iter().take(ChangeSummary::MOST_PATHS);
        let (paths, git) = (paths.map(|it| it.path.clone()).collect(), self.git.as_ref());
        ChangeSummary { files: changes.len(), paths, git: git.and_then(GitWork::changes).is_some() }
    }
}

impl Change {
    /// The changes as a person sees them. A directory has an entry only while it is empty, so one
    /// that got its first file, or lost its last, was neither deleted nor made.
    pub fn to_show(sorted: &[Self]) -> Vec<Self> {
        let changes_below = |directory: &RelativePath| {
            let below = format!("{directory}/");
            let next = sorted.get(sorted.partition_point(|change| change.path.as_str() < &*below));
            next.is_some_and(|change| change.path.as_str().starts_with(&below))
        };
        let show = |change: &Self| {
            let [before, after] =
                [&change.before, &change.after].map(|it| it.clone().filter(Entry::is_file_or_link));
            match (before, after) {
                (None, None) => (!changes_below(&change.path)).then(|| change.clone()),
                (before, after) => Some(Self { path: change.path.clone(), before, after }),
            }
        };
        sorted.iter().filter_map(show).collect()
    }
}

impl ChangeSummary {
    pub const MOST_PATHS: usize = 50;
}
