//! How a copy's directory differs from the tree that the journal has for it.

use std::collections::BTreeSet;

use remote_llm_protocol::Failure;
use remote_llm_protocol::files::{Edit, Entry, RelativePath, Skipped};

use super::ProjectCopy;
use super::journal::State;
use crate::folder::Folder;
use crate::scan::Scan;

pub(super) struct Differences {
    pub edits: Vec<Edit>,
    /// Paths of the tree, or directories above some, that now hold what cannot travel.
    pub diverged: BTreeSet<RelativePath>,
    pub scan: Scan,
}

impl ProjectCopy {
    pub(super) fn differences(&mut self, root: &Folder) -> Result<Differences, Failure> {
        let never_synced = State::default();
        let state = self.journal.as_ref().map_or(&never_synced, |journal| journal.state());
        let (caps, written) = (self.settings.caps, std::mem::take(&mut self.written));
        let scan = self.scanner.scan_copy(root, caps, &state.tree, &state.rules, &written)?;
        let mut edits = state.tree.edits_to(&scan.tree);
        edits.retain(|edit| {
            edit.entry.is_none() || edit.entry.as_ref() != state.uncovered.get(&edit.path)
        });
        let made: Vec<_> =
            edits.iter().filter(|it| it.entry.is_some()).map(|it| it.path.clone()).collect();

        // Deleted means gone from the disk, not ignored, grown too large or made unreadable.
        let mut diverged = BTreeSet::new();
        edits.retain(|Edit { path, entry }| match (entry, state.tree.get(path.as_str())) {
            (Some(_), _) => true,
            (None, Some(Entry::Directory)) => {
                let below = format!("{path}/");
                let next = made.get(made.partition_point(|made| made.as_str() < &*below));
                next.is_some_and(|made| made.as_str().starts_with(&below))
                    || root.descend(path.as_str()).is_err()
            }
            (None, _) => {
                let cover = cover(&scan.skipped, path.as_str());
                diverged.extend(cover.and_then(|it| it.trim_end_matches('/').parse().ok()));
                cover.is_none()
            }
        });
        Ok(Differences { edits, diverged, scan })
    }
}

/// The skipped file or directory that is or holds `path`.
fn cover<'a>(skipped: &[Skipped], path: &'a str) -> Option<&'a str> {
    let mut names = path.match_indices('/').map(|(at, _)| &path[..=at]).chain([path]);
    names.find(|name| skipped.binary_search_by(|skipped| skipped.path.as_str().cmp(name)).is_ok())
}
