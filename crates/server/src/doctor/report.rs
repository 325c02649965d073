use std::fmt;

use remote_llm_protocol::Failure;
use remote_llm_store::{Check, CheckStatus as Status};
use serde::Serialize;

#[derive(Default, Serialize)]
pub struct Report {
    pub checks: Vec<Check>,
}

impl Report {
    pub fn ok(&mut self, name: &str, detail: impl Into<String>) {
        self.add(name, Status::Ok, Failure::other(detail));
    }

    pub fn add(&mut self, name: &str, status: Status, finding: Failure) {
        let (detail, fix) = (finding.message, finding.hint);
        self.checks.push(Check { name: name.to_owned(), status, detail, fix });
    }

    /// Records a failure as a fault. `fix` is for one that brings no hint of its own.
    pub fn require<T>(&mut self, name: &str, fix: &str, result: Result<T, Failure>) -> Option<T> {
        let record = |mut failure: Failure| {
            failure.hint.get_or_insert_with(|| fix.to_owned());
            self.add(name, Status::Fault, failure);
        };
        result.map_err(record).ok()
    }

    pub fn has_fault(&self) -> bool {
        self.checks.iter().any(|check| check.status == Status::Fault)
    }
}

impl fmt::Display for Report {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let width = self.checks.iter().map(|check| check.name.len()).max().unwrap_or_default();
        let next_line = format!("\n{:1$}", "", width + 9);
        for Check { name, status, detail, fix } in &self.checks {
            write!(formatter, "{status:5}  {name:width$}  {}", detail.replace('\n', &next_line))?;
            if let Some(fix) = fix {
                write!(formatter, "{next_line}fix: {fix}")?;
            }
            writeln!(formatter)?;
        }
        Ok(())
    }
}
