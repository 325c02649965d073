//! Sends the pages of a manifest, and the content that the gateway lacks.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use futures_util::{StreamExt, TryStreamExt, stream};
use parking_lot::Mutex;
use remote_llm_protocol::files::{ContentHash, Edit, Entry};
use remote_llm_protocol::{Failure, random_hex};
use remote_llm_sync::chunk::{self, Packer};
use remote_llm_sync::folder::{Folder, Reader};
use tokio::sync::Semaphore;
use tokio_util::sync::CancellationToken;

use super::blocking;
use super::early::{EarlySenders, Fresh};
use super::routes::SyncRoutes;

/// Enough that the link stays full while some are being packed.
const CHUNKS_AT_ONCE: usize = 4;
/// Bounds the memory of a run of large files. One that is larger goes alone.
const BYTES_AT_ONCE: u32 = 18 << 20;
const QUICK_CHUNK_BYTES: usize = 1 << 20;
const LEAST_CHUNK_BYTES: usize = 256 << 10;

#[derive(Clone)]
pub struct Upload(Arc<Plan>);

struct Plan {
    id: u32,
    link: SyncRoutes,
    pages: Vec<Page>,
    source: Source,
    early: Mutex<Option<EarlySenders>>,
    /// Cancelled when its first run has ended in any way, or there will be none.
    over: CancellationToken,
}

pub(super) struct Page {
    pub hash: ContentHash,
    pub edits: Vec<Edit>,
}

/// Where content is found.
pub(super) struct Source {
    pub root: Folder,
    pub fresh: Arc<Fresh>,
    /// What is in no file: pages.
    pub made: HashMap<ContentHash, Arc<Vec<u8>>>,
}

impl Source {
    pub fn keep(&mut self, content: Vec<u8>) -> ContentHash {
        let hash = ContentHash::of(&content);
        self.made.insert(hash, Arc::new(content));
        hash
    }

    /// Gives `None` if the file no longer holds it.
    pub fn content(&self, edit: &Edit, reader: &mut Reader) -> Option<Arc<Vec<u8>>> {
        let Some(Entry::File { hash, size, .. }) = &edit.entry else { return None };
        self.made.get(hash).cloned().or_else(|| self.fresh.get(hash)).or_else(|| {
            let (content, _) = reader.read(&edit.path, *size).ok()?;
            (ContentHash::of(&content) == *hash).then(|| Arc::new(content))
        })
    }
}

impl Upload {
    pub(super) fn new(
        link: SyncRoutes,
        pages: Vec<Page>,
        source: Source,
        early: Option<EarlySenders>,
    ) -> Self {
        let id = u32::from_str_radix(&random_hex::<4>(), 16).expect("it is four bytes");
        Self(Arc::new(Plan {
            id,
            link,
            pages,
            source,
            early: Mutex::new(early),
            over: CancellationToken::new(),
        }))
    }

    pub(super) fn over(&self) -> CancellationToken {
        self.0.over.clone()
    }

    pub(super) fn id(&self) -> u32 {
        self.0.id
    }

    /// Reports the bytes done and in all, before compression. A call after a failure sends only
    /// what has not arrived.
    ///
    /// If a file has changed since the scan, the gateway is told to refuse the prompt, and the next
    /// scan keeps that file in memory.
    pub async fn run(&self, progress: impl Fn(u64, u64) + Send + Sync) -> Result<(), Failure> {
        let _over = self.0.over.drop_guard_ref();
        loop {
            let missing = self.missing().await;
            let (mut seen, early) = (self.0.source.fresh.stop(), self.0.early.lock().take());
            let mut wanted = missing?;
            wanted.retain(|edit| hash_of(edit).is_some_and(|hash| seen.insert(hash)));
            if !self.send(wanted, &progress).await? {
                return self.0.link.abandon(self.0.id).await;
            }
            let Some(early) = early else { return Ok(()) };
            if early.succeeded().await {
                return Ok(());
            }
        }
    }

