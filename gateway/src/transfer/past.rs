//! What a reader wants to know of a copy: how old its files are, and what they held.

use std::collections::{HashMap, HashSet};

use jiff::Timestamp;
use remote_llm_protocol::Failure;
use remote_llm_protocol::files::{ChangeSet, ContentHash};

use super::{SessionCopy, blocking};

/// A file in the session's `sync` that holds a time. The number is the version of that form.
const SYNCED: &str = "synced-at-1";

impl SessionCopy {
    /// `None` if no client has synced the copy.
    pub async fn synced_at(&self) -> Option<Timestamp> {
        tokio::fs::read_to_string(self.mark(SYNCED)).await.ok()?.parse().ok()
    }

    /// Every prompt does this, so it is not flushed.
    pub(super) fn mark_synced(&self, time: Timestamp) {
        let _ = std::fs::write(self.mark(SYNCED), time.to_string());
    }

    pub async fn newest_set(&self) -> Result<Option<ChangeSet>, Failure> {
        self.with(|copy| Ok(copy.offer().change_sets.pop())).await
    }

    /// Those of them that the server still has.
    pub async fn contents(
        &self,
        hashes: HashSet<ContentHash>,
    ) -> Result<HashMap<ContentHash, Vec<u8>>, Failure> {
        let _turn = self.0.slot.chunks.acquire().await;
        let shared = self.0.clone();
        blocking(move || shared.store()?.contents(hashes)).await
    }
}
