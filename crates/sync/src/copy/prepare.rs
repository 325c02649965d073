//! Brings a copy to the tree that a prompt expects.

use std::collections::{HashMap, HashSet};
use std::io;
use std::time::SystemTime;

use rayon::prelude::*;
use remote_llm_protocol::Failure;
use remote_llm_protocol::files::{
    ContentHash, Edit, Entry, Manifest, RelativePath, SyncRefusal, SyncRequest,
};

use super::journal::{Record, State};
use super::write::{WriteResult, Writer};
use super::{ProjectCopy, copy_failure};
use crate::ages::{self, Ages};
use crate::content::{ContentStore, Patience};
use crate::folder::{Folder, Reader};
use crate::scan::{Known, OWN_IGNORE_FILE};
use crate::stored::Flush;

type WriteResults<'e> = Vec<(&'e Edit, WriteResult)>;

impl ProjectCopy {
    /// Waits for content as far as `patience` allows. After a refusal the copy may hold a part of
    /// the new tree, which no change set will show.
    pub fn prepare(
        &mut self,
        request: &SyncRequest,
        patience: &Patience,
    ) -> Result<Result<(), SyncRefusal>, Failure> {
        let root = self.open_root()?;
        self.confirm(&request.confirmed)?;
        let state = self.journal()?.state();
        let known = if request.confirmed.copy == state.copy { request.confirmed.number } else { 0 };
        if known < state.last_number {
            return Ok(Err(SyncRefusal::Behind(self.offer())));
        }
        if request.caps != self.settings.caps {
            return Ok(Err(SyncRefusal::OtherCaps(self.settings.caps)));
        }
        let Some((mut edits, ages)) = self.read_manifest(request, patience)? else {
            return Ok(Err(SyncRefusal::Incomplete));
        };

        let branch = request.head.as_ref().and_then(|head| head.branch.clone());
        let has_new_terms = has_new_terms(self.journal()?.state(), request, &branch, &edits);
        if has_new_terms && self.falls_behind()? {
            return Ok(Err(SyncRefusal::Behind(self.offer())));
        }
        let edited: HashSet<_> = edits.iter().map(|edit| edit.path.clone()).collect();
        edits.extend(self.set_aside(&root)?.into_iter().filter(|it| !edited.contains(&it.path)));
        touch(&root, &ages, |path| edited.contains(path));

        for force in [false, true] {
            if has_new_terms {
                self.record(Record::RulesChanging, Flush::No)?;
            }
            if edits.is_empty() {
                break;
            }
            let Some(obstructed) = self.write(&root, &edits, &ages, force, patience)? else {
                return Ok(Err(SyncRefusal::Incomplete));
            };
            edits = obstructed;
            match edits.first() {
                None => break,
                Some(edit) if force => {
                    return Err(Failure::other(format!("cannot write {} in the copy", edit.path))
                        .hint("stop the background process that keeps changing it"));
                }
                // What the capture leaves out is ignored, and gives way.
                Some(_) if self.falls_behind()? => {
                    return Ok(Err(SyncRefusal::Behind(self.offer())));
                }
                Some(_) => {}
            }
        }
        self.refused_for_writes = false;
        if request.rules != self.journal()?.state().rules {
            self.record(Record::Rules(request.rules.clone()), Flush::No)?;
        }
        self.note_uncovered(&root)?;
        self.looked_at = Some(ages::nanoseconds(ages::file_clock()));

        self.take_head(request.head.as_ref())?;
        let pages = match &request.manifest {
            Manifest::Paged { pages, .. } => Some(pages.clone()),
            Manifest::Inline { .. } => None,
        };
        if pages.is_some() || branch != self.journal()?.state().branch {
            self.record(Record::Synced { branch, pages }, Flush::No)?;
        }
        if request.review != self.journal()?.state().review {
            self.record(Record::Review(request.review), Flush::Yes)?;
        }
        Ok(Ok(()))
    }

    /// Captures what background processes wrote, and says whether the client must deal with that
    /// first. A process that never stops writing gets one refusal, or no turn could start.
    fn falls_behind(&mut self) -> Result<bool, Failure> {
        Ok(self.capture(None)?.is_some() && !std::mem::replace(&mut self.refused_for_writes, true))
    }

    /// Gives the edits that were obstructed, or `None` if content did not arrive.
    pub(super) fn write(
        &mut self,
        root: &Folder,
        edits: &[Edit],
        ages: &Ages,
        force: bool,
        patience: &Patience,
    ) -> Result<Option<Vec<Edit>>, Failure> {
        self.record(
            Record::Writing(edits.iter().map(|edit| edit.path.clone()).collect()),
            Flush::Yes,
        )?;
        let (store, owner) = (self.store.clone(), self.settings.owner);
        let writer = Writer { root, before: &self.journal()?.state().tree, ages, owner, force };
        let was_empty = writer.before.entries().is_empty();
        let (outcomes, complete) = put_edits(&writer, &store, edits, patience)?;
        let (done, obstructed) = self.sort_out(outcomes, was_empty);
        self.record(Record::Written(done), Flush::No)?;
        Ok(complete.then_some(obstructed))
    }

