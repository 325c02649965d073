//! The bodies of the routes `layers` and `repository`.

use std::collections::{BTreeMap, BTreeSet};

use remote_llm_protocol::files::{ContentHash, RelativePath};
use remote_llm_sync::stored;
use serde::{Deserialize, Serialize};

/// A file travels in pieces of this size, as ordinary content.
pub const PIECE_BYTES: usize = 1 << 20;

/// Names a file: the hash of its pieces' hashes.
pub type FileId = ContentHash;

/// One state of the project's repository, as a prompt's `Head` names it.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct StateId {
    pub version: ContentHash,
    pub withholding: ContentHash,
}

/// What the client asks before it packs. It also shows that the client is still at work.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Question {
    pub state: StateId,
    /// For the terms of each repository, the layers that the client knows of.
    pub known: BTreeMap<ContentHash, Vec<ContentHash>>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Catalog {
    /// The whole state has arrived already.
    pub has_state: bool,
    /// The operator's cap on a repository's history. With 0, none may go.
    pub most_bytes: u64,
    /// Those of the known layers that the server has.
    pub held: BTreeSet<ContentHash>,
    /// The user's layers under those terms for which it has none of the known ones.
    pub others: Vec<Layer>,
}

/// Packs that hold, with the layers below, all that `tips` reach.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Layer {
    /// Stands for the rules under which content was left out.
    pub terms: ContentHash,
    /// Stand for the rules of other branches, which held too.
    pub other_rules: BTreeSet<ContentHash>,
    /// The operator's cap at the time.
    pub most_bytes: u64,
    pub below: Option<ContentHash>,
    /// In seconds since 1970.
    pub made_at: u64,
    pub packs: Vec<Pack>,
    /// Git's ids, as in the next three.
    pub tips: BTreeSet<String>,
    /// The blobs for which the packs hold stand-ins.
    pub withheld: BTreeSet<String>,
    /// The commits whose parents stayed at home.
    pub shallow: BTreeSet<String>,
    /// The targets of refs that are older than the cap reaches.
    pub left_out: BTreeSet<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Pack {
    pub data: FileId,
    pub index: FileId,
    pub bytes: u64,
}

/// The files from which the sandbox sets up its repository.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Delivery {
    pub state: StateId,
    pub stage: Stage,
    pub files: BTreeMap<RelativePath, FileId>,
    /// Of the files that the server may not have yet.
    pub pieces: BTreeMap<FileId, Vec<ContentHash>>,
    /// Those that are new.
    pub layers: Vec<Layer>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Stage {
    /// The refs, the index, all commits and the trees at HEAD.
    Outline,
    Whole,
    /// Nothing comes. The one file, `problem`, says why.
    Failed,
}

/// The pieces that the server lacks. With none, it has taken the delivery.
pub type Lacking = Vec<ContentHash>;

pub fn file_id(pieces: &[ContentHash]) -> FileId {
    ContentHash::of(&pieces.iter().flat_map(|piece| *piece.as_bytes()).collect::<Vec<_>>())
}

impl Layer {
    /// It depends on no stored format, so both ends and all versions agree on it.
    pub fn id(&self) -> ContentHash {
        let files: Vec<_> = self.files().collect();
        let Self { terms, other_rules, most_bytes, below, tips, .. } = self;
        ContentHash::of(
            format!("{terms} {other_rules:?} {most_bytes} {below:?} {files:?} {tips:?}").as_bytes(),
        )
    }

    pub fn files(&self) -> impl Iterator<Item = FileId> {
        self.packs.iter().flat_map(|pack| [pack.data, pack.index])
    }

    pub fn bytes(&self) -> u64 {
        self.packs.iter().map(|pack| pack.bytes).sum()
    }
}

pub(crate) fn digest(value: &impl Serialize) -> ContentHash {
    ContentHash::of(&stored::encode(value))
}
