//! Turns what has happened in a copy into a change set.

use std::collections::HashSet;
use std::fs::File;
use std::io::Read;

use remote_llm_protocol::files::{Change, ChangeSet, ChangeSummary, Edit, Entry, RelativePath};
use remote_llm_protocol::files::{ContentHash, GitChanges, GitWork, SkipReason, Skipped};
use remote_llm_protocol::{ChatId, Failure, TurnId};

use super::differences::Differences;
use super::journal::Record;
use super::{ProjectCopy, copy_failure, moves};
use crate::ages;
use crate::content::Packing;
use crate::folder::{Folder, Reader, is_executable};
use crate::scan::{Allowance, Scan};
use crate::stored::Flush;

/// A set's content comes with its offer up to this packed size.
const MOST_INLINE_BYTES: usize = 256 << 10;
/// A set names this many withheld paths at most. The rest are named by later ones.
const MOST_WITHHELD: usize = 100;
/// More files than this are not touched to tell a build tool something.
const MOST_TOUCHED: usize = 1000;
/// The header of a git pack: its signature, its version and a count of 0.
const PACK_WITHOUT_OBJECTS: &[u8] = b"PACK\0\0\0\x02\0\0\0\0";

/// What git, in a sandbox, has said of the copy's repository.
pub enum CapturedGit {
    Changed { changes: Box<GitChanges>, pack: File },
    Stays(String),
    Unfinished(String),
}

impl ProjectCopy {
    /// Offers what has changed, durably. A copy that was never synced, or is lost, offers nothing.
    pub fn capture(
        &mut self,
        turn: Option<(&ChatId, &TurnId)>,
    ) -> Result<Option<ChangeSummary>, Failure> {
        self.capture_with(turn, None)
    }

    /// The same, in one change set with the work in the repository.
    pub fn capture_with(
        &mut self,
        turn: Option<(&ChatId, &TurnId)>,
        git: Option<CapturedGit>,
    ) -> Result<Option<ChangeSummary>, Failure> {
        let Some(root) = self.open_if_synced()? else { return Ok(None) };
        self.note_uncovered(&root)?;
        self.forget_unfinished();
        let since = self.looked_at.replace(ages::nanoseconds(ages::file_clock()));
        let Differences { edits, diverged, scan } = self.differences(&root)?;
        if diverged != self.journal()?.state().diverged {
            self.record(Record::Diverged(diverged), Flush::No)?;
        }
        let (store, cap) = (self.store.clone(), self.settings.caps.together());
        let mut packing = Packing::new(&store, crate::chunk::USUAL_LEVEL);
        let changes = self.store_changes(&root, edits, &mut packing)?;
        let git = git.map(|git| store_git(git, &mut packing)).transpose()?;
        let chunk = packing.finish()?;

        let commit = self.head().and_then(|head| head.commit.clone());
        let state = self.journal()?.state();
        let is_news = |skipped: &&Skipped| {
            !matches!(skipped.reason, SkipReason::Ignored | SkipReason::Excluded)
                && !state.withheld.contains(skipped)
        };
        let withheld: Vec<_> =
            scan.skipped.iter().filter(is_news).take(MOST_WITHHELD).cloned().collect();
        if changes.is_empty() && withheld.is_empty() && git.is_none() {
            return Ok(None);
        }
        let allowance = Allowance::beside(cap, []);
        let search =
            moves::Search { root: &root, store: &store, allowance, since: since.unwrap_or(0) };
        let set = ChangeSet {
            number: state.last_number + 1,
            turn: turn.map(|(_, turn)| turn.clone()),
            chat: turn.map(|(chat, _)| chat.clone()),
            branch: state.branch.clone(),
            review: state.review,
            moved_away: search.run(&changes, &scan.skipped),
            ages: ages_of(&changes, &scan, since.unwrap_or(i64::MAX)),
            changes,
            withheld,
            commit,
            git,
        };
        let summary = Some(set.summary()).filter(|summary| summary.files > 0 || summary.git);
        self.record(Record::Captured(set), Flush::Yes)?;
        self.newest_chunk = chunk.filter(|chunk| chunk.len() <= MOST_INLINE_BYTES);
        Ok(summary)
    }

