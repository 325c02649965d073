//! Completes what a killed process had journalled. The user may have edited any of it since.

use remote_llm_protocol::Failure;

use super::history::Which;
use super::record::{Journal, Status, TurnRecord};
use super::settle::departs_from_record;
use super::swap::Swap;
use super::{Resolution, WriteBack};

impl WriteBack {
    pub(super) fn recover(&mut self) -> Result<(), Failure> {
        for number in self.history.numbers(Which::Unfinished)? {
            let mut turn = self.history.turn(number)?;
            if let Some(journal) = turn.journal.take() {
                self.complete(&mut turn, journal)?;
            }
            self.carry_out_commits(&mut turn)?;
        }
        Ok(())
    }

    fn complete(&mut self, turn: &mut TurnRecord, journal: Journal) -> Result<(), Failure> {
        let switched = self.branch_switch(journal.branch.as_deref());
        let mut touched = Vec::new();
        let mut left = Vec::new();
        for mut intent in journal.intents {
            let file = &mut turn.files[intent.file];
            let mut obstacle = switched.clone();
            if let Some(step) = intent.step {
                let swap = Swap::new(file.path.as_str(), &journal.token, intent.file, step);
                obstacle = self
                    .clear(&swap, self.history.content(step.target)?.as_ref())
                    .err()
                    .or(obstacle);
                touched.push(intent.file);
                if self.holds(swap.path, step.target) == Ok(true) {
                    self.settle(file, intent.statuses, step)?;
                    continue;
                }
                // The step may have been made and then edited, so what it found must stay on record.
                if departs_from_record(file, &intent.statuses, step) {
                    self.rebase(file, step, Status::Waiting)?;
                    intent.statuses = vec![Status::Applied; file.hunks.len()];
                }
            }
            match obstacle {
                Some(reason) => file.reason = Some(reason),
                None => left.push(intent),
            }
        }
        self.flush_directories(turn, &touched)?;
        self.apply(turn, left, Resolution::Report)
    }
}
