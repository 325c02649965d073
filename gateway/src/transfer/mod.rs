//! The server's end of sync. Only the turn runner changes a copy; the routes fill and read the
//! user's content store. The work itself blocks, and is in `remote_llm_sync`.

mod checkpoints;
mod commits;
mod past;
mod reclaim;
mod repository;
mod routes;
mod session_copy;

use std::collections::{HashMap, HashSet};
use std::path::{Path, PathBuf};
use std::sync::{Arc, Weak};
use std::time::{Duration, SystemTime};

use parking_lot::Mutex;
use prometheus::{HistogramOpts, HistogramVec, IntCounterVec, Opts, Registry};
use remote_llm_protocol::Failure;
use remote_llm_protocol::files::Caps;
use remote_llm_sandbox::Launcher;
use remote_llm_sync::content::ContentStore;
use tokio::sync::Semaphore;

pub use self::checkpoints::files_not_kept;
pub use self::commits::distrust_repository;
pub use self::routes::{CopyOf, routes};
pub use self::session_copy::SessionCopy;

/// Content that no copy needs is kept this long, for the user's next session.
const CONTENT_GRACE: Duration = Duration::from_secs(60 * 60);
/// A chunk is held in memory, so one user's further ones wait.
const CHUNKS_AT_ONCE: usize = 16;

#[derive(Clone, Copy, Debug)]
pub struct TransferSettings {
    pub caps: Caps,
    /// How much packed content each user may have uploaded.
    pub content_bytes: u64,
    /// How much of a repository's history may come. With 0, none does.
    pub history_bytes: u64,
    /// All of a user's histories count against it, and never take more.
    pub user_disk_bytes: u64,
    /// The user and group that get a copy's files, if they are not the server's own.
    pub owner: Option<(u32, u32)>,
}

#[derive(Clone)]
pub struct Transfer(Arc<Shared>);

struct Shared {
    settings: TransferSettings,
    launcher: Launcher,
    stores: Mutex<HashMap<PathBuf, Weak<StoreSlot>>>,
    copies: Mutex<HashMap<PathBuf, Weak<session_copy::Shared>>>,
    bytes: IntCounterVec,
    seconds: HistogramVec,
}

/// A user's store is loaded when it is first needed, and dropped when no copy is loaded.
struct StoreSlot {
    store: Mutex<Weak<ContentStore>>,
    chunks: Semaphore,
    syncs: reclaim::Syncs,
    /// Held while content is collected.
    collecting: Mutex<()>,
}

impl Transfer {
    pub fn new(settings: TransferSettings, launcher: Launcher, registry: &Registry) -> Self {
        let bytes = Opts::new("remote_llm_sync_bytes_total", "Packed content sent and received");
        let bytes = IntCounterVec::new(bytes, &["direction"]).expect("the name is valid");
        let seconds = HistogramOpts::new("remote_llm_sync_seconds", "Work on a copy around a turn");
        let seconds = HistogramVec::new(seconds, &["step"]).expect("the name is valid");
        registry.register(Box::new(bytes.clone())).expect("it is registered once");
        registry.register(Box::new(seconds.clone())).expect("it is registered once");
        let (stores, copies) = Default::default();
        Self(Arc::new(Shared { settings, launcher, stores, copies, bytes, seconds }))
    }

    /// Touches no disk. Handles to one directory share their state.
    pub fn copy(&self, user_directory: &Path, session_directory: &Path) -> SessionCopy {
        SessionCopy(shared_by_path(&self.0.copies, session_directory, || {
            let slot = shared_by_path(&self.0.stores, user_directory, StoreSlot::new);
            let content = user_directory.join("content");
            session_copy::Shared::new(self.clone(), slot, content, session_directory)
        }))
    }

    /// Frees the user's content that none of these sessions needs.
    pub async fn collect_garbage(
        &self,
        user_directory: &Path,
        sessions: &[PathBuf],
    ) -> Result<(), Failure> {
        let cutoff = SystemTime::now() - CONTENT_GRACE;
        let slot = shared_by_path(&self.0.stores, user_directory, StoreSlot::new);
        let copies: Vec<_> = sessions.iter().map(|it| self.copy(user_directory, it)).collect();
        let (content, settings) = (user_directory.join("content"), self.0.settings);
        let pool = repository::pool(user_directory, settings);
        blocking(move || {
            pool.collect(cutoff)?;
            let (store, mut live) = (slot.load(&content, settings)?, HashSet::new());
            let _alone = slot.collecting.lock();
            for copy in copies {
                copy.0.add_live_content(&mut live)?;
                // A store that is full does not spare these.
                copy.0.checkpoints().live_content(&mut live)?;
            }
            store.collect(&live, cutoff)
        })
        .await
    }

    /// For a directory that was replaced or added to. Handles that are made from now on read it anew.
    pub fn forget(&self, user_directory: &Path) {
        self.0.copies.lock().retain(|path, _| !path.starts_with(user_directory));
        self.0.stores.lock().remove(user_directory);
    }

    fn count_bytes(&self, direction: &str, bytes: usize) {
        self.0.bytes.with_label_values(&[direction]).inc_by(bytes as u64);
    }
}

impl StoreSlot {
    fn new() -> Self {
        let (store, syncs, collecting) = Default::default();
        Self { store, chunks: Semaphore::new(CHUNKS_AT_ONCE), syncs, collecting }
    }

    fn load(
        &self,
        content: &Path,
        settings: TransferSettings,
    ) -> Result<Arc<ContentStore>, Failure> {
        let mut slot = self.store.lock();
        if let Some(store) = slot.upgrade() {
            return Ok(store);
        }
        let packs = remote_llm_storage::DirectoryBackend(content.to_owned());
        let store = Arc::new(ContentStore::open(packs, settings.caps, settings.content_bytes)?);
        *slot = Arc::downgrade(&store);
        Ok(store)
    }
}

fn shared_by_path<T>(
    values: &Mutex<HashMap<PathBuf, Weak<T>>>,
    path: &Path,
    make: impl FnOnce() -> T,
) -> Arc<T> {
    let mut values = values.lock();
    if let Some(value) = values.get(path).and_then(Weak::upgrade) {
        return value;
    }
    if values.len() == values.capacity() {
        values.retain(|_, value| value.strong_count() > 0);
    }
    let value = Arc::new(make());
    values.insert(path.to_owned(), Arc::downgrade(&value));
    value
}

async fn blocking<T: Send + 'static>(
    work: impl FnOnce() -> Result<T, Failure> + Send + 'static,
) -> Result<T, Failure> {
    let result = tokio::task::spawn_blocking(work).await;
    result.map_err(|error| Failure::because("sync has failed on the server", &error))?
}
