//! Undoes several turns as one step, and takes that step back.
//!
//! How each turn stood is stored first, so that taking it back applies nothing that the user had
//! rejected or undone before.

use std::collections::HashSet;
use std::path::PathBuf;

use remote_llm_protocol::{ChatId, Failure, TurnId};
use serde::{Deserialize, Serialize};

use super::guards::Circumstances;
use super::history::Which;
use super::record::{Intent, Status, TurnRecord};
use super::{Decision, Reason, Report, Resolution, Selection, WriteBack};
use crate::stored;

/// A chat's last rewind. It is stored as JSON, like the turns that it describes.
#[derive(Serialize, Deserialize)]
struct Rewind {
    /// The project's newest turn at that time.
    newest: Option<u32>,
    /// Oldest first.
    turns: Vec<Standing>,
    /// The turns that were applied in their place.
    replacements: Vec<u32>,
}

#[derive(Serialize, Deserialize)]
struct Standing {
    number: u32,
    undone: bool,
    files: Vec<(Vec<Status>, Option<Reason>)>,
    commits: Option<(Status, Option<Reason>)>,
}

/// What the undoing of a rewind has done.
#[derive(Default)]
pub struct Restored {
    /// The turns that stood in for those that were rewound.
    pub undone: Vec<Report>,
    pub applied: Vec<Report>,
}

impl WriteBack {
    /// The turns whose change sets are kept here, with their numbers. Oldest first.
    pub fn kept_turns(&self) -> Result<Vec<(TurnId, u32)>, Failure> {
        let mut kept = Vec::new();
        for number in self.history.numbers(Which::All)? {
            kept.extend(self.history.turn(number)?.id.map(|id| (id, number)));
        }
        Ok(kept)
    }

    /// Undoes these turns, newest first. It stops at commits that stay, as earlier ones lie below.
    pub fn rewind(
        &mut self,
        chat: &ChatId,
        numbers: &[u32],
        consent: bool,
    ) -> Result<Vec<Report>, Failure> {
        let newest = self.history.numbers(Which::All)?.pop();
        // One that is repeated with consent, or goes further back, is still one step.
        let earlier = self.last_rewind(chat)?.filter(|it| it.newest == newest);
        let mut turns = earlier.map(|it| it.turns).unwrap_or_default();
        turns.retain(|it| numbers.contains(&it.number));
        let known: HashSet<u32> = turns.iter().map(|it| it.number).collect();
        for number in numbers.iter().filter(|number| !known.contains(number)) {
            turns.push(Standing::of(&self.history.turn(*number)?));
        }
        turns.sort_by_key(|it| it.number);
        let newest_first: Vec<u32> = turns.iter().rev().map(|it| it.number).collect();
        self.save_rewind(chat, &Rewind { newest, turns, replacements: Vec::new() })?;
        self.undo_all(&newest_first, consent)
    }

    /// Notes turns that stand in for those of the last rewind, and that go when it is undone.
    pub fn note_replacements(&mut self, chat: &ChatId, numbers: Vec<u32>) -> Result<(), Failure> {
        let Some(rewind) = self.last_rewind(chat)? else { return Ok(()) };
        self.save_rewind(chat, &Rewind { replacements: numbers, ..rewind })
    }

    /// For turns that have left their chat: no agent remembers them, so none is told of them.
    pub fn leave_untold(&mut self, numbers: &[u32]) -> Result<(), Failure> {
        for number in numbers {
            let mut turn = self.history.turn(*number)?;
            turn.files.iter_mut().for_each(|file| file.told = file.status());
            turn.git.iter_mut().for_each(|git| git.told = git.status);
            self.history.save(&turn)?;
        }
        self.history.commit()
    }

    /// Brings the turns of the chat's last rewind back to how they stood. `None` if there was none.
    pub fn undo_rewind(&mut self, chat: &ChatId) -> Result<Option<Restored>, Failure> {
        let Some(Rewind { turns, mut replacements, .. }) = self.last_rewind(chat)? else {
            return Ok(None);
        };
        let kept = self.history.numbers(Which::All)?;
        if !turns.iter().map(|it| &it.number).chain(&replacements).all(|it| kept.contains(it)) {
            return Err(Failure::other("the changes that were rewound are no longer all kept")
                .hint("`remote-llm diff --list` shows those that are"));
        }
        replacements.reverse();
        let (undone, mut applied) = (self.undo_all(&replacements, false)?, Vec::new());
        for standing in turns {
            applied.extend(Some(self.restore(standing)?).filter(|report| !report.is_empty()));
        }
        // What a later edit is in the way of can be tried again.
        if undone.iter().chain(&applied).flat_map(Report::reasons).next().is_none() {
            self.forget_rewind(chat)?;
        }
        Ok(Some(Restored { undone, applied }))
    }

