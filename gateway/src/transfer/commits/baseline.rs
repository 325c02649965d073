//! The baseline's file in the copy's repository. Its modification time is when the repository was
//! last read, so a few `stat` calls tell whether git must be asked. No link is followed.

use std::io::{self, Write};
use std::path::Path;
use std::time::SystemTime;

use remote_llm_protocol::files::Operation;
use remote_llm_sync::copy::REPOSITORY;
use remote_llm_sync::folder::Folder;

use super::state::State;

/// Below the repository.
const OWN_DIRECTORY: &str = "remote-llm";
const BASELINE: &str = "baseline";
/// Without this file the repository is set to the user's state again.
const APPLIED: &str = "applied";
/// That was left out, because the repository had work that no change set had.
const POSTPONED: &str = "postponed";

pub const MOST_STATE_BYTES: u64 = 8 << 20;
/// A repository with more files of refs, or deeper ones, is taken to have changed.
const MOST_LOOSE_REFS: usize = 10_000;
const MOST_DEPTH: usize = 20;

pub struct Baseline {
    repository: Folder,
    own: Folder,
    read_at: SystemTime,
}

impl Baseline {
    /// `None` if the copy has no repository, or that is just being set up.
    pub fn find(session_directory: &Path) -> Option<Self> {
        let home = Folder::open(session_directory).ok()?.descend("home").ok()?;
        let repository = home.descend(REPOSITORY).ok()?;
        let own = repository.descend(OWN_DIRECTORY).ok()?;
        let read_at = modified(&own, BASELINE)?;
        Some(Self { repository, own, read_at })
    }

    pub fn may_be_outdated(&self) -> bool {
        let mut room = MOST_LOOSE_REFS;
        let files = ["HEAD", "index", "packed-refs", "refs"];
        files.iter().any(|name| self.is_newer(&self.repository, name))
            || ["refs/heads", "refs/tags"].iter().any(|path| {
                self.repository.descend(path).is_ok_and(|it| self.holds_newer(&it, 0, &mut room))
            })
    }

    /// The baseline, if the repository is in a merge, a rebase or the like.
    pub fn during_operation(&self) -> Option<State> {
        let steps = ["rebase-merge", "rebase-apply", "sequencer", "BISECT_START"];
        steps.iter().chain(&Operation::NAMES).find_map(|name| modified(&self.repository, name))?;
        Some(State::parse(&self.own.read(BASELINE, MOST_STATE_BYTES).ok()?.0))
    }

    /// Notes that the repository was read at this time. A `state` becomes the baseline.
    pub fn advance(&self, read_at: SystemTime, state: Option<&[u8]>) -> io::Result<()> {
        let Some(state) = state else { return self.own.set_modified(BASELINE, read_at) };
        let (directory, draft) = (self.own.directory(), "baseline.captured");
        directory.remove_file(draft).ok();
        self.own.create(draft, false)?.write_all(state)?;
        self.own.set_modified(draft, read_at)?;
        directory.rename(draft, directory, BASELINE)
    }

    pub fn is_set_up_postponed(&self) -> bool {
        modified(&self.own, POSTPONED).is_some()
    }

    pub fn have_set_up_again(&self) -> io::Result<()> {
        [APPLIED, POSTPONED].iter().try_for_each(|name| {
            match self.own.directory().remove_file(name) {
                Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(()),
                result => result,
            }
        })
    }

    /// A write in the same tick of the clock may have come later.
    fn is_newer(&self, folder: &Folder, name: &str) -> bool {
        modified(folder, name).is_some_and(|time| time >= self.read_at)
    }

    fn holds_newer(&self, folder: &Folder, depth: usize, room: &mut usize) -> bool {
        let Ok(entries) = folder.directory().entries() else { return true };
        self.is_newer(folder, ".")
            || depth > MOST_DEPTH
            || entries.flatten().any(|entry| {
                let name = entry.file_name().to_string_lossy().into_owned();
                *room = room.saturating_sub(1);
                *room == 0
                    || match entry.file_type().is_ok_and(|kind| kind.is_dir()) {
                        true => folder
                            .descend(&name)
                            .is_ok_and(|it| self.holds_newer(&it, depth + 1, room)),
                        false => self.is_newer(folder, &name),
                    }
            })
    }
}

fn modified(folder: &Folder, name: &str) -> Option<SystemTime> {
    Some(folder.directory().symlink_metadata(name).ok()?.modified().ok()?.into_std())
}
