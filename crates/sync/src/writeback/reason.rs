use std::fmt;

use remote_llm_protocol::files::Skipped;
use serde::{Deserialize, Serialize};

/// Why a file was left as it is.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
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
