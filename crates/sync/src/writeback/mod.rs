//! Brings a turn's changes into the local project, and takes them out again.
//!
//! Every change is stored with both of its versions before a file is touched, so whatever waits
//! can be decided later with no server. `docs/write-back.md` has the rules.

mod apply;
mod commits;
mod content;
mod decide;
mod directories;
mod disk;
mod guards;
mod history;
mod lines;
mod merge;
mod notes;
mod parts;
mod plan;
mod preview;
mod reason;
mod receive;
mod reconcile;
mod record;
mod recover;
mod renames;
mod report;
mod retention;
mod rewind;
mod settle;
mod settlement;
mod swap;
#[cfg(test)]
mod tests;

use std::fs::{self, File};
use std::path::{Path, PathBuf};

use remote_llm_protocol::Failure;

pub use commits::{CommitReport, GitReport, HeadReport, IncomingBranch, RefReport};
pub use content::{Content, Kind};
pub use decide::{Decision, Selection};
pub use lines::{Counts, DiffLine, HunkText, Side, text_hunks};
pub use merge::merge_texts;
pub use notes::Notes;
pub use reason::Reason;
pub use receive::{Incoming, Received};
pub use reconcile::Resolution;
pub use record::Status;
pub use report::{ChangeKind, FileDiff, FileReport, HunkDiff, Report};
pub use rewind::Restored;

use disk::{Disk, ProjectDisk};
use history::History;

/// One project's write-back, and its lock: other processes wait in [`WriteBack::open`] until this
/// is dropped. Hold it for a scan, an apply or an undo, never across a turn or a question.
pub struct WriteBack {
    root: PathBuf,
    state_directory: PathBuf,
    disk: Box<dyn Disk>,
    history: History,
    /// Last, so that the history is closed before the next process gets the lock.
    _lock: File,
}

impl WriteBack {
    /// Waits for the project's lock, then completes whatever a killed process left half done.
    pub fn open(root: &Path, state_directory: &Path) -> Result<Self, Failure> {
        Self::open_on(Box::new(ProjectDisk::open(root)?), root, state_directory)
    }

    /// The branch that is checked out. `None` if HEAD is detached, and without git.
    pub fn branch(&self) -> Option<String> {
        guards::branch(&self.root)
    }

    /// Its modification time changes whenever a turn is received or decided.
    pub fn history_file(&self) -> &Path {
        &self.history.path
    }

    /// Keeps file contents for a later [`WriteBack::receive`].
    pub fn add_contents(
        &mut self,
        contents: impl IntoIterator<Item = impl AsRef<[u8]>>,
    ) -> Result<(), Failure> {
        for bytes in contents {
            self.history.keep(bytes.as_ref())?;
        }
        self.history.commit()
    }

    fn open_on(disk: Box<dyn Disk>, root: &Path, state_directory: &Path) -> Result<Self, Failure> {
        let lock = lock(state_directory).map_err(|error| {
            Failure::because(format!("cannot lock {}", state_directory.display()), &error)
        })?;
        let history = History::open(&state_directory.join("write-back.sqlite"))?;
        let mut write_back = Self {
            root: root.to_owned(),
            state_directory: state_directory.to_owned(),
            disk,
            history,
            _lock: lock,
        };
        write_back.recover()?;
        Ok(write_back)
    }
}

fn lock(state_directory: &Path) -> std::io::Result<File> {
    fs::create_dir_all(state_directory)?;
    let file =
        File::options().create(true).append(true).read(true).open(state_directory.join("lock"))?;
    file.lock()?;
    Ok(file)
}
