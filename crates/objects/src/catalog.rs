//! What a mirror holds, as its commits add up. No I/O.

use std::collections::{BTreeMap, HashMap, HashSet};

use remote_llm_protocol::files::ContentHash;
use serde::{Deserialize, Serialize};

pub const COMMITS: &str = "commits/";
pub const PACKS: &str = "packs/";

/// A file that was read this soon after a write may have been written again within the clock's tick.
const TICK_NANOSECONDS: i64 = 20_000_000;
/// A base merges the packs below this size.
const SMALL_PACK_BYTES: u64 = 256 << 10;

/// The newest commit.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Head {
    pub number: u64,
    pub writer: String,
}

#[derive(Serialize, Deserialize)]
pub struct Commit {
    pub head: Head,
    /// It names every entry and pack, so the commits before it can go.
    pub is_base: bool,
    /// Before the first file was read, in nanoseconds since 1970.
    pub read_at: i64,
    pub entries: Vec<(String, Option<Entry>)>,
    /// The commit's own object may be one of them.
    pub packs: Vec<(String, Vec<Block>)>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Entry {
    pub content: Content,
    pub mode: u32,
    /// In nanoseconds since 1970.
    pub modified: i64,
    /// It belongs to the sandbox's user and not to the server's.
    pub is_given_away: bool,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Content {
    Directory,
    Link(String),
    /// Each block with its length.
    File {
        blocks: Vec<(ContentHash, u32)>,
        may_share: bool,
    },
}

/// A pack's blocks lie at its end, in their order, each compressed by itself.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct Block {
    pub hash: ContentHash,
    pub packed_bytes: u32,
}

#[derive(Clone, Default)]
pub struct Catalog {
    pub head: Option<Head>,
    pub entries: BTreeMap<String, Entry>,
    pub packs: HashMap<String, Vec<Block>>,
    pub held: HashSet<ContentHash>,
    /// Files whose size and time do not vouch for their content.
    pub unsettled: HashSet<String>,
    pub commits_since_base: usize,
    /// Since the base.
    pub removed_directories: Vec<String>,
}

impl Catalog {
    pub fn apply(&mut self, commit: Commit) {
        if commit.is_base {
            *self = Self::default();
        }
        self.head = Some(commit.head);
        self.commits_since_base += 1;
        for (name, blocks) in commit.packs {
            self.held.extend(blocks.iter().map(|block| block.hash));
            self.packs.insert(name, blocks);
        }
        for (path, entry) in commit.entries {
            match entry {
                Some(entry) => {
                    self.note_reading(&path, entry.modified, commit.read_at);
                    self.entries.insert(path, entry);
                }
                None => {
                    self.unsettled.remove(&path);
                    let removed = self.entries.remove(&path);
                    if removed.is_some_and(|it| it.content == Content::Directory) {
                        self.removed_directories.push(path);
                    }
                }
            }
        }
    }

    pub fn note_reading(&mut self, path: &str, modified: i64, read_at: i64) {
        if modified > read_at - TICK_NANOSECONDS {
            self.unsettled.insert(path.to_owned());
        } else {
            self.unsettled.remove(path);
        }
    }

    /// The paths below a directory, each with the name directly in it that leads there.
    pub fn below<'a>(&'a self, directory: &str) -> impl Iterator<Item = (&'a String, &'a str)> {
        let start = format!("{directory}/");
        let paths = self.entries.range(start.clone()..).map(|(path, _)| path);
        paths.map_while(move |path| Some((path, path.strip_prefix(&start)?.split('/').next()?)))
    }

    /// Without the packs that a base is to replace, so that their blocks are read from the disk
    /// again. With `must_purge`, that is every pack which has a block that no file needs.
    pub fn without_wasteful_packs(&self, must_purge: bool) -> Self {
        let needed: HashSet<_> =
            self.entries.values().flat_map(|entry| entry.blocks()).map(|it| it.0).collect();
        let mut lean = self.clone();
        lean.packs.retain(|name, blocks| {
            let bytes = |block: &Block| u64::from(block.packed_bytes);
            let all: u64 = blocks.iter().map(bytes).sum();
            let live: u64 = blocks.iter().filter(|it| needed.contains(&it.hash)).map(bytes).sum();
            let is_dense = if must_purge { live == all } else { live * 2 > all };
            name.starts_with(PACKS) && all >= SMALL_PACK_BYTES && is_dense
        });
        lean.held = lean.packs.values().flatten().map(|block| block.hash).collect();
        lean
    }
}

impl Head {
    pub fn object_name(&self) -> String {
        format!("{COMMITS}{:016}", self.number)
    }
}

impl Entry {
    pub fn blocks(&self) -> &[(ContentHash, u32)] {
        match &self.content {
            Content::File { blocks, .. } => blocks,
            Content::Directory | Content::Link(_) => &[],
        }
    }

    pub fn bytes(&self) -> u64 {
        self.blocks().iter().map(|(_, length)| u64::from(*length)).sum()
    }
}
