//! Changes local files so that a kill at any point loses nothing and the next run completes it.
//!
//! A pass makes its steps and both versions of each file durable in the history, writes the new
//! files under temporary names, flushes them together, and then checks and replaces each path.

use std::collections::BTreeSet;

use remote_llm_protocol::{Failure, random_hex};

use super::content::{Content, Version};
use super::plan::{Listings, Plan};
use super::reconcile::{Local, Resolution, Verdict};
use super::record::{Intent, Journal, Status, Step, TurnRecord};
use super::swap::Swap;
use super::{Reason, WriteBack, disk};
use crate::ages::Ages;

/// How often a file that changes between the plan and the write is planned.
const ATTEMPTS: usize = 3;

impl WriteBack {
    /// Carries out what it can and saves the turn. Each file that it leaves gets a reason.
    pub(super) fn apply(
        &mut self,
        turn: &mut TurnRecord,
        mut intents: Vec<Intent>,
        mut resolution: Resolution,
    ) -> Result<(), Failure> {
        for _ in 0..ATTEMPTS {
            // Deletions are made before the rest is even planned. They clear the way when a file
            // becomes a directory or the reverse, and when a name changes only in case.
            let (deletions, writes): (Vec<_>, Vec<_>) = intents.into_iter().partition(|intent| {
                turn.files[intent.file].end_with(&intent.statuses) == Some(None)
            });
            let (mut changed, writes) = self.pass(turn, deletions, writes, resolution)?;
            (intents, changed) = self.pass(turn, writes, changed, resolution)?;
            intents.append(&mut changed);
            // The user's choice was about the file as it was then.
            resolution = Resolution::Report;
        }
        for intent in intents {
            turn.files[intent.file].reason = Some(Reason::Restless);
        }
        self.name_new_places(turn)?;
        self.history.save(turn)?;
        self.history.flush()
    }

    /// Deals with `now`, and only journals `later`. Gives back those of `now` whose files changed
    /// meanwhile, and `later`.
    fn pass(
        &mut self,
        turn: &mut TurnRecord,
        now: Vec<Intent>,
        mut later: Vec<Intent>,
        resolution: Resolution,
    ) -> Result<(Vec<Intent>, Vec<Intent>), Failure> {
        let mut intents = self.plan_steps(turn, now, resolution)?;
        let planned = intents.len();
        if planned == 0 {
            return Ok((intents, later));
        }
        intents.append(&mut later);
        turn.journal = Some(Journal { token: random_hex::<4>(), branch: self.branch(), intents });
        self.history.save(turn)?;
        self.history.flush()?;
        let Journal { token, mut intents, .. } = turn.journal.take().expect("it was just set");
        let later = intents.split_off(planned);
        let staged = self.stage(turn, &token, intents)?;
        Ok((self.replace(turn, &token, staged)?, later))
    }

    /// Gives back the intents that need a step, each with it. The others are done with.
    fn plan_steps(
        &mut self,
        turn: &mut TurnRecord,
        intents: Vec<Intent>,
        resolution: Resolution,
    ) -> Result<Vec<Intent>, Failure> {
        let mut listings = Listings::new();
        let mut planned = Vec::new();
        for intent in intents {
            let file = &mut turn.files[intent.file];
            if file.is_directory() {
                self.change_directory(file, intent.statuses);
                self.restore_directory(&turn.empty_directories, disk::split(file.path.as_str()).0);
                continue;
            }
            let Plan { local, verdict } =
                self.plan(file, &intent.statuses, resolution, &mut listings)?;
            match verdict {
                Verdict::Wait(reason) => file.reason = Some(reason),
                Verdict::Keep => {
                    // With a step, a killed run made the change and the user edited on from there.
                    // Without, the change is the user's own, and undo must leave it.
                    let found = self.keep(local.content())?;
                    let step = intent.step.unwrap_or(Step { found, target: found });
                    self.settle(file, intent.statuses, step)?;
                }
                Verdict::Become(target) => {
                    if let Local::Present { mode, .. } = local {
                        file.mode = mode.or(file.mode);
                    }
                    let (found, target) =
                        (self.keep(local.content())?, self.keep(target.as_ref())?);
                    planned.push(Intent { step: Some(Step { found, target }), ..intent });
                }
            }
        }
        Ok(planned)
    }

