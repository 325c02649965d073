use std::fmt;

use remote_llm_git::Loss;
use remote_llm_protocol::files::Skipped;
use serde::{Deserialize, Serialize};
use ts_rs::TS;

/// Why a file, or a turn's commits, were left as they are.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, TS)]
#[serde(rename_all = "camelCase", tag = "kind", content = "detail")]
pub enum Reason {
    /// Both sides changed the same lines.
    Overlap,
    /// Both sides changed something binary, or a link.
    Unmergeable,
    /// It is to be deleted, but the user edited it.
    EditedHere,
    /// The same, where it is deleted because it was moved to this path.
    EditedAndMoved(String),
    /// It is to be edited, but the user deleted it.
    DeletedHere,

    Review,
    /// Programs on this machine act on this kind of file unasked.
    Sensitive(String),
    /// The new ignore rules would let this local file be uploaded.
    Exposes(String),
    MostDeleted,
    /// It would throw away uncommitted work of the user's that is nowhere else.
    DiscardsWork,
    /// It is to be deleted because it was moved to a place that stays on the server.
    MovedAway(Skipped),
    BranchSwitched {
        from: String,
        to: String,
    },
    /// It cannot go ahead without commits that wait or stay.
    WithCommits,

    /// This branch would lose commits that a remote has.
    RewritesPushed(String),
    /// So many commits would be on no branch or tag.
    DropsCommits(usize),
    /// A commit, a stash or the index changes a path that would be held as a file.
    CommitsHeldPath {
        path: String,
        why: String,
    },
    /// One stores this path without its clean filter.
    Unfiltered {
        path: String,
        filter: String,
    },
    /// One stores at this path content that the server did not send.
    UnsentContent(String),
    /// Git's own words.
    GitFailed(String),

    NotUploaded,
    /// The filesystem takes this name and another for the same.
    Collision,
    /// A directory is at the path, or a file or link is where a parent directory should be.
    Obstructed,
    ReadOnly,
    Locked,
    /// It changed again each time that it was about to be replaced.
    Restless,
    /// It was saved twice while it was being replaced. One version now has this path.
    SavedAside(String),
    /// The system's own words.
    Failed(String),

    /// It is never written, whatever the user says.
    Forbidden(String),
}

impl Reason {
    /// Whether the user settles it by choosing between two versions.
    pub fn is_conflict(&self) -> bool {
        matches!(
            self,
            Self::Overlap
                | Self::Unmergeable
                | Self::EditedHere
                | Self::EditedAndMoved(_)
                | Self::DeletedHere
        )
    }

    /// Whether it lacks only the user's word.
    pub fn needs_consent(&self) -> bool {
        matches!(
            self,
            Self::Review
                | Self::Sensitive(_)
                | Self::Exposes(_)
                | Self::MostDeleted
                | Self::DiscardsWork
                | Self::MovedAway(_)
                | Self::BranchSwitched { .. }
                | Self::WithCommits
                | Self::RewritesPushed(_)
                | Self::DropsCommits(_)
                | Self::CommitsHeldPath { .. }
                | Self::Unfiltered { .. }
                | Self::UnsentContent(_)
        )
    }
}

/// The words suit both the user and the agent.
impl fmt::Display for Reason {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let words = match self {
            Self::Overlap => "the same lines were edited locally",
            Self::Unmergeable => "it was edited locally and cannot be merged by line",
            Self::EditedHere => "it would be deleted, but was edited locally",
            Self::EditedAndMoved(path) => {
                &format!("it was moved to {path}, but was edited locally")
            }
            Self::DeletedHere => "it was deleted locally",
            Self::Review => "held for review",
            Self::Sensitive(kind) => &format!("{kind} can run or reveal things unasked"),
            Self::Exposes(path) => &format!("it would stop ignoring {path}"),
            Self::MostDeleted => "most of the project would be deleted",
            Self::DiscardsWork => "it would throw away uncommitted local work",
            Self::MovedAway(Skipped { path, reason }) => {
                &format!("it was moved to {path}, which stays on the server ({reason})")
            }
            Self::BranchSwitched { from, to } => &format!("the branch changed from {from} to {to}"),
            Self::WithCommits => "it goes with commits that are not applied",
            Self::RewritesPushed(branch) => {
                &format!("{branch} would lose commits that a remote has")
            }
            Self::DropsCommits(1) => "a commit that is nowhere else would be dropped",
            Self::DropsCommits(count) => {
                &format!("{count} commits that are nowhere else would be dropped")
            }
            Self::CommitsHeldPath { path, why } => &format!("they change {path}, and {why}"),
            Self::Unfiltered { path, filter } => {
                &format!("they store {path} without its {filter} filter")
            }
            Self::UnsentContent(path) => {
                &format!("they fill {path} with content that the server did not send")
            }
            Self::GitFailed(cause) => &format!("git failed: {cause}"),
            Self::NotUploaded => "a local file of this name was never uploaded",
            Self::Collision => "a local file has the same name apart from case or accents",
            Self::Obstructed => "a local directory, file or link is in the way",
            Self::ReadOnly => "the local file is read-only",
            Self::Locked => "another program has locked the local file",
            Self::Restless => "the local file keeps changing",
            Self::SavedAside(path) => {
                &format!("it was saved meanwhile, and one version is kept as {path}")
            }
            Self::Failed(cause) => &format!("it cannot be written: {cause}"),
            Self::Forbidden(why) => why,
        };
        formatter.write_str(words)
    }
}

impl From<std::io::Error> for Reason {
    fn from(error: std::io::Error) -> Self {
        Self::Failed(error.to_string())
    }
}

impl From<Loss> for Reason {
    fn from(loss: Loss) -> Self {
        match loss {
            Loss::RewritesPushed(branch) => Self::RewritesPushed(branch),
            Loss::Drops(count) => Self::DropsCommits(count),
        }
    }
}
