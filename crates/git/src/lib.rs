//! Checks an agent's commits and brings them into the user's repository.
//!
//! All that comes from a server is distrusted. Only objects, refs and the index change, through
//! git's own commands and with no hook run. Every step can be repeated after a kill. Everything
//! here blocks. `docs/commits.md` has the rules.

mod command;
mod form;
mod import;
mod index;
mod inspect;
mod loss;
mod moving;
mod new_commit;
mod pack;
mod plan;
mod position;
mod runner;
mod shelf;
mod sign;
mod trees;

use std::io;
use std::path::{Path, PathBuf};

pub use form::check_branch_name;
pub use import::Known;
pub use inspect::{Commit, Inspection, Touch};
pub use loss::Loss;
pub use new_commit::FileState;
pub use plan::{Left, Plan, WhyLeft};
pub use runner::{Children, Lifetime, Runner};
pub use shelf::{Shelf, Shelved};
pub use sign::{Signed, translate};

use command::Git;

/// The user's repository, from the top of one of its work trees.
pub struct Repository {
    git: Git,
    /// This work tree's own.
    git_directory: PathBuf,
    objects_directory: PathBuf,
    /// How many hexadecimal digits an object's id has.
    id_length: usize,
}

#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// What the server sent is not acceptable, and never will be.
    #[error("{0}")]
    Refused(String),
    /// Git or the disk failed here. Another attempt may work.
    #[error(transparent)]
    Failed(#[from] io::Error),
}

impl Repository {
    /// Refuses a folder that is not the top of a work tree, since the copy of such a project has
    /// a history of its own.
    pub fn open(root: &Path) -> Result<Self, Error> {
        let no_repository = || Error::Refused("the project is not a whole git repository".into());
        if !root.join(".git").exists() {
            return Err(no_repository());
        }
        let git = Git::new(root);
        let questions = ["--show-object-format", "--absolute-git-dir", "--git-path", "objects"];
        let answer = git.lines(&[&["rev-parse"], &questions[..]].concat(), "")?;
        let [format, git_directory, objects] = &answer[..] else { return Err(no_repository()) };
        Ok(Self {
            git,
            git_directory: git_directory.into(),
            objects_directory: std::path::absolute(root.join(objects))?,
            id_length: if format == "sha256" { 64 } else { 40 },
        })
    }

    /// What git takes for "no object".
    fn null_id(&self) -> String {
        "0".repeat(self.id_length)
    }
}
