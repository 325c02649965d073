//! The index, as its differences from HEAD. Paths are bytes, since git's need not be UTF-8.

use std::collections::{BTreeMap, BTreeSet};
use std::io;

use serde::{Deserialize, Serialize};

use super::git::{Git, records, terminated};

pub type GitPath = Vec<u8>;

const SUBMODULE_MODE: &str = "160000";

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Version {
    pub mode: String,
    pub id: String,
    /// From 1 to 3 in a conflict.
    pub stage: u8,
}

/// What is at each path of a tree or an index.
pub type Listing = BTreeMap<GitPath, Vec<Version>>;

#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Index {
    /// A path that is staged for deletion has no version.
    pub staged: Listing,
    /// By `git add --intent-to-add`.
    pub intended: BTreeSet<GitPath>,
    pub skip_worktree: BTreeSet<GitPath>,
    pub assume_unchanged: BTreeSet<GitPath>,
    pub submodules: Vec<String>,
}

impl Version {
    pub fn is_link(&self) -> bool {
        self.mode == "120000"
    }

    pub fn is_blob(&self) -> bool {
        self.mode != SUBMODULE_MODE
    }
}

impl Index {
    /// `base` is HEAD's commit, or the empty tree.
    pub fn read(git: &Git, base: &str) -> io::Result<Self> {
        let differing = |intended: &str| {
            let options = ["--cached", "--name-only", "--no-renames", "--relative", "-z", intended];
            let ask = [&["diff-index", "--ignore-submodules=none"], &options[..], &[base, "--"]];
            let output = git.run(&ask.concat(), &[])?;
            io::Result::Ok(records(&output).map(<[u8]>::to_vec).collect::<BTreeSet<_>>())
        };
        let (entries, changed) = rayon::join(
            || git.run(&["ls-files", "--stage", "-v", "-z"], &[]),
            || differing("--ita-visible-in-index"),
        );
        let staged = changed?.into_iter().map(|path| (path, Vec::new())).collect();
        let mut index = Self { staged, ..Self::default() };
        for (details, path) in records(&entries?).filter_map(split_at_tab) {
            index.take_entry(details, path);
        }
        let is_empty_file = |version: &Version| EMPTY_BLOBS.contains(&&*version.id);
        if index.staged.values().flatten().any(is_empty_file) {
            let really = differing("--ita-invisible-in-index")?;
            let intended = index.staged.extract_if(.., |path, _| !really.contains(path));
            index.intended = intended.map(|(path, _)| path).collect();
        }
        Ok(index)
    }

    /// All that the index holds, given what HEAD does.
    pub fn over(&self, committed: &Listing) -> Listing {
        let mut tracked = committed.clone();
        tracked.extend(self.staged.clone());
        tracked.retain(|_, versions| !versions.is_empty());
        tracked
    }

    fn take_entry(&mut self, details: &str, path: &[u8]) -> Option<()> {
        let mut fields = details.split(' ');
        let (flag, mode, id, stage) =
            (fields.next()?, fields.next()?, fields.next()?, fields.next()?);
        if flag.eq_ignore_ascii_case("s") {
            self.skip_worktree.insert(path.to_vec());
        }
        if flag.bytes().all(|letter| letter.is_ascii_lowercase()) {
            self.assume_unchanged.insert(path.to_vec());
        }
        if mode == SUBMODULE_MODE && stage == "0" {
            self.submodules.extend(str::from_utf8(path).ok().map(str::to_owned));
        }
        let versions = self.staged.get_mut(path)?;
        versions.push(Version { mode: mode.into(), id: id.into(), stage: stage.parse().ok()? });
        Some(())
    }
}

/// Under SHA-1 and SHA-256.
pub const EMPTY_BLOBS: [&str; 2] = [
    "e69de29bb2d1d6434b8b29ae775ad8c2e48c5391",
    "473a0f4c3be8a93681a267e3b1e9a7dcda1185436fe141f7749120a303721813",
];

/// What a commit holds below git's directory.
pub fn committed(git: &Git, commit: Option<&str>) -> io::Result<Listing> {
    let Some(commit) = commit else { return Ok(Listing::new()) };
    let output = git.run(&["ls-tree", "-r", "-z", commit], &[])?;
    let entry = |record| {
        let (details, path) = split_at_tab(record)?;
        let (mode, id) = (details.split(' ').next()?, details.rsplit(' ').next()?);
        Some((path.to_vec(), vec![Version { mode: mode.into(), id: id.into(), stage: 0 }]))
    };
    Ok(records(&output).filter_map(entry).collect())
}

/// The input of `update-index -z --index-info` that puts these in place of what is at their paths.
pub fn index_info(listing: &Listing, id_length: usize) -> Vec<u8> {
    let removal = format!("0 {}\t", "0".repeat(id_length));
    let removals = listing.keys().map(|path| [removal.as_bytes(), path].concat());
    let entries = listing.iter().flat_map(|(path, versions)| {
        let details = |it: &Version| format!("{} {} {}\t", it.mode, it.id, it.stage);
        versions.iter().map(move |version| [details(version).as_bytes(), path].concat())
    });
    terminated(removals.chain(entries), 0)
}

/// Each blob with its path.
pub fn blobs(listing: &Listing) -> impl Iterator<Item = (&[u8], &str)> {
    listing.iter().flat_map(|(path, versions)| {
        versions.iter().filter(|it| it.is_blob()).map(move |version| (&path[..], &*version.id))
    })
}

fn split_at_tab(record: &[u8]) -> Option<(&str, &[u8])> {
    let tab = record.iter().position(|byte| *byte == b'\t')?;
    Some((str::from_utf8(&record[..tab]).ok()?, &record[tab + 1..]))
}
