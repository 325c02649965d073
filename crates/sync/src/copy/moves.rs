//! Finds out whether a file that has gone from a copy was moved to where nothing comes back from.

use std::collections::{HashMap, HashSet, VecDeque};

use remote_llm_protocol::files::{Change, ContentHash, Entry, MovedAway, RelativePath};
use remote_llm_protocol::files::{SkipReason, Skipped};

use crate::content::ContentStore;
use crate::folder::Folder;
use crate::likeness::are_alike;
use crate::scan::{Allowance, Stamp};

/// The search gives up after this much work. Dependency trees come last.
const MOST_READ_BYTES: u64 = 256 << 20;
const MOST_COMPARISONS: usize = 100;

pub struct Search<'a> {
    pub root: &'a Folder,
    pub store: &'a ContentStore,
    pub allowance: Allowance,
    /// What has not changed since this time, in nanoseconds since 1970, was not moved.
    pub since: i64,
}

/// The deleted files that have not been found yet.
struct Missing<'a> {
    by_content: HashMap<ContentHash, Vec<&'a RelativePath>>,
    by_name: HashMap<&'a str, Vec<ContentHash>>,
    sizes: HashSet<u64>,
    bytes_left: u64,
    comparisons_left: usize,
}

/// Something in the copy that stays there.
struct Place {
    skipped: Skipped,
    /// It, or a directory above it, has changed. A move leaves no mark on what is inside.
    is_stirred: bool,
}

impl Search<'_> {
    pub fn run(&self, changes: &[Change], skipped: &[Skipped]) -> Vec<MovedAway> {
        let mut missing = Missing::of(changes);
        if missing.by_content.is_empty() {
            return Vec::new();
        }
        let mut starts = skipped.to_vec();
        starts.sort_by_key(|start| start.reason == SkipReason::Dependencies);
        let mut places: VecDeque<_> =
            starts.into_iter().map(|skipped| Place { skipped, is_stirred: false }).collect();
        let mut moved = Vec::new();
        while let Some(place) = places.pop_front().filter(|_| !missing.by_content.is_empty()) {
            if place.skipped.path.ends_with('/') {
                places.extend(self.list(&place).unwrap_or_default());
            } else if let Some(content) = self.identify(&place, &mut missing) {
                let paths = missing.by_content.remove(&content).unwrap_or_default().into_iter();
                moved.extend(
                    paths.map(|from| MovedAway { from: from.clone(), to: place.skipped.clone() }),
                );
            }
        }
        moved
    }

    /// Nothing has arrived in a directory that has not changed, so only those below it are given.
    fn list(&self, place: &Place) -> Option<Vec<Place>> {
        let Skipped { path: directory, reason } = &place.skipped;
        let folder = self.root.descend(directory).ok()?;
        let is_stirred =
            place.is_stirred || Stamp::of(&folder.0.dir_metadata().ok()?).changed() >= self.since;
        let mut places = Vec::new();
        for entry in folder.0.entries().ok()?.flatten() {
            let is_directory = entry.file_type().is_ok_and(|kind| kind.is_dir());
            let name = entry.file_name();
            let path =
                [directory.as_str(), &*name.to_string_lossy(), if is_directory { "/" } else { "" }]
                    .concat();
            if !self.allowance.take(Allowance::cost_of_path(&path)) {
                break;
            }
            if is_directory || is_stirred {
                places.push(Place { skipped: Skipped { path, reason: *reason }, is_stirred });
            }
        }
        Some(places)
    }

    /// The deleted content that this file holds, or of which it is an edit under the same name.
    fn identify(&self, place: &Place, missing: &mut Missing) -> Option<ContentHash> {
        let path: RelativePath = place.skipped.path.parse().ok()?;
        let parent = self.root.descend(path.split().0).ok()?;
        let stamp = Stamp::of(&parent.0.symlink_metadata(path.name()).ok()?);
        let namesakes = missing.by_name.get(path.name());
        if !(place.is_stirred || stamp.changed() >= self.since)
            || namesakes.is_none() && !missing.sizes.contains(&stamp.size())
        {
            return None;
        }
        let most_bytes = missing.bytes_left.min(2 * missing.sizes.iter().max()?);
        let (content, _) = parent.read(path.name(), most_bytes.max(4096)).ok()?;
        missing.bytes_left = missing.bytes_left.checked_sub(content.len() as u64)?;
        let hash = ContentHash::of(&content);
        if missing.by_content.contains_key(&hash) {
            return Some(hash);
        }
        let namesakes = namesakes?.iter().copied().filter(|it| missing.by_content.contains_key(it));
        let namesakes: Vec<_> = namesakes.take(missing.comparisons_left).collect();
        missing.comparisons_left -= namesakes.len();
        let mut found = None;
        let compared = self.store.read(namesakes.iter().copied(), |unpacked| {
            let mut olds = unpacked.contents().filter(|(hash, _)| namesakes.contains(hash));
            found = olds.find(|(_, old)| are_alike(old, &content)).map(|(hash, _)| hash);
            Ok(found.is_none())
        });
        compared.ok().and(found)
    }
}

impl<'a> Missing<'a> {
    /// An empty file looks like any other, and a file that is written elsewhere is not missing.
    fn of(changes: &'a [Change]) -> Self {
        let written: HashSet<_> =
            changes.iter().filter_map(|it| it.after.as_ref()?.hash()).collect();
        let mut missing = Self {
            by_content: HashMap::new(),
            by_name: HashMap::new(),
            sizes: HashSet::new(),
            bytes_left: MOST_READ_BYTES,
            comparisons_left: MOST_COMPARISONS,
        };
        for Change { path, before, after } in changes {
            if let Some(Entry::File { hash, size: size @ 1.., .. }) = before
                && !after.as_ref().is_some_and(Entry::is_file_or_link)
                && !written.contains(hash)
            {
                missing.by_content.entry(*hash).or_default().push(path);
                missing.by_name.entry(path.name()).or_default().push(*hash);
                missing.sizes.insert(*size);
            }
        }
        missing
    }
}
