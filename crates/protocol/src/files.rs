//! The wire types of sync: what a tree holds and how it changes. `docs/internals/sync.md` tells
//! how they are used together.
//!
//! Several of these are also stored in a binary form that has no field names, so a change to one
//! needs a new version of the formats in `remote_llm_sync`.

mod changes;
mod commits;
mod content;
mod path;
mod selection;

use serde::{Deserialize, Serialize};

pub use changes::{Change, ChangeSet, ChangeSummary, MovedAway, Preview};
pub use commits::{Checkout, GitChanges, GitWork, IndexEntry, Operation, RefChange};
pub use content::{ContentHash, Entry};
pub use path::{InvalidPath, RelativePath, plain_name};
pub use selection::{Cap, Caps, IgnoreRules, RepositoryRules, SkipReason, Skipped};

use crate::extension::Base64;

/// The tree that a prompt expects, and how to get there from the copy.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct SyncRequest {
    pub confirmed: Confirmed,
    /// The caps that the files were selected under.
    pub caps: Caps,
    pub manifest: Manifest,
    /// `None` if the project is not a git repository.
    pub head: Option<Head>,
    pub rules: IgnoreRules,
    /// The order of the modification times of the files that were written or touched, packed.
    pub ages: Base64,
    /// The user wants to review what is written from now on.
    pub review: bool,
    /// The user has undone the turn that left a merge or the like unfinished in the copy.
    #[serde(default)]
    pub gives_up: bool,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", rename_all_fields = "camelCase")]
pub enum Manifest {
    /// A few edits to the tree that the copy holds, with their new content as one chunk.
    Inline { base: ContentHash, edits: Vec<Edit>, chunk: Option<Base64> },
    /// The whole tree, as pages in the user's content store. The pages and the content that they
    /// name may still be on their way, in the upload with this id.
    Paged { upload: u32, pages: Vec<ContentHash> },
}

/// What a path holds from now on. `None` is nothing.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Edit {
    pub path: RelativePath,
    pub entry: Option<Entry>,
}

/// Where the project's git repository stands.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Head {
    /// `None` if HEAD is detached.
    pub branch: Option<String>,
    /// `None` before the first commit.
    pub commit: Option<String>,
    /// Changes whenever git in the copy is to show something else.
    pub version: ContentHash,
    /// Changes whenever other tracked files are kept from the server.
    pub withholding: ContentHash,
    /// This version is being sent beside the prompt. Otherwise the server must have it.
    pub is_coming: bool,
}

/// Why the copy was not brought to the expected tree.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum SyncRefusal {
    /// The tree was scanned before these change sets were dealt with.
    Behind(Offer),
    /// The copy is not what the client took it for, or content did not arrive.
    Incomplete,
    /// The server has these caps.
    OtherCaps(Caps),
}

/// The answer to a question about pages of a manifest.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Missing {
    /// For each page, `None` if the server lacks it. Otherwise a bit for each of its edits, lowest
    /// first, which is set if the server lacks that edit's content.
    pub pages: Vec<Option<Base64>>,
}

/// A regular file in the copy, whether it travels or not.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct CopyFile {
    pub path: RelativePath,
    pub size: u64,
    pub executable: bool,
}

/// The last change set that a client has dealt with.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Confirmed {
    /// The copy whose change sets are counted. A server that loses a copy makes up a new id.
    pub copy: String,
    pub number: u64,
}

/// The change sets that the client has not confirmed, oldest first.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Offer {
    /// What the client confirms once it has dealt with all of them.
    pub last: Confirmed,
    pub change_sets: Vec<ChangeSet>,
    /// The newest set's content, if it is small.
    pub chunk: Option<Base64>,
}

impl Offer {
    pub fn is_empty(&self) -> bool {
        self.change_sets.is_empty()
    }
}