    pub fn forget_rewind(&self, chat: &ChatId) -> Result<(), Failure> {
        match std::fs::remove_file(self.rewind_file(chat)) {
            Err(error) if error.kind() != std::io::ErrorKind::NotFound => {
                Err(Failure::because("cannot forget the chat's last rewind", &error))
            }
            _ => Ok(()),
        }
    }

    fn undo_all(&mut self, numbers: &[u32], consent: bool) -> Result<Vec<Report>, Failure> {
        let mut reports = Vec::new();
        for number in numbers {
            let decision = Decision::Undo { consent, markers: false };
            let report = self.decide(&Selection::whole(*number), decision)?;
            let commits_stay = report.git.as_ref().is_some_and(|git| git.reason.is_some());
            reports.extend(Some(report).filter(|report| !report.is_empty()));
            if commits_stay {
                break;
            }
        }
        Ok(reports)
    }

    fn restore(&mut self, standing: Standing) -> Result<Report, Failure> {
        let mut turn = self.history.turn(standing.number)?;
        let applied = |statuses: &[Status]| Vec::from_iter(statuses.iter().map(is_applied));
        let (mut concerned, mut intents) = (Vec::new(), Vec::new());
        for (index, (file, (statuses, reason))) in
            turn.files.iter_mut().zip(standing.files).enumerate()
        {
            // With other hunks, it has been applied again and merged since.
            if file.statuses == statuses || file.statuses.len() != statuses.len() {
                continue;
            }
            concerned.push(index);
            if applied(&file.statuses) == applied(&statuses) {
                (file.statuses, file.reason) = (statuses, reason);
            } else {
                intents.push(Intent { file: index, statuses, step: None });
            }
        }
        // All of it was on the disk before, so only a switch of branch is a reason to hold it.
        let consent = self.branch_switch(turn.branch.as_deref()).is_none();
        let circumstances = Circumstances { consent, project_files: turn.project_files };
        let mut intents = self.screen(&mut turn, intents, &circumstances)?;
        let with_commits = match (turn.git.as_mut().filter(|git| !git.stands()), standing.commits) {
            (Some(_), Some((Status::Applied | Status::Partial, _))) if consent => {
                self.draft_commits(&mut turn, Decision::Redo(Resolution::Report), &mut intents)
            }
            (Some(git), Some((Status::Waiting, reason))) => {
                (git.status, git.reason) = (Status::Waiting, reason);
                true
            }
            _ => false,
        };
        turn.undone = standing.undone;
        self.apply_settling(&mut turn, intents, Resolution::Report)?;
        self.carry_out_commits(&mut turn)?;
        Ok(Report::of_files(&turn, concerned.iter().map(|file| &turn.files[*file]), with_commits))
    }

    fn last_rewind(&self, chat: &ChatId) -> Result<Option<Rewind>, Failure> {
        let text: Option<String> = stored::load(&self.rewind_file(chat))?;
        Ok(text.and_then(|text| serde_json::from_str(&text).ok()))
    }

    fn save_rewind(&self, chat: &ChatId, rewind: &Rewind) -> Result<(), Failure> {
        let text = serde_json::to_string(rewind).expect("a rewind has string keys");
        stored::save(&self.rewind_file(chat), &text)
    }

    fn rewind_file(&self, chat: &ChatId) -> PathBuf {
        self.state_directory.join(format!("rewound-{chat}"))
    }
}

impl Standing {
    fn of(turn: &TurnRecord) -> Self {
        Self {
            number: turn.number,
            undone: turn.undone,
            files: turn.files.iter().map(|it| (it.statuses.clone(), it.reason.clone())).collect(),
            commits: turn.git.as_ref().map(|git| (git.status, git.reason.clone())),
        }
    }
}

fn is_applied(status: &Status) -> bool {
    *status == Status::Applied
}
