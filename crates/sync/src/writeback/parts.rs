//! A turn whose changes were fetched while it ran has several numbers in the history.

use remote_llm_protocol::Failure;

use super::history::Which;
use super::{Selection, WriteBack};

impl WriteBack {
    /// Of selections that are ordered oldest first, the last and the other parts of its turn.
    pub fn latest_turn(&self, mut selections: Vec<Selection>) -> Result<Vec<Selection>, Failure> {
        let Some(last) = selections.pop() else { return Ok(Vec::new()) };
        let parts = self.parts(last.turn)?;
        selections.retain(|selection| parts.contains(&selection.turn));
        selections.push(last);
        Ok(selections)
    }

    /// The numbers of all parts of this number's turn, oldest first.
    pub fn parts(&self, number: u32) -> Result<Vec<u32>, Failure> {
        let record = self.history.turn(number)?;
        match &record.id {
            Some(id) => self.history.numbers(Which::Turn(&record.session, id)),
            None => Ok(vec![number]),
        }
    }
}
