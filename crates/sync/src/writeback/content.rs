//! What a path holds, in full and by hash. A symlink's bytes are its target.

use remote_llm_protocol::extension::Base64;
use remote_llm_protocol::files::{ContentHash, Entry};
use serde::{Deserialize, Serialize};
use ts_rs::TS;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, TS)]
#[serde(rename_all = "camelCase")]
pub enum Kind {
    File,
    Executable,
    Link,
    /// An empty one, without bytes.
    Directory,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, TS)]
#[serde(into = "ShownContent")]
#[ts(as = "ShownContent")]
pub struct Content {
    pub kind: Kind,
    pub bytes: Vec<u8>,
}

/// A [`Content`] in JSON. What is not text has neither `text` nor `base64`.
#[derive(Serialize, TS)]
struct ShownContent {
    kind: Kind,
    size: usize,
    text: Option<String>,
    /// A text that is not UTF-8, whose encoding only an editor knows.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[ts(optional)]
    base64: Option<String>,
}

impl From<Content> for ShownContent {
    fn from(content: Content) -> Self {
        let (kind, size) = (content.kind, content.bytes.len());
        let text = str::from_utf8(&content.bytes).ok().filter(|text| !text.contains('\0'));
        let text = text.map(str::to_owned);
        let base64 = (text.is_none() && content.is_text()).then(|| Base64(content.bytes).into());
        Self { kind, size, text, base64 }
    }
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
