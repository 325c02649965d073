//! Writes a copy anew from its journal and its content, on a machine that has only those.

use std::fs;
use std::path::{Path, PathBuf};

use remote_llm_protocol::Failure;
use remote_llm_protocol::files::{ContentHash, Edit};
use serde::{Deserialize, Serialize};

use super::prepare::put_edits;
use super::write::Writer;
use super::{ProjectCopy, copy_failure};
use crate::ages::Ages;
use crate::content::{Packing, Patience};
use crate::folder::Folder;
use crate::stored;
use crate::tree::Tree;

const UNFINISHED: &str = "unfinished";

/// What a running turn has changed. No change set has it yet.
#[derive(PartialEq, Serialize, Deserialize)]
struct Unfinished {
    tree: ContentHash,
    edits: Vec<Edit>,
}

/// Has the files written when they are first needed. A copy that was never synced has no journal,
/// so its files must have come along.
pub fn order_rebuilding(session_directory: &Path) -> std::io::Result<()> {
    if !session_directory.join("sync/journal").exists() {
        return Ok(());
    }
    fs::create_dir_all(session_directory.join("project"))?;
    fs::write(order(session_directory), "")
}

pub fn is_to_be_rebuilt(session_directory: &Path) -> bool {
    order(session_directory).exists()
}

impl ProjectCopy {
    /// Stores what a capture would offer now, and offers nothing. A copy that is rebuilt has it.
    pub fn note_unfinished(&mut self) -> Result<(), Failure> {
        let Some(root) = self.open_if_synced()? else { return Ok(()) };
        self.note_uncovered(&root)?;
        let (store, (mut edits, mut new)) = (self.store.clone(), (Vec::new(), Vec::new()));
        for edit in self.differences(&root)?.edits {
            match edit.entry.as_ref().and_then(|entry| entry.hash()) {
                Some(hash) if store.holds([hash]) == [false] => new.push(edit),
                _ => edits.push(edit),
            }
        }
        if !store.has_room(0) {
            return Ok(());
        }
        let mut packing = Packing::new(&store, crate::chunk::USUAL_LEVEL);
        let changes = self.store_changes(&root, new, &mut packing)?;
        packing.finish()?;
        edits.extend(changes.into_iter().map(|it| Edit { path: it.path, entry: it.after }));
        edits.sort_by(|left, right| left.path.cmp(&right.path));
        let unfinished = Unfinished { tree: self.tree_id()?, edits };
        let path = self.state_file(UNFINISHED);
        match stored::load(&path)? {
            Some(noted) if unfinished == noted => Ok(()),
            _ => stored::save(&path, &unfinished),
        }
    }

    pub(super) fn forget_unfinished(&self) {
        fs::remove_file(self.state_file(UNFINISHED)).ok();
    }

    /// The unfinished edits are written last and not journalled, so the next capture offers them.
    pub(super) fn rebuild(&mut self, root: &Folder) -> Result<(), Failure> {
        let (empty, present) = (Tree::default(), self.present());
        let tree = present.map(|origin| origin.tree).unwrap_or_default();
        let unfinished: Option<Unfinished> = stored::load(&self.state_file(UNFINISHED))?;
        let unfinished = unfinished.filter(|it| it.tree == tree.id()).map(|it| it.edits);

        let is_whole = self.put_over(root, &empty, &empty.edits_to(&tree))?;
        self.describe(root)?;
        // Without all of its content, a move would come back as a deletion.
        let is_held = |edits: &Vec<Edit>| {
            let hashes = edits.iter().filter_map(|edit| edit.entry.as_ref()?.hash());
            !self.store.holds(hashes).contains(&false)
        };
        if let Some(edits) = unfinished.filter(is_held) {
            self.put_over(root, &tree, &edits)?;
        }
        fs::remove_file(order(&self.session_directory))
            .map_err(|error| copy_failure("finish the rebuilding", &error))?;
        if !is_whole {
            return Err(Failure::other("the server has lost some of the session's files")
                .hint("try again, which uploads them anew"));
        }
        Ok(())
    }

    /// Says whether all content was there.
    fn put_over(&mut self, root: &Folder, before: &Tree, edits: &[Edit]) -> Result<bool, Failure> {
        let (ages, owner) = (&Ages::new([]), self.settings.owner);
        let writer = Writer { root, before, ages, owner, force: true };
        let (outcomes, is_whole) = put_edits(&writer, &self.store, edits, &Patience::new(None))?;
        self.sort_out(outcomes, before.entries().is_empty());
        Ok(is_whole)
    }
}

fn order(session_directory: &Path) -> PathBuf {
    session_directory.join("to-rebuild")
}