    /// The edits whose content the gateway lacks. It is sent the pages that it lacks first.
    async fn missing(&self) -> Result<Vec<Edit>, Failure> {
        let Plan { link, pages, source, .. } = &*self.0;
        let hashes: Vec<_> = pages.iter().map(|page| page.hash).collect();
        let mut answers = link.missing(&hashes).await?.pages;
        let unknown = hashes.iter().zip(&answers).filter(|(_, answer)| answer.is_none());
        let unknown: Vec<_> = unknown.map(|(hash, _)| source.made[hash].clone()).collect();
        if !unknown.is_empty() {
            for batch in batches(unknown, || chunk::FULL_BYTES, |page| page.len() as u64) {
                let mut packer = Packer::default();
                batch.iter().for_each(|page| packer.add(page));
                link.send_chunk(blocking(|| packer.finish(chunk::USUAL_LEVEL)).await).await?;
            }
            answers = link.missing(&hashes).await?.pages;
        }
        let mut missing = Vec::new();
        for (page, answer) in pages.iter().zip(answers) {
            let bits = answer.unwrap_or_default().0;
            let lacks = |at: usize| bits.get(at / 8).is_none_or(|byte| byte >> (at % 8) & 1 == 1);
            let edits = page.edits.iter().enumerate();
            missing.extend(edits.filter(|(at, _)| lacks(*at)).map(|(_, edit)| edit.clone()));
        }
        Ok(missing)
    }

    /// Says whether every file still held what the manifest says.
    async fn send(
        &self,
        wanted: Vec<Edit>,
        progress: &(impl Fn(u64, u64) + Sync),
    ) -> Result<bool, Failure> {
        let (done, total) = (&AtomicU64::new(0), wanted.iter().map(bytes_of).sum::<u64>());
        if !wanted.is_empty() {
            progress(0, total);
        }
        let chunk_bytes = || {
            // Large chunks pack tighter, and small ones stay in the processor's cache.
            let most = if self.0.link.level() > chunk::USUAL_LEVEL {
                chunk::FULL_BYTES
            } else {
                QUICK_CHUNK_BYTES
            };
            (total as usize / (2 * CHUNKS_AT_ONCE)).clamp(LEAST_CHUNK_BYTES, most)
        };
        let room = &Semaphore::new(BYTES_AT_ONCE as usize);
        let sending =
            stream::iter(batches(wanted, chunk_bytes, bytes_of)).map(|batch| async move {
                let (plan, bytes) = (self.0.clone(), batch.iter().map(bytes_of).sum::<u64>());
                let _room = room.acquire_many(bytes.min(BYTES_AT_ONCE.into()) as u32).await;
                let (chunk, whole) = blocking(move || plan.pack(&batch)).await;
                self.0.link.send_chunk(chunk).await?;
                progress(done.fetch_add(bytes, Ordering::Relaxed) + bytes, total);
                Ok::<_, Failure>(whole)
            });
        let whole: HashSet<bool> = sending.buffer_unordered(CHUNKS_AT_ONCE).try_collect().await?;
        Ok(!whole.contains(&false))
    }
}

impl Drop for Plan {
    fn drop(&mut self) {
        self.over.cancel();
    }
}

impl Plan {
    fn pack(&self, batch: &[Edit]) -> (Vec<u8>, bool) {
        let mut packer = Packer::for_sizes(batch.iter().map(bytes_of));
        let mut reader = Reader::new(&self.source.root);
        let contents = batch.iter().filter_map(|edit| self.source.content(edit, &mut reader));
        let packed = contents.map(|content| packer.add(&content)).count();
        (packer.finish(self.link.level()), packed == batch.len())
    }
}

/// Closes each batch once its items would take `bytes` in a chunk.
fn batches<T>(
    items: Vec<T>,
    bytes: impl Fn() -> usize,
    size: fn(&T) -> u64,
) -> impl Iterator<Item = Vec<T>> {
    let mut items = items.into_iter();
    std::iter::from_fn(move || {
        let (mut batch, mut room) = (Vec::new(), bytes());
        while room > 0
            && let Some(item) = items.next()
        {
            room = room.saturating_sub(Packer::room_for(size(&item)));
            batch.push(item);
        }
        Some(batch).filter(|batch| !batch.is_empty())
    })
}

fn hash_of(edit: &Edit) -> Option<ContentHash> {
    edit.entry.as_ref()?.hash()
}

fn bytes_of(edit: &Edit) -> u64 {
    edit.entry.as_ref().map_or(0, Entry::size)
}
