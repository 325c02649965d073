//! Changes that have not come back yet, in the shape of those that have.

use std::collections::HashMap;

use remote_llm_protocol::files::{Change, ContentHash, Entry};

use super::FileDiff;
use super::content::{Content, Version};
use super::record::{FileRecord, Status};

impl FileDiff {
    /// It counts as waiting. If `contents` lacks one of its versions, it shows neither.
    pub fn of_change(change: &Change, contents: &HashMap<ContentHash, &[u8]>) -> Self {
        let content = |entry: &Option<Entry>| {
            let Some(entry) = entry else { return Some(None) };
            let bytes = match entry {
                Entry::File { hash, .. } => contents.get(hash)?.to_vec(),
                Entry::Symlink { target } => target.clone().into_bytes(),
                Entry::Directory => Vec::new(),
            };
            Some(Some(Content { kind: Version::from(entry).kind, bytes }))
        };
        let (before, after) =
            content(&change.before).zip(content(&change.after)).unwrap_or_default();
        let mut file = FileRecord::of(change);
        file.divide(before.as_ref(), after.as_ref(), Status::Waiting);
        Self::of(&file, before, after)
    }
}
