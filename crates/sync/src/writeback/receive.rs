//! Takes in a change set that the server offers.

use std::collections::{HashMap, HashSet};

use jiff::Timestamp;
use remote_llm_protocol::files::{Change, ChangeSet, ContentHash, Entry, RelativePath};
use remote_llm_protocol::{Failure, SessionId};

use super::content::{Kind, Version};
use super::guards::Circumstances;
use super::history::Which;
use super::record::{FileRecord, Intent, Status, TurnRecord};
use super::{Reason, Report, Resolution, WriteBack};
use crate::ages::Ages;
use crate::tree::Tree;

/// How many of a session's turns may have come since its last upload.
pub(super) const TURNS_BETWEEN_UPLOADS: usize = 16;

pub struct Incoming<'a> {
    /// Names this change set for ever. One that was received before is only reported again.
    pub id: &'a str,
    pub session: &'a SessionId,
    pub set: &'a ChangeSet,
    /// The last manifest that the session was sent.
    pub uploaded: &'a Tree,
    /// It comes from a command that the user typed, and so may throw away their work.
    pub typed: bool,
    /// What was needed but the server no longer has.
    pub unavailable: &'a [ContentHash],
    /// Applies nothing, for a review.
    pub hold: bool,
}

#[derive(Debug)]
#[expect(clippy::large_enum_variant, reason = "one is made for a turn, and matched at once")]
pub enum Received {
    /// Each change is durably applied or waiting, so the set can be confirmed.
    Done(Report),
    /// Nothing was done. Pass these to [`WriteBack::add_contents`] and try again.
    Needs(Vec<ContentHash>),
}

impl WriteBack {
    pub fn receive(&mut self, incoming: &Incoming<'_>) -> Result<Received, Failure> {
        if let Some(number) = self.history.numbers(Which::ChangeSet(incoming.id))?.pop() {
            return self.report(number).map(Received::Done);
        }
        let changes = Change::to_show(&incoming.set.changes);
        let mut needed = self.gather_contents(&changes)?;
        needed.extend(self.lacking_pieces(incoming.set.git.as_ref())?);
        let unavailable: HashSet<_> = incoming.unavailable.iter().collect();
        needed.retain(|hash| !unavailable.contains(hash));
        if !needed.is_empty() {
            self.history.commit()?;
            return Ok(Received::Needs(needed));
        }
        let mut turn = self.record(incoming, &changes)?;
        let intent = |(index, file): (usize, &FileRecord)| Intent {
            file: index,
            statuses: vec![Status::Applied; file.hunks.len()],
            step: None,
        };
        let files = turn.files.iter().enumerate();
        let intents =
            files.filter(|(_, file)| file.status() == Status::Waiting).map(intent).collect();
        let circumstances =
            Circumstances { consent: false, project_files: incoming.uploaded.entries().len() };
        let mut intents = self.screen(&mut turn, intents, &circumstances)?;
        let commits = self.admit_commits(&mut turn, incoming)?;
        let discarded = match incoming.typed {
            true => HashSet::new(),
            false => self.discarded_work(&turn, incoming.uploaded, &commits)?,
        };
        let moved_away: HashMap<_, _> =
            incoming.set.moved_away.iter().map(|it| (&it.from, &it.to)).collect();
        intents.retain(|intent| {
            let file = &mut turn.files[intent.file];
            file.reason = (moved_away.get(&file.path).map(|to| Reason::MovedAway((*to).clone())))
                .or(discarded.contains(&intent.file).then_some(Reason::DiscardsWork))
                .or(commits.holds_files.then_some(Reason::WithCommits))
                .or(incoming.hold.then_some(Reason::Review));
            file.reason.is_none()
        });
        self.apply(&mut turn, intents, Resolution::Report)?;
        self.repeat_touches(&turn, incoming);
        self.carry_out_commits(&mut turn)?;
        self.collect_garbage(turn.at)?;
        Ok(Received::Done(Report::of(&turn)))
    }

    /// Gives the files that were only touched in the copy their places among those that were
    /// written, so that what was rebuilt there to the same content is not stale here.
    fn repeat_touches(&self, turn: &TurnRecord, incoming: &Incoming<'_>) {
        let files: HashMap<_, _> = turn.files.iter().map(|file| (&file.path, file)).collect();
        let is_as_in_the_copy =
            |file: &FileRecord| file.status() == Status::Applied && !file.merged;
        let mut paths = incoming.set.ages.iter().flatten();
        if !turn.files.iter().all(is_as_in_the_copy) || paths.all(|path| files.contains_key(path)) {
            return;
        }
        let ages = Ages::of_groups(incoming.set.ages.clone());
        for path in ages.paths() {
            if (files.contains_key(path) || incoming.uploaded.has_file_or_link(path.as_str()))
                && let Some(time) = ages.time_of(path.as_str())
            {
                let _ = self.disk.set_modified(path.as_str(), time);
            }
        }
    }

