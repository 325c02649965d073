//! The trees that a session's latest prompts started from, so that a new copy can start there too.
//!
//! The file has two records: the checkpoints, and the newest one's tree. Each older tree is stored
//! as edits of the one after it. It is not flushed, and damage costs only the checkpoints.

use std::collections::HashSet;
use std::fs::File;
use std::io::{self, BufReader};
use std::path::{Path, PathBuf};

use remote_llm_protocol::files::{ContentHash, Edit, Head, IgnoreRules};
use remote_llm_protocol::{Failure, random_hex};
use remote_llm_storage::atomic;
use serde::{Deserialize, Serialize};

use super::{Origin, ProjectCopy, copy_failure};
use crate::scan::OWN_IGNORE_FILE;
use crate::stored::{self, Flush};
use crate::tree::Tree;

pub const MOST_CHECKPOINTS: usize = 50;

pub struct Checkpoints(PathBuf);

#[derive(Serialize, Deserialize)]
pub struct Checkpoint {
    pub id: String,
    pub head: Option<Head>,
    branch: Option<String>,
    rules: IgnoreRules,
    /// From the next checkpoint's tree to this one's.
    edits: Vec<Edit>,
}

impl ProjectCopy {
    /// What the copy held when it was last written or captured. Unlike [`Self::origin`] it reads
    /// no file, and so has no ages. `None` before the first sync.
    pub fn present(&self) -> Option<Origin> {
        let state = self.state()?;
        let (tree, branch, rules) = (state.tree.clone(), state.branch.clone(), state.rules.clone());
        Some(Origin { tree, branch, head: self.head.clone(), rules, ages: Vec::new() })
    }
}

impl Checkpoints {
    pub fn of(session_directory: &Path) -> Self {
        Self(session_directory.join("sync").join("checkpoints"))
    }

    /// Oldest first.
    pub fn list(&self) -> Result<Vec<Checkpoint>, Failure> {
        Ok(self.read(stored::decode)?.unwrap_or_default())
    }

    /// Gives the checkpoint's id. One of a state that has not changed is used again.
    pub fn add(&self, origin: Origin) -> Result<String, Failure> {
        let (mut all, tree) = self.load()?;
        if let Some(newest) = all.last_mut() {
            newest.edits = origin.tree.edits_to(&tree);
            let is_same = newest.edits.is_empty()
                && (&newest.head, &newest.branch, &newest.rules)
                    == (&origin.head, &origin.branch, &origin.rules);
            if is_same {
                return Ok(newest.id.clone());
            }
            // The earlier trees may have files that must now stay on the user's machine.
            if !newest.origin(tree).withholds_the_same(&origin) {
                all.clear();
            }
        }
        let (id, Origin { tree, branch, head, rules, .. }) = (random_hex::<8>(), origin);
        all.drain(..(all.len() + 1).saturating_sub(MOST_CHECKPOINTS));
        all.push(Checkpoint { id: id.clone(), head, branch, rules, edits: Vec::new() });
        atomic::replace(&self.0, &[&stored::encode(&all), &stored::encode(&tree)], Flush::No)
            .map_err(|error| copy_failure("write a checkpoint", &error))?;
        Ok(id)
    }

    pub fn origin(&self, id: &str) -> Result<Option<Origin>, Failure> {
        let (all, mut tree) = self.load()?;
        let Some(place) = all.iter().position(|it| it.id == id) else { return Ok(None) };
        tree.apply(all[place..].iter().rev().flat_map(|it| it.edits.iter().cloned()));
        Ok(Some(all[place].origin(tree)))
    }

    /// Adds the content that the checkpoints need.
    pub fn live_content(&self, live: &mut HashSet<ContentHash>) -> Result<(), Failure> {
        let (all, tree) = self.load()?;
        let edits = all.iter().flat_map(|it| &it.edits);
        live.extend(tree.hashes().chain(edits.filter_map(|edit| edit.entry.as_ref()?.hash())));
        Ok(())
    }

    fn load(&self) -> Result<(Vec<Checkpoint>, Tree), Failure> {
        let both = self.read(|file| Ok(stored::decode(file)?.zip(stored::decode(file)?)))?;
        Ok(both.unwrap_or_default())
    }

    fn read<T>(
        &self,
        decode: fn(&mut BufReader<File>) -> io::Result<Option<T>>,
    ) -> Result<Option<T>, Failure> {
        match File::open(&self.0).and_then(|file| decode(&mut BufReader::new(file))) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(None),
            read => read.map_err(|error| copy_failure("read the checkpoints", &error)),
        }
    }
}

impl Checkpoint {
    fn origin(&self, tree: Tree) -> Origin {
        let (branch, head, rules) = (self.branch.clone(), self.head.clone(), self.rules.clone());
        Origin { tree, branch, head, rules, ages: Vec::new() }
    }
}

impl Origin {
    /// Whether the user kept the same paths from the server in both.
    pub fn withholds_the_same(&self, other: &Self) -> bool {
        let withholding = |origin: &Self| origin.head.as_ref().map(|head| head.withholding);
        self.tree.get(OWN_IGNORE_FILE) == other.tree.get(OWN_IGNORE_FILE)
            && self.rules.own_file == other.rules.own_file
            && withholding(self) == withholding(other)
    }

    pub fn hashes(&self) -> impl Iterator<Item = ContentHash> {
        self.tree.hashes()
    }
}

#[cfg(test)]
mod tests {
    use remote_llm_protocol::files::Entry;

    use super::*;

    fn origin(files: &[(&str, &str)]) -> Origin {
        let edit = |(path, text): &(&str, &str)| Edit {
            path: path.parse().unwrap(),
            entry: Some(Entry::file(text.as_bytes(), false)),
        };
        let mut tree = Tree::default();
        tree.apply(files.iter().map(edit));
        Origin { tree, branch: None, head: None, rules: IgnoreRules::default(), ages: Vec::new() }
    }

    #[test]
    fn each_tree_comes_back_with_its_content_until_it_is_among_the_oldest() {
        let session = tempfile::tempdir().unwrap();
        let checkpoints = Checkpoints::of(session.path());
        let nth = |n: usize| origin(&[("a", &n.to_string()), (["b", "c/d", "c"][n % 3], "same")]);
        let ids = Vec::from_iter((0..=MOST_CHECKPOINTS).map(|n| checkpoints.add(nth(n)).unwrap()));
        assert_eq!(checkpoints.add(nth(MOST_CHECKPOINTS)).unwrap(), ids[MOST_CHECKPOINTS]);

        let mut live = HashSet::new();
        checkpoints.live_content(&mut live).unwrap();
        for (n, id) in ids.iter().enumerate() {
            let found = checkpoints.origin(id).unwrap().map(|origin| origin.tree);
            assert_eq!(found, (n > 0).then(|| nth(n).tree));
            assert_eq!(nth(n).hashes().all(|hash| live.contains(&hash)), n > 0);
        }
    }

    #[test]
    fn a_new_exclusion_ends_the_earlier_checkpoints() {
        let session = tempfile::tempdir().unwrap();
        let checkpoints = Checkpoints::of(session.path());
        let first = checkpoints.add(origin(&[("private", "text")])).unwrap();
        checkpoints.add(origin(&[(OWN_IGNORE_FILE, "private")])).unwrap();
        assert!(checkpoints.origin(&first).unwrap().is_none());
    }
}
