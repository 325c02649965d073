//! What a row has found.

use crate::chart::Chart;
use crate::table::Table;

pub struct Findings {
    pub table: Table,
    /// One line for each target that the row could judge.
    pub verdicts: Table,
    pub chart: Option<Chart>,
}

impl Findings {
    pub fn of(table: Table) -> Self {
        Self { table, verdicts: Table::new(["What", "Target", "Measured", ""]), chart: None }
    }

    pub fn judge(&mut self, what: impl ToString, target: &str, measured: impl ToString, met: bool) {
        let verdict = if met { "met" } else { "**missed**" };
        self.verdicts.push([&what.to_string(), target, &measured.to_string(), verdict]);
    }
}
