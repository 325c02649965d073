//! The user's word on a turn, a file or a hunk.

use std::collections::BTreeSet;

use remote_llm_protocol::Failure;
use remote_llm_protocol::files::RelativePath;

use super::guards::Circumstances;
use super::plan::Listings;
use super::reconcile::Verdict;
use super::record::{Intent, Status, TurnRecord};
use super::{Reason, Report, Resolution, WriteBack};

/// A part of one turn.
#[derive(Clone, Debug)]
pub struct Selection {
    pub turn: u32,
    /// Files, never directories: `a` may be a deleted file beside a new `a/b`. Empty means all.
    pub paths: BTreeSet<RelativePath>,
    /// Places in each file's list of hunks, from 0. Empty means all.
    pub hunks: Vec<usize>,
}

impl Selection {
    pub fn whole(turn: u32) -> Self {
        Self { turn, paths: BTreeSet::new(), hunks: Vec::new() }
    }

    /// Only a whole turn includes its commits.
    pub fn is_whole(&self) -> bool {
        self.paths.is_empty() && self.hunks.is_empty()
    }

    pub fn includes(&self, path: &RelativePath) -> bool {
        self.paths.is_empty() || self.paths.contains(path)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Decision {
    /// Applies what waits. This is the word that a held change waits for. With
    /// [`Resolution::Mine`], hunks and files that are not in conflict are dropped.
    Accept(Resolution),
    /// Drops what waits, and so keeps the local version.
    Reject,
    /// Applies what was undone or rejected.
    Redo(Resolution),
    /// Reverts what is applied and drops what waits. Without `consent`, a file is left if a turn
    /// that made the same change would be held. `markers` is for lines that were edited since.
    Undo { consent: bool, markers: bool },
}

impl Decision {
    fn next(self, status: Status) -> Status {
        match (self, status) {
            (Self::Accept(_), Status::Waiting) => Status::Applied,
            (Self::Redo(_), Status::Undone | Status::Rejected) => Status::Applied,
            (Self::Reject | Self::Undo { .. }, Status::Waiting) => Status::Rejected,
            (Self::Undo { .. }, Status::Applied) => Status::Undone,
            _ => status,
        }
    }

    fn resolution(self) -> Resolution {
        match self {
            Self::Accept(resolution) | Self::Redo(resolution) => resolution,
            Self::Undo { markers: true, .. } => Resolution::Markers,
            Self::Undo { .. } | Self::Reject => Resolution::Report,
        }
    }
}

impl WriteBack {
    /// Reports the files that the decision bears on. One with a reason did not follow it.
    pub fn decide(&mut self, selection: &Selection, decision: Decision) -> Result<Report, Failure> {
        let Draft { mut turn, concerned, with_commits, intents } =
            self.draft(selection, decision)?;
        self.apply_settling(&mut turn, intents, decision.resolution())?;
        self.carry_out_commits(&mut turn)?;
        Ok(report(&turn, &concerned, with_commits))
    }

    /// Changes nothing. The files that would not follow the decision have their reasons.
    pub fn preview(&self, selection: &Selection, decision: Decision) -> Result<Report, Failure> {
        let Draft { mut turn, concerned, with_commits, intents } =
            self.draft(selection, decision)?;
        let mut listings = Listings::new();
        for Intent { file, statuses, .. } in intents {
            let file = &mut turn.files[file];
            let plan = self.plan(file, &statuses, decision.resolution(), &mut listings)?;
            if let Verdict::Wait(reason) = plan.verdict {
                file.reason = Some(reason);
            }
        }
        Ok(report(&turn, &concerned, with_commits))
    }

    fn draft(&self, selection: &Selection, decision: Decision) -> Result<Draft, Failure> {
        if decision.resolution() == Resolution::Theirs && !selection.hunks.is_empty() {
            return Err(Failure::invalid(
                "the agent's side is taken for all conflicts of a file, not for a hunk",
            )
            .hint("with markers you can choose line by line"));
        }
        let mut turn = self.history.turn(selection.turn)?;
        let mut concerned = Vec::new();
        let mut intents = Vec::new();
        for (index, file) in turn.files.iter_mut().enumerate() {
            if !selection.includes(&file.path) || file.before == file.after {
                continue;
            }
            if let Some(hunk) = selection.hunks.iter().find(|hunk| **hunk >= file.hunks.len()) {
                return Err(Failure::invalid(format!("{} has no hunk {}", file.path, hunk + 1))
                    .hint("`remote-llm diff` numbers the hunks"));
            }
            // What is held must not be applied by a word that sounds like a no.
            let is_conflict = file.reason.as_ref().is_some_and(Reason::is_conflict);
            let is_no = decision == Decision::Accept(Resolution::Mine)
                && !(is_conflict && selection.hunks.is_empty());
            let decision = if is_no { Decision::Reject } else { decision };
            let chosen = |hunk| selection.hunks.is_empty() || selection.hunks.contains(&hunk);
            let next = |(hunk, status): (usize, &Status)| {
                if chosen(hunk) { decision.next(*status) } else { *status }
            };
            let mut statuses: Vec<Status> = file.statuses.iter().enumerate().map(next).collect();
            if statuses == file.statuses {
                continue;
            }
            concerned.push(index);
            // The version that is overruled can go on record only once no hunk is undecided.
            if decision == Decision::Redo(Resolution::Theirs) {
                statuses.fill(Status::Applied);
            }
            let applied = |status: &Status| *status == Status::Applied;
            if statuses.iter().map(applied).eq(file.statuses.iter().map(applied)) {
                file.reason.take_if(|_| !statuses.contains(&Status::Waiting));
                file.statuses = statuses;
            } else {
                intents.push(Intent { file: index, statuses, step: None });
            }
        }
        let consent = !matches!(decision, Decision::Undo { consent: false, .. });
        let circumstances = Circumstances { consent, project_files: turn.project_files };
        let mut intents = self.screen(&mut turn, intents, &circumstances)?;
        match decision {
            Decision::Undo { .. } => {
                // What lacks only consent stays the target of the next undo, which may give it.
                let mut reasons =
                    concerned.iter().filter_map(|file| turn.files[*file].reason.as_ref());
                turn.undone |= selection.is_whole()
                    && (consent || !reasons.any(|reason| reason.needs_consent()));
            }
            _ if intents.is_empty() => {}
            _ => (turn.undone, turn.branch) = (false, self.branch()),
        }
        let with_commits =
            selection.is_whole() && self.draft_commits(&mut turn, decision, &mut intents);
        Ok(Draft { turn, concerned, with_commits, intents })
    }
}

/// A decision before any file is touched or the turn is saved.
struct Draft {
    turn: TurnRecord,
    /// Places in the turn's files.
    concerned: Vec<usize>,
    with_commits: bool,
    intents: Vec<Intent>,
}

fn report(turn: &TurnRecord, files: &[usize], with_commits: bool) -> Report {
    Report::of_files(turn, files.iter().map(|file| &turn.files[*file]), with_commits)
}
