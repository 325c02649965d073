//! What a session's sandbox sees of the user's repository. Only the server writes here.
//!
//! | | |
//! |---|---|
//! | `wanted` | The name of the state that the last sync asked for |
//! | `heard` | Touched while a client works on a delivery |
//! | `states/NAME/STAGE/` | A delivery's files. The directory appears whole |
//! | The rest | The gateway's scripts, and their named pipe |

use std::path::{Path, PathBuf};
use std::{fs, io, time};

use remote_llm_protocol::Failure;
use remote_llm_protocol::files::ContentHash;
use remote_llm_storage::atomic::{Draft, Flush};
use tempfile::TempDir;

use super::pool::Pool;
use super::{entries, failure, make_public, public};
use crate::wire::{Delivery, Stage, StateId};

/// A state may arrive before its prompt's turn has come.
const MOST_STATES_AHEAD: usize = 8;
const MOST_FILES: usize = 10_000;
/// Marks a state that has been wanted.
const USED: &str = "used";

pub struct Shelf {
    directory: PathBuf,
    most_bytes: u64,
}

impl Shelf {
    /// `most_bytes` is the operator's cap on a history. This touches no disk.
    pub fn new(directory: PathBuf, most_bytes: u64) -> Self {
        Self { directory, most_bytes }
    }

    pub fn directory(&self) -> &Path {
        &self.directory
    }

    /// What comes before the `-` changes when other content must stay at home.
    pub fn name(&self, state: StateId) -> String {
        let rules =
            ContentHash::of(format!("{} {}", state.withholding, self.most_bytes).as_bytes());
        format!("{}-{}", &rules.to_string()[..16], &state.version.to_string()[..32])
    }

    pub fn wanted(&self) -> Option<String> {
        Some(fs::read_to_string(self.directory.join("wanted")).ok()?.trim_end().to_owned())
    }

    pub fn has(&self, name: &str, stage: Stage) -> bool {
        self.stage(name, stage).exists()
    }

    /// Makes this the state that git is to show, and removes those with content that must now stay.
    pub fn want(&self, name: &str) -> Result<(), Failure> {
        let want = || {
            self.make_directories(&self.state(name))?;
            fs::write(self.state(name).join(USED), "")?;
            self.write("wanted", &format!("{name}\n"))?;
            let rules = |name: &str| name.split('-').next().map(str::to_owned);
            self.remove_states(|other, _| rules(other) != rules(name))
        };
        want().map_err(failure)
    }

    /// For a project that is no longer in a repository.
    pub fn clear(&self) -> Result<(), Failure> {
        fs::remove_file(self.directory.join("wanted")).ok();
        self.remove_states(|_, _| true).map_err(failure)
    }

    /// Removes the states of earlier turns, once the repository no longer reads from them.
    /// Those that are `kept` stay.
    pub fn tidy(&self, name: &str, kept: &[String]) -> Result<(), Failure> {
        let wanted = self.wanted().unwrap_or_default();
        let is_over = |other: &str, state: &Path| {
            let is_needed = other == name || other == wanted || kept.iter().any(|it| it == other);
            !is_needed && state.join(USED).exists()
        };
        self.remove_states(is_over).map_err(failure)
    }

    /// Tells git in the copy that a client is at work on this state, so that it goes on waiting.
    pub fn hear_of(&self, name: &str) -> Result<(), Failure> {
        fs::remove_dir_all(self.stage(name, Stage::Failed)).ok();
        self.write("heard", "").map_err(failure)
    }

    /// The pool must have the delivery's files.
    pub fn put(&self, delivery: &Delivery, pool: &Pool) -> Result<(), Failure> {
        if delivery.files.len() > MOST_FILES {
            return Err(Failure::invalid(format!(
                "a repository may be made of {MOST_FILES} files"
            )));
        }
        let files = delivery.files.iter().map(|(name, id)| (name.as_str().into(), pool.file(*id)));
        let name = self.name(delivery.state);
        self.link(&name, delivery.stage, files).and_then(|()| self.limit_states()).map_err(failure)
    }