    /// Gives the edits that were made, and those that were obstructed.
    pub(super) fn sort_out(
        &mut self,
        outcomes: WriteResults,
        was_empty: bool,
    ) -> (Vec<Edit>, Vec<Edit>) {
        let (mut done, mut obstructed, now) = (Vec::new(), Vec::new(), SystemTime::now());
        for (edit, outcome) in outcomes {
            let WriteResult::Done(stamp) = outcome else {
                obstructed.push(edit.clone());
                continue;
            };
            // Nothing has run in a new copy, so no write can have come within a tick of ours.
            let stamp = stamp.filter(|_| was_empty).and_then(|stamp| stamp.settled_by(now));
            if let (Some(stamp), Some(entry)) = (stamp, edit.entry.clone()) {
                self.written.insert(
                    edit.path.clone(),
                    Known { stamp, entry, is_secret: false, has_other_names: false },
                );
            }
            done.push(edit.clone());
        }
        (done, obstructed)
    }
}

/// Also says whether all content has arrived.
pub(super) fn put_edits<'e>(
    writer: &Writer,
    store: &ContentStore,
    edits: &'e [Edit],
    patience: &Patience,
) -> Result<(WriteResults<'e>, bool), Failure> {
    let (mut outcomes, mut links): (WriteResults, Vec<(&Edit, &[u8])>) = Default::default();
    let mut files: HashMap<ContentHash, Vec<&Edit>> = HashMap::with_capacity(edits.len());
    let mut directories = Vec::new();
    for edit in edits {
        match &edit.entry {
            Some(Entry::Directory) => directories.push(edit),
            None => outcomes.push((edit, writer.remove(&edit.path).map_err(cannot(edit))?)),
            Some(Entry::Symlink { .. }) => links.push((edit, &[])),
            Some(Entry::File { hash, .. }) => files.entry(*hash).or_default().push(edit),
        }
    }
    for edit in directories {
        outcomes.push((edit, writer.put_directory(&edit.path).map_err(cannot(edit))?));
    }
    outcomes.extend(put_all(writer, links)?);
    let complete = store.receive(files.keys().copied().collect(), patience, |contents| {
        let batch = contents
            .into_iter()
            .flat_map(|(hash, content)| files[&hash].iter().map(move |edit| (*edit, content)));
        outcomes.extend(put_all(writer, batch.collect())?);
        Ok(())
    })?;
    Ok((outcomes, complete))
}

/// Whether what has been written in the copy so far would be judged otherwise after this request:
/// under other ignore rules, for another branch, or without the review that it is due.
fn has_new_terms(
    state: &State,
    request: &SyncRequest,
    branch: &Option<String>,
    edits: &[Edit],
) -> bool {
    let holds_rules = |edit: &Edit| [".gitignore", OWN_IGNORE_FILE].contains(&edit.path.name());
    !state.tree.entries().is_empty()
        && (state.rules != request.rules
            || state.branch != *branch
            || state.review && !request.review
            || edits.iter().any(holds_rules))
}

/// Gives the files that are not written their new times. One that has gone needs none.
fn touch(root: &Folder, ages: &Ages, is_written: impl Fn(&RelativePath) -> bool) {
    let mut paths: Vec<_> = ages.paths().filter(|path| !is_written(path)).collect();
    paths.sort_unstable();
    let mut reader = Reader::new(root);
    for path in paths {
        if let (Ok(parent), Some(time)) = (reader.parent_of(path), ages.time_of(path.as_str())) {
            parent.set_modified(path.name(), time).ok();
        }
    }
}

/// Writes each directory's files on one thread, as the kernel lets only one create there at a time.
fn put_all<'e>(
    writer: &Writer,
    mut batch: Vec<(&'e Edit, &[u8])>,
) -> Result<WriteResults<'e>, Failure> {
    batch.sort_by_key(|(edit, _)| edit.path.split().0);
    let directories = batch.chunk_by(|left, right| left.0.path.split().0 == right.0.path.split().0);
    let directories: Vec<_> = directories.collect();
    let written = directories.into_par_iter().with_max_len(1).map(|files| {
        let parent = writer.directory(files[0].0.path.split().0).map_err(cannot(files[0].0))?;
        let put = |&(edit, content): &(&'e Edit, &[u8])| {
            if edit.entry.as_ref().map(Entry::size) != Some(content.len() as u64) {
                return Err(Failure::invalid(format!("{} is not of the size stated", edit.path)));
            }
            let Some(parent) = &parent else { return Ok((edit, WriteResult::Obstructed)) };
            Ok((edit, writer.put(parent, edit, content).map_err(cannot(edit))?))
        };
        files.iter().map(put).collect::<Result<WriteResults, Failure>>()
    });
    Ok(written.collect::<Result<Vec<_>, _>>()?.into_iter().flatten().collect())
}

fn cannot(edit: &Edit) -> impl Fn(io::Error) -> Failure {
    move |error| copy_failure(&format!("write {}", edit.path), &error)
}
