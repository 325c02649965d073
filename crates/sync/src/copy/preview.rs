//! Shows what a running turn has changed, and makes no change set of it.

use std::collections::{BTreeMap, HashSet};

use remote_llm_protocol::extension::Base64;
use remote_llm_protocol::files::{Change, Edit, Entry, Preview};
use remote_llm_protocol::{Failure, TurnId};

use super::ProjectCopy;
use crate::chunk::{self, Packer};
use crate::folder::{Reader, is_executable};

impl ProjectCopy {
    /// What the turn offers already, together with what a capture would add now.
    pub fn preview(&mut self, turn: &TurnId) -> Result<Preview, Failure> {
        let Some(root) = self.open_if_synced()? else { return Ok(Preview::default()) };
        self.note_uncovered(&root)?;
        let edits = self.differences(&root)?.edits;
        let mut changes = self.changes_with(turn, edits)?;
        let left_out = changes.len().saturating_sub(Preview::MOST_FILES);
        changes.truncate(Preview::MOST_FILES);

        let (mut reader, mut packer) = (Reader::new(&root), Packer::default());
        let mut earlier = HashSet::new();
        let mut room = Preview::MOST_BYTES;
        for Change { path, before, after } in &mut changes {
            let size = |entry: &Option<Entry>| entry.as_ref().map_or(0, Entry::size);
            if size(before).max(size(after)) > Preview::MOST_FILE_BYTES.min(room / 2) {
                continue;
            }
            earlier.extend(before.as_ref().and_then(Entry::hash));
            // The file may have been written again since the scan.
            if after.as_ref().and_then(Entry::hash).is_some()
                && let Ok((content, metadata)) = reader.read(path, Preview::MOST_FILE_BYTES)
            {
                *after = Some(Entry::file(&content, is_executable(&metadata)));
                packer.add(&content);
            }
            room = room.saturating_sub(size(before) + size(after));
        }
        self.store.read(earlier.clone(), |unpacked| {
            let wanted = unpacked.contents().filter(|(hash, _)| earlier.remove(hash));
            wanted.for_each(|(_, content)| packer.add(content));
            Ok(!earlier.is_empty())
        })?;
        Ok(Preview { changes, left_out, chunk: Some(Base64(packer.finish(chunk::USUAL_LEVEL))) })
    }

    fn changes_with(&mut self, turn: &TurnId, edits: Vec<Edit>) -> Result<Vec<Change>, Failure> {
        let state = self.journal()?.state();
        let offered = state.offered.iter().filter(|set| set.turn.as_ref() == Some(turn));
        let fresh = edits.into_iter().map(|Edit { path, entry }| Change {
            before: state.tree.get(path.as_str()).cloned(),
            after: entry,
            path,
        });
        let mut by_path = BTreeMap::new();
        for change in offered.flat_map(|set| set.changes.iter().cloned()).chain(fresh) {
            let after = change.after.clone();
            by_path.entry(change.path.clone()).or_insert(change).after = after;
        }
        let changes = by_path.into_values().filter(|change| change.before != change.after);
        Ok(Change::to_show(&Vec::from_iter(changes)))
    }
}
