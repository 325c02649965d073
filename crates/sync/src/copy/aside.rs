//! Takes out of a copy what an agent has made of a project's file, if that cannot come back. The
//! copy can then follow the project again, and `get` still reaches the agent's version.

use std::io;

use remote_llm_protocol::Failure;
use remote_llm_protocol::files::{Edit, RelativePath};

use super::ProjectCopy;
use super::journal::Record;
use crate::folder::Folder;
use crate::stored::Flush;

/// In the session's directory. It has the latest such version of each path.
pub const ASIDE_DIRECTORY: &str = "aside";

impl ProjectCopy {
    /// Gives the edits that put the project's versions back. A path that cannot be moved stays,
    /// and the next change set names it again.
    pub(super) fn set_aside(&mut self, root: &Folder) -> Result<Vec<Edit>, Failure> {
        let state = self.journal()?.state();
        let entries_at = |path: &RelativePath| {
            let entries = state.tree.at_or_below(path.as_str());
            entries
                .map(|(path, entry)| Edit { path: path.clone(), entry: Some(entry.clone()) })
                .collect()
        };
        let mut diverged: Vec<(RelativePath, Vec<Edit>)> =
            state.diverged.iter().map(|path| (path.clone(), entries_at(path))).collect();
        if diverged.is_empty() {
            return Ok(Vec::new());
        }
        let paths = diverged.iter().flat_map(|(_, edits)| edits).map(|edit| edit.path.clone());
        // After a crash, what has been moved must not be taken for deleted.
        self.record(Record::Writing(paths.collect()), Flush::Yes)?;
        let session = Folder::open(&self.session_directory)?;
        diverged.retain(|(path, _)| move_aside(root, &session, path).is_ok());
        let restoring: Vec<_> = diverged.into_iter().flat_map(|(_, edits)| edits).collect();
        let removal = |edit: &Edit| Edit { path: edit.path.clone(), entry: None };
        self.record(Record::Written(restoring.iter().map(removal).collect()), Flush::No)?;
        self.record(Record::SetAside, Flush::No)?;
        Ok(restoring)
    }
}

fn move_aside(root: &Folder, session: &Folder, path: &RelativePath) -> io::Result<()> {
    let (directory, name) = path.split();
    let from = root.descend(directory)?;
    let to = session.make(&format!("{ASIDE_DIRECTORY}/{directory}"))?;
    // A rename replaces a file, but not a directory.
    to.0.remove_file(name).or_else(|_| to.0.remove_dir_all(name)).ok();
    from.0.rename(name, &to.0, name)
}
