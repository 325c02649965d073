//! Frees the content that no copy needs.

use std::collections::{HashMap, HashSet};
use std::time::SystemTime;

use remote_llm_protocol::Failure;
use remote_llm_protocol::files::ContentHash;

use super::{ContentStore, store_failure};
use crate::chunk::{self, Packer};
use crate::stored::Flush;

/// Each warm turn leaves a pack or two below this size. They are merged once there are many.
const SMALL_PACK_BYTES: u64 = 64 << 10;
const MANY_SMALL_PACKS: usize = 32;
const REPACK_LEVEL: i32 = 6;

impl ContentStore {
    /// Rewrites or removes the packs that are mostly dead. One that has arrived or was promised to
    /// a client since `cutoff` is left alone, as a copy may be about to need it.
    pub fn collect(&self, live: &HashSet<ContentHash>, cutoff: SystemTime) -> Result<(), Failure> {
        self.rewrite(live, cutoff, |living, contents| living * 2 <= contents)
    }

    /// The same for every pack with any dead content, for a store that is full.
    pub fn collect_all(
        &self,
        live: &HashSet<ContentHash>,
        cutoff: SystemTime,
    ) -> Result<(), Failure> {
        self.rewrite(live, cutoff, |living, contents| living < contents.max(1))
    }

    /// `is_wasteful` gets how many of a pack's contents live, and how many it has.
    fn rewrite(
        &self,
        live: &HashSet<ContentHash>,
        cutoff: SystemTime,
        is_wasteful: fn(usize, usize) -> bool,
    ) -> Result<(), Failure> {
        let index = self.index.lock();
        let mut living: HashMap<u64, HashSet<ContentHash>> = HashMap::new();
        for (hash, serial) in index.holders.iter().filter(|(hash, _)| live.contains(hash)) {
            living.entry(*serial).or_default().insert(*hash);
        }
        let old = || index.packs.iter().filter(|(_, pack)| pack.promised < cutoff);
        let small = old().filter(|(_, pack)| pack.bytes < SMALL_PACK_BYTES).count();
        let doomed = old().filter(|(serial, pack)| {
            is_wasteful(living.get(serial).map_or(0, HashSet::len), pack.contents)
                || small >= MANY_SMALL_PACKS && pack.bytes < SMALL_PACK_BYTES
        });
        let doomed: Vec<u64> = doomed.map(|(serial, _)| *serial).collect();
        drop(index);

        let mut survivors = Packing::new(self, REPACK_LEVEL);
        for (serial, hashes) in doomed.iter().filter_map(|serial| living.get_key_value(serial)) {
            // A lost pack has renumbered the rest.
            let Some(unpacked) = self.unpack(*serial)? else { return Ok(()) };
            for (hash, content) in unpacked.contents().filter(|(hash, _)| hashes.contains(hash)) {
                survivors.add(hash, content)?;
            }
        }
        survivors.finish()?;

        let index = &mut *self.index.lock();
        let mut keys = Vec::new();
        for serial in doomed {
            if index.packs.get(&serial).is_some_and(|pack| pack.promised < cutoff) {
                keys.extend(index.packs.remove(&serial).map(|pack| pack.key));
            }
        }
        index.holders.retain(|_, serial| index.packs.contains_key(serial));
        keys.iter()
            .try_for_each(|key| self.backend.delete(key))
            .map_err(|error| store_failure(&error))
    }
}

/// Puts content that exists nowhere else into the store, durably.
pub(crate) struct Packing<'a> {
    store: &'a ContentStore,
    level: i32,
    packer: Packer,
    hashes: Vec<ContentHash>,
    chunks: usize,
}

impl<'a> Packing<'a> {
    pub fn new(store: &'a ContentStore, level: i32) -> Self {
        Self { store, level, packer: Packer::default(), hashes: Vec::new(), chunks: 0 }
    }

    pub fn add(&mut self, hash: ContentHash, content: &[u8]) -> Result<(), Failure> {
        if self.packer.bytes() >= chunk::FULL_BYTES {
            self.close_chunk()?;
        }
        self.packer.add(content);
        self.hashes.push(hash);
        Ok(())
    }

    /// Gives the chunk, if one was enough.
    pub fn finish(mut self) -> Result<Option<Vec<u8>>, Failure> {
        if self.packer.is_empty() {
            return Ok(None);
        }
        Ok(Some(self.close_chunk()?).filter(|_| self.chunks == 1))
    }

    fn close_chunk(&mut self) -> Result<Vec<u8>, Failure> {
        let chunk = std::mem::take(&mut self.packer).finish(self.level);
        self.store.add(&chunk, &std::mem::take(&mut self.hashes), None, Flush::Yes)?;
        self.chunks += 1;
        Ok(chunk)
    }
}
