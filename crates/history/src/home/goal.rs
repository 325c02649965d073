//! What the copy's repository is to have: all of the user's, or a single commit.

use std::collections::{BTreeMap, BTreeSet};
use std::io;
use std::path::Path;

use super::git::Git;
use super::index::{Index, Listing, blobs, index_info};
use super::snapshot::Snapshot;
use super::withheld::Judge;

const SINGLE_MESSAGE: &str = "The files at the developer's HEAD\n\n\
    The project's history was not uploaded. Commits made here do not reach the developer.\n";
const SINGLE_IDENTITY: [(&str, &str); 6] = [
    ("GIT_AUTHOR_NAME", "remote-llm"),
    ("GIT_AUTHOR_EMAIL", "remote-llm@invalid"),
    ("GIT_AUTHOR_DATE", "@946684800 +0000"),
    ("GIT_COMMITTER_NAME", "remote-llm"),
    ("GIT_COMMITTER_EMAIL", "remote-llm@invalid"),
    ("GIT_COMMITTER_DATE", "@946684800 +0000"),
];

#[derive(Clone, Copy, Debug, PartialEq, serde::Serialize)]
pub enum Extent {
    History,
    /// HEAD's own commit without its parents, so that a submodule is where its parent expects it.
    Tip,
    /// A commit of our making, with nothing but the files at HEAD that travel.
    Single,
}

#[derive(Clone)]
pub struct Goal {
    pub commit: Option<String>,
    pub branches: BTreeMap<String, String>,
    pub tags: BTreeMap<String, String>,
    pub index: Index,
    /// The commits that go whatever the cap is.
    pub needed: Vec<String>,
}

impl Goal {
    /// `settled` are the targets of refs that earlier layers have dealt with.
    pub fn history(git: &Git, snapshot: &Snapshot, settled: &BTreeSet<String>) -> io::Result<Self> {
        let pending = git.find(snapshot.pending_commits())?.into_values().map(|commit| commit.id);
        let needed = snapshot.commit.iter().cloned().chain(pending).collect();
        let branches = snapshot.branches.clone();
        let mut goal = Self { branches, needed, ..Self::at(snapshot.commit.clone(), snapshot) };

        let peeled = |id: &String| format!("{id}^{{}}");
        let new: Vec<_> = snapshot.tags.values().filter(|id| !settled.contains(*id)).collect();
        let names: Vec<_> = new.into_iter().map(peeled).collect();
        let mut commits = git.find(names.iter().map(String::as_str))?;
        commits.retain(|_, object| object.kind == "commit");
        let tagged: BTreeSet<_> = commits.values().map(|commit| commit.id.clone()).collect();
        let apart =
            if tagged.is_empty() { String::new() } else { git.walk(&[], &tagged, &goal.tips())? };
        let apart: BTreeSet<_> = apart.lines().collect();
        goal.tags = snapshot.tags.clone();
        goal.tags.retain(|_, id| {
            settled.contains(id)
                || commits.get(&*peeled(id)).is_some_and(|commit| !apart.contains(&*commit.id))
        });
        Ok(goal)
    }

    /// With HEAD at `commit`, and no other ref.
    pub fn at(commit: Option<String>, snapshot: &Snapshot) -> Self {
        Self {
            branches: snapshot.branch.clone().zip(commit.clone()).into_iter().collect(),
            tags: BTreeMap::new(),
            index: snapshot.index.clone(),
            needed: commit.iter().cloned().collect(),
            commit,
        }
    }

    /// Not even the name of a file that stays is in it. The same files give the same commit.
    pub fn single(
        git: &Git,
        snapshot: &Snapshot,
        mut committed: Listing,
        judge: &Judge,
        is_absent: impl Fn(&[u8]) -> bool,
        index_file: &Path,
    ) -> io::Result<Self> {
        let mut index = snapshot.index.clone();
        for listing in [&mut committed, &mut index.staged] {
            listing.retain(|path, _| !is_absent(path));
        }
        let versions: Vec<_> = blobs(&committed).chain(blobs(&index.staged)).collect();
        let withheld = judge.blobs(&versions)?;
        let mut staying = judge.paths(versions.iter().map(|(path, _)| *path))?;
        staying.extend(versions.iter().filter(|it| withheld.contains(it.1)).map(|it| it.0));
        let staying: BTreeSet<_> = staying.into_iter().map(<[u8]>::to_vec).collect();
        for listing in [&mut committed, &mut index.staged] {
            listing.retain(|path, _| !staying.contains(path));
        }
        for paths in [&mut index.intended, &mut index.assume_unchanged, &mut index.skip_worktree] {
            paths.retain(|path| !staying.contains(path) && !is_absent(path));
        }
        if snapshot.commit.is_none() {
            return Ok(Self { index, ..Self::at(None, snapshot) });
        }

        std::fs::remove_file(index_file).ok();
        std::fs::remove_file(index_file.with_extension("lock")).ok();
        let git = git.with("GIT_INDEX_FILE", index_file);
        let git = SINGLE_IDENTITY.iter().fold(git, |git, (name, value)| git.with(name, value));
        let plain = ["-c", "core.sparseCheckout=false", "-c", "core.ignoreCase=false"];
        let entries = index_info(&committed, snapshot.id_length());
        git.run(&[&plain[..], &["update-index", "-z", "--index-info"]].concat(), &entries)?;
        let tree = git.text(&[&plain[..], &["write-tree"]].concat(), &[])?;
        let commit =
            git.text(&["commit-tree", "--no-gpg-sign", &tree], SINGLE_MESSAGE.as_bytes())?;
        Ok(Self { index, ..Self::at(Some(commit), snapshot) })
    }

    pub fn tips(&self) -> BTreeSet<String> {
        self.branches.values().chain(self.tags.values()).chain(&self.needed).cloned().collect()
    }

    pub fn leave_out(&mut self, tips: &BTreeSet<String>) {
        for refs in [&mut self.branches, &mut self.tags] {
            refs.retain(|_, id| !tips.contains(id) || self.needed.contains(id));
        }
    }
}
