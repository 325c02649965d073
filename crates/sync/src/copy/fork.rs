//! Fills a new copy from another of the same user, with no client.

use remote_llm_protocol::Failure;
use remote_llm_protocol::files::{Head, IgnoreRules, RelativePath};

use super::ProjectCopy;
use super::differences::Differences;
use super::journal::Record;
use crate::ages::{self, Ages};
use crate::content::Patience;
use crate::stored::Flush;
use crate::tree::Tree;

/// What a copy held when it was last written or captured. Its content is in the store.
pub struct Origin {
    pub(super) tree: Tree,
    pub(super) branch: Option<String>,
    pub head: Option<Head>,
    pub(super) rules: IgnoreRules,
    /// Oldest first.
    pub(super) ages: Vec<Vec<RelativePath>>,
}

impl ProjectCopy {
    pub fn origin(&mut self) -> Result<Origin, Failure> {
        let root = self
            .open_if_synced()?
            .ok_or_else(|| not_synced("the session has never been synced"))?;
        let Differences { scan, .. } = self.differences(&root)?;
        let paths = scan.tree.entries().iter().map(|(path, _)| path.clone());
        let ages = ages::groups(paths.zip(scan.modified));
        Ok(Origin { ages, ..self.present().expect("it has been synced") })
    }

    pub fn start_from(&mut self, origin: Origin) -> Result<(), Failure> {
        let Origin { tree, branch, head, rules, ages } = origin;
        let root = self.open_root()?;
        let edits = self.journal()?.state().tree.edits_to(&tree);
        let ages = Ages::of_groups(ages);
        self.record(Record::Rules(rules), Flush::No)?;
        if self
            .write(&root, &edits, &ages, true, &Patience::new(None))?
            .is_none_or(|it| !it.is_empty())
        {
            return Err(not_synced("the server has lost some of the session's files"));
        }
        self.take_head(head.as_ref())?;
        self.looked_at = Some(ages::nanoseconds(ages::file_clock()));
        self.record(Record::Synced { branch, pages: None }, Flush::No)
    }
}

fn not_synced(message: &str) -> Failure {
    Failure::invalid(message).hint("run `remote-llm exec -- true` in the project first")
}
