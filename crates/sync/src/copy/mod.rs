//! The server's copy of a project: brought to a client's tree before a turn, and captured after.
//!
//! The directory is hostile. It is reached only through [`Folder`], and no git runs on it here.

mod aside;
mod capture;
mod checkpoints;
mod differences;
mod fingerprints;
mod fork;
mod format_1;
mod format_2;
mod head;
mod journal;
mod manifest;
mod moves;
mod prepare;
mod preview;
mod rebuilding;
mod write;

use std::collections::{HashMap, HashSet};
use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use cap_std::fs::MetadataExt;
use remote_llm_protocol::extension::Base64;
use remote_llm_protocol::files::{Caps, Confirmed, ContentHash, Head, Offer, RelativePath};
use remote_llm_protocol::{Failure, random_hex};

pub use self::aside::ASIDE_DIRECTORY;
pub use self::capture::CapturedGit;
pub use self::checkpoints::{Checkpoints, MOST_CHECKPOINTS};
use self::differences::Differences;
pub use self::fingerprints::Fingerprints;
pub use self::fork::Origin;
pub use self::head::REPOSITORY;
use self::journal::{Journal, Record, State};
pub use self::rebuilding::{is_to_be_rebuilt, order_rebuilding};
use crate::content::ContentStore;
use crate::folder::Folder;
use crate::scan::{Known, Scanner};
use crate::stored::{self, Flush};

#[derive(Clone, Copy, Debug)]
pub struct CopySettings {
    pub caps: Caps,
    /// The user and group that get the files, if they are not the server's own.
    pub owner: Option<(u32, u32)>,
}

pub struct ProjectCopy {
    session_directory: PathBuf,
    settings: CopySettings,
    store: Arc<ContentStore>,
    /// `None` until the first sync.
    journal: Option<Journal>,
    scanner: Scanner,
    /// Spares the first scan the hashing of a cold upload.
    written: HashMap<RelativePath, Known>,
    tree_id: Option<ContentHash>,
    newest_chunk: Option<Vec<u8>>,
    refused_for_writes: bool,
    /// When the copy was last written or captured, in nanoseconds since 1970.
    looked_at: Option<i64>,
    head: Option<Head>,
}

impl ProjectCopy {
    /// The copy is `project` in `session_directory`, and its state is kept in `sync` there.
    pub fn open(
        session_directory: &Path,
        settings: CopySettings,
        store: Arc<ContentStore>,
    ) -> Result<Self, Failure> {
        let state = session_directory.join("sync");
        let journal = Journal::open(&state.join("journal"));
        Ok(Self {
            session_directory: session_directory.to_owned(),
            settings,
            store,
            journal: journal.map_err(|error| copy_failure("read the journal", &error))?,
            scanner: Scanner::load(&state.join("scan"))?,
            written: HashMap::new(),
            tree_id: None,
            newest_chunk: None,
            refused_for_writes: false,
            looked_at: None,
            head: stored::load(&state.join(head::STATE_FILE))?.flatten(),
        })
    }

    pub fn offer(&self) -> Offer {
        let Some(state) = self.state() else { return Offer::default() };
        Offer {
            last: Confirmed { copy: state.copy.clone(), number: state.last_number },
            change_sets: state.offered.clone(),
            chunk: self.newest_chunk.clone().filter(|_| self.has_unconfirmed()).map(Base64),
        }
    }

    pub fn has_unconfirmed(&self) -> bool {
        self.state().is_some_and(|state| !state.offered.is_empty())
    }

    pub fn is_under_review(&self) -> bool {
        self.state().is_some_and(|state| state.review)
    }

    /// Needs no flush, as the client knows a set that is offered again.
    pub fn confirm(&mut self, confirmed: &Confirmed) -> Result<(), Failure> {
        let is_news = |state: &&State| {
            let oldest = state.offered.first().map_or(state.last_number + 1, |set| set.number);
            state.copy == confirmed.copy && (oldest..u64::MAX / 2).contains(&confirmed.number)
        };
        match self.state().filter(is_news) {
            Some(_) => self.record(Record::Confirmed(confirmed.number), Flush::No),
            None => Ok(()),
        }
    }

    /// Adds the content that this copy may still need.
    pub fn live_content(&self, live: &mut HashSet<ContentHash>) -> Result<(), Failure> {
        let Some(state) = self.state() else { return Ok(()) };
        let changes = state.offered.iter().flat_map(|set| &set.changes);
        let entries = changes.flat_map(|change| [&change.before, &change.after]).flatten();
        live.extend(entries.filter_map(|entry| entry.hash()));
        live.extend(state.offered.iter().flat_map(|set| &set.git).flat_map(|git| git.pack()));
        live.extend(state.tree.hashes().chain(state.pages.iter().copied()));
        Ok(())
    }

    /// A mark for [`flushed`](Self::flushed), to be taken before the filesystem is flushed. `None`
    /// if there is nothing to flush.
    pub fn unflushed(&self) -> Option<usize> {
        self.state().map(|state| state.unflushed.len()).filter(|paths| *paths > 0)
    }

    /// Notes that the copy is on the disk, unless it has changed since `mark`, and does the
    /// bookkeeping that turns leave for later.
    pub fn flushed(&mut self, mark: usize) -> Result<(), Failure> {
        if self.unflushed() == Some(mark) {
            self.record(Record::Flushed, Flush::No)?;
        }
        let compacted = self.journal.as_mut().map_or(Ok(()), Journal::compact_if_long);
        compacted.map_err(|error| copy_failure("write the journal", &error))?;
        self.scanner.save(&self.state_file("scan"))
    }