    /// Writes the new files beside their paths. Gives back the intents for which that worked.
    fn stage(
        &self,
        turn: &mut TurnRecord,
        token: &str,
        intents: Vec<Intent>,
    ) -> Result<Vec<Intent>, Failure> {
        let mut staged = Vec::new();
        let mut temporaries = Vec::new();
        let ages = ages_of(turn, &intents);
        for intent in intents {
            let file = &mut turn.files[intent.file];
            let step = intent.step.expect("a planned intent has a step");
            if let Some(content) = self.history.content(step.target)? {
                let Swap { temporary, .. } =
                    Swap::new(file.path.as_str(), token, intent.file, step);
                if let Err(error) = self.disk.create(&temporary, &content, file.mode) {
                    let _ = self.disk.remove(&temporary);
                    file.reason = Some(error.into());
                    continue;
                }
                // Where times cannot be set, the files keep those of their writing.
                if let Some(time) = ages.time_of(file.path.as_str()) {
                    let _ = self.disk.set_modified(&temporary, time);
                }
                temporaries.push(temporary);
            }
            staged.push(intent);
        }
        self.flush(temporaries.iter().map(String::as_str))?;
        Ok(staged)
    }

    /// Gives back the intents whose files are no longer as they were found.
    fn replace(
        &self,
        turn: &mut TurnRecord,
        token: &str,
        staged: Vec<Intent>,
    ) -> Result<Vec<Intent>, Failure> {
        let touched: Vec<usize> = staged.iter().map(|intent| intent.file).collect();
        let mut changed = Vec::new();
        for intent in staged {
            let file = &mut turn.files[intent.file];
            let step = intent.step.expect("a staged intent has a step");
            match self.swap(&Swap::new(file.path.as_str(), token, intent.file, step)) {
                Ok(true) => {
                    if step.target.is_none() {
                        self.restore_directory(&turn.empty_directories, file.path.as_str());
                    }
                    self.settle(file, intent.statuses, step)?;
                }
                Ok(false) => changed.push(Intent { step: None, ..intent }),
                Err(reason) => file.reason = Some(reason),
            }
        }
        self.flush_directories(turn, &touched)?;
        Ok(changed)
    }

    fn keep(&mut self, content: Option<&Content>) -> Result<Option<Version>, Failure> {
        let Some(Content { kind, bytes }) = content else { return Ok(None) };
        Ok(Some(Version { kind: *kind, hash: self.history.keep(bytes)? }))
    }

    pub(super) fn flush_directories(
        &self,
        turn: &TurnRecord,
        files: &[usize],
    ) -> Result<(), Failure> {
        self.flush(files.iter().flat_map(|file| disk::parents(turn.files[*file].path.as_str())))
    }

    fn flush<'a>(&self, paths: impl Iterator<Item = &'a str>) -> Result<(), Failure> {
        let paths = Vec::from_iter(paths.collect::<BTreeSet<_>>());
        self.disk.flush(&paths).map_err(|error| {
            Failure::because(format!("cannot write to {}", self.root.display()), &error)
                .hint("make room on its disk; the next command completes the changes")
        })
    }
}

/// The files keep the order that they had in the copy, and an undo makes them of one age. A file
/// that is merged is the newest, since nothing has been built from what it now holds.
fn ages_of(turn: &TurnRecord, intents: &[Intent]) -> Ages {
    let newest = turn.files.iter().map(|file| file.rank).max().unwrap_or_default();
    Ages::new(intents.iter().map(|intent| {
        let file = &turn.files[intent.file];
        let hash = |version: Option<Version>| version.map(|version| version.hash);
        let target = intent.step.and_then(|step| step.target);
        let rank = match file.end_with(&intent.statuses) {
            end if end.map(hash) != Some(hash(target)) => newest + 1,
            _ if intent.statuses.contains(&Status::Applied) => file.rank,
            _ => 0,
        };
        (file.path.clone(), rank)
    }))
}