    /// Wants this state, and has as much of it as `source` does.
    pub fn start_from(&self, source: &Self, name: &str) -> Result<(), Failure> {
        if source.has(name, Stage::Whole) {
            let (whole, mut files) = (source.stage(name, Stage::Whole), Vec::new());
            add_files(&whole, Path::new(""), &mut files)
                .and_then(|()| self.link(name, Stage::Whole, files.into_iter()))
                .map_err(failure)?;
        }
        self.want(name)
    }

    /// Writes a small file, unless it is there as it should be.
    pub fn install(&self, name: &str, text: &str) -> Result<(), Failure> {
        if fs::read(self.directory.join(name)).is_ok_and(|found| found == text.as_bytes()) {
            return Ok(());
        }
        self.write(name, text).map_err(failure)
    }

    fn link(
        &self,
        name: &str,
        stage: Stage,
        files: impl Iterator<Item = (PathBuf, PathBuf)>,
    ) -> io::Result<()> {
        self.make_directories(&self.state(name))?;
        let draft = TempDir::new_in(self.state(name))?;
        make_public(draft.path())?;
        for (name, source) in files {
            let link = draft.path().join(name);
            self.make_directories(link.parent().expect("it is in the draft"))?;
            // A file has only so many names, and a small one may be in every session.
            fs::hard_link(&source, &link).or_else(|_| fs::copy(&source, &link).map(drop))?;
        }
        match move_directory(draft.path(), self.stage(name, stage)) {
            Err(_) if self.has(name, stage) => Ok(()),
            renamed => renamed,
        }
    }

    fn limit_states(&self) -> io::Result<()> {
        let made = |state: &Path| state.metadata().and_then(|it| it.modified());
        let mut ahead = entries(&self.directory.join("states"))?;
        ahead.retain(|state| !state.join(USED).exists());
        ahead.sort_by_key(|state| made(state).unwrap_or(time::UNIX_EPOCH));
        ahead.iter().rev().skip(MOST_STATES_AHEAD).try_for_each(fs::remove_dir_all)
    }

    fn remove_states(&self, is_doomed: impl Fn(&str, &Path) -> bool) -> io::Result<()> {
        for state in entries(&self.directory.join("states"))? {
            if is_doomed(&state.file_name().unwrap_or_default().to_string_lossy(), &state) {
                // At once, so that a state is never taken for whole while it is being removed.
                let bin = TempDir::new_in(&self.directory)?;
                match move_directory(&state, bin.path().join("state")) {
                    Err(error) if error.kind() != io::ErrorKind::NotFound => return Err(error),
                    _ => bin.close()?,
                }
            }
        }
        Ok(())
    }

    fn write(&self, name: &str, text: &str) -> io::Result<()> {
        let path = self.directory.join(name);
        self.make_directories(path.parent().expect("it is on the shelf"))?;
        let draft = Draft::new(&path, &[text.as_bytes()])?;
        draft.file().set_permissions(public())?;
        draft.publish(Flush::No)
    }

    /// It never makes the session's own directory, which may just have been deleted.
    fn make_directories(&self, directory: &Path) -> io::Result<()> {
        let is_missing = |it: &&Path| it.starts_with(&self.directory) && !it.exists();
        for missing in Vec::from_iter(directory.ancestors().take_while(is_missing)).iter().rev() {
            match fs::create_dir(missing) {
                Err(error) if error.kind() != io::ErrorKind::AlreadyExists => return Err(error),
                _ => make_public(missing)?,
            }
        }
        Ok(())
    }

    fn state(&self, name: &str) -> PathBuf {
        self.directory.join("states").join(name)
    }

    fn stage(&self, name: &str, stage: Stage) -> PathBuf {
        self.state(name).join(match stage {
            Stage::Outline => "outline",
            Stage::Whole => "whole",
            Stage::Failed => "failed",
        })
    }
}

#[expect(clippy::disallowed_methods, reason = "a directory of links to files that are flushed")]
fn move_directory(from: &Path, to: PathBuf) -> io::Result<()> {
    fs::rename(from, to)
}

/// Adds each file's path from `top`, and its whole path.
fn add_files(top: &Path, below: &Path, files: &mut Vec<(PathBuf, PathBuf)>) -> io::Result<()> {
    for path in entries(&top.join(below))? {
        let name = below.join(path.file_name().unwrap_or_default());
        if path.is_dir() { add_files(top, &name, files)? } else { files.push((name, path)) }
    }
    Ok(())
}
