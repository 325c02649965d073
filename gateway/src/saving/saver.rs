//! Saves one user's directory, one commit at a time. Those who wait together share a commit.

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use prometheus::HistogramVec;
use remote_llm_objects::{Extent, Mirror};
use remote_llm_protocol::{ChatId, Failure, FailureKind, SessionId};
use remote_llm_storage::atomic::Flush;
use remote_llm_storage::{Key, Storage};
use tokio::sync::{Notify, watch};
use tokio::time::{Instant, sleep};
use tokio_util::sync::CancellationToken;

use super::Objects;
use super::lineage::Lineage;
use super::roots::{Due, Part};

/// Changes that nobody waits for are gathered for this long.
const BACKGROUND_DELAY: Duration = Duration::from_secs(1);
/// Whoever takes the user over reads every commit since the base.
const MOST_COMMITS_SINCE_BASE: usize = 200;
/// Removing a deleted session from every object can mean to write much of the rest again.
const TIME_BETWEEN_PURGES: Duration = Duration::from_secs(60);

/// Without an object store it does nothing, and every save succeeds.
#[derive(Clone, Default)]
pub struct Saver(Option<Arc<Shared>>);

/// What a gateway has of a user for as long as it serves them.
pub struct Tenure {
    pub objects: Objects,
    pub storage: Storage,
    pub user: Key,
    pub directory: PathBuf,
    /// `None` outside a cluster.
    pub leased_until: Option<watch::Receiver<Instant>>,
    pub seconds: HistogramVec,
}

struct Shared {
    tenure: Tenure,
    chain: tokio::sync::Mutex<Chain>,
    awaited: Mutex<Due>,
    noted: Mutex<Due>,
    wake: Notify,
    ended: CancellationToken,
}

struct Chain {
    mirror: Mirror,
    lineage: Lineage,
    next_purge: Instant,
}

impl Saver {
    /// The directory must hold `lineage`. All of it is saved soon, since it may be ahead.
    pub fn start(tenure: Tenure, mirror: Mirror, lineage: Lineage) -> Self {
        let first = if lineage.saved.is_none() { Due::Everything } else { Due::default() };
        let shared = Arc::new(Shared {
            tenure,
            chain: Chain { mirror, lineage, next_purge: Instant::now() }.into(),
            awaited: Mutex::new(first),
            noted: Mutex::new(Due::Everything),
            wake: Notify::new(),
            ended: CancellationToken::new(),
        });
        tokio::spawn(shared.ended.clone().run_until_cancelled_owned(shared.clone().keep_up()));
        Self(Some(shared))
    }

    pub fn is_active(&self) -> bool {
        self.0.is_some()
    }

    /// It was ended, or another gateway has taken the user over.
    pub fn has_ended(&self) -> bool {
        self.0.as_ref().is_some_and(|shared| shared.ended.is_cancelled())
    }

    /// Whether this gateway can still be sure that no other has the user.
    pub fn is_in_charge(&self) -> bool {
        self.0.as_ref().is_none_or(|shared| shared.is_in_charge())
    }

    /// The session is saved soon, or taken out of the store if it is gone.
    pub fn note_change(&self, session: &SessionId) {
        if let Some(shared) = &self.0 {
            shared.noted.lock().add(Due::session(session, Part::All));
            shared.wake.notify_one();
        }
    }

    /// Content that has been freed on the disk is soon freed in the store.
    pub fn note_collection(&self) {
        if let Some(shared) = &self.0 {
            shared.noted.lock().add(Due::Everything);
            shared.wake.notify_one();
        }
    }

    /// No later commit lacks this chat as it is now.
    pub fn add_to_next_commit(&self, session: &SessionId, chat: &ChatId) {
        if let Some(shared) = &self.0 {
            shared.awaited.lock().add(Due::chat(session, chat));
            shared.wake.notify_one();
        }
    }

    /// Returns when the store has all that a turn in this chat needs to go on elsewhere.
    pub async fn save_chat(&self, session: &SessionId, chat: &ChatId) -> Result<(), Failure> {
        self.save(|_| Due::chat(session, chat)).await
    }

    /// Returns when the store has every change that was noted.
    pub async fn save_changes(&self) -> Result<(), Failure> {
        self.save(Shared::take_noted).await
    }

    pub async fn save_everything(&self) -> Result<(), Failure> {
        self.save(|_| Due::Everything).await
    }

