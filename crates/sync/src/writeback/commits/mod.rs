//! A turn's commits, branches, tags, stashes and index. They are decided as one, and follow the
//! turn's files. `docs/commits.md` has the rules.

mod admit;
mod branch;
mod carry_out;
mod guard;
mod report;

use std::path::PathBuf;

use remote_llm_git::{Commit, Left, Shelf, Signed};
use remote_llm_protocol::files::{ContentHash, GitChanges};
use remote_llm_protocol::{Failure, SessionId};
use serde::{Deserialize, Serialize};

pub(super) use admit::Admitted;
pub use branch::IncomingBranch;
pub use report::{CommitReport, GitReport, HeadReport, RefReport};

use super::content::{Kind, Version};
use super::record::Status;
use super::{Reason, WriteBack};

/// What the history stores of it. Changing this changes the history's format.
#[derive(Serialize, Deserialize)]
pub(super) struct GitRecord {
    pub changes: GitChanges,
    pub commits: Vec<Commit>,
    pub stashes: Vec<Commit>,
    /// Staged blobs of the user's that only an undo still needs.
    pub unstaged: Vec<String>,
    /// The agent has left a merge or the like unfinished in the copy.
    #[serde(default)]
    pub is_unfinished: bool,
    /// Files that do not follow HEAD to its new commit, since the copy lacks their content.
    #[serde(default)]
    pub outdated: Vec<String>,
    pub shelf: Shelf,
    pub signed: Signed,
    /// The part of the changes that the repository has followed, or has begun to.
    pub followed: Option<GitChanges>,
    /// What the last apply or undo left as it was.
    pub left: Vec<Left>,
    pub status: Status,
    /// Why the last attempt changed nothing, or did not get to its end.
    pub reason: Option<Reason>,
    /// What the agent believes.
    pub told: Status,
    /// Present until the repository has followed a decision.
    pub pending: Option<Pending>,
}

#[derive(Clone, Copy, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) enum Pending {
    /// Without `consent`, it stops if commits of the user's would be lost.
    Apply {
        consent: bool,
    },
    Undo,
}

impl GitRecord {
    /// `change_set` tells the turn from one of the same number in another work tree.
    fn new(number: u32, change_set: &str) -> Self {
        let mark = ContentHash::of(change_set.as_bytes());
        Self {
            changes: GitChanges::default(),
            commits: Vec::new(),
            stashes: Vec::new(),
            unstaged: Vec::new(),
            is_unfinished: false,
            outdated: Vec::new(),
            shelf: Shelf::new(&format!("turn-{number}-{mark:.6}")),
            signed: Signed::new(),
            followed: None,
            left: Vec::new(),
            status: Status::Waiting,
            reason: None,
            told: Status::Applied,
            pending: None,
        }
    }

    /// Whether an undo has anything to do with it.
    pub fn stands(&self) -> bool {
        !matches!(self.status, Status::Rejected | Status::Undone)
    }

    fn is_forbidden(&self) -> bool {
        matches!(self.reason, Some(Reason::Forbidden(_)))
    }
}

impl WriteBack {
    /// Whether the session is still to hear that its unfinished merge or rebase was undone.
    pub fn gives_up(&self, session: &SessionId) -> bool {
        self.given_up_file(session).exists()
    }

    pub fn gave_up(&self, session: &SessionId) {
        let _ = std::fs::remove_file(self.given_up_file(session));
    }

    /// A file, so that no prompt has to read the session's turns for this.
    fn given_up_file(&self, session: &SessionId) -> PathBuf {
        self.state_directory.join(format!("given-up-{session}"))
    }

    /// The bytes of a pack whose pieces are all in the history.
    fn pack(&self, pieces: &[ContentHash]) -> Result<Vec<u8>, Failure> {
        let mut pack = Vec::new();
        for hash in pieces {
            let piece = self.history.content(Some(Version { kind: Kind::File, hash: *hash }))?;
            pack.extend(piece.into_iter().flat_map(|piece| piece.bytes));
            // That is enough to have it refused.
            if pack.len() > remote_llm_protocol::files::GitWork::MOST_PACK_BYTES {
                break;
            }
        }
        Ok(pack)
    }

    fn git_failure(&self, error: impl std::error::Error + 'static) -> Failure {
        Failure::because(format!("cannot bring commits into {}", self.root.display()), &error)
            .hint("make sure that `git commit` works there; the next run tries again")
    }
}
