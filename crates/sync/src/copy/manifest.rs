//! Reads the trees that a request names: the project's, and the one at its HEAD.

use remote_llm_protocol::Failure;
use remote_llm_protocol::files::{ContentHash, Edit, Head, Manifest, SyncRequest};

use super::{Committed, ProjectCopy};
use crate::ages::Ages;
use crate::content::Patience;
use crate::stored;
use crate::tree::Tree;

impl ProjectCopy {
    /// The edits from the copy's tree to the manifest's, once that is known to be within the caps.
    /// `None` if the manifest does not fit this copy, or its pages did not arrive.
    pub(super) fn read_manifest(
        &mut self,
        request: &SyncRequest,
        patience: &Patience,
    ) -> Result<Option<(Vec<Edit>, Ages)>, Failure> {
        let (mut target, edits) = match &request.manifest {
            Manifest::Inline { base, edits, chunk } => {
                if *base != self.tree_id()? {
                    return Ok(None);
                }
                chunk.iter().try_for_each(|chunk| self.store.add_upload(&chunk.0))?;
                let tree = &self.journal()?.state().tree;
                if edits.is_empty() {
                    return Ok(Some((Vec::new(), Ages::unpack(&request.ages.0, tree)?)));
                }
                (tree.clone(), edits.clone())
            }
            Manifest::Paged { pages, .. } => match self.receive_pages(pages, patience)? {
                Some(edits) => (Tree::default(), edits),
                None => return Ok(None),
            },
        };
        target.apply_checked(&edits, self.settings.caps.together())?;
        let ages = Ages::unpack(&request.ages.0, &target)?;
        Ok(Some((self.journal()?.state().tree.edits_to(&target), ages)))
    }

    /// Keeps the tree at HEAD for the made-up commit. Says whether it is known.
    pub(super) fn take_head(
        &mut self,
        head: Option<&Head>,
        patience: &Patience,
    ) -> Result<bool, Failure> {
        let Some(Head { version, withholding, pages, .. }) = head else { return Ok(true) };
        if self.head_version == Some(*version) {
            return Ok(true);
        }
        let Some(pages) = pages else { return Ok(false) };
        let Some(edits) = self.receive_pages(pages, patience)? else { return Ok(false) };
        let hashes: Vec<_> = edits.iter().filter_map(|edit| edit.entry.as_ref()?.hash()).collect();
        if !self.store.wait_for(&hashes, patience) {
            return Ok(false);
        }
        let mut tree = self.journal()?.state().tree.clone();
        // HEAD may hold what the caps or a filesystem do not, and that is no reason to refuse a turn.
        if tree.apply_checked(&edits, self.settings.caps.together()).is_err() {
            tree = self.journal()?.state().tree.clone();
        }
        let file = self.state_file(Committed::WANTED);
        if Committed::load(&file)?.is_some_and(|old| old.withholding != Some(*withholding)) {
            self.remove_repository()?;
        }
        stored::save(
            &file,
            &Committed { version: *version, withholding: Some(*withholding), tree },
        )?;
        self.head_version = Some(*version);
        Ok(true)
    }

    fn receive_pages(
        &self,
        pages: &[ContentHash],
        patience: &Patience,
    ) -> Result<Option<Vec<Edit>>, Failure> {
        if !self.store.wait_for(pages, patience) {
            return Ok(None);
        }
        let pages: Option<Vec<_>> = self.store.read_pages(pages)?.into_iter().collect();
        Ok(pages.map(|pages| pages.into_iter().flatten().collect()))
    }
}
