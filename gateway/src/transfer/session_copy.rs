//! One session's copy, for async callers.

use std::collections::HashSet;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::time::Duration;

use parking_lot::Mutex;
use remote_llm_protocol::files::{
    ChangeSummary, Confirmed, ContentHash, Manifest, Offer, Preview, SyncRefusal, SyncRequest,
};
use remote_llm_protocol::http::Waiting;
use remote_llm_protocol::{ChatId, Failure, TurnId};
use remote_llm_sandbox::WeakSandbox;
use remote_llm_sync::content::{ContentStore, Patience};
use remote_llm_sync::copy::{CopySettings, Fingerprints, ProjectCopy, flush_filesystem};
use tokio_util::task::AbortOnDropHandle;

use super::commits::Occasion;
use super::reclaim::HeldCopy;
use super::{StoreSlot, Transfer, blocking};

/// A copy is flushed once it has been left alone for this long.
const FLUSH_DELAY: Duration = Duration::from_secs(5);

#[derive(Clone)]
pub struct SessionCopy(pub(super) Arc<Shared>);

pub(super) struct Shared {
    pub transfer: Transfer,
    pub directory: PathBuf,
    pub capturing: tokio::sync::Mutex<()>,
    /// Of the last turn.
    pub sandbox: Mutex<Option<WeakSandbox>>,
    /// The shelf has this program's scripts, and not those of an earlier version.
    pub has_scripts: AtomicBool,
    pub slot: Arc<StoreSlot>,
    pub content_directory: PathBuf,
    store: Mutex<Option<Arc<ContentStore>>>,
    pub copy: Mutex<Option<ProjectCopy>>,
    flush: Mutex<Option<AbortOnDropHandle<()>>>,
    /// What the copy offered when it was last used. `None` before that.
    waiting: Mutex<Option<Option<Waiting>>>,
}

impl SessionCopy {
    /// Confirms what the request does, waits for its content and writes it. This may be dropped,
    /// and repeated.
    pub async fn prepare(&self, request: &SyncRequest) -> Result<Result<(), SyncRefusal>, Failure> {
        let _timer = self.0.transfer.0.seconds.with_label_values(&["prepare"]).start_timer();
        self.note_sync();
        self.capture_for(Occasion::Sync(request)).await?;
        let patience = match &request.manifest {
            Manifest::Paged { upload, .. } => Patience::new(Some(*upload)),
            Manifest::Inline { chunk, .. } => {
                if let Some(chunk) = chunk {
                    self.0.transfer.count_bytes("up", chunk.0.len());
                    self.make_room(chunk.0.len()).await;
                }
                Patience::new(None)
            }
        };
        let (_waiting, request) = (EndWait(&self.0, patience.clone()), request.clone());
        let shared = self.0.clone();
        let prepared = self.with(move |copy| shared.prepare(copy, &request, &patience)).await;
        self.flush_later();
        if matches!(prepared, Ok(Ok(()))) {
            self.follow_the_user_again().await?;
            self.mark_synced(jiff::Timestamp::now());
        }
        prepared
    }

    /// Takes the place of [`prepare`](Self::prepare) for a turn that runs on the copy as it is.
    pub async fn check(&self) -> Result<(), Failure> {
        self.with(ProjectCopy::check).await
    }

    /// Offers what has changed in the copy. A session that never synced offers nothing.
    pub async fn capture(
        &self,
        turn: Option<(&ChatId, &TurnId)>,
    ) -> Result<Option<ChangeSummary>, Failure> {
        let _timer = self.0.transfer.0.seconds.with_label_values(&["capture"]).start_timer();
        let turn = turn.map(|(chat, turn)| (chat.clone(), turn.clone()));
        let summary = self.capture_for(Occasion::Offer(turn)).await;
        if matches!(summary, Ok(Some(_))) {
            // An edit is stored even past the limit.
            self.make_room(0).await;
        }
        self.flush_later();
        summary
    }

    /// Stores a running turn's edits so far, for a copy that is rebuilt elsewhere.
    pub async fn note_unfinished(&self) -> Result<(), Failure> {
        self.with(ProjectCopy::note_unfinished).await
    }

    pub async fn preview(&self, turn: TurnId) -> Result<Preview, Failure> {
        self.unless_held(move |copy| copy.preview(&turn), |_| Preview::default()).await
    }