    /// Nothing is written after this, to the store or the disk.
    pub async fn end(&self) {
        if let Some(shared) = &self.0 {
            shared.ended.cancel();
            drop(shared.chain.lock().await);
        }
    }

    async fn save(&self, due: impl FnOnce(&Shared) -> Due) -> Result<(), Failure> {
        let Some(shared) = self.0.clone() else { return Ok(()) };
        let due = due(&shared);
        shared.awaited.lock().add(due);
        // It goes on if its caller does not, as others may count on it.
        let saving = tokio::spawn(async move { shared.save(|_| false).await });
        saving.await.map_err(|error| Failure::because("could not save the session", &error))?
    }
}

impl Shared {
    fn is_in_charge(&self) -> bool {
        let leased_until = self.tenure.leased_until.as_ref();
        !self.ended.is_cancelled() && leased_until.is_none_or(|it| *it.borrow() > Instant::now())
    }

    fn take_noted(&self) -> Due {
        std::mem::take(&mut self.noted.lock())
    }

    async fn keep_up(self: Arc<Self>) {
        let mut is_failing = false;
        loop {
            sleep(BACKGROUND_DELAY).await;
            let noted = self.take_noted();
            self.awaited.lock().add(noted);
            let saved = self.save(Chain::needs_base).await;
            if let (Err(failure), false) = (&saved, is_failing) {
                let user = self.tenure.user.as_str();
                tracing::warn!(%failure, user, "cannot save to the object store");
            }
            is_failing = saved.is_err();
            if !is_failing && !self.chain.lock().await.holds_deleted_work() {
                self.wake.notified().await;
            }
        }
    }

    async fn save(&self, needs_base: fn(&Chain) -> bool) -> Result<(), Failure> {
        let mut chain = self.chain.lock().await;
        let mut due = std::mem::take(&mut *self.awaited.lock());
        if needs_base(&chain) {
            due = Due::Everything;
        }
        if !due.is_nothing() {
            let began = Instant::now();
            let committed = self.ended.run_until_cancelled(self.commit(&mut chain, due.clone()));
            let committed = committed.await.unwrap_or_else(|| Err(has_moved()));
            let outcome = if committed.is_ok() { "saved" } else { "failed" };
            let seconds = began.elapsed().as_secs_f64();
            self.tenure.seconds.with_label_values(&[outcome]).observe(seconds);
            if let Err(failure) = committed {
                self.awaited.lock().add(due);
                self.wake.notify_one();
                if failure.kind == FailureKind::Conflict {
                    self.ended.cancel();
                }
                return Err(failure);
            }
        }
        // A successor's base may have freed the commit's number. With the lease there is none.
        if self.is_in_charge() { Ok(()) } else { Err(has_moved()) }
    }

    async fn commit(&self, chain: &mut Chain, due: Due) -> Result<(), Failure> {
        let Tenure { objects, storage, user, directory, .. } = &self.tenure;
        // A disk that was emptied under the server must not empty the store.
        if !storage.has::<Lineage>(user).await? {
            return Err(has_moved());
        }
        let extent = match due {
            Due::Everything if chain.holds_deleted_work() => Extent::Purged,
            Due::Everything => Extent::Whole,
            Due::Sessions(_) => Extent::Part,
        };
        objects.save(&mut chain.mirror, &chain.lineage.writer, directory, due, extent).await?;
        if extent == Extent::Purged {
            chain.next_purge = Instant::now() + TIME_BETWEEN_PURGES;
        }
        let saved = chain.mirror.head().map(|head| head.number);
        if chain.lineage.saved != saved {
            let flush = if chain.lineage.saved.is_none() { Flush::Yes } else { Flush::No };
            chain.lineage.saved = saved;
            storage.write_with(user, &chain.lineage, flush).await?;
        }
        Ok(())
    }
}

impl Chain {
    fn holds_deleted_work(&self) -> bool {
        self.mirror.removed_directories().iter().any(|path| is_session_or_chat(path))
    }

    fn needs_base(&self) -> bool {
        self.mirror.commits_since_base() > MOST_COMMITS_SINCE_BASE
            || (self.holds_deleted_work() && Instant::now() >= self.next_purge)
    }
}

fn is_session_or_chat(path: &str) -> bool {
    let names: Vec<_> = path.split('/').collect();
    matches!(names[..], ["sessions", _] | ["sessions", _, "chats", _])
}

fn has_moved() -> Failure {
    Failure::new(FailureKind::Conflict, "this gateway no longer has the session")
}
