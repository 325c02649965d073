//! Whether a project has anything to send between turns.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::Duration;

use parking_lot::Mutex;
use remote_llm_history::home::State;
use remote_llm_protocol::files::{ContentHash, Edit, Entry, RelativePath};
use remote_llm_protocol::{Failure, SessionId};
use remote_llm_sync::writeback::{Status, WriteBack};

use super::{ProjectSync, Shared};

/// A small commit arrives in this time, and is then remembered along with the files.
const HISTORY_MOMENT: Duration = Duration::from_millis(500);

/// What earlier looks have found.
#[derive(Clone, Default)]
pub struct Seen(Arc<Mutex<Findings>>);

#[derive(Default)]
struct Findings {
    /// The version of the repository that was sent last. It may still be on its way.
    head: Option<ContentHash>,
    /// The local files that have a change waiting, as they were when it arrived.
    waiting: HashMap<RelativePath, Option<Entry>>,
}

impl Seen {
    pub fn note_sent(&self, head: Option<ContentHash>) {
        *self.0.lock() = Findings { head, waiting: HashMap::new() };
    }
}

impl ProjectSync {
    /// Whether something has happened in the project since its last scan, if the system tells.
    pub fn is_stirred(&self) -> Option<bool> {
        self.0.scanner.try_lock().map_or(Some(false), |scanner| scanner.as_ref()?.is_stirred())
    }

    /// A change that waits for the user is no news, or it would leave the copy as it was made.
    pub async fn has_news(&self, session: &SessionId, seen: &Seen) -> Result<bool, Failure> {
        let seen = seen.clone();
        self.blocking(session, move |sync, link| sync.has_news(&link.session, &mut seen.0.lock()))
            .await
    }

    /// While this is set, what changes between turns is taken for the user's own commands.
    pub fn set_typing(&self, is_typing: bool) {
        self.0.typing.store(is_typing, Ordering::Relaxed);
    }

    pub async fn give_history_a_moment(&self, session: &SessionId) {
        let upload = self.0.sent_history.lock().get(session).cloned();
        if let Some(upload) = upload.filter(|upload| upload.is_running()) {
            upload.hurry();
            let _ = tokio::time::timeout(HISTORY_MOMENT, upload.outcome()).await;
        }
    }
}

impl Shared {
    fn has_news(&self, session: &SessionId, seen: &mut Findings) -> Result<bool, Failure> {
        let (write_back, policy) = (self.lock()?, self.files.policy()?);
        let (scan, base) = (self.scan(&policy, &|_, _| {})?, self.take_base(session)?);
        let edits = base.memory.tree.as_ref().map(|tree| tree.edits_to(&scan.tree));
        let known_head = base.memory.head_version;
        self.remember(session, base);
        let Some(edits) = edits else { return Ok(true) };
        let waiting = if edits.is_empty() { HashSet::new() } else { waiting_paths(&write_back)? };
        seen.waiting.retain(|path, _| waiting.contains(path));
        let mut is_news = |Edit { path, entry }: Edit| {
            !waiting.contains(&path) || *seen.waiting.entry(path).or_insert(entry.clone()) != entry
        };
        if edits.into_iter().any(&mut is_news) {
            return Ok(true);
        }
        let state = State::read(&self.root, &self.files.history(), &scan, policy.caps)?;
        let head = state.map(|state| state.id().version);
        if head == known_head {
            seen.head = head;
        }
        Ok(head != seen.head)
    }
}

fn waiting_paths(write_back: &WriteBack) -> Result<HashSet<RelativePath>, Failure> {
    let mut paths = HashSet::new();
    for turn in write_back.waiting_turns()? {
        let files = write_back.report(turn)?.files.into_iter();
        paths.extend(files.filter(|file| file.status == Status::Waiting).map(|file| file.path));
    }
    Ok(paths)
}
