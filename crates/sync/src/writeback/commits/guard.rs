//! A checkout would later write what a commit holds, so a commit waits where its files would.

use std::collections::HashSet;

use remote_llm_git::Touch;
use remote_llm_protocol::Failure;
use remote_llm_protocol::files::RelativePath;

use crate::tree::Tree;
use crate::writeback::guards::names;
use crate::writeback::record::TurnRecord;
use crate::writeback::{Reason, WriteBack};

impl WriteBack {
    /// The first reason for the commits to wait that lies in what they change.
    pub(super) fn held_touch(
        &self,
        turn: &TurnRecord,
        touches: &[Touch],
        uploaded: &Tree,
    ) -> Result<Option<Reason>, Failure> {
        let held =
            |path: &str, why: String| Some(Reason::CommitsHeldPath { path: path.into(), why });
        let mut paths = Vec::new();
        for Touch { path, link_target, .. } in touches {
            let Ok(checked) = path.parse::<RelativePath>() else {
                return Ok(held(path, "no file may have that name".into()));
            };
            if let Some(why) = names::forbidden(&checked, link_target.as_deref(), cfg!(windows)) {
                return Ok(held(path, why.into()));
            }
            paths.push(checked);
        }
        if let Some((path, kind)) = self.first_sensitive(paths.iter()) {
            return Ok(held(path.as_str(), Reason::Sensitive(kind.into()).to_string()));
        }
        let touched: HashSet<_> = paths.iter().collect();
        for file in turn.files.iter().filter(|file| touched.contains(&file.path)) {
            if let Some(reason) = &file.reason {
                return Ok(held(file.path.as_str(), reason.to_string()));
            }
        }
        let is_here = |path: &&RelativePath| {
            self.root.join(path.as_str()).symlink_metadata().is_ok_and(|found| !found.is_dir())
        };
        let unsent = paths.iter().filter(|path| !uploaded.has_file_or_link(path.as_str()));
        let mut unsent = unsent.filter(is_here).peekable();
        if unsent.peek().is_some() {
            let written = self.written_for(&turn.session)?;
            let written: HashSet<_> = written.iter().map(|(path, _)| path).collect();
            if let Some(path) = unsent.find(|path| !written.contains(path)) {
                return Ok(held(path.as_str(), Reason::NotUploaded.to_string()));
            }
        }
        Ok(touches.iter().find_map(|Touch { path, skipped_filter, .. }| {
            Some(Reason::Unfiltered { path: path.clone(), filter: skipped_filter.clone()? })
        }))
    }
}
