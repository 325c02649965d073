//! Makes a commit of files that are in no work tree.

use std::io;

use remote_llm_protocol::files::IndexEntry;

use crate::{Known, Repository};

/// A path with its mode and bytes, or with nothing.
pub type FileState = (String, Option<(u32, Vec<u8>)>);

impl Repository {
    /// Commits the files on top of `parent` in the user's name, as `git add` would store them.
    /// Gives `parent` itself if they change nothing. Their blobs join those that are `known`.
    pub fn commit_files(
        &self,
        parent: Option<&str>,
        files: impl Iterator<Item = io::Result<FileState>>,
        message: &str,
        known: &mut Known,
    ) -> io::Result<Option<String>> {
        let directory = tempfile::tempdir()?;
        let git = self.git.with("GIT_INDEX_FILE", directory.path().join("index"));
        let update = ["-c", "core.splitIndex=false", "-c", "core.sparseCheckout=false"];
        git.run(&[&update[..], &["read-tree", parent.unwrap_or("--empty")]].concat(), "")?;
        let old_tree = git.write(&["write-tree", "--missing-ok"], "")?;
        let mut entries = String::new();
        for file in files {
            let (path, state) = file?;
            let (mode, id) = match state {
                None => (0, self.null_id()),
                Some((mode, bytes)) => {
                    let as_path = format!("--path={path}");
                    let filters = if mode == IndexEntry::LINK { "--no-filters" } else { &as_path };
                    (mode, git.write(&["hash-object", "-w", "--stdin", filters], bytes)?)
                }
            };
            entries += &format!("{mode:o} {id}\t{path}\0");
            known.insert(id);
        }
        git.run(&[&update[..], &["update-index", "-z", "--index-info"]].concat(), entries)?;
        let tree = git.write(&["write-tree", "--missing-ok"], "")?;
        if tree == old_tree {
            return Ok(parent.map(str::to_owned));
        }
        let mut arguments = vec!["commit-tree", "--no-gpg-sign", &tree];
        arguments.extend(parent.into_iter().flat_map(|parent| ["-p", parent]));
        git.write(&arguments, format!("{message}\n")).map(Some)
    }
}
