//! Says where a file has gone, if its deletion conflicts with the user's edit of it.

use remote_llm_protocol::Failure;

use super::record::TurnRecord;
use super::{Reason, WriteBack};
use crate::likeness::are_alike;

/// Past this many, only a move without an edit is recognised.
const MOST_COMPARISONS: usize = 2000;

impl WriteBack {
    pub(super) fn name_new_places(&self, turn: &mut TurnRecord) -> Result<(), Failure> {
        let conflicts: Vec<_> = (0..turn.files.len())
            .filter(|index| turn.files[*index].reason == Some(Reason::EditedHere))
            .collect();
        let added = turn.files.iter().filter(|file| !conflicts.is_empty() && file.before.is_none());
        let added: Vec<_> =
            added.filter_map(|file| Some((file.after?, file.path.to_string()))).collect();
        let mut comparisons = 0..MOST_COMPARISONS;
        for index in conflicts {
            let file = &mut turn.files[index];
            let Some(before) = file.before.filter(|_| file.after.is_none()) else { continue };
            let mut place = added.iter().find(|(version, _)| version.hash == before.hash);
            let old = self.history.content(Some(before))?.expect("a version has content");
            let mut candidates = added.iter().zip(&mut comparisons);
            while place.is_none()
                && let Some((candidate, _)) = candidates.next()
            {
                let new = self.history.content(Some(candidate.0))?;
                place =
                    new.is_some_and(|new| are_alike(&old.bytes, &new.bytes)).then_some(candidate);
            }
            if let Some((_, path)) = place {
                file.reason = Some(Reason::EditedAndMoved(path.clone()));
            }
        }
        Ok(())
    }
}
