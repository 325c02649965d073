//! The state of the project's repositories that a prompt names. Git is asked only after one of its
//! own files has changed.

use std::collections::BTreeSet;
use std::io;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use remote_llm_protocol::Failure;
use remote_llm_protocol::files::{Caps, ContentHash, Head, IgnoreRules, SkipReason};
use remote_llm_sync::scan::{Exclusions, Scan, Sources};
use remote_llm_sync::stored;
use serde::{Deserialize, Serialize};

use super::git::{Children, Git};
use super::snapshot::Snapshot;
use crate::wire::{StateId, digest};

/// Each takes a handful of git processes, whenever any of them has changed.
const MOST_SUBMODULES: usize = 64;

pub struct State {
    pub(super) root: PathBuf,
    /// Where what is made for the copy is kept.
    pub(super) directory: PathBuf,
    /// The project's own, then its submodules'.
    pub(super) snapshots: Vec<Snapshot>,
    pub(super) exclusions: Exclusions,
    pub(super) ignore_rules: IgnoreRules,
    pub(super) most_file_bytes: u64,
    /// Stands for what decides which files are encrypted.
    pub(super) encryption: ContentHash,
    /// What the scan skipped for a reason that holds for tracked files too.
    skipped: BTreeSet<String>,
    id: StateId,
}

#[derive(Serialize, Deserialize)]
struct Cache {
    /// Stands for the files that the scan's own knowledge of git came from, and for its nested
    /// repositories.
    scanned: Option<ContentHash>,
    sources: Sources,
    snapshots: Vec<Snapshot>,
}

impl State {
    /// Gives `None` if the project is not in a repository. `directory` is in the client's state.
    pub fn read(
        root: &Path,
        directory: &Path,
        scan: &Scan,
        caps: Caps,
    ) -> Result<Option<Self>, Failure> {
        let Some(checkout) = &scan.checkout else { return Ok(None) };
        let nested: Vec<_> = scan.rules.repositories.keys().collect();
        let scanned = scan.git_sources.map(|sources| digest(&(sources, root.to_str(), &nested)));
        let is_current = |cache: &Cache| {
            scanned.is_some() && cache.scanned == scanned && cache.sources.are_current()
        };
        let file = directory.join("snapshots");
        let snapshots = match stored::load(&file)?.filter(is_current) {
            Some(cache) => cache.snapshots,
            None => {
                let started = SystemTime::now();
                let (snapshots, sources) = read_all(root, &scan.rules)
                    .map_err(|error| remote_llm_sync::git::failure(root, &error))?;
                let cache = Cache { scanned, sources: Sources::new(sources, started), snapshots };
                // A cache that cannot be saved only costs time.
                stored::save(&file, &cache).ok();
                cache.snapshots
            }
        };

        let holds_if_tracked = |reason| {
            use SkipReason::{Dependencies, Ignored, Secret, TooManyRules};
            !matches!(reason, Ignored | Dependencies | Secret | TooManyRules)
        };
        let skipped = scan.skipped.iter().filter(|skipped| holds_if_tracked(skipped.reason));
        let skipped: BTreeSet<_> = skipped.map(|skipped| skipped.path.clone()).collect();
        let attributes = scan.tree.entries().iter().filter(|it| it.0.name() == ".gitattributes");
        let filters = checkout.encrypting_filters();
        let attributes = (!filters.is_empty()).then(|| attributes.collect::<Vec<_>>());
        let encryption = digest(&(filters, attributes));
        let most_file_bytes = caps.tracked.file_bytes;
        let is_off = snapshots[0].settings.wants_history == Some(false);
        let withholding =
            digest(&(scan.withholding(), most_file_bytes, is_off, snapshots[0].is_sha256));
        let version = digest(&(withholding, &snapshots, &skipped, encryption, &scan.rules));
        Ok(Some(Self {
            root: root.to_owned(),
            directory: directory.to_owned(),
            snapshots,
            exclusions: scan.exclusions.clone(),
            ignore_rules: scan.rules.clone(),
            most_file_bytes,
            encryption,
            skipped,
            id: StateId { version, withholding },
        }))
    }

    pub fn id(&self) -> StateId {
        self.id
    }

    pub fn head(&self, is_coming: bool) -> Head {
        let (top, StateId { version, withholding }) = (&self.snapshots[0], self.id);
        let branch = top.branch.as_ref().and_then(|name| name.strip_prefix("refs/heads/"));
        let (branch, commit) = (branch.map(str::to_owned), top.commit.clone());
        Head { branch, commit, version, withholding, is_coming }
    }

    /// Whether a tracked file at this path from the project's root is missing from the copy.
    pub(super) fn stays(&self, path: &str) -> bool {
        let mut parents = path.match_indices('/').map(|(at, _)| &path[..=at]);
        self.skipped.contains(path) || parents.any(|parent| self.skipped.contains(parent))
    }
}

fn read_all(root: &Path, rules: &IgnoreRules) -> io::Result<(Vec<Snapshot>, Vec<PathBuf>)> {
    let read = |directory: &str| {
        Snapshot::read(&Git::new(root.join(directory), Children::default()), directory)
    };
    let (top, mut sources) = read("")?;
    let follows_submodules = top.settings.wants_history != Some(false);
    let (mut snapshots, mut next) = (vec![top], 0);
    while let Some(parent) = snapshots.get(next).filter(|_| follows_submodules) {
        let directories = parent.index.submodules.iter().map(|path| parent.in_project(path));
        // The scan has found those that are checked out and travel.
        let directories = directories.filter(|path| rules.repositories.contains_key(path));
        for directory in directories.take(MOST_SUBMODULES + 1 - snapshots.len()).collect::<Vec<_>>()
        {
            let (snapshot, more) = read(&directory)?;
            snapshots.push(snapshot);
            sources.extend(more);
        }
        next += 1;
    }
    Ok((snapshots, sources))
}

impl Snapshot {
    /// A path of this repository, from the project's root.
    pub fn in_project(&self, path: &str) -> String {
        if self.directory.is_empty() { path.into() } else { format!("{}/{path}", self.directory) }
    }
}
