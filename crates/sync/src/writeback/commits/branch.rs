//! Gives all that a session offers as one new branch, and touches no file.

use std::collections::BTreeMap;
use std::io;

use remote_llm_git::{FileState, check_branch_name};
use remote_llm_protocol::files::{
    ChangeSet, Checkout, ContentHash, Entry, GitChanges, GitWork, IndexEntry, RefChange,
    RelativePath,
};
use remote_llm_protocol::{Failure, FailureKind, SessionId};

use super::GitRecord;
use super::admit::Imported;
use crate::tree::Tree;
use crate::writeback::content::Version;
use crate::writeback::history::Which;
use crate::writeback::{Incoming, Received, Report, WriteBack};

pub struct IncomingBranch<'a> {
    /// Names these change sets for ever.
    pub id: &'a str,
    pub session: &'a SessionId,
    /// Oldest first, and not empty.
    pub sets: &'a [&'a ChangeSet],
    pub name: &'a str,
    /// For the commit of what the agent left uncommitted.
    pub message: &'a str,
    pub uploaded: &'a Tree,
    pub unavailable: &'a [ContentHash],
    pub hold: bool,
}

impl WriteBack {
    /// The branch has the agent's commits, and then one of its other changes. After a failure
    /// nothing is recorded, so the sets can still be received in the usual way.
    pub fn receive_as_branch(&mut self, branch: &IncomingBranch<'_>) -> Result<Received, Failure> {
        let IncomingBranch { id, session, sets, name, uploaded, unavailable, hold, .. } = *branch;
        if let Some(number) = self.history.numbers(Which::ChangeSet(id))?.pop() {
            return self.report(number).map(Received::Done);
        }
        check_branch_name(name).map_err(Failure::invalid)?;
        if let Some(GitWork::Unfinished(operation)) =
            sets.iter().rev().find_map(|set| set.git.as_ref())
        {
            return Err(Failure::invalid(format!(
                "the agent has left a {operation:.30} unfinished"
            ))
            .hint("have it finish or abort that with `remote-llm jobs resume`"));
        }
        let files: BTreeMap<_, _> =
            sets.iter().flat_map(|set| set.edits()).map(|it| (it.path, it.entry)).collect();
        let mut needed = Vec::new();
        for hash in files.values().flatten().filter_map(Entry::hash) {
            needed.extend((!self.history.has(&hash)?).then_some(hash));
        }
        for set in sets {
            needed.extend(self.lacking_pieces(set.git.as_ref())?);
        }
        if needed.iter().any(|hash| unavailable.contains(hash)) {
            return Err(Failure::other("the server has lost some of the changes' content")
                .hint("without --branch, the rest is applied"));
        } else if !needed.is_empty() {
            return Ok(Received::Needs(needed));
        }

        let last = sets.last().expect("there is a change set");
        let set =
            ChangeSet { turn: last.turn.clone(), chat: last.chat.clone(), ..ChangeSet::default() };
        let incoming =
            Incoming { id, session, set: &set, uploaded, typed: false, unavailable, hold };
        let mut turn = self.record(&incoming, &[])?;
        let full_name = format!("refs/heads/{name}");
        let (mut changes, tip) = together(sets, &full_name);
        let packs: Vec<_> =
            sets.iter().flat_map(|set| &set.git).map(|it| it.pack().to_vec()).collect();
        let mut with_tip = changes.clone();
        with_tip.after.commit.clone_from(&tip);
        let (repository, mut known) =
            self.import(&with_tip, &Vec::from_iter(&packs), &mut turn)?.map_err(|why| {
                Failure::invalid(format!("cannot make the branch {name}: {why}"))
                    .hint("without --branch, the files are applied")
            })?;
        let failed = |error| self.git_failure(error);
        let is_taken = repository.resolve(&full_name).map_err(failed)?.is_some();
        if is_taken || changes.refs.iter().any(|change| change.name == full_name) {
            return Err(Failure::new(FailureKind::Conflict, format!("the branch {name} exists"))
                .hint("choose another name"));
        }
        let parent = tip.map_or_else(|| repository.head(), |tip| Ok(Some(tip))).map_err(failed)?;
        let files = files.iter().map(|(path, entry)| self.file_state(path, entry.as_ref()));
        let after = repository.commit_files(parent.as_deref(), files, branch.message, &mut known);
        changes.refs.push(RefChange {
            name: full_name,
            before: None,
            after: after.map_err(failed)?,
        });

        let record = GitRecord { changes, ..GitRecord::new(turn.number, id) };
        self.screen_commits(&mut turn, Imported { repository, known, record }, uploaded, hold)?;
        self.history.save(&turn)?;
        self.history.flush()?;
        self.carry_out_commits(&mut turn)?;
        Ok(Received::Done(Report::of(&turn)))
    }

    fn file_state(&self, path: &RelativePath, entry: Option<&Entry>) -> io::Result<FileState> {
        let state = match entry {
            None | Some(Entry::Directory) => None,
            Some(Entry::Symlink { target }) => {
                Some((IndexEntry::LINK, target.clone().into_bytes()))
            }
            Some(file @ Entry::File { executable, .. }) => {
                let content =
                    self.history.content(Some(Version::from(file))).map_err(io::Error::other)?;
                content.map(|it| (if *executable { 0o100755 } else { 0o100644 }, it.bytes))
            }
        };
        Ok((path.to_string(), state))
    }
}

/// The sets' changes to other refs than the copy's last branch, and the copy's last commit. HEAD
/// is the same on both sides, and so stays.
fn together(sets: &[&ChangeSet], branch: &str) -> (GitChanges, Option<String>) {
    let all = || sets.iter().filter_map(|set| set.git.as_ref()?.changes());
    let mut refs: BTreeMap<&String, RefChange> = BTreeMap::new();
    for change in all().flat_map(|changes| &changes.refs) {
        refs.entry(&change.name).or_insert_with(|| change.clone()).after.clone_from(&change.after);
    }
    let last = all().next_back().map(|changes| &changes.after);
    refs.retain(|name, it| {
        it.before != it.after && last.and_then(|it| it.branch.as_ref()) != Some(name)
    });
    let head = Checkout { branch: Some(branch.to_owned()), ..Checkout::default() };
    let changes = GitChanges {
        before: head.clone(),
        after: head,
        refs: refs.into_values().collect(),
        stashes: all().flat_map(|changes| changes.stashes.clone()).collect(),
        is_given_up: false,
    };
    (changes, last.map_or(&sets[0].commit, |checkout| &checkout.commit).clone())
}
