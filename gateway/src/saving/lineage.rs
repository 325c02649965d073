//! Tells whether a user's directory or the object store has the truth.

use remote_llm_objects::Head;
use remote_llm_protocol::random_hex;
use remote_llm_storage::{Record, Stored};
use serde::{Deserialize, Serialize};

/// How a user's directory stands to the user's mirror.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Lineage {
    /// The name under which this directory commits.
    pub writer: String,
    /// The last commit. `None` while the directory has finished work that was never saved.
    pub saved: Option<u64>,
    /// The kernel's boot id, until all is flushed. Another boot may have lost what was saved.
    pub boot: Option<String>,
}

/// Where a user's sessions are to be taken from.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Source {
    Disk,
    Objects,
    /// Each has work that the other lacks.
    Both,
}

impl Record for Lineage {
    const NAME: &str = "lineage.json";
}

impl Lineage {
    pub fn new() -> Self {
        Self { writer: random_hex::<8>(), saved: None, boot: Self::this_boot() }
    }

    pub fn this_boot() -> Option<String> {
        remote_llm_sync::copy::boot_id().ok()
    }
}

impl Source {
    pub fn choose(
        head: Option<&Head>,
        has_sessions: bool,
        lineage: &Stored<Lineage>,
        boot: Option<&str>,
    ) -> Self {
        let Some(head) = head else { return Self::Disk };
        let lineage = match lineage {
            Stored::Whole(lineage) => lineage,
            Stored::Missing if has_sessions => return Self::Both,
            // Only the lineage of a saved directory is written without a flush.
            Stored::Missing | Stored::Damaged => return Self::Objects,
        };
        let is_intact = lineage.boot.is_none() || lineage.boot.as_deref() == boot;
        match (lineage.writer == head.writer, lineage.saved) {
            (true, None) => Self::Disk,
            (false, None) if has_sessions => Self::Both,
            // The server may have died between a commit and its note.
            (true, Some(saved)) if is_intact && head.number <= saved + 1 => Self::Disk,
            _ => Self::Objects,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::Source::{Both, Disk, Objects};
    use super::*;

    #[test]
    fn a_disk_counts_only_if_it_has_all_that_was_saved_or_something_that_was_not() {
        let head = Head { number: 9, writer: "us".into() };
        let noted = |writer: &str, saved, boot: Option<&str>| {
            Stored::Whole(Lineage { writer: writer.into(), saved, boot: boot.map(Into::into) })
        };
        for (case, has_sessions, lineage, expected) in [
            ("a restart", true, noted("us", Some(9), Some("now")), Disk),
            ("a kill after a commit", true, noted("us", Some(8), Some("now")), Disk),
            ("a clean stop and a boot", true, noted("us", Some(9), None), Disk),
            ("a loss of power", true, noted("us", Some(9), Some("earlier")), Objects),
            ("a torn note", true, Stored::Damaged, Objects),
            ("an old image of the disk", true, noted("us", Some(4), None), Objects),
            ("a successor", true, noted("other", Some(9), Some("now")), Objects),
            ("an empty disk", false, Stored::Missing, Objects),
            ("a disk from before the object store", true, Stored::Missing, Both),
            ("a time without the object store", true, noted("us", None, Some("earlier")), Disk),
            ("a successor before the first save", true, noted("other", None, None), Both),
        ] {
            let choose = |head| Source::choose(head, has_sessions, &lineage, Some("now"));
            assert_eq!((choose(Some(&head)), choose(None)), (expected, Disk), "{case}");
        }
    }
}