    /// Makes a new session of the same user hold what this copy did after its last turn.
    pub async fn fork(&self, target: &Self) -> Result<(), Failure> {
        let origin = self.with(|copy| copy.origin()).await?;
        let (source, own) = (self.0.clone(), target.0.clone());
        let start = move |copy: &mut ProjectCopy| {
            copy.start_from(origin)?;
            own.inherit_repository(copy, &source, source.shelf().wanted())
        };
        target.with(start).await?;
        self.synced_at().await.inspect(|time| target.mark_synced(*time));
        target.flush_later();
        Ok(())
    }

    pub async fn offer(&self) -> Result<Offer, Failure> {
        let nothing = |held: &HeldCopy| Offer { last: held.confirmed.clone(), ..Offer::default() };
        let offer = self.unless_held(|copy| Ok(copy.offer()), nothing).await?;
        self.0.transfer.count_bytes("down", offer.chunk.as_ref().map_or(0, |chunk| chunk.0.len()));
        Ok(offer)
    }

    pub async fn confirm(&self, confirmed: &Confirmed) -> Result<(), Failure> {
        let confirmed = confirmed.clone();
        self.unless_held(move |copy| copy.confirm(&confirmed), |_| ()).await
    }

    /// Never waits for the copy, which a slow upload may hold for long.
    pub async fn waiting(&self) -> Option<Waiting> {
        let shared = self.0.clone();
        let read = move || {
            let store = shared.slot.load(&shared.content_directory, shared.transfer.0.settings)?;
            let stored = Waiting::of(&shared.open(store)?.offer());
            Ok(shared.waiting.lock().get_or_insert(stored).clone())
        };
        let known = self.0.waiting.lock().clone();
        if let Some(known) = known { known } else { blocking(read).await.ok()? }
    }

    /// A copy that cannot be read may have some.
    pub async fn has_unconfirmed(&self) -> bool {
        let shared = self.0.clone();
        let look = move || match shared.lock_unless_held() {
            Ok(copy) => shared.peek_at(copy.as_ref(), |copy| Ok(copy.has_unconfirmed())),
            Err(_) => Ok(false),
        };
        blocking(look).await.unwrap_or(true)
    }

    /// `None` without `.remote-llm/setup`. It changes when that script should run again.
    pub async fn setup_fingerprint(&self) -> Result<Option<String>, Failure> {
        self.with(|copy| Ok(copy.setup_fingerprint())).await
    }

    pub async fn setup_inputs(&self) -> Result<ContentHash, Failure> {
        self.with(|copy| Ok(copy.setup_inputs())).await
    }

    pub async fn fingerprints(&self) -> Result<Fingerprints, Failure> {
        self.with(ProjectCopy::fingerprints).await
    }

    /// Whether what is captured now waits for the user.
    pub async fn is_under_review(&self) -> Result<bool, Failure> {
        self.with(|copy| Ok(copy.is_under_review())).await
    }

    /// Frees the memory of a session that idles.
    pub async fn release(&self) {
        if self.0.flush.lock().take().is_some() {
            self.flush().await;
        }
        let shared = self.0.clone();
        let release = move || {
            *shared.copy.lock() = None;
            *shared.store.lock() = None;
            shared.slot.syncs.finish(&shared.directory);
            Ok(())
        };
        blocking(release).await.ok();
    }

    pub(super) async fn with<T: Send + 'static>(
        &self,
        work: impl FnOnce(&mut ProjectCopy) -> Result<T, Failure> + Send + 'static,
    ) -> Result<T, Failure> {
        let shared = self.0.clone();
        blocking(move || shared.work_on(&mut shared.copy.lock(), work)).await
    }

    /// For those who are not the session's turn, and must not wait for its upload.
    async fn unless_held<T: Send + 'static>(
        &self,
        work: impl FnOnce(&mut ProjectCopy) -> Result<T, Failure> + Send + 'static,
        otherwise: fn(&HeldCopy) -> T,
    ) -> Result<T, Failure> {
        let shared = self.0.clone();
        blocking(move || match shared.lock_unless_held() {
            Ok(mut copy) => shared.work_on(&mut copy, work),
            Err(held) => Ok(otherwise(&held)),
        })
        .await
    }

    /// Keeps what is uploaded or promised from now on, until this session has synced.
    pub(super) fn note_sync(&self) {
        self.0.slot.syncs.note(&self.0.directory);
    }

    async fn make_room(&self, bytes: usize) {
        if self.0.store.lock().as_ref().is_some_and(|store| store.has_room(bytes)) {
            return;
        }
        let shared = self.0.clone();
        if let Err(failure) = blocking(move || shared.make_room(bytes)).await {
            tracing::warn!(error = %failure.message, "cannot free dead content");
        }
    }

    pub(super) fn flush_later(&self) {
        let shared = Arc::downgrade(&self.0);
        *self.0.flush.lock() = Some(AbortOnDropHandle::new(tokio::spawn(async move {
            tokio::time::sleep(FLUSH_DELAY).await;
            if let Some(shared) = shared.upgrade() {
                Self(shared).flush().await;
            }
        })));
    }

    /// The copy is not locked while the disk works, so a turn may start meanwhile.
    async fn flush(&self) {
        let shared = self.0.clone();
        let flushed = blocking(move || {
            let mark = shared.copy.lock().as_ref().and_then(ProjectCopy::unflushed);
            // The session may have been deleted.
            let Some(mark) = mark.filter(|_| shared.directory.exists()) else { return Ok(()) };
            flush_filesystem(&shared.directory)
                .map_err(|error| Failure::because("syncfs", &error))?;
            shared.copy.lock().as_mut().map_or(Ok(()), |copy| copy.flushed(mark))
        });
        if let Err(failure) = flushed.await {
            tracing::warn!(error = %failure.message, "cannot flush a copy");
        }
    }
}

