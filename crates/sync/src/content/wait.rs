//! Hands content to a copy as it arrives, so that writing overlaps the upload.

use std::collections::HashSet;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use parking_lot::MutexGuard;
use rayon::prelude::*;
use remote_llm_protocol::Failure;
use remote_llm_protocol::files::ContentHash;

use super::{ContentStore, Index};
use crate::chunk::Unpacked;

pub(super) const MOST_RECENT_BYTES: usize = 48 << 20;
/// While this much waits for a copy, further chunks are held back, each for at most this long.
const AMPLE_BYTES: usize = 8 << 20;
const LONGEST_HOLD: Duration = Duration::from_millis(200);
/// One pack spans too few directories to keep every core writing.
const PACKS_AT_ONCE: usize = 8;
/// How long a copy waits while no chunk is on its way.
const SILENCE: Duration = Duration::from_secs(60);
const REMEMBERED_UPLOADS: usize = 64;

/// What a wait for content depends on.
#[derive(Clone, Default)]
pub struct Patience {
    /// `None` if nothing more will come.
    upload: Option<u32>,
    ended: Arc<AtomicBool>,
}

impl Patience {
    pub fn new(upload: Option<u32>) -> Self {
        Self { upload, ended: Arc::default() }
    }

    /// Follow this with [`ContentStore::wake`].
    pub fn end(&self) {
        self.ended.store(true, Ordering::Relaxed);
    }
}

/// While it lives, a chunk is on its way.
pub struct Receiving(Arc<ContentStore>);

impl Drop for Receiving {
    fn drop(&mut self) {
        self.0.index.lock().receiving -= 1;
    }
}

impl ContentStore {
    pub fn receiving(self: &Arc<Self>) -> Receiving {
        self.index.lock().receiving += 1;
        Receiving(self.clone())
    }

    /// The client cannot finish this upload, because a file changed under it.
    pub fn abandon(&self, upload: u32) {
        let mut index = self.index.lock();
        index.abandoned.truncate(REMEMBERED_UPLOADS);
        index.abandoned.push_front(upload);
        self.arrival.notify_all();
    }

    /// Makes each wait look at its patience again.
    pub fn wake(&self) {
        let _index = self.index.lock();
        self.arrival.notify_all();
    }

    /// A pack that arrives far ahead of the writing would have to be read and hashed again.
    pub(super) fn keep_pace(&self, mut index: MutexGuard<Index>) {
        let is_ahead = |index: &mut Index| index.recent_bytes() >= AMPLE_BYTES;
        self.taken.wait_while_for(&mut index, is_ahead, LONGEST_HOLD);
    }

    /// Gives each wanted content to `take` once, in batches. Says whether all of it came.
    pub(crate) fn receive(
        &self,
        mut wanted: HashSet<ContentHash>,
        patience: &Patience,
        mut take: impl FnMut(Vec<(ContentHash, &[u8])>) -> Result<(), Failure> + Send,
    ) -> Result<bool, Failure> {
        let _waiting = Waiting::new(self);
        let index = self.index.lock();
        let (mut serials, mut seen) = (index.holders_of(wanted.iter().copied()), index.next_serial);
        drop(index);
        let mut ready: Vec<Unpacked> = Vec::new();
        while !wanted.is_empty() {
            // What is in memory goes first, to make room for what comes next.
            let index = self.index.lock();
            serials.extend(index.arrivals_since(&mut seen));
            let recent = index.recent.iter().filter_map(|(serial, _)| serials.take(serial));
            let mut batch: Vec<u64> = recent.take(PACKS_AT_ONCE).collect();
            drop(index);
            batch.extend(
                std::iter::from_fn(|| serials.pop_first()).take(PACKS_AT_ONCE - batch.len()),
            );
            let is_idle = batch.is_empty() && ready.is_empty();
            if patience.ended.load(Ordering::Relaxed)
                || is_idle && !self.wait_for_arrival(seen, patience)
            {
                return Ok(false);
            }
            let contents = ready.iter().flat_map(Unpacked::contents);
            let contents = contents.filter(|(hash, _)| wanted.remove(hash)).collect();
            // Unpacking fills the gaps that a large directory leaves in the writing.
            let unpack = batch.into_par_iter().map(|serial| self.unpack(serial));
            let (taken, next) =
                rayon::join(|| take(contents), || unpack.collect::<Result<Option<_>, _>>());
            let Some(next) = taken.and(next)? else { return Ok(wanted.is_empty()) };
            ready = next;
        }
        Ok(true)
    }

    /// Says whether all of the content came.
    pub(crate) fn wait_for(&self, hashes: &[ContentHash], patience: &Patience) -> bool {
        loop {
            let seen = self.index.lock().next_serial;
            if !self.holds(hashes.iter().copied()).contains(&false) {
                return true;
            }
            if !self.wait_for_arrival(seen, patience) {
                return false;
            }
        }
    }

    /// Says whether a pack has come since `seen` was the next serial.
    fn wait_for_arrival(&self, seen: u64, patience: &Patience) -> bool {
        let mut index = self.index.lock();
        while index.next_serial == seen {
            let is_over = patience.ended.load(Ordering::Relaxed)
                || patience.upload.is_none_or(|upload| index.abandoned.contains(&upload));
            if is_over
                || self.arrival.wait_for(&mut index, SILENCE).timed_out() && index.receiving == 0
            {
                return false;
            }
        }
        true
    }
}

impl Index {
    pub(super) fn recent_bytes(&self) -> usize {
        self.recent.iter().map(|(_, unpacked)| unpacked.bytes()).sum()
    }

    fn arrivals_since(&self, seen: &mut u64) -> impl Iterator<Item = u64> {
        let first = std::mem::replace(seen, self.next_serial);
        self.packs.range(first..).map(|(serial, _)| *serial)
    }
}

struct Waiting<'a>(&'a ContentStore);

impl<'a> Waiting<'a> {
    fn new(store: &'a ContentStore) -> Self {
        store.index.lock().waiting += 1;
        Self(store)
    }
}

impl Drop for Waiting<'_> {
    fn drop(&mut self) {
        let mut index = self.0.index.lock();
        index.waiting -= 1;
        if index.waiting == 0 {
            index.recent.clear();
            self.0.taken.notify_all();
        }
    }
}
