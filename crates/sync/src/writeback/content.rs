//! What a path holds, in full and by hash. A symlink's bytes are its target.

use remote_llm_protocol::files::{ContentHash, Entry};
use serde::{Deserialize, Serialize};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Kind {
    File,
    Executable,
    Link,
    /// An empty one, without bytes.
    Directory,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Content {
    pub kind: Kind,
    pub bytes: Vec<u8>,
}

impl Content {
    /// Whether it can be shown and merged by line.
    pub fn is_text(&self) -> bool {
        matches!(self.kind, Kind::File | Kind::Executable)
            && memchr::memchr(0, &self.bytes).is_none()
    }

    /// Equality apart from the executable bit, which not every filesystem keeps.
    pub(super) fn same_as(&self, other: &Self) -> bool {
        (self.kind == Kind::Link) == (other.kind == Kind::Link) && self.bytes == other.bytes
    }

    pub(super) fn version(&self) -> Version {
        Version { kind: self.kind, hash: ContentHash::of(&self.bytes) }
    }
}

/// A [`Content`] whose bytes are in the history.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(super) struct Version {
    pub kind: Kind,
    pub hash: ContentHash,
}

impl From<&Entry> for Version {
    fn from(entry: &Entry) -> Self {
        match entry {
            Entry::File { hash, executable, .. } => {
                Self { kind: if *executable { Kind::Executable } else { Kind::File }, hash: *hash }
            }
            Entry::Symlink { target } => {
                Self { kind: Kind::Link, hash: ContentHash::of(target.as_bytes()) }
            }
            Entry::Directory => Self { kind: Kind::Directory, hash: ContentHash::of(b"") },
        }
    }
}

/// The bytes of a path that may not exist.
pub(super) fn bytes_of(content: Option<&Content>) -> &[u8] {
    content.map_or(&[], |content| &content.bytes)
}
