//! Where one repository stands at one moment. Objects never change, so they can be packed later.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::{fs, io};

use serde::{Deserialize, Serialize};

use super::git::Git;
use super::index::Index;
use super::settings::Settings;

/// What git keeps of a merge, a rebase or the like that is under way, except its list of steps.
const PENDING_HEADS: [&str; 4] = ["MERGE_HEAD", "CHERRY_PICK_HEAD", "REVERT_HEAD", "REBASE_HEAD"];
const PENDING_TEXTS: [&str; 2] = ["MERGE_MSG", "MERGE_MODE"];
const REBASE_DIRECTORIES: [&str; 2] = ["rebase-merge", "rebase-apply"];
const REF_DIRECTORIES: [&str; 3] = ["refs/heads", "refs/remotes", "refs/tags"];
/// Under SHA-1 and SHA-256.
const EMPTY_TREES: [&str; 2] = [
    "4b825dc642cb6eb9a060e54bf8d69288fbee4904",
    "6ef19b41225c5369f1c104d45d8d85efa9b057b53b14b4b9b939dd74decc5321",
];

#[derive(Clone, Serialize, Deserialize)]
pub struct Snapshot {
    /// From the project's root. Only a submodule's is not empty.
    pub directory: String,
    /// The project is only a folder of this repository.
    pub is_folder: bool,
    pub is_sha256: bool,
    pub objects: PathBuf,
    /// The ref that HEAD names.
    pub branch: Option<String>,
    pub commit: Option<String>,
    /// Local branches, their upstreams and the remotes' default branches.
    pub branches: BTreeMap<String, String>,
    pub symbolic_refs: BTreeMap<String, String>,
    /// All of them, also those that no branch reaches.
    pub tags: BTreeMap<String, String>,
    /// By the name of git's file, its text.
    pub pending: BTreeMap<String, String>,
    pub shallow: String,
    pub attributes: String,
    /// How many digits git prints of an id. That depends on objects which do not travel.
    pub abbreviation: usize,
    pub settings: Settings,
    pub index: Index,
}

impl Snapshot {
    /// Also gives the paths of which one changes when the snapshot would.
    pub fn read(git: &Git, directory: &str) -> io::Result<(Self, Vec<PathBuf>)> {
        let format = "--format=%(refname) %(objectname) %(symref) %(upstream)";
        let (refs, (settings, checkout)) = rayon::join(
            || git.text(&[&["for-each-ref", format], &REF_DIRECTORIES[..]].concat(), &[]),
            || rayon::join(|| Settings::read(git), || Self::read_checkout(git, directory)),
        );
        let (mut snapshot, sources) = checkout?;
        snapshot.settings = settings?;
        snapshot.take_refs(&refs?);
        Ok((snapshot, sources))
    }

    pub fn id_length(&self) -> usize {
        if self.is_sha256 { 64 } else { 40 }
    }

    /// The commits that an unfinished merge or the like names.
    pub fn pending_commits(&self) -> impl Iterator<Item = &str> {
        PENDING_HEADS.iter().filter_map(|name| self.pending.get(*name)).flat_map(|it| it.lines())
    }

