//! Makes room in a full content store at once, while other sessions may be syncing.
//!
//! Content is safe if a copy names it, or if it came or was promised since the oldest unfinished
//! sync began.

use std::collections::{HashMap, HashSet};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use parking_lot::{Mutex, MutexGuard};
use remote_llm_protocol::files::{Confirmed, ContentHash};
use remote_llm_protocol::{Failure, SessionId};
use remote_llm_storage::{Backend, DirectoryBackend, Entry, Key, failure};
use remote_llm_sync::copy::ProjectCopy;

use super::Transfer;
use super::session_copy::Shared;

/// A sync that has asked nothing for this long was given up.
const SILENCE: Duration = Duration::from_secs(120);
const LOCK_PATIENCE: Duration = Duration::from_millis(50);

/// One user's unfinished syncs, by session directory.
#[derive(Default)]
pub struct Syncs(Mutex<HashMap<PathBuf, Progress>>);

struct Progress {
    began: SystemTime,
    heard: SystemTime,
    held: Option<Arc<HeldCopy>>,
}

/// What a copy was when it was locked to wait for an upload. That may take hours, or itself wait
/// for room, so nobody else waits for the lock meanwhile.
pub struct HeldCopy {
    pub needed: HashSet<ContentHash>,
    /// It offers nothing after this.
    pub confirmed: Confirmed,
}

/// While it lives, a copy is locked and waits for content.
pub struct Waiting<'a>(&'a Syncs, &'a Path);

impl Syncs {
    pub fn note(&self, session: &Path) {
        self.update(session, |_| {});
    }

    pub fn wait<'a>(&'a self, session: &'a Path, copy: HeldCopy) -> Waiting<'a> {
        self.update(session, |progress| progress.held = Some(Arc::new(copy)));
        Waiting(self, session)
    }

    pub fn finish(&self, session: &Path) {
        self.0.lock().remove(session);
    }

    fn update(&self, session: &Path, change: impl FnOnce(&mut Progress)) {
        let (mut syncs, now) = (self.0.lock(), SystemTime::now());
        syncs.retain(|_, progress| progress.is_alive());
        let fresh = Progress { began: now, heard: now, held: None };
        let progress = syncs.entry(session.to_owned()).or_insert(fresh);
        progress.heard = now;
        change(progress);
    }

    fn cutoff(&self) -> SystemTime {
        let (syncs, now) = (self.0.lock(), SystemTime::now());
        syncs.values().filter(|it| it.is_alive()).map(|it| it.began).fold(now, Ord::min)
    }
}

impl Progress {
    fn is_alive(&self) -> bool {
        self.held.is_some() || self.heard.elapsed().unwrap_or_default() < SILENCE
    }
}

impl Drop for Waiting<'_> {
    fn drop(&mut self) {
        self.0.update(self.1, |progress| progress.held = None);
    }
}

impl Transfer {
    /// What the user's git histories take, and how far their content is over its limit, as edits
    /// that nobody takes can bring it. This blocks.
    pub fn excess_bytes(&self, user_directory: &Path) -> u64 {
        let bytes = |name| remote_llm_sandbox::disk_use(&user_directory.join(name)).unwrap_or(0);
        bytes("content").saturating_sub(self.0.settings.content_bytes)
            + bytes(super::repository::DIRECTORY)
    }
}

impl Shared {
    /// Frees all dead content, unless `bytes` more fit as it is. This blocks, and the caller must
    /// hold no copy's lock.
    pub fn make_room(&self, bytes: usize) -> Result<(), Failure> {
        let store = self.store()?;
        if store.has_room(bytes) {
            return Ok(());
        }
        let _alone = self.slot.collecting.lock();
        if store.has_room(bytes) {
            return Ok(());
        }
        let (cutoff, mut live) = (self.slot.syncs.cutoff(), HashSet::new());
        let user_directory = self.content_directory.with_file_name("");
        let copies = DirectoryBackend(self.directory.with_file_name(""));
        let listed =
            copies.list(&Key::ROOT).map_err(|error| failure("list the sessions", &error))?;
        let is_session = |it: &&Entry| it.metadata.is_group && it.name.parse::<SessionId>().is_ok();
        for directory in listed.iter().filter(is_session).map(|it| copies.0.join(&it.name)) {
            self.transfer.copy(&user_directory, &directory).0.add_live_content(&mut live)?;
        }
        store.collect_all(&live, cutoff)
    }

    /// This blocks.
    pub fn add_live_content(&self, live: &mut HashSet<ContentHash>) -> Result<(), Failure> {
        match self.lock_unless_held() {
            Ok(copy) => self.peek_at(copy.as_ref(), |copy| copy.live_content(live)),
            Err(held) => {
                live.extend(&held.needed);
                Ok(())
            }
        }
    }

    /// This blocks, but never for an upload.
    pub fn lock_unless_held(&self) -> Result<MutexGuard<'_, Option<ProjectCopy>>, Arc<HeldCopy>> {
        loop {
            let held = self.slot.syncs.0.lock().get(&self.directory).and_then(|it| it.held.clone());
            held.map_or(Ok(()), Err)?;
            if let Some(copy) = self.copy.try_lock_for(LOCK_PATIENCE) {
                return Ok(copy);
            }
        }
    }
}
