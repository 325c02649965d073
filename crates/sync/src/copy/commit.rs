//! The made-up commit that lets `git status` and `git diff` in a copy show the user's uncommitted
//! changes. This side only writes a `git fast-import` stream, from the content store and not from
//! the copy, so that an agent may work meanwhile. Git reads it inside the sandbox.

use std::collections::HashMap;
use std::fmt::Write as _;
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use remote_llm_protocol::Failure;
use remote_llm_protocol::files::{ContentHash, Edit, Entry};
use serde::{Deserialize, Serialize};

use super::write::{NewEntry, Writer};
use super::{ProjectCopy, copy_failure};
use crate::ages::Ages;
use crate::content::ContentStore;
use crate::folder::{Folder, is_absent};
use crate::stored;
use crate::tree::Tree;

/// The files at one version of the user's HEAD.
#[derive(Serialize, Deserialize)]
pub(super) struct Committed {
    pub version: ContentHash,
    /// Format 1 does not have it.
    pub withholding: Option<ContentHash>,
    pub tree: Tree,
}

impl Committed {
    /// The state file with what the client last sent.
    pub const WANTED: &str = "head";

    pub fn load(path: &Path) -> Result<Option<Self>, Failure> {
        stored::load_upgrading(path, |(version, tree)| {
            Some(Self { version, withholding: None, tree })
        })
    }
}

/// A commit that has been made, as the state file `commit` has it.
#[derive(Serialize, Deserialize)]
struct Made {
    version: ContentHash,
    withholding: Option<ContentHash>,
    branch: Option<String>,
    git_tree: String,
    tree: Tree,
}

/// The version of the user's HEAD, and their branch.
pub type CommitGoal = (ContentHash, Option<String>);

/// A commit that is yet to be made.
pub struct Commit {
    /// `None` for a detached HEAD.
    pub branch: Option<String>,
    wanted: Committed,
    previous: Option<Made>,
    store: Arc<ContentStore>,
    project: PathBuf,
    made_file: PathBuf,
    owner: Option<(u32, u32)>,
}

impl ProjectCopy {
    /// `None` if the project is not a git repository.
    pub fn commit_goal(&self) -> Option<CommitGoal> {
        Some((self.head_version?, self.state()?.branch.clone()))
    }

    /// Gives `None` if the made-up commit is as it should be.
    pub fn commit_due(&mut self) -> Result<Option<Commit>, Failure> {
        let goal = self.commit_goal();
        let Some((_, branch)) = goal.clone() else { return Ok(None) };
        let project = self.session_directory.join("project");
        let linked = project.join(".git").symlink_metadata().is_ok();
        if linked && self.commit_made == goal {
            return Ok(None);
        }
        let made_file = self.state_file("commit");
        let previous: Option<Made> = stored::load_cache(&made_file)?;
        self.commit_made = previous.as_ref().map(|made| (made.version, made.branch.clone()));
        if linked && self.commit_made == goal {
            return Ok(None);
        }
        // If this commit fails, the next one builds on nothing.
        self.forget_commit();
        let (store, owner) = (self.store.clone(), self.settings.owner);
        let wanted = Committed::load(&self.state_file(Committed::WANTED))?;
        Ok(wanted.map(|wanted| Commit {
            branch,
            // A commit that was under way when the repository was removed may have made it again.
            previous: previous.filter(|made| made.withholding == wanted.withholding),
            wanted,
            store,
            project,
            made_file,
            owner,
        }))
    }

    /// Its objects hold files that may since have been excluded.
    pub(super) fn remove_repository(&mut self) -> Result<(), Failure> {
        self.forget_commit();
        let (directory, name) = Commit::REPOSITORY.rsplit_once('/').expect("it is in a directory");
        let parent = Folder::open(&self.session_directory)?.descend(&format!("home/{directory}"));
        match parent.and_then(|parent| parent.0.remove_dir_all(name)) {
            Err(error) if !is_absent(&error) => Err(copy_failure("remove the repository", &error)),
            _ => Ok(()),
        }
    }

    pub(super) fn forget_commit(&mut self) {
        self.commit_made = None;
        std::fs::remove_file(self.state_file("commit")).ok();
    }
}