    fn read_checkout(git: &Git, directory: &str) -> io::Result<(Self, Vec<PathBuf>)> {
        let places = ["--absolute-git-dir", "--git-common-dir", "--show-object-format"];
        let head = ["--show-prefix", "--quiet", "--verify", "HEAD"];
        let (answer, branch) = rayon::join(
            || git.text(&[&["rev-parse"], &places[..], &head].concat(), &[]),
            || git.text(&["symbolic-ref", "--quiet", "HEAD"], &[]),
        );
        let (answer, branch) = (answer?, Some(branch?).filter(|branch| !branch.is_empty()));
        let mut answer = answer.split('\n');
        let mut next = || answer.next().unwrap_or_default();
        let (own, common) = (git.directory.join(next()), git.directory.join(next()));
        let (is_sha256, is_folder) = (next() == "sha256", !next().is_empty());
        let commit = Some(next().to_owned()).filter(|commit| !commit.is_empty());
        let empty_tree = EMPTY_TREES[usize::from(is_sha256)];
        let (index, short) = rayon::join(
            || Index::read(git, commit.as_deref().unwrap_or(empty_tree)),
            || git.text(&["rev-parse", "--short", empty_tree], &[]),
        );

        let pending_names = || PENDING_HEADS.iter().chain(&PENDING_TEXTS);
        // Git leaves `REBASE_HEAD` behind, and it may name a commit that the user has just purged.
        let is_rebasing = REBASE_DIRECTORIES.iter().any(|name| own.join(name).exists());
        let is_current = |name: &&&str| is_rebasing || **name != "REBASE_HEAD";
        let pending = |name: &&str| Some(((*name).to_owned(), text_of(&own.join(name))?));
        let own_names = pending_names().chain(&REBASE_DIRECTORIES).chain(&[
            "HEAD",
            "index",
            "reftable/tables.list",
        ]);
        let common_names =
            ["config", "packed-refs", "reftable/tables.list", "shallow", "info/attributes"];
        let mut sources: Vec<_> = own_names.map(|name| own.join(name)).collect();
        sources.extend(common_names.map(|name| common.join(name)));
        REF_DIRECTORIES.iter().for_each(|name| add_directories(common.join(name), &mut sources));
        let snapshot = Self {
            directory: directory.to_owned(),
            is_folder,
            is_sha256,
            objects: common.join("objects"),
            branch,
            commit,
            branches: BTreeMap::new(),
            symbolic_refs: BTreeMap::new(),
            tags: BTreeMap::new(),
            pending: pending_names().filter(is_current).filter_map(pending).collect(),
            shallow: text_of(&common.join("shallow")).unwrap_or_default(),
            attributes: text_of(&common.join("info/attributes")).unwrap_or_default(),
            abbreviation: short?.len(),
            settings: Settings::default(),
            index: index?,
        };
        Ok((snapshot, sources))
    }

    fn take_refs(&mut self, listing: &str) {
        let fields = |line| <[&str; 4]>::try_from(Vec::from_iter(str::split(line, ' '))).ok();
        let refs: Vec<_> = listing.lines().filter_map(fields).collect();
        let ids: BTreeMap<_, _> = refs.iter().map(|[name, id, ..]| (*name, *id)).collect();
        for [name, id, target, upstream] in refs {
            let is_local = name.starts_with("refs/heads/");
            let wanted = if name.starts_with("refs/tags/") {
                self.tags.insert(name.to_owned(), id.to_owned());
                continue;
            } else if !target.is_empty() {
                self.symbolic_refs.insert(name.to_owned(), target.to_owned());
                vec![target]
            } else if is_local {
                vec![name, upstream]
            } else {
                continue;
            };
            let known = wanted.into_iter().filter_map(|name| ids.get_key_value(name));
            self.branches.extend(known.map(|(name, id)| ((*name).to_owned(), (*id).to_owned())));
        }
        self.branches.retain(|name, _| !self.symbolic_refs.contains_key(name));
        // The user may have committed between two of git's answers.
        if let Some((branch, commit)) = self.branch.clone().zip(self.commit.clone()) {
            self.branches.insert(branch, commit);
        }
    }
}

fn text_of(file: &Path) -> Option<String> {
    Some(String::from_utf8_lossy(&fs::read(file).ok()?).into_owned())
}

/// Git renames a new file into place for each change of a ref, which the directory's time shows.
fn add_directories(directory: PathBuf, found: &mut Vec<PathBuf>) {
    for entry in fs::read_dir(&directory).into_iter().flatten().flatten() {
        if entry.file_type().is_ok_and(|kind| kind.is_dir()) {
            add_directories(entry.path(), found);
        }
    }
    found.push(directory);
}
