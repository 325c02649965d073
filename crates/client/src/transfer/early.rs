//! What a scan has just read. It is kept, so that a file which is being edited is sent as it was
//! hashed. For a new session it is sent at once, so that the link works while the scan does.

use std::collections::{HashMap, HashSet, VecDeque};
use std::sync::Arc;

use parking_lot::Mutex;
use remote_llm_protocol::Failure;
use remote_llm_protocol::files::ContentHash;
use remote_llm_sync::chunk::Packer;
use tokio::sync::Notify;
use tokio_util::task::AbortOnDropHandle;

use super::blocking;
use super::routes::SyncRoutes;

const MOST_KEPT_BYTES: usize = 20 << 20;
const BATCH_BYTES: usize = 1 << 20;
const SENDERS: usize = 2;

#[derive(Default)]
pub struct Fresh {
    kept: Mutex<Kept>,
    stirred: Notify,
}

#[derive(Default)]
struct Kept {
    contents: HashMap<ContentHash, Arc<Vec<u8>>>,
    order: VecDeque<ContentHash>,
    /// As they would lie in a chunk, which also bounds the number of tiny files.
    bytes: usize,
    /// Of the batches that are on their way, which are in memory too.
    leaving_bytes: usize,
    /// Taken by an early sender.
    claimed: HashSet<ContentHash>,
    stopped: bool,
}

#[derive(Default)]
struct Batch {
    contents: Vec<(ContentHash, Arc<Vec<u8>>)>,
    bytes: usize,
}

/// The tasks that send during the scan.
pub struct EarlySenders(Vec<AbortOnDropHandle<Result<(), Failure>>>);

impl Fresh {
    /// Drops the content if there is no room. It can be read again.
    pub fn offer(&self, hash: ContentHash, content: Vec<u8>) {
        let room = Packer::room_for(content.len() as u64);
        let mut kept = self.kept.lock();
        let known = kept.contents.contains_key(&hash) || kept.claimed.contains(&hash);
        if !known && kept.bytes + kept.leaving_bytes + room <= MOST_KEPT_BYTES {
            kept.bytes += room;
            kept.contents.insert(hash, Arc::new(content));
            kept.order.push_back(hash);
            if kept.bytes >= BATCH_BYTES {
                self.stirred.notify_one();
            }
        }
    }

    pub fn get(&self, hash: &ContentHash) -> Option<Arc<Vec<u8>>> {
        self.kept.lock().contents.get(hash).cloned()
    }

    pub fn send_early(self: &Arc<Self>, link: &SyncRoutes) -> EarlySenders {
        let spawn = |_| AbortOnDropHandle::new(tokio::spawn(self.clone().send(link.clone())));
        EarlySenders((0..SENDERS).map(spawn).collect())
    }

    /// Lets the senders take nothing more, and gives what they have taken.
    pub fn stop(&self) -> HashSet<ContentHash> {
        let mut kept = self.kept.lock();
        kept.stopped = true;
        self.stirred.notify_waiters();
        std::mem::take(&mut kept.claimed)
    }

    async fn send(self: Arc<Self>, link: SyncRoutes) -> Result<(), Failure> {
        while let Some(Batch { contents: batch, bytes }) = self.next_batch().await {
            let held = link.held(&batch.iter().map(|(hash, _)| *hash).collect::<Vec<_>>()).await?;
            let sizes = batch.iter().map(|(_, content)| content.len() as u64);
            let (mut packer, files, mut sent) = (Packer::for_sizes(sizes), batch.len(), 0);
            for (at, (_, content)) in batch.into_iter().enumerate() {
                if held.get(at) != Some(&true) {
                    packer.add(&content);
                    sent += 1;
                }
            }
            if sent > 0 {
                let level = link.level();
                link.send_chunk(blocking(move || packer.finish(level)).await).await?;
            }
            self.kept.lock().leaving_bytes -= bytes;
            // The gateway has seen this project, and its manifest is a cheaper way to ask.
            if sent * 2 < files {
                break;
            }
        }
        Ok(())
    }

    async fn next_batch(&self) -> Option<Batch> {
        loop {
            let stirred = self.stirred.notified();
            {
                let kept = &mut *self.kept.lock();
                if kept.stopped {
                    return None;
                }
                if let Some(left) = kept.bytes.checked_sub(BATCH_BYTES) {
                    let mut batch = Batch::default();
                    while kept.bytes > left
                        && let Some(hash) = kept.order.pop_front()
                        && let Some(content) = kept.contents.remove(&hash)
                    {
                        let room = Packer::room_for(content.len() as u64);
                        kept.bytes -= room;
                        kept.leaving_bytes += room;
                        kept.claimed.insert(hash);
                        batch.bytes += room;
                        batch.contents.push((hash, content));
                    }
                    return Some(batch);
                }
            }
            stirred.await;
        }
    }
}

impl EarlySenders {
    /// Whether all that they took has arrived.
    pub async fn succeeded(self) -> bool {
        let results = futures_util::future::join_all(self.0).await;
        results.iter().all(|result| matches!(result, Ok(Ok(()))))
    }
}