impl Shared {
    pub fn new(
        transfer: Transfer,
        slot: Arc<StoreSlot>,
        content: PathBuf,
        directory: &Path,
    ) -> Self {
        let (capturing, sandbox, store, copy, flush, waiting) = Default::default();
        let (content_directory, directory) = (content, directory.to_owned());
        Self {
            transfer,
            directory,
            capturing,
            sandbox,
            has_scripts: AtomicBool::new(false),
            slot,
            content_directory,
            store,
            copy,
            flush,
            waiting,
        }
    }

    /// This blocks.
    pub fn store(&self) -> Result<Arc<ContentStore>, Failure> {
        let store = self.slot.load(&self.content_directory, self.transfer.0.settings)?;
        *self.store.lock() = Some(store.clone());
        Ok(store)
    }

    fn work_on<T>(
        &self,
        slot: &mut Option<ProjectCopy>,
        work: impl FnOnce(&mut ProjectCopy) -> Result<T, Failure>,
    ) -> Result<T, Failure> {
        let copy = match slot {
            Some(copy) => copy,
            None => slot.insert(self.open(self.store()?)?),
        };
        let result = work(copy);
        *self.waiting.lock() = Some(Waiting::of(&copy.offer()));
        result
    }

    /// Looks at the copy, and leaves it unloaded if it was. The caller holds the lock.
    pub fn peek_at<T>(
        &self,
        loaded: Option<&ProjectCopy>,
        look: impl FnOnce(&ProjectCopy) -> Result<T, Failure>,
    ) -> Result<T, Failure> {
        match loaded {
            Some(copy) => look(copy),
            None => look(
                &self.open(self.slot.load(&self.content_directory, self.transfer.0.settings)?)?,
            ),
        }
    }

    fn prepare(
        &self,
        copy: &mut ProjectCopy,
        request: &SyncRequest,
        patience: &Patience,
    ) -> Result<Result<(), SyncRefusal>, Failure> {
        let mut waiting = None;
        copy.confirm(&request.confirmed)?;
        // With changes on offer the request is refused at once.
        if matches!(request.manifest, Manifest::Paged { .. }) && !copy.has_unconfirmed() {
            let mut held = HeldCopy { needed: HashSet::new(), confirmed: copy.offer().last };
            copy.live_content(&mut held.needed)?;
            *self.waiting.lock() = Some(None);
            waiting = Some(self.slot.syncs.wait(&self.directory, held));
        }
        let prepared = copy.prepare(request, patience);
        drop(waiting);
        if matches!(prepared, Ok(Ok(()))) {
            if !self.want_repository(copy, request.head.as_ref())? {
                return Ok(Err(SyncRefusal::Incomplete));
            }
            self.slot.syncs.finish(&self.directory);
        }
        prepared
    }

    fn open(&self, store: Arc<ContentStore>) -> Result<ProjectCopy, Failure> {
        let settings = self.transfer.0.settings;
        let settings = CopySettings { caps: settings.caps, owner: settings.owner };
        ProjectCopy::open(&self.directory, settings, store)
    }
}

/// Frees the thread that waits for an upload, once nobody waits for that thread.
struct EndWait<'a>(&'a Shared, Patience);

impl Drop for EndWait<'_> {
    fn drop(&mut self) {
        self.1.end();
        self.0.store.lock().iter().for_each(|store| store.wake());
    }
}
