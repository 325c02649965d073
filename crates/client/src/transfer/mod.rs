//! The client end of sync: what goes up with a prompt, and what comes back after it.
//!
//! Everything that is stored here is a cache or a hint. If it is lost or stale, the gateway refuses
//! the next prompt and the whole manifest is sent. What must last is kept by [`WriteBack`].

mod download;
mod early;
mod history;
mod news;
mod request;
mod routes;
mod settle;
mod speed;
mod state;
mod upload;

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use parking_lot::Mutex;
use remote_llm_history::home::Notice;
use remote_llm_protocol::files::{
    Confirmed, ContentHash, Offer, RelativePath, Skipped, SyncRefusal, SyncRequest,
};
use remote_llm_protocol::{ChatId, Failure, FailureKind, SessionId};
use remote_llm_sync::scan::{OnRead, Scan, Scanner};
use remote_llm_sync::writeback::{Report, WriteBack};
use tokio::sync::watch;

pub(crate) use self::download::unpack;
use self::history::HistoryUpload;
pub(crate) use self::news::Seen;
use self::routes::SyncRoutes;
use self::state::{Base, Memory, Policy, StateFiles};
pub use self::upload::Upload;
use crate::Http;

/// One project's sync with any of its sessions.
#[derive(Clone)]
pub struct ProjectSync(Arc<Shared>);

struct Shared {
    root: PathBuf,
    files: StateFiles,
    http: Http,
    scanner: Mutex<Option<Scanner>>,
    watching: AtomicBool,
    typing: AtomicBool,
    /// What the last request to each session said.
    sent: Mutex<HashMap<SessionId, Arc<request::Sent>>>,
    /// It goes on after its turn.
    sent_history: Mutex<HashMap<SessionId, Arc<HistoryUpload>>>,
    /// Spares an open chat the reading of what it has just stored, at that time.
    remembered: Mutex<HashMap<SessionId, (Base, Option<i64>)>>,
    downloads: watch::Sender<(u64, u64)>,
}

/// What a request is made for.
#[derive(Clone, Default)]
pub struct Purpose {
    /// The agent of this chat reads the prompt. Otherwise it is a command that the user typed.
    pub for_agent: Option<ChatId>,
    /// The turn's changes are to wait for the user.
    pub review: bool,
}

/// What a prompt needs.
pub struct Prepared {
    pub request: SyncRequest,
    /// Runs beside the prompt, which waits for it at the gateway.
    pub upload: Option<Upload>,
    /// Those that are worth a notice.
    pub skipped: Vec<Skipped>,
    /// For the agent.
    pub notes: Vec<String>,
}

#[derive(Default)]
pub struct Settled {
    pub reports: Vec<Report>,
    /// What stays in the copy, and comes only by `get`.
    pub withheld: Vec<Skipped>,
    pub confirmed: Confirmed,
    /// What the user should know of their git history.
    pub notices: Vec<String>,
}

/// A branch to make of what a session offers.
pub struct NewBranch {
    pub name: String,
    /// For the commit of what the agent left uncommitted.
    pub message: String,
}

pub struct Selection {
    pub paths: Vec<RelativePath>,
    pub skipped: Vec<Skipped>,
}

/// What would travel, under the caps that a gateway last named. This blocks.
pub fn selection(root: &Path, state_directory: &Path) -> Result<Selection, Failure> {
    let Scan { tree, skipped, .. } = scan(root, state_directory)?;
    Ok(Selection { paths: tree.files().cloned().collect(), skipped })
}

/// All that is behind a [`selection`]. This blocks.
pub fn scan(root: &Path, state_directory: &Path) -> Result<Scan, Failure> {
    let _lock = WriteBack::open(root, state_directory)?;
    let files = StateFiles::new(state_directory);
    let (policy, mut scanner) = (files.policy()?, files.scanner(root)?);
    let scan = scanner.scan_project(root, policy.caps, &policy.adopted, &|_, _| {})?;
    scanner.save(&files.scan_cache())?;
    Ok(scan)
}

pub(crate) fn knows(state_directory: &Path, session: &SessionId) -> bool {
    StateFiles::new(state_directory).knows(session)
}

/// The paths that a session's copy last had, as far as they are remembered. This blocks.
pub(crate) fn remembered_paths(
    state_directory: &Path,
    session: &SessionId,
) -> Result<Vec<RelativePath>, Failure> {
    let tree = StateFiles::new(state_directory).memory(session)?.tree.unwrap_or_default();
    Ok(tree.entries().iter().map(|(path, _)| path.clone()).collect())
}