    /// Must come before anything runs in the copy without a sync. What the journal has not seen
    /// by then, in a directory that was restored, could not be told from that run's edits.
    pub fn check(&mut self) -> Result<(), Failure> {
        self.open_if_synced().map(drop)
    }

    fn open_if_synced(&mut self) -> Result<Option<Folder>, Failure> {
        let is_there = self.journal.is_some() && self.session_directory.join("project").exists();
        is_there.then(|| self.open_root()).transpose()
    }

    /// Opens the directory, which the journal then describes.
    fn open_root(&mut self) -> Result<Folder, Failure> {
        let root = Folder::open(&self.session_directory.join("project"))?;
        if self.journal.as_ref().is_some_and(Journal::is_lost) {
            *self = Self::open(&self.session_directory, self.settings, self.store.clone())?;
        }
        match is_to_be_rebuilt(&self.session_directory) {
            true => self.rebuild(&root)?,
            false => self.describe(&root)?,
        }
        Ok(root)
    }

    /// Makes sure that the journal describes the directory.
    ///
    /// What the server cannot vouch for is taken as it is on the disk, and not offered: a half
    /// written file is no edit, and the files of a lost directory were not deleted. The client's
    /// next manifest then differs there, and puts it right.
    fn describe(&mut self, root: &Folder) -> Result<(), Failure> {
        let identity =
            identify(root).map_err(|error| copy_failure("open the directory", &error))?;
        let (directory, boot) = (Some(identity.0), identity.1);
        if self.state().is_some_and(|state| {
            state.directory == directory && state.boot == boot && state.writing.is_empty()
        }) {
            return Ok(());
        }
        let Differences { mut edits, scan, .. } = self.differences(root)?;
        let journalled_at = self.journal.as_ref().and_then(Journal::written_at).unwrap_or(i64::MAX);
        let mut state = self.journal.take().map(Journal::into_state).unwrap_or_default();
        if state.directory == directory {
            let unflushed = state.unflushed.iter().filter(|_| state.boot != boot);
            // A directory that was made for such a path may still be empty.
            let doubtful = state
                .writing
                .iter()
                .chain(unflushed)
                .flat_map(|path| Path::new(path.as_str()).ancestors());
            let doubtful: HashSet<_> = doubtful.collect();
            edits.retain(|edit| doubtful.contains(Path::new(edit.path.as_str())));
        } else {
            // A backup that keeps times shows which files were edited after its journal was.
            let edited = journalled_at..identity.0.1 as i64;
            let writing: HashSet<_> = state.writing.iter().collect();
            edits.retain(|edit| {
                let modified = scan.modified_at(edit.path.as_str());
                writing.contains(&edit.path) || !modified.is_some_and(|time| edited.contains(&time))
            });
        }
        state.tree.apply(edits);
        let copy = if state.copy.is_empty() { random_hex::<12>() } else { state.copy };
        let state = State { copy, directory, boot, writing: Vec::new(), ..state };
        self.tree_id = None;
        let path = self.state_file("journal");
        match Journal::create(&path, state) {
            Ok(journal) => self.journal = Some(journal),
            Err(error) => {
                self.journal = Journal::open(&path).ok().flatten();
                return Err(copy_failure("write the journal", &error));
            }
        }
        Ok(())
    }

    fn state(&self) -> Option<&State> {
        self.journal.as_ref().map(Journal::state)
    }

    fn journal(&mut self) -> Result<&mut Journal, Failure> {
        self.journal.as_mut().ok_or_else(|| Failure::other("the copy has not been synced"))
    }

    fn record(&mut self, record: Record, flush: Flush) -> Result<(), Failure> {
        if matches!(record, Record::Written(_) | Record::Captured(_)) {
            self.tree_id = None;
        }
        let appended = self.journal()?.append(record, flush);
        appended.map_err(|error| copy_failure("write the journal", &error))
    }

    fn tree_id(&mut self) -> Result<ContentHash, Failure> {
        let id = match self.tree_id {
            Some(id) => id,
            None => self.journal()?.state().tree.id(),
        };
        Ok(*self.tree_id.insert(id))
    }

    fn state_file(&self, name: &str) -> PathBuf {
        self.session_directory.join("sync").join(name)
    }
}

/// Flushes the whole filesystem that holds `directory`. One call costs far less than one a file.
pub fn flush_filesystem(directory: &Path) -> io::Result<()> {
    Ok(rustix::fs::syncfs(std::fs::File::open(directory)?)?)
}

pub fn boot_id() -> io::Result<String> {
    std::fs::read_to_string("/proc/sys/kernel/random/boot_id")
}

/// Tells this directory from one made in its place, and this boot from others.
fn identify(root: &Folder) -> io::Result<((u64, u128), String)> {
    let metadata = root.0.dir_metadata()?;
    let born = metadata.created().ok().map(|time| time.into_std());
    let born = born.and_then(|time| time.duration_since(std::time::UNIX_EPOCH).ok());
    Ok(((metadata.ino(), born.unwrap_or_default().as_nanos()), boot_id()?))
}

fn copy_failure(action: &str, error: &io::Error) -> Failure {
    let failure = Failure::because(format!("the server cannot {action} of the copy"), error);
    match error.kind() {
        io::ErrorKind::StorageFull | io::ErrorKind::QuotaExceeded => {
            failure.hint("the server's disk is full; delete old sessions, or tell your admin")
        }
        _ => failure.hint("delete the session to start from a new copy (`remote-llm sessions`)"),
    }
}
