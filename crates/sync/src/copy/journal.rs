//! What the server knows of a copy, kept as a snapshot and the records that follow it.

use std::collections::{BTreeMap, BTreeSet};
use std::fs::File;
use std::io::{self, Read, Write};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use remote_llm_protocol::files::{
    ChangeSet, ContentHash, Edit, Entry, GitWork, IgnoreRules, RelativePath, Skipped,
};
use serde::{Deserialize, Serialize};

use super::{format_1, format_2};
use crate::stored::{self, Flush};
use crate::tree::Tree;

/// The snapshot is written anew when the records after it take this much.
const MOST_TAIL_BYTES: usize = 1 << 20;

#[derive(Default, Serialize, Deserialize)]
pub struct State<Set = ChangeSet> {
    pub copy: String,
    /// The inode and birth time of the directory that `tree` describes.
    pub directory: Option<(u64, u128)>,
    /// The kernel's boot id. After another boot, what was not flushed may not have happened.
    pub boot: String,
    /// What the copy held when it was last written or captured.
    pub tree: Tree,
    /// Of the last paged manifest. Other sessions of the user share most of them.
    pub pages: Vec<ContentHash>,
    pub branch: Option<String>,
    pub last_number: u64,
    pub offered: Vec<Set>,
    /// What the user has been told stays in the copy.
    pub withheld: BTreeSet<Skipped>,
    /// Paths that the server began to write and may not have finished.
    pub writing: Vec<RelativePath>,
    /// Paths whose present content may not be on the disk yet.
    pub unflushed: Vec<RelativePath>,
    pub rules: IgnoreRules,
    /// What is captured now is to wait for the user.
    pub review: bool,
    /// An upload is changing what is ignored, and has not yet noted what that uncovers.
    pub rules_are_changing: bool,
    /// What was ignored until an upload changed the rules.
    pub uncovered: BTreeMap<RelativePath, Entry>,
    /// Paths of `tree`, or directories above some, that hold what cannot come back.
    pub diverged: BTreeSet<RelativePath>,
}

#[derive(Serialize, Deserialize)]
pub enum Record<Set = ChangeSet> {
    Writing(Vec<RelativePath>),
    Written(Vec<Edit>),
    Synced { branch: Option<String>, pages: Option<Vec<ContentHash>> },
    Captured(Set),
    Confirmed(u64),
    Flushed,
    Rules(IgnoreRules),
    RulesChanging,
    Uncovered(BTreeMap<RelativePath, Entry>),
    Review(bool),
    Diverged(BTreeSet<RelativePath>),
    SetAside,
}

impl State {
    fn apply(&mut self, record: Record) {
        match record {
            Record::Writing(paths) => {
                self.unflushed.extend(paths.iter().cloned());
                self.writing = paths;
            }
            Record::Written(edits) => {
                self.tree.apply(edits);
                self.writing = Vec::new();
            }
            Record::Synced { branch, pages } => {
                self.branch = branch;
                self.pages = pages.unwrap_or(std::mem::take(&mut self.pages));
            }
            Record::Captured(set) => {
                self.tree.apply(set.edits());
                self.unflushed.extend(set.changes.iter().map(|change| change.path.clone()));
                self.withheld.extend(set.withheld.iter().cloned());
                set.changes.iter().for_each(|change| drop(self.uncovered.remove(&change.path)));
                self.last_number = set.number;
                // The client follows the agent to another branch, and later sets belong there.
                if let Some(changes) = set.git.as_ref().and_then(GitWork::changes)
                    && changes.before.branch != changes.after.branch
                {
                    self.branch = changes.after.branch_name().map(str::to_owned);
                }
                self.offered.push(set);
            }
            Record::Confirmed(number) => {
                self.offered.retain(|set| set.number > number);
                // After a restore from a backup, the client has seen numbers that we have not.
                self.last_number = self.last_number.max(number);
            }
            Record::Flushed => self.unflushed = Vec::new(),
            Record::Rules(rules) => self.rules = rules,
            Record::RulesChanging => self.rules_are_changing = true,
            Record::Uncovered(files) => (self.uncovered, self.rules_are_changing) = (files, false),
            Record::Review(review) => self.review = review,
            Record::Diverged(paths) => self.diverged = paths,
            Record::SetAside => {
                // If it happens again, that is news again.
                let paths = std::mem::take(&mut self.diverged);
                self.withheld.retain(|it| !paths.contains(it.path.trim_end_matches('/')));
            }
        }
    }
}

pub struct Journal {
    path: PathBuf,
    file: File,
    /// `None` if the file may end in half a record.
    tail_bytes: Option<usize>,
    state: State,
}

impl Journal {
    /// Gives `None` if there is no journal, or none that can be read.
    pub fn open(path: &Path) -> io::Result<Option<Self>> {
        let mut file = match File::options().read(true).append(true).open(path) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(None),
            file => file?,
        };
        let state_2 = format_2::upgrade::<State<format_2::ChangeSet>, State>;
        let record_2 = format_2::upgrade::<Record<format_2::ChangeSet>, Record>;
        let Some(mut state) =
            stored::decode_by_format(&mut file, format_1::State::upgrade, state_2)?
        else {
            return Ok(None);
        };
        let mut tail = Vec::new();
        let mut tail_bytes = Some(file.read_to_end(&mut tail)?);
        let mut tail = &tail[..];
        while !tail.is_empty() && tail_bytes.is_some() {
            match stored::decode_by_format(&mut tail, format_1::Record::upgrade, record_2)? {
                Some(record) => state.apply(record),
                None => tail_bytes = None,
            }
        }
        Ok(Some(Self { path: path.to_owned(), file, tail_bytes, state }))
    }

    pub fn create(path: &Path, state: State) -> io::Result<Self> {
        let file = write_snapshot(path, &state)?;
        Ok(Self { path: path.to_owned(), file, tail_bytes: Some(0), state })
    }

    pub fn state(&self) -> &State {
        &self.state
    }

    pub fn into_state(self) -> State {
        self.state
    }

    /// In nanoseconds since 1970.
    pub fn written_at(&self) -> Option<i64> {
        self.file.metadata().and_then(|it| it.modified()).ok().map(crate::ages::nanoseconds)
    }

    /// Whether the file has been deleted since it was opened.
    pub fn is_lost(&self) -> bool {
        self.file.metadata().is_ok_and(|metadata| metadata.nlink() == 0)
    }

    /// Changes the state only if the record was written.
    pub fn append(&mut self, record: Record, flush: Flush) -> io::Result<()> {
        if self.tail_bytes.is_none() {
            self.compact()?;
        }
        let (bytes, tail_bytes) = (stored::encode(&record), self.tail_bytes.take());
        self.file.write_all(&bytes)?;
        if flush == Flush::Yes {
            self.file.sync_data()?;
        }
        self.tail_bytes = tail_bytes.map(|tail_bytes| tail_bytes + bytes.len());
        self.state.apply(record);
        Ok(())
    }

    pub fn compact_if_long(&mut self) -> io::Result<()> {
        if self.tail_bytes.is_none_or(|bytes| bytes > MOST_TAIL_BYTES) {
            self.compact()?;
        }
        Ok(())
    }

    fn compact(&mut self) -> io::Result<()> {
        self.file = write_snapshot(&self.path, &self.state)?;
        self.tail_bytes = Some(0);
        Ok(())
    }
}

fn write_snapshot(path: &Path, state: &State) -> io::Result<File> {
    remote_llm_storage::atomic::replace(path, &[&stored::encode(state)], Flush::Yes)?;
    File::options().append(true).open(path)
}
