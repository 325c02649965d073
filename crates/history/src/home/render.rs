//! Writes one repository as the files that the sandbox's `set_up.sh` reads.

use std::collections::{BTreeMap, BTreeSet};

use super::filters::Table;
use super::git::{lines, terminated};
use super::goal::{Extent, Goal};
use super::index::{Listing, index_info};
use super::plan::Plan;
use super::settings;

pub struct Parts<'a> {
    pub plan: &'a Plan<'a>,
    pub goal: &'a Goal,
    /// The paths of the index whose files the copy lacks.
    pub absent: &'a Listing,
    pub shallow: &'a BTreeSet<String>,
    pub filtered: &'a Table,
}

impl Parts<'_> {
    /// What is below `git/` is copied into the repository as it is. No file is empty.
    pub fn render(&self) -> BTreeMap<String, Vec<u8>> {
        let Self { plan, goal, absent, shallow, filtered } = self;
        let (snapshot, index) = (plan.snapshot, &goal.index);
        let head = match &snapshot.branch {
            Some(branch) => format!("ref: {branch}"),
            None => goal.commit.clone().unwrap_or_default(),
        };
        let packed = |refs: &BTreeMap<String, String>| {
            lines(refs.iter().map(|(name, id)| format!("{id} {name}")))
        };
        let pairs = filtered.pairs.iter().map(|(raw, stored)| format!("{raw} {stored}"));
        let skipped = absent.keys().filter(|_| plan.extent != Extent::Single);
        let skipped: BTreeSet<_> = skipped.chain(&index.skip_worktree).collect();
        let filters = snapshot.settings.filters.iter().filter(|_| !filtered.pairs.is_empty());
        let files = [
            ("directory", snapshot.directory.clone().into_bytes()),
            ("git/HEAD", lines([head])),
            ("git/config", self.settings().into_bytes()),
            ("git/shallow", lines(*shallow)),
            ("branches", packed(&goal.branches)),
            ("tags", packed(&goal.tags)),
            ("staged", index_info(&index.staged, snapshot.id_length())),
            ("intended", terminated(index.intended.iter().filter(|it| !plan.is_absent(it)), 0)),
            ("skipped", terminated(skipped.into_iter().filter(|it| self.can_be_marked(it)), 0)),
            (
                "assumed",
                terminated(index.assume_unchanged.iter().filter(|it| self.can_be_marked(it)), 0),
            ),
            ("filters", lines(filters)),
            ("git/remote-llm/filtered", lines(pairs)),
        ];
        let mut files = BTreeMap::from(files.map(|(name, content)| (name.to_owned(), content)));
        if plan.extent != Extent::Single {
            files.insert("git/info/exclude".into(), self.ignore_rules().into_bytes());
            files.insert("git/info/attributes".into(), snapshot.attributes.clone().into_bytes());
        }
        if plan.extent == Extent::History {
            files.insert("is-real".into(), b"\n".to_vec());
            for (name, text) in &snapshot.pending {
                files.insert(format!("git/{name}"), text.clone().into_bytes());
            }
            for (name, target) in &snapshot.symbolic_refs {
                if goal.branches.contains_key(target) {
                    files.insert(format!("git/{name}"), lines([format!("ref: {target}")]));
                }
            }
        }
        files.retain(|_, content| !content.is_empty());
        files
    }

    /// Git refuses to mark a path that is in conflict, or only intended to be added.
    fn can_be_marked(&self, path: &[u8]) -> bool {
        let index = &self.goal.index;
        let is_merged = index.staged.get(path).is_none_or(|it| it.iter().all(|it| it.stage == 0));
        is_merged && !index.intended.contains(path)
    }

    fn settings(&self) -> String {
        let snapshot = self.plan.snapshot;
        let abbreviation = snapshot.abbreviation.to_string();
        let mut own = vec![
            ("core.repositoryformatversion", if snapshot.is_sha256 { "1" } else { "0" }),
            ("core.abbrev", &abbreviation),
            ("gc.auto", "0"),
            ("maintenance.auto", "false"),
            // The user's own come later, and so win.
            ("user.name", "agent"),
            ("user.email", "agent@invalid"),
        ];
        own.extend(snapshot.is_sha256.then_some(("extensions.objectformat", "sha256")));
        let mut all: Vec<_> = own.into_iter().map(|(key, it)| (key.into(), it.into())).collect();
        all.extend_from_slice(&snapshot.settings.conversions);
        if self.plan.extent != Extent::Single {
            all.extend_from_slice(&snapshot.settings.personal);
        }
        settings::render(&all)
    }

    /// Without the user's global rules and `info/exclude`, `git add -A` would take their build output.
    fn ignore_rules(&self) -> String {
        let rules = self.plan.state.ignore_rules.repositories.get(&self.plan.snapshot.directory);
        rules.iter().flat_map(|rules| &rules.outer_files).map(|(_, text)| &**text).collect()
    }
}