    /// After an upload has changed the rules, whatever is new to the scan was ignored before. It
    /// is no edit, and stays in the copy for as long as it does not change.
    pub(super) fn note_uncovered(&mut self, root: &Folder) -> Result<(), Failure> {
        if !self.journal()?.state().rules_are_changing {
            return Ok(());
        }
        let scan = self.differences(root)?.scan;
        let known = &self.journal()?.state().tree;
        let new = scan.tree.entries().iter().filter(|(path, _)| known.get(path.as_str()).is_none());
        let uncovered = new.cloned().collect();
        self.record(Record::Uncovered(uncovered), Flush::Yes)
    }

    pub(super) fn store_changes(
        &mut self,
        root: &Folder,
        edits: Vec<Edit>,
        packing: &mut Packing,
    ) -> Result<Vec<Change>, Failure> {
        let most_bytes = self.settings.caps.together().file_bytes;
        let tree = &self.journal()?.state().tree;
        let mut packed = HashSet::new();
        let (mut reader, mut changes) = (Reader::new(root), Vec::new());
        for Edit { path, mut entry } in edits {
            if let Some(Entry::File { .. }) = entry {
                // A process may still be writing, so the set holds what is read here. A file that
                // cannot be read now is left to the next capture.
                let Ok((content, metadata)) = reader.read(&path, most_bytes) else { continue };
                let read = entry.insert(Entry::file(&content, is_executable(&metadata)));
                if let Some(hash) = read.hash().filter(|hash| packed.insert(*hash)) {
                    packing.add(hash, &content)?;
                }
            }
            let before = tree.get(path.as_str()).cloned();
            changes.extend((before != entry).then_some(Change { path, before, after: entry }));
        }
        Ok(changes)
    }
}

fn store_git(git: CapturedGit, packing: &mut Packing) -> Result<GitWork, Failure> {
    let (changes, mut file) = match git {
        CapturedGit::Changed { changes, pack } => (changes, pack),
        CapturedGit::Stays(why) => return Ok(GitWork::Stays(why)),
        CapturedGit::Unfinished(operation) => return Ok(GitWork::Unfinished(operation)),
    };
    let mut pack = Vec::new();
    loop {
        let mut piece = Vec::new();
        let read = (&mut file).take(GitWork::PIECE_BYTES as u64).read_to_end(&mut piece);
        read.map_err(|error| copy_failure("read the commits", &error))?;
        if piece.is_empty() || pack.is_empty() && piece.starts_with(PACK_WITHOUT_OBJECTS) {
            return Ok(GitWork::Changed { changes, pack });
        }
        let hash = ContentHash::of(&piece);
        packing.add(hash, &piece)?;
        pack.push(hash);
    }
}

/// Groups the files that were written, and those that were touched after `since`.
fn ages_of(changes: &[Change], scan: &Scan, since: i64) -> Vec<Vec<RelativePath>> {
    let is_changed = |path| changes.binary_search_by(|change| change.path.cmp(path)).is_ok();
    let written = changes.iter().filter(|it| it.after.as_ref().and_then(Entry::hash).is_some());
    let written = written.filter_map(|it| Some((&it.path, scan.modified_at(it.path.as_str())?)));
    let files = scan.tree.entries().iter().map(|(path, _)| path).zip(scan.modified.iter().copied());
    let mut touched: Vec<_> =
        files.filter(|(path, time)| *time > since && !is_changed(path)).collect();
    if touched.len() > MOST_TOUCHED {
        touched.clear();
    }
    let groups = ages::groups(written.chain(touched).map(|(path, time)| (path.clone(), time)));
    if groups.len() > 1 { groups } else { Vec::new() }
}