impl ProjectSync {
    pub fn open(root: PathBuf, state_directory: PathBuf, http: Http) -> Self {
        let (scanner, watching, sent, sent_history, remembered, downloads) = Default::default();
        let files = StateFiles::new(&state_directory);
        Self(Arc::new(Shared {
            root,
            files,
            http,
            scanner,
            watching,
            typing: AtomicBool::new(false),
            sent,
            sent_history,
            remembered,
            downloads,
        }))
    }

    /// For a process that will send many prompts: later scans look only where something happened.
    pub fn watch(&self) {
        self.0.watching.store(true, Ordering::Relaxed);
    }

    /// The bytes done and in all, while content is being fetched from the gateway.
    pub fn downloads(&self) -> watch::Receiver<(u64, u64)> {
        self.0.downloads.subscribe()
    }

    /// Scans the project. Notes are taken only for an agent, as a command has no use for them.
    pub async fn request(
        &self,
        session: &SessionId,
        purpose: Purpose,
    ) -> Result<Prepared, Failure> {
        let prepared = self.blocking(session, move |sync, link| sync.request(link, purpose)).await;
        let shared = self.0.clone();
        // The gateway is busy with the prompt meanwhile. A cache that cannot be saved costs time.
        tokio::task::spawn_blocking(move || {
            shared.scanner.lock().as_mut().map(|scanner| scanner.save(&shared.files.scan_cache()))
        });
        prepared
    }

    /// Applies the offer that ended the turn of the last [`request`](Self::request), also if it is
    /// empty. With `hold`, the changes wait for the user.
    pub async fn end_turn(
        &self,
        session: &SessionId,
        offer: Offer,
        hold: bool,
    ) -> Result<Settled, Failure> {
        self.blocking(session, move |sync, link| {
            let sent = sync.sent.lock().remove(&link.session);
            let settled = sync.settle(link, &offer, hold, sent.as_deref());
            sync.sent
                .lock()
                .extend(sent.filter(|_| settled.is_err()).map(|it| (link.session.clone(), it)));
            // The process may end next, and should not while the cache is being saved.
            drop(sync.scanner.lock());
            settled.map(|it| Settled { notices: Notice::take_untold(&sync.files.history()), ..it })
        })
        .await
    }

    /// Applies an offer of the turn of the last [`request`](Self::request), while that runs.
    pub async fn settle_so_far(
        &self,
        session: &SessionId,
        offer: Offer,
        hold: bool,
    ) -> Result<Settled, Failure> {
        self.blocking(session, move |sync, link| {
            let sent = sync.sent.lock().get(&link.session).cloned();
            let settled = sync.settle(link, &offer, hold, sent.as_deref())?;
            let sent = sent.map(|sent| Arc::new(sent.after(&offer, &settled)));
            sync.sent.lock().extend(sent.map(|sent| (link.session.clone(), sent)));
            Ok(settled)
        })
        .await
    }

    /// For a command, history otherwise waits a while, as it may not be needed.
    pub fn hurry_history(&self, session: &SessionId) {
        self.0.sent_history.lock().get(session).inspect(|upload| upload.hurry());
    }

    /// Waits until the copy has the repository that the last request named, and gives what the user
    /// should know of it. Only a lost link is a failure, since a copy works without git.
    pub async fn finish_history(&self, session: &SessionId) -> Result<Vec<String>, Failure> {
        self.hurry_history(session);
        let upload = self.0.sent_history.lock().remove(session);
        if let Some(upload) = upload
            && let Err(failure) = upload.outcome().await
            && failure.kind == FailureKind::Unavailable
        {
            return Err(failure);
        }
        Ok(self.blocking(session, |sync, _| Notice::take_untold(&sync.files.history())).await)
    }

    /// Applies any other offer.
    pub async fn settle(
        &self,
        session: &SessionId,
        offer: Offer,
        hold: bool,
    ) -> Result<Settled, Failure> {
        self.blocking(session, move |sync, link| sync.settle(link, &offer, hold, None)).await
    }

    /// Makes a branch of an offer, and leaves the files, HEAD and the index alone.
    pub async fn settle_as_branch(
        &self,
        session: &SessionId,
        offer: Offer,
        branch: NewBranch,
        hold: bool,
    ) -> Result<Settled, Failure> {
        self.blocking(session, move |sync, link| sync.settle_as_branch(link, &offer, &branch, hold))
            .await
    }

