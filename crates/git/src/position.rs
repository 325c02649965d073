//! Where the user's repository stands now.

use std::collections::{BTreeMap, BTreeSet};
use std::{fs, io};

use remote_llm_protocol::files::Operation;

use crate::{Repository, Shelf};

#[derive(Clone, Debug, Default)]
pub(crate) struct Position {
    pub branch: Option<String>,
    pub commit: Option<String>,
    /// All but the stash and our own.
    pub refs: BTreeMap<String, String>,
    /// Branches that another work tree has checked out or that are being rebased, and refs that
    /// stand for another.
    pub busy: BTreeSet<String>,
    pub operation: Option<Operation>,
    pub is_rebasing: bool,
}

impl Position {
    pub fn tips(&self) -> Vec<String> {
        self.refs.values().chain(&self.commit).cloned().collect()
    }
}

impl Repository {
    /// The commit that is checked out.
    pub fn head(&self) -> io::Result<Option<String>> {
        self.resolve("HEAD")
    }

    pub fn resolve(&self, name: &str) -> io::Result<Option<String>> {
        self.git.answer(&["rev-parse", "--quiet", "--verify", name])
    }

    pub(crate) fn position(&self) -> io::Result<Position> {
        let branch = self.git.answer(&["symbolic-ref", "--quiet", "HEAD"])?;
        let mut position = Position { branch, commit: self.head()?, ..Position::default() };
        let format = "--format=%(refname) %(objectname) %(symref) %(worktreepath)";
        for line in self.git.lines(&["for-each-ref", format], "")? {
            let [name, id, target, work_tree] = line.splitn(4, ' ').collect::<Vec<_>>()[..] else {
                continue;
            };
            if !target.is_empty()
                || !work_tree.is_empty() && position.branch.as_deref() != Some(name)
            {
                position.busy.insert(name.to_owned());
            }
            if name != "refs/stash" && !name.starts_with(Shelf::ROOT) {
                position.refs.insert(name.to_owned(), id.to_owned());
            }
        }
        for name in Operation::NAMES {
            if let Some(commit) = self.resolve(name)?.filter(|_| position.operation.is_none()) {
                position.operation = Some(Operation { name: name.to_owned(), commit });
            }
        }
        let common = self.objects_directory.with_file_name("");
        let linked = fs::read_dir(common.join("worktrees")).into_iter().flatten().flatten();
        for directory in linked.map(|entry| entry.path()).chain([common]) {
            let names = REBASES.map(|it| fs::read_to_string(directory.join(it).join("head-name")));
            position.busy.extend(names.into_iter().flatten().map(|name| name.trim().to_owned()));
        }
        position.is_rebasing = REBASES.iter().any(|name| self.git_directory.join(name).exists());
        Ok(position)
    }
}

/// Where git keeps a rebase that has stopped.
const REBASES: [&str; 2] = ["rebase-merge", "rebase-apply"];
