//! The refs under `refs/remote-llm/` that keep whichever side of a turn is on no branch: the
//! agent's commits while they are not applied, and the commits that they replaced once they are.

use std::collections::{BTreeMap, BTreeSet};
use std::io;

use remote_llm_protocol::files::{GitChanges, RefChange};
use serde::{Deserialize, Serialize};

use crate::{Left, Repository};

/// One turn's folder of refs.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Shelf(String);

/// Ids by their names on a shelf.
pub type Shelved = BTreeMap<String, String>;

const REPLACED: &str = "before/";

impl Shelf {
    pub(crate) const ROOT: &str = "refs/remote-llm/";

    pub fn new(name: &str) -> Self {
        Self(format!("{}{name}/", Self::ROOT))
    }

    /// Where the agent's version of a ref, or of `HEAD`, is kept.
    pub fn place_of(&self, name: &str) -> String {
        format!("{}{}", self.0, short(name))
    }
}

fn short(name: &str) -> &str {
    name.strip_prefix("refs/").unwrap_or("detached")
}

impl Repository {
    /// The agent's side: all of it, or only what was `left` when the rest was applied.
    pub fn agents_side(&self, changes: &GitChanges, left: Option<&[Left]>) -> io::Result<Shelved> {
        let GitChanges { before, after, refs, stashes, .. } = changes;
        let is_wanted = |name: &str| left.is_none_or(|left| left.iter().any(|it| it.name == name));
        let head = after
            .commit
            .as_ref()
            .filter(|_| after.branch.is_none() && after.commit != before.commit);
        let tips =
            refs.iter().map(|it| (it.name.as_str(), it.after.as_ref())).chain([("HEAD", head)]);
        let tips = tips.filter(|(name, _)| is_wanted(name));
        let mut shelved: Shelved =
            tips.filter_map(|(name, id)| Some((short(name).to_owned(), id?.clone()))).collect();
        if left.is_none() {
            shelved.extend(
                stashes.iter().zip(1..).map(|(id, at)| (format!("stash-{at}"), id.clone())),
            );
        }
        if before.staged != after.staged && is_wanted("HEAD") {
            let blobs = after.staged.iter().filter(|entry| entry.has_blob()).map(|entry| &entry.id);
            shelved.extend(self.tree_of(blobs)?.map(|tree| ("staged".to_owned(), tree)));
        }
        Ok(shelved)
    }

    /// What an undo needs, and the changes would leave unreachable.
    pub fn replaced_side(&self, changes: &GitChanges, unstaged: &[String]) -> io::Result<Shelved> {
        let GitChanges { before, after, refs, .. } = changes;
        let detached = before.commit.as_ref().filter(|_| before.branch.is_none());
        let moves = refs.iter().map(|it| (it.name.as_str(), it.before.as_ref(), it.after.as_ref()));
        let mut shelved = Shelved::new();
        for (name, old, new) in moves.chain([("HEAD", detached, after.commit.as_ref())]) {
            let Some(old) = old else { continue };
            if name.starts_with("refs/tags/") || !self.git.walk(&["-1"], [old], new)?.is_empty() {
                shelved.insert(format!("{REPLACED}{}", short(name)), old.clone());
            }
        }
        if before != after {
            shelved.extend(self.tree_of(unstaged)?.map(|tree| (format!("{REPLACED}staged"), tree)));
        }
        Ok(shelved)
    }

    /// Makes the shelf hold exactly these.
    pub fn shelve(&self, shelf: &Shelf, wanted: &Shelved) -> io::Result<()> {
        let held = self.shelved(shelf)?;
        let change = |name: &String| RefChange {
            name: format!("{}{name}", shelf.0),
            before: held.get(name).cloned(),
            after: wanted.get(name).cloned(),
        };
        let names = BTreeSet::from_iter(held.keys().chain(wanted.keys()));
        let changes = names.into_iter().map(change).filter(|change| change.before != change.after);
        self.update_refs(&Vec::from_iter(changes), "remote-llm")
    }

    /// For a turn that can no longer be undone. With `keeps_agents_side`, that stays for good.
    pub fn clear(&self, shelf: &Shelf, keeps_agents_side: bool) -> io::Result<()> {
        let mut shelved = self.shelved(shelf)?;
        shelved.retain(|name, _| keeps_agents_side && !name.starts_with(REPLACED));
        self.shelve(shelf, &shelved)
    }

    fn shelved(&self, shelf: &Shelf) -> io::Result<Shelved> {
        let lines =
            self.git.lines(&["for-each-ref", "--format=%(refname) %(objectname)", &shelf.0], "")?;
        let entries = lines.iter().filter_map(|line| line.strip_prefix(&shelf.0)?.split_once(' '));
        Ok(entries.map(|(name, id)| (name.to_owned(), id.to_owned())).collect())
    }

    /// A tree that keeps these blobs from being collected, if any of them is here.
    fn tree_of<'a>(
        &self,
        blobs: impl IntoIterator<Item = &'a String>,
    ) -> io::Result<Option<String>> {
        let blobs = BTreeSet::from_iter(blobs);
        if blobs.is_empty() {
            return Ok(None);
        }
        let here = blobs.iter().zip(self.git.types(&blobs)?).filter(|(_, kind)| kind == "blob");
        let entries: String = here.map(|(id, _)| format!("100644 blob {id}\t{id}\n")).collect();
        (!entries.is_empty()).then(|| self.git.write(&["mktree"], entries)).transpose()
    }
}