    /// Keeps what is at hand of both versions of each change, and names the rest.
    fn gather_contents(&mut self, changes: &[Change]) -> Result<Vec<ContentHash>, Failure> {
        let mut lacking = Vec::new();
        for change in changes {
            for entry in change.before.iter().chain(&change.after) {
                let hash = Version::from(entry).hash;
                if let Entry::Symlink { target } = entry {
                    self.history.keep(target.as_bytes())?;
                } else if *entry == Entry::Directory {
                    self.history.keep(b"")?;
                } else if !self.history.has(&hash)? {
                    let local = self.disk.read(change.path.as_str()).ok();
                    match local.as_ref().and_then(|local| local.content()) {
                        Some(local) if local.version().hash == hash => {
                            self.history.keep(&local.bytes)?;
                        }
                        _ => lacking.push(hash),
                    }
                }
            }
        }
        // A file that was moved is found under its old name, which may come later.
        let mut needed = Vec::new();
        let mut seen = HashSet::new();
        for hash in lacking {
            if seen.insert(hash) && !self.history.has(&hash)? {
                needed.push(hash);
            }
        }
        Ok(needed)
    }

    pub(super) fn record(
        &mut self,
        incoming: &Incoming<'_>,
        changes: &[Change],
    ) -> Result<TurnRecord, Failure> {
        let set = incoming.set;
        let is_uploaded = |path: &RelativePath| incoming.uploaded.has_file_or_link(path.as_str());
        let is_directory =
            |change: &&Change| [&change.before, &change.after].contains(&&Some(Entry::Directory));
        let groups = set.ages.iter().zip(0..);
        let ranks: HashMap<_, u32> =
            groups.flat_map(|(paths, rank)| paths.iter().map(move |path| (path, rank))).collect();
        let mut turn = TurnRecord {
            number: self.history.numbers(Which::All)?.last().map_or(1, |last| last + 1),
            change_set: incoming.id.to_owned(),
            session: incoming.session.clone(),
            id: set.turn.clone(),
            chat: set.chat.clone(),
            typed: incoming.typed,
            at: Timestamp::now(),
            branch: set.branch.clone(),
            project_files: incoming.uploaded.entries().len(),
            bytes: 0,
            undone: false,
            files: Vec::new(),
            empty_directories: set
                .changes
                .iter()
                .filter(is_directory)
                .map(|it| it.path.clone())
                .collect(),
            git: None,
            journal: None,
        };
        let unknown = |change: &Change| change.before.is_some() && !is_uploaded(&change.path);
        let written = match changes.iter().any(unknown) {
            true => self.written_for(incoming.session)?,
            false => HashSet::new(),
        };
        for change @ Change { path, before, after } in changes {
            let (mut before, mut after) =
                (before.as_ref().map(Version::from), after.as_ref().map(Version::from));
            let lost = self.is_lost(after)?;
            if lost {
                (before, after) = (None, None);
            } else if self.is_lost(before)? {
                // From an empty base, whatever differs between the two sides is a conflict.
                before = Some(Version { kind: Kind::File, hash: self.history.keep(b"")? });
            }
            let (old, new) = (self.history.content(before)?, self.history.content(after)?);
            let mut file = FileRecord {
                before,
                after,
                rank: ranks.get(path).copied().unwrap_or_default(),
                uploaded: is_uploaded(path)
                    || before.is_some_and(|before| written.contains(&(path.clone(), before.hash))),
                reason: lost.then(|| Reason::Forbidden("the server has lost its content".into())),
                ..FileRecord::of(change)
            };
            file.divide(
                old.as_ref(),
                new.as_ref(),
                if lost { Status::Rejected } else { Status::Waiting },
            );
            turn.bytes +=
                old.iter().chain(&new).map(|content| content.bytes.len() as u64).sum::<u64>();
            turn.project_files =
                (turn.project_files + new.iter().len()).saturating_sub(old.iter().len());
            turn.files.push(file);
        }
        Ok(turn)
    }

    fn is_lost(&self, version: Option<Version>) -> Result<bool, Failure> {
        version.map_or(Ok(false), |version| Ok(!self.history.has(&version.hash)?))
    }

    /// What the session's last turns wrote here. The server has these without an upload.
    pub(super) fn written_for(
        &self,
        session: &SessionId,
    ) -> Result<HashSet<(RelativePath, ContentHash)>, Failure> {
        let numbers = self.history.numbers(Which::Session(session))?;
        let mut written = HashSet::new();
        for number in numbers.into_iter().rev().take(TURNS_BETWEEN_UPLOADS) {
            let files = self.history.turn(number)?.files.into_iter();
            let ours = files.filter(|file| file.status() == Status::Applied && !file.merged);
            written.extend(ours.filter_map(|file| Some((file.path, file.after?.hash))));
        }
        Ok(written)
    }
}
