//! Where the user's repository stood at the last sync, and the copy's link to its own.

use std::io;
use std::path::Path;

use remote_llm_protocol::Failure;
use remote_llm_protocol::files::{Entry, Head};

use super::write::{NewEntry, Writer};
use super::{ProjectCopy, copy_failure};
use crate::ages::Ages;
use crate::folder::{Folder, is_absent};
use crate::stored;
use crate::tree::Tree;

/// Where the copy's repository is, in the sandbox's HOME.
pub const REPOSITORY: &str = ".remote-llm/git";
pub(super) const STATE_FILE: &str = "repository";
/// Up to format 2, these described a made-up commit.
const FORMER_STATE_FILES: [&str; 2] = ["head", "commit"];
const MOST_REPEATS: usize = 20;

impl ProjectCopy {
    /// `None` if the project is not in a repository.
    pub fn head(&self) -> Option<&Head> {
        self.head.as_ref()
    }

    /// Writes a `.git` file that names the repository, as the sandbox sees it. It takes the place of
    /// a repository that an agent has made there.
    pub fn link_repository(&self, repository: &Path) -> Result<(), Failure> {
        let root = Folder::open(&self.session_directory.join("project"))?;
        let link = format!("gitdir: {}\n", repository.display());
        if root.read(".git", 4096).is_ok_and(|(found, _)| found == link.as_bytes()) {
            return Ok(());
        }
        let (before, ages) = (&Tree::default(), &Ages::new([]));
        let writer = Writer { root: &root, before, ages, owner: self.settings.owner, force: true };
        let entry = Entry::file(link.as_bytes(), false);
        let file = NewEntry { entry: &entry, content: link.as_bytes(), modified: None };
        let written = writer.replace(&root, ".git", None, &file);
        written.map(drop).map_err(|error| copy_failure("write .git", &error))
    }

    pub(super) fn take_head(&mut self, head: Option<&Head>) -> Result<(), Failure> {
        let head = head.map(|head| Head { is_coming: false, ..head.clone() });
        if head == self.head {
            return Ok(());
        }
        let withholding = |head: &Option<Head>| head.as_ref().map(|head| head.withholding);
        if withholding(&head) != withholding(&self.head) {
            self.remove_repository()?;
        }
        stored::save(&self.state_file(STATE_FILE), &head)?;
        self.head = head;
        Ok(())
    }

    /// Its objects hold files that may since have been excluded.
    fn remove_repository(&self) -> Result<(), Failure> {
        for name in FORMER_STATE_FILES {
            std::fs::remove_file(self.state_file(name)).ok();
        }
        let session = Folder::open(&self.session_directory)?;
        if self.head.is_some() {
            session.descend("project").and_then(|root| root.0.remove_file(".git")).ok();
        }
        let (directory, name) = REPOSITORY.rsplit_once('/').expect("it is in a directory");
        let parent = session.descend(&format!("home/{directory}"));
        // The last turn's set-up, or a process that it left, may still be adding files.
        let remove = |parent: Folder| {
            let again =
                |result: io::Result<()>, _| result.or_else(|_| parent.0.remove_dir_all(name));
            (0..MOST_REPEATS).fold(parent.0.remove_dir_all(name), again)
        };
        match parent.and_then(remove) {
            Err(error) if !is_absent(&error) => Err(copy_failure("remove the repository", &error)),
            _ => Ok(()),
        }
    }
}
