//! Carries out a plan. The order of the steps is one that [`Plan`] recognises after a kill.

use std::{fs, io};

use remote_llm_protocol::files::{GitChanges, Operation, RefChange};

use crate::form::is_below;
use crate::plan::switches;
use crate::{Commit, Plan, Repository};

impl Repository {
    pub fn plan(&self, changes: &GitChanges) -> io::Result<Plan> {
        Ok(Plan::new(changes, self.position()?))
    }

    /// Moves the refs, HEAD and the index. `reason` goes into the reflogs.
    pub fn follow(&self, plan: &Plan, reason: &str) -> io::Result<()> {
        let Plan { followed, position, .. } = plan;
        let GitChanges { before, after, refs, .. } = followed;
        let due: Vec<_> =
            refs.iter().filter(|it| position.refs.get(&it.name) != it.after.as_ref()).collect();
        // One transaction cannot remove `a` and make `a/b`.
        let (in_the_way, rest): (Vec<&RefChange>, _) = due.iter().partition(|change| {
            let clashes = |it: &&RefChange| {
                is_below(&it.name, &change.name) || is_below(&change.name, &it.name)
            };
            change.after.is_none() && due.iter().any(clashes)
        });
        self.update_refs(in_the_way, reason)?;
        self.update_refs(rest, reason)?;
        if before == after {
            return Ok(());
        }
        match &after.branch {
            Some(branch) if switches(followed) && position.branch != after.branch => {
                self.git.run(&["symbolic-ref", "-m", reason, "HEAD", branch], "")?;
            }
            Some(_) => {}
            None => {
                // The branch that HEAD leaves may just have moved.
                let before =
                    if position.branch.is_some() { self.head()? } else { position.commit.clone() };
                let head = RefChange { name: "HEAD".into(), before, after: after.commit.clone() };
                self.update_refs([&head], reason)?;
            }
        }
        self.move_index(before, after)?;
        match (&position.operation, &after.operation) {
            (Some(now), None) if position.operation == before.operation => self.conclude(now),
            (None, Some(operation)) if before.operation.is_none() => self.reopen(operation),
            _ => Ok(()),
        }
    }

    /// Adds those that the user's list lacks, the last one on top.
    pub fn add_stashes(&self, stashes: &[Commit]) -> io::Result<()> {
        for Commit { id, subject, .. } in stashes {
            if !self.stashes()?.contains(id) {
                self.git
                    .run(&["stash", "store", "--quiet", &format!("--message={subject}"), id], "")?;
            }
        }
        Ok(())
    }

    pub fn drop_stashes(&self, stashes: &[Commit]) -> io::Result<()> {
        for stash in stashes {
            if let Some(place) = self.stashes()?.iter().position(|id| *id == stash.id) {
                self.git.run(&["stash", "drop", "--quiet", &format!("stash@{{{place}}}")], "")?;
            }
        }
        Ok(())
    }

    /// All of them or none, and each only if it is still at its `before`.
    pub(crate) fn update_refs<'a>(
        &self,
        changes: impl IntoIterator<Item = &'a RefChange>,
        reason: &str,
    ) -> io::Result<()> {
        let null = self.null_id();
        let command = |RefChange { name, before, after }: &RefChange| {
            let [before, after] = [before, after].map(|id| id.as_ref().unwrap_or(&null));
            format!("update {name} {after} {before}\n")
        };
        let commands: String = changes.into_iter().map(command).collect();
        if !commands.is_empty() {
            self.git.run(&["update-ref", "-m", reason, "--no-deref", "--stdin"], commands)?;
        }
        Ok(())
    }

    fn stashes(&self) -> io::Result<Vec<String>> {
        self.git.lines(&["stash", "list", "--format=%H"], "")
    }

    fn conclude(&self, Operation { name, commit }: &Operation) -> io::Result<()> {
        match name.as_str() {
            "MERGE_HEAD" => self.git.run(&["merge", "--quit"], "").map(drop),
            _ => self.git.run(&["update-ref", "--no-deref", "-d", name, commit], "").map(drop),
        }
    }

    /// Only an undo comes here, with an operation that the user had begun.
    fn reopen(&self, Operation { name, commit }: &Operation) -> io::Result<()> {
        match name.as_str() {
            // Git has no command that writes this ref without merging the files again.
            "MERGE_HEAD" => fs::write(self.git_directory.join(name), format!("{commit}\n")),
            _ => self.git.run(&["update-ref", "--no-deref", name, commit], "").map(drop),
        }
    }
}
