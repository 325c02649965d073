//! What a turn did to the copy's git repository.
//!
//! Names and ids are plain text here. The client checks them, so that a bad one costs the turn's
//! commits and not the whole offer.

use serde::{Deserialize, Serialize};

use super::ContentHash;

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum GitWork {
    Changed {
        changes: Box<GitChanges>,
        /// The pieces of one git pack, in order. It has every blob that the new commits and the
        /// index name anew.
        pack: Vec<ContentHash>,
    },
    /// All of it stays in the copy for now, for this reason.
    Stays(String),
    /// The same, because the agent is in the middle of this, such as a `rebase`.
    Unfinished(String),
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct GitChanges {
    pub before: Checkout,
    pub after: Checkout,
    /// Branches and tags.
    pub refs: Vec<RefChange>,
    /// The new ones, oldest first.
    pub stashes: Vec<String>,
    /// A merge or the like was ended halfway, so `after` is not to be checked out.
    #[serde(default)]
    pub is_given_up: bool,
}

/// HEAD and the index.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Checkout {
    /// In full, as `refs/heads/main`. `None` if HEAD is detached.
    pub branch: Option<String>,
    /// `None` on a branch that has no commit yet.
    pub commit: Option<String>,
    /// All entries of each path at which the index differs from the commit.
    pub staged: Vec<IndexEntry>,
    /// The merge, cherry-pick or revert that the next commit concludes.
    pub operation: Option<Operation>,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct IndexEntry {
    pub path: String,
    /// 0, or 1 to 3 in a conflict.
    pub stage: u8,
    /// 0 if the path is removed from the index.
    pub mode: u32,
    pub id: String,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Operation {
    /// One of [`Self::NAMES`].
    pub name: String,
    pub commit: String,
}

/// `None` on either side is a ref that does not exist.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct RefChange {
    pub name: String,
    pub before: Option<String>,
    pub after: Option<String>,
}

impl GitWork {
    pub const MOST_PACK_BYTES: usize = 256 << 20;
    pub const PIECE_BYTES: usize = 1 << 20;

    pub fn changes(&self) -> Option<&GitChanges> {
        match self {
            Self::Changed { changes, .. } => Some(changes),
            Self::Stays(_) | Self::Unfinished(_) => None,
        }
    }

    pub fn pack(&self) -> &[ContentHash] {
        match self {
            Self::Changed { pack, .. } => pack,
            Self::Stays(_) | Self::Unfinished(_) => &[],
        }
    }
}

impl GitChanges {
    pub fn is_empty(&self) -> bool {
        self.before == self.after && self.refs.is_empty() && self.stashes.is_empty()
    }

    /// The objects that the refs, HEAD and the stashes come to name.
    pub fn tips(&self) -> impl Iterator<Item = &String> {
        let refs = self.refs.iter().flat_map(|change| &change.after);
        refs.chain(&self.after.commit).chain(&self.stashes)
    }
}

impl Checkout {
    /// Without `refs/heads/`.
    pub fn branch_name(&self) -> Option<&str> {
        self.branch.as_deref()?.strip_prefix("refs/heads/")
    }
}

impl IndexEntry {
    pub const LINK: u32 = 0o120000;
    pub const SUBMODULE: u32 = 0o160000;

    pub fn has_blob(&self) -> bool {
        !matches!(self.mode, 0 | Self::SUBMODULE)
    }
}

impl Operation {
    pub const NAMES: [&str; 3] = ["MERGE_HEAD", "CHERRY_PICK_HEAD", "REVERT_HEAD"];
}
