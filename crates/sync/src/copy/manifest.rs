//! Reads the tree that a request names.

use remote_llm_protocol::Failure;
use remote_llm_protocol::files::{ContentHash, Edit, Manifest, SyncRequest};

use super::ProjectCopy;
use crate::ages::Ages;
use crate::content::Patience;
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
