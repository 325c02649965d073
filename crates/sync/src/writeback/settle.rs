//! Brings a file's record in line with a step that was made.

use remote_llm_protocol::Failure;

use super::content::Version;
use super::record::{FileRecord, Status, Step, all_applied};
use super::{Resolution, WriteBack};

impl WriteBack {
    /// Records a step as made.
    pub(super) fn settle(
        &self,
        file: &mut FileRecord,
        statuses: Vec<Status>,
        step: Step,
    ) -> Result<(), Failure> {
        file.reason = None;
        if file.pending_resolution() == Some(Resolution::Mine) && step.found == step.target {
            let waiting = file.statuses.iter_mut().filter(|status| **status == Status::Waiting);
            waiting.for_each(|status| *status = Status::Rejected);
        } else if departs_from_record(file, &statuses, step) {
            self.rebase(file, step, Status::Applied)?;
        } else {
            file.statuses = statuses;
        }
        // A settlement that wrote nothing says nothing of a file that has been written since.
        file.settlement.take_if(|it| it.step.is_some_and(|step| step.found == step.target));
        if let Some(settlement) = &mut file.settlement {
            settlement.step.get_or_insert(step);
        }
        Ok(())
    }

    /// Makes the step the file's change, so that undo gives back exactly what was there.
    pub(super) fn rebase(
        &self,
        file: &mut FileRecord,
        step: Step,
        status: Status,
    ) -> Result<(), Failure> {
        (file.before, file.after, file.merged) = (step.found, step.target, true);
        let (before, after) =
            (self.history.content(step.found)?, self.history.content(step.target)?);
        file.divide(before.as_ref(), after.as_ref(), status);
        Ok(())
    }
}

/// Whether a step that completes a change merges or overrules a local edit.
pub(super) fn departs_from_record(file: &FileRecord, statuses: &[Status], step: Step) -> bool {
    let hash = |version: Option<Version>| version.map(|version| version.hash);
    let writes = step.found != step.target;
    let mut pairs = file.statuses.iter().zip(statuses);
    let reverts = pairs.any(|(old, new)| *old == Status::Applied && old != new);
    if reverts || statuses.contains(&Status::Waiting) {
        false
    } else if all_applied(statuses) && !file.statuses.contains(&Status::Applied) {
        !writes || hash(step.found) != hash(file.before)
    } else {
        // A rebase forgets the hunks decided earlier. Only overruled lines are worth that.
        writes && matches!(file.pending_resolution(), Some(Resolution::Mine | Resolution::Theirs))
    }
}
