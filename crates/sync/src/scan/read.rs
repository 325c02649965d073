//! Applies the caps to what a walk found, and reads the files that the cache does not know.

use std::collections::{BTreeSet, HashMap};
use std::io;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::SystemTime;

use rayon::prelude::*;
use remote_llm_protocol::files::{Cap, Caps, Entry, RelativePath, SkipReason, Skipped};

use super::found::{Candidate, Found};
use super::listing::Known;
use super::repository::IndexMode;
use super::stamp::Stamp;
use super::{OPEN_EFFORT, OnRead, Scan, secrets};
use crate::folder::{Folder, Reader, has_other_names, is_absent, is_executable};
use crate::tree::Tree;

pub struct Reading<'a> {
    pub root: &'a Folder,
    pub caps: Caps,
    pub adopted: &'a BTreeSet<RelativePath>,
    /// What is known of files that the cache has not seen yet.
    pub written: &'a HashMap<RelativePath, Known>,
    pub on_read: OnRead<'a>,
    pub started: SystemTime,
    pub effort: &'a AtomicU64,
}

#[derive(Default)]
struct Part {
    entries: Vec<(RelativePath, Entry, i64)>,
    skipped: Vec<Skipped>,
    untracked: Vec<RelativePath>,
}

/// `Ok(None)` is a file that has gone.
type Outcome = Result<Option<Entry>, SkipReason>;

impl Reading<'_> {
    pub fn select(&self, found: Found) -> Scan {
        let Found { mut runs, mut empty_directories, mut skipped, rules } = found;
        // Taking paths in their order makes the overflow the same each time.
        let (mut tracked, mut untracked) = (self.caps.tracked, self.caps.untracked);
        let mut fits = |file: &Candidate| {
            let chosen = file.tracked || file.let_go || self.adopted.contains(file.path);
            let reason = match chosen {
                true => spend(&mut tracked, self.caps.tracked, file.stamp.size()),
                false => spend(&mut untracked, self.caps.untracked, file.stamp.size()),
            };
            skipped.extend(reason.map(|reason| Skipped { path: file.path.to_string(), reason }));
            reason.is_none()
        };
        runs.iter_mut().for_each(|run| run.retain(&mut fits));
        empty_directories.sort_unstable();
        empty_directories.retain(|path| {
            let reason = spend(&mut untracked, self.caps.untracked, 0);
            skipped.extend(reason.map(|reason| Skipped { path: format!("{path}/"), reason }));
            reason.is_none()
        });

        let parts: Vec<Part> = runs.into_par_iter().map(|run| self.select_run(run)).collect();
        let count =
            parts.iter().map(|part| part.entries.len()).sum::<usize>() + empty_directories.len();
        let mut sorted = (Vec::with_capacity(count), Vec::with_capacity(count));
        let as_entry = |path| ((path, Entry::Directory), 0);
        let (mut directories, mut untracked) =
            (empty_directories.into_iter().peekable(), Vec::new());
        for mut part in parts {
            for (path, entry, modified) in part.entries {
                sorted.extend(
                    std::iter::from_fn(|| directories.next_if(|it| *it < path)).map(as_entry),
                );
                sorted.0.push((path, entry));
                sorted.1.push(modified);
            }
            untracked.append(&mut part.untracked);
            skipped.append(&mut part.skipped);
        }
        sorted.extend(directories.map(as_entry));
        skipped.sort_unstable();
        let (tree, modified) = (Tree::from_sorted(sorted.0), sorted.1);
        Scan {
            tree,
            modified,
            skipped,
            untracked,
            rules,
            checkout: None,
            git_sources: None,
            exclusions: Default::default(),
        }
    }

    fn select_run(&self, run: Vec<Candidate>) -> Part {
        let mut part = Part { entries: Vec::with_capacity(run.len()), ..Part::default() };
        let mut reader = Reader::new(self.root);
        for mut file in run {
            match self.outcome(&mut reader, &mut file) {
                Ok(None) => {}
                Ok(Some(entry)) => {
                    part.untracked.extend((!file.tracked).then(|| file.path.clone()));
                    part.entries.push((file.path.clone(), entry, file.stamp.modified()));
                }
                Err(reason) => part.skipped.push(Skipped { path: file.path.to_string(), reason }),
            }
        }
        part
    }

    fn outcome(&self, reader: &mut Reader, file: &mut Candidate) -> Outcome {
        if file.known.is_none() {
            *file.known = self.written.get(file.path).filter(|it| it.stamp == file.stamp).cloned();
        }
        let (known, content) = match file.known {
            Some(known) => (known.clone(), None),
            None => match self.read(reader, file) {
                Ok(read) => read,
                Err(error) if is_absent(&error) => return Ok(None),
                Err(_) => return Err(SkipReason::Unreadable),
            },
        };
        if known.is_secret && !file.tracked && !file.let_go {
            return Err(SkipReason::Secret);
        }
        match known.entry {
            Entry::Symlink { ref target } if !file.path.may_link_to(target) => {
                Err(SkipReason::LinkLeaves)
            }
            Entry::File { hash, size, executable } => {
                content.into_iter().for_each(|content| (self.on_read)(hash, content));
                let executable = file.mode.map_or(executable, |mode| mode == IndexMode::Executable);
                Ok(Some(Entry::File { hash, size, executable }))
            }
            link => Ok(Some(link)),
        }
    }

    fn read(
        &self,
        reader: &mut Reader,
        file: &mut Candidate,
    ) -> io::Result<(Known, Option<Vec<u8>>)> {
        self.effort.fetch_add(OPEN_EFFORT + file.stamp.size(), Ordering::Relaxed);
        let link = |target: String| {
            let target = if cfg!(windows) { target.replace('\\', "/") } else { target };
            Known {
                stamp: file.stamp,
                entry: Entry::Symlink { target },
                is_secret: false,
                has_other_names: false,
            }
        };
        let (known, content) = if file.is_link {
            let target = reader.parent_of(file.path)?.0.read_link_contents(file.path.name())?;
            (link(target.to_str().ok_or(io::ErrorKind::InvalidData)?.to_owned()), None)
        } else {
            let (content, metadata) = reader.read(file.path, self.caps.together().file_bytes)?;
            if file.mode == Some(IndexMode::Link) {
                (link(String::from_utf8(content).map_err(io::Error::other)?), None)
            } else {
                let entry = Entry::file(&content, is_executable(&metadata));
                let is_secret = secrets::is_secret_content(&content);
                (
                    Known {
                        stamp: Stamp::of(&metadata),
                        entry,
                        is_secret,
                        has_other_names: has_other_names(&metadata),
                    },
                    Some(content),
                )
            }
        };
        *file.known = known.stamp.settled_by(self.started).map(|_| known.clone());
        Ok((known, content))
    }
}

/// Takes a file of `size` from what is `left` of `cap`, or says why it does not fit.
fn spend(left: &mut Cap, cap: Cap, size: u64) -> Option<SkipReason> {
    if size > cap.file_bytes {
        Some(SkipReason::TooLarge { cap: cap.file_bytes })
    } else if left.files == 0 {
        Some(SkipReason::TooMany { cap: cap.files })
    } else if size > left.total_bytes {
        Some(SkipReason::TooMuch { cap: cap.total_bytes })
    } else {
        left.files -= 1;
        left.total_bytes -= size;
        None
    }
}
