//! How a conflict was settled. The record of the file as it stood then is kept, so that the user
//! can have the conflict back and choose again.

use std::collections::HashMap;

use remote_llm_protocol::Failure;
use serde::{Deserialize, Serialize};

use super::content::Version;
use super::guards::Circumstances;
use super::plan::Listings;
use super::reconcile::Verdict;
use super::record::{FileRecord, Intent, Status, Step, TurnRecord};
use super::{Report, Resolution, Selection, WriteBack};

#[derive(Clone, Serialize, Deserialize)]
pub(super) struct Settlement {
    pub resolution: Resolution,
    /// It has no settlement of its own.
    earlier: Box<FileRecord>,
    /// Missing until it is made.
    pub step: Option<Step>,
}

impl FileRecord {
    /// How its last conflict was settled.
    pub fn resolution(&self) -> Option<Resolution> {
        self.settlement.as_ref().filter(|it| it.step.is_some()).map(|it| it.resolution)
    }

    /// How the step that is under way settles a conflict.
    pub fn pending_resolution(&self) -> Option<Resolution> {
        self.settlement.as_ref().filter(|it| it.step.is_none()).map(|it| it.resolution)
    }

    /// All whose contents the history must keep.
    pub fn versions(&self) -> Vec<Version> {
        let mut versions = Vec::from_iter(self.before.into_iter().chain(self.after));
        if let Some(Settlement { earlier, step, .. }) = &self.settlement {
            versions.extend(earlier.versions());
            versions.extend(step.iter().flat_map(|step| [step.found, step.target]).flatten());
        }
        versions
    }
}

impl WriteBack {
    /// Carries out the intents, and keeps a settlement for each conflict that `resolution` ends.
    pub(super) fn apply_settling(
        &mut self,
        turn: &mut TurnRecord,
        intents: Vec<Intent>,
        resolution: Resolution,
    ) -> Result<(), Failure> {
        let mut replaced = HashMap::new();
        let mut listings = Listings::new();
        for intent in intents.iter().filter(|_| resolution != Resolution::Report) {
            let file = &mut turn.files[intent.file];
            let plan = self.plan(file, &intent.statuses, Resolution::Report, &mut listings)?;
            let Verdict::Wait(reason) = plan.verdict else { continue };
            if reason.is_conflict() {
                replaced.insert(intent.file, file.settlement.take());
                let reason = (file.status() == Status::Waiting).then_some(reason);
                let earlier = Box::new(FileRecord { reason, ..file.clone() });
                file.settlement = Some(Settlement { resolution, earlier, step: None });
            }
        }
        self.apply(turn, intents, resolution)?;
        replaced.retain(|file, _| turn.files[*file].pending_resolution().is_some());
        if replaced.is_empty() {
            return Ok(());
        }
        for (file, settlement) in replaced {
            turn.files[file].settlement = settlement;
        }
        self.history.save(turn)?;
        self.history.flush()
    }

    /// Takes back how the selected files' conflicts were settled, sparing later edits. A file that
    /// still has a resolution did not follow.
    pub fn reopen(&mut self, selection: &Selection) -> Result<Report, Failure> {
        let mut turn = self.history.turn(selection.turn)?;
        let mut settled = Vec::new();
        let mut intents = Vec::new();
        for (index, file) in turn.files.iter_mut().enumerate() {
            let step = file.settlement.as_ref().and_then(|settlement| settlement.step);
            let Some(step) = step.filter(|_| selection.includes(&file.path)) else { continue };
            settled.push((index, file.clone()));
            file.reason = None;
            if step.found != step.target {
                // For a moment the step is the file's change, and is undone as any other.
                self.rebase(file, step, Status::Applied)?;
                let statuses = vec![Status::Undone; file.hunks.len()];
                intents.push(Intent { file: index, statuses, step: None });
            }
        }
        let circumstances = Circumstances { consent: true, project_files: turn.project_files };
        let intents = self.screen(&mut turn, intents, &circumstances)?;
        self.apply(&mut turn, intents, Resolution::Report)?;
        for (index, record) in &settled {
            let file = &mut turn.files[*index];
            *file = match (file.reason.take(), &record.settlement) {
                (None, Some(settlement)) => {
                    turn.undone = false;
                    FileRecord { told: file.told, mode: file.mode, ..*settlement.earlier.clone() }
                }
                (reason, _) => FileRecord { reason, ..record.clone() },
            };
        }
        self.history.save(&turn)?;
        self.history.flush()?;
        Ok(Report::of_files(&turn, settled.iter().map(|(index, _)| &turn.files[*index]), false))
    }
}