    /// Does what it takes for the next [`request`](Self::request) to be accepted.
    pub async fn recover(
        &self,
        session: &SessionId,
        refusal: SyncRefusal,
        hold: bool,
    ) -> Result<Settled, Failure> {
        self.blocking(session, move |sync, link| {
            if let SyncRefusal::Behind(offer) = &refusal {
                return sync.settle(link, offer, hold, None);
            }
            let _lock = sync.lock()?;
            let confirmed = sync.files.confirmed(&link.session)?;
            match refusal {
                SyncRefusal::OtherCaps(caps) => {
                    sync.files.save_policy(&Policy { caps, ..sync.files.policy()? })?;
                }
                _ => {
                    let memory = Memory { confirmed: confirmed.clone(), ..Memory::default() };
                    sync.files.draft_memory(&link.session, &memory)?.publish()?;
                }
            }
            Ok(Settled { confirmed, ..Settled::default() })
        })
        .await
    }

    /// Fetches content that a change set names, and applies nothing. What the gateway does not
    /// have is left out.
    pub async fn contents(
        &self,
        session: &SessionId,
        hashes: Vec<ContentHash>,
    ) -> Result<HashMap<ContentHash, Vec<u8>>, Failure> {
        self.blocking(session, move |sync, link| {
            let mut found = HashMap::new();
            sync.download(link, hashes.into_iter().map(|hash| (hash, 0)).collect(), |contents| {
                found.extend(contents.into_iter().map(|(hash, content)| (hash, content.to_vec())));
                Ok(())
            })?;
            Ok(found)
        })
        .await
    }

    /// Fetches a file, or the files below a directory, from the copy to the same place here, and
    /// gives that place. Without `force`, a local file is never replaced.
    pub async fn get(
        &self,
        session: &SessionId,
        path: &RelativePath,
        force: bool,
    ) -> Result<PathBuf, Failure> {
        let path = path.clone();
        self.blocking(session, move |sync, link| sync.get(link, &path, force)).await
    }

    /// Drops what is stored of a session that has been deleted.
    pub async fn forget(&self, session: &SessionId) -> Result<(), Failure> {
        self.blocking(session, |sync, link| sync.files.forget(&link.session)).await
    }

    async fn blocking<T: Send + 'static>(
        &self,
        session: &SessionId,
        work: impl FnOnce(&Shared, &SyncRoutes) -> T + Send + 'static,
    ) -> T {
        let (shared, link) =
            (self.0.clone(), SyncRoutes::new(self.0.http.clone(), session.clone()));
        blocking(move || work(&shared, &link)).await
    }
}

impl Shared {
    fn lock(&self) -> Result<WriteBack, Failure> {
        WriteBack::open(&self.root, self.files.state_directory())
    }

    /// Another client on this machine may have stored a newer one. The caller holds the lock.
    fn take_base(&self, session: &SessionId) -> Result<Base, Failure> {
        match self.remembered.lock().remove(session) {
            Some((base, stored_at)) if stored_at == self.files.agreed_at(session) => Ok(base),
            _ => self.files.memory(session).map(Base::of),
        }
    }

    fn remember(&self, session: &SessionId, base: Base) {
        self.remembered.lock().insert(session.clone(), (base, self.files.agreed_at(session)));
    }

    fn is_watching(&self) -> bool {
        self.watching.load(Ordering::Relaxed)
    }

    /// The caller holds the project's lock.
    fn scan(&self, policy: &Policy, on_read: OnRead) -> Result<Scan, Failure> {
        let mut slot = self.scanner.lock();
        let scanner = match &mut *slot {
            Some(scanner) => scanner,
            None => slot.insert(self.files.scanner(&self.root)?),
        };
        if self.is_watching() {
            scanner.watch(&self.root);
        }
        scanner.scan_project(&self.root, policy.caps, &policy.adopted, on_read)
    }
}

/// Runs `other` on a thread of its own meanwhile.
fn beside<A, B: Send>(own: impl FnOnce() -> A, other: impl FnOnce() -> B + Send) -> (A, B) {
    std::thread::scope(|scope| {
        let other = scope.spawn(other);
        (own(), other.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)))
    })
}

pub(crate) async fn blocking<T: Send + 'static>(work: impl FnOnce() -> T + Send + 'static) -> T {
    match tokio::task::spawn_blocking(work).await.map_err(|error| error.try_into_panic()) {
        Ok(result) => result,
        Err(Ok(panic)) => std::panic::resume_unwind(panic),
        // The runtime is shutting down, and will drop this task next.
        Err(Err(_)) => std::future::pending().await,
    }
}