impl Commit {
    /// Where the repository is, in the sandbox's HOME.
    pub const REPOSITORY: &str = ".remote-llm/git";
    /// Where the stream puts the commit.
    pub const REFERENCE: &str = "refs/remote-llm/head";

    /// The tree of the commit before, whose objects the stream builds on.
    pub fn previous_git_tree(&self) -> Option<&str> {
        self.previous.as_ref().map(|made| &*made.git_tree)
    }

    /// For a repository that has lost those objects.
    pub fn start_over(&mut self) {
        self.previous = None;
    }

    pub fn write_stream(&self, output: impl Write) -> Result<(), Failure> {
        let failed = |error: io::Error| Failure::because("cannot feed git", &error);
        let mut output = io::BufWriter::with_capacity(64 << 10, output);
        let edits = match &self.previous {
            Some(previous) => previous.tree.edits_to(&self.wanted.tree),
            None => Tree::default().edits_to(&self.wanted.tree),
        };
        let hashes = || edits.iter().filter_map(|edit| edit.entry.as_ref()?.hash());
        let mut marks: HashMap<ContentHash, Option<usize>> = hashes().map(|h| (h, None)).collect();
        let mut next_mark = 1..;
        self.store.read(hashes(), |unpacked| {
            for (hash, content) in unpacked.contents() {
                if let Some(mark @ None) = marks.get_mut(&hash) {
                    *mark = next_mark.next();
                    let (mark, size) = (mark.unwrap_or_default(), content.len());
                    write!(output, "blob\nmark :{mark}\ndata {size}\n").map_err(failed)?;
                    output.write_all(content).map_err(failed)?;
                }
            }
            Ok(true)
        })?;

        let message = "The files at the developer's HEAD\n";
        let now = jiff::Timestamp::now().as_second();
        let mut text = format!(
            "reset {0}\ncommit {0}\ncommitter remote-llm <remote-llm@invalid> {now} +0000\ndata {1}\n{message}",
            Self::REFERENCE,
            message.len(),
        );
        text.extend(self.previous.iter().map(|made| format!("M 040000 {} \"\"\n", made.git_tree)));
        let (removed, put): (Vec<_>, Vec<_>) = edits.iter().partition(|edit| edit.entry.is_none());
        for Edit { path, entry } in removed.into_iter().chain(put) {
            let path = quote(path.as_str());
            let line = match entry {
                None | Some(Entry::Directory) => writeln!(text, "D {path}"),
                Some(Entry::Symlink { target }) => {
                    writeln!(text, "M 120000 inline {path}\ndata {}\n{target}", target.len())
                }
                Some(Entry::File { hash, executable, .. }) => {
                    let mark =
                        marks[hash].ok_or_else(|| Failure::other(format!("{path} is lost")))?;
                    writeln!(text, "M {} :{mark} {path}", if *executable { 755 } else { 644 })
                }
            };
            line.expect("a string takes any text");
        }
        text.push_str("\ndone\n");
        output.write_all(text.as_bytes()).and_then(|()| output.flush()).map_err(failed)
    }

    /// Points the copy at the repository, as the sandbox names it, and remembers the commit.
    pub fn finish(self, repository: &Path, git_tree: &str) -> Result<(), Failure> {
        if git_tree.len() != 40 || !git_tree.bytes().all(|byte| byte.is_ascii_hexdigit()) {
            return Err(Failure::other("git did not name the commit's tree"));
        }
        let root = Folder::open(&self.project)?;
        let (before, ages) = (&Tree::default(), &Ages::new([]));
        let writer = Writer { root: &root, before, ages, owner: self.owner, force: true };
        let link = format!("gitdir: {}\n", repository.display());
        let entry = Entry::file(link.as_bytes(), false);
        let file = NewEntry { entry: &entry, content: link.as_bytes(), modified: None };
        writer
            .replace(&root, ".git", None, &file)
            .map_err(|error| copy_failure("write .git", &error))?;
        let Committed { version, withholding, tree } = self.wanted;
        let made =
            Made { version, withholding, branch: self.branch, git_tree: git_tree.to_owned(), tree };
        stored::save(&self.made_file, &made)
    }
}

fn quote(path: &str) -> String {
    format!("\"{}\"", path.replace('\\', "\\\\").replace('"', "\\\"").replace('\n', "\\n"))
}
