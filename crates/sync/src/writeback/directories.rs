//! Makes and removes empty directories. They hold nothing that could be lost, and doing either
//! twice is harmless, so they need no journal.

use std::collections::BTreeSet;

use remote_llm_protocol::files::RelativePath;

use super::content::Kind;
use super::record::{FileRecord, Status};
use super::{WriteBack, disk};

impl FileRecord {
    pub fn is_directory(&self) -> bool {
        self.before.or(self.after).is_some_and(|version| version.kind == Kind::Directory)
    }
}

impl WriteBack {
    /// Gives a directory's record these statuses.
    pub(super) fn change_directory(&self, file: &mut FileRecord, statuses: Vec<Status>) {
        let done = match file.end_with(&statuses).flatten() {
            Some(_) => self.disk.make_directory(file.path.as_str()),
            None => self.disk.remove_directory(file.path.as_str()),
        };
        file.reason = done.err().map(Into::into);
        if file.reason.is_none() {
            file.statuses = statuses;
        }
    }

    /// A deletion takes the directories that it leaves empty with it. This puts back the one that
    /// the copy has kept.
    pub(super) fn restore_directory(&self, kept: &BTreeSet<RelativePath>, deleted: &str) {
        let mut places = [deleted].into_iter().chain(disk::parents(deleted));
        if let Some(directory) = places.find(|place| kept.contains(*place)) {
            // Something of the user's is in the way, then.
            let _ = self.disk.make_directory(directory);
        }
    }
}
