//! What sync keeps in the project's state directory.

use std::collections::BTreeSet;
use std::io::ErrorKind;
use std::path::{Path, PathBuf};

use remote_llm_protocol::files::{Caps, Confirmed, ContentHash, RelativePath};
use remote_llm_protocol::{Failure, SessionId};
use remote_llm_sync::ages::nanoseconds;
use remote_llm_sync::scan::Scanner;
use remote_llm_sync::stored::{self, Draft};
use remote_llm_sync::tree::Tree;
use serde::{Deserialize, Serialize};

/// What selects files, beside the rules in the project.
#[derive(Default, Serialize, Deserialize)]
pub struct Policy {
    pub caps: Caps,
    /// Files that an agent made, which have the caps of tracked ones.
    pub adopted: BTreeSet<RelativePath>,
}

/// What the client believes of one session's copy.
#[derive(Default, Serialize, Deserialize)]
pub struct Memory {
    /// First, so that it can be read alone.
    pub confirmed: Confirmed,
    /// The version of the repository that the copy has been sent.
    pub head_version: Option<ContentHash>,
    /// The tree after the confirmed change set.
    pub tree: Option<Tree>,
}

/// A memory, ready for a request.
pub struct Base {
    pub memory: Memory,
    pub tree_id: Option<ContentHash>,
}

impl Base {
    pub fn of(memory: Memory) -> Self {
        Self { tree_id: memory.tree.as_ref().map(Tree::id), memory }
    }
}

pub struct StateFiles(PathBuf);

impl StateFiles {
    pub fn new(state_directory: &Path) -> Self {
        Self(state_directory.to_owned())
    }

    pub fn state_directory(&self) -> &Path {
        &self.0
    }

    pub fn history(&self) -> PathBuf {
        self.file("history")
    }

    pub fn scan_cache(&self) -> PathBuf {
        self.file("scan")
    }

    /// The client's state holds its tokens, and lies inside a project that is a home directory.
    pub fn scanner(&self, root: &Path) -> Result<Scanner, Failure> {
        let mut scanner = Scanner::load(&self.scan_cache())?;
        let all_state = self.0.ancestors().nth(2).unwrap_or(&self.0);
        let all_state = dunce::canonicalize(all_state).map_err(|error| {
            Failure::because(format!("cannot find {}", all_state.display()), &error)
        })?;
        if let Ok(inside) = all_state.strip_prefix(root) {
            let parts: Vec<_> = inside.iter().map(|part| part.to_string_lossy()).collect();
            let refusal = |_| Failure::invalid("remote-llm's own state cannot be a project");
            scanner.hide(parts.join("/").parse().map_err(refusal)?);
        }
        Ok(scanner)
    }

    pub fn policy(&self) -> Result<Policy, Failure> {
        stored::load(&self.file("policy")).map(Option::unwrap_or_default)
    }

    pub fn save_policy(&self, policy: &Policy) -> Result<(), Failure> {
        stored::save(&self.file("policy"), policy)
    }

    pub fn memory(&self, session: &SessionId) -> Result<Memory, Failure> {
        stored::load(&self.session_file(session)).map(Option::unwrap_or_default)
    }

    pub fn confirmed(&self, session: &SessionId) -> Result<Confirmed, Failure> {
        stored::load(&self.session_file(session)).map(Option::unwrap_or_default)
    }

    /// When the project and the session's copy last agreed, in nanoseconds since 1970. The memory
    /// is stored after each write-back, so a file that is newer has been touched by someone else.
    pub fn agreed_at(&self, session: &SessionId) -> Option<i64> {
        self.session_file(session).metadata().and_then(|it| it.modified()).ok().map(nanoseconds)
    }

    pub fn knows(&self, session: &SessionId) -> bool {
        self.session_file(session).exists()
    }

    pub fn draft_memory(&self, session: &SessionId, memory: &Memory) -> Result<Draft, Failure> {
        Draft::new(&self.session_file(session), memory)
    }

    pub fn forget(&self, session: &SessionId) -> Result<(), Failure> {
        match std::fs::remove_file(self.session_file(session)) {
            Err(error) if error.kind() != ErrorKind::NotFound => {
                Err(Failure::because(format!("cannot forget the session {session}"), &error))
            }
            _ => Ok(()),
        }
    }

    fn session_file(&self, session: &SessionId) -> PathBuf {
        self.file(&format!("session-{session}"))
    }

    fn file(&self, name: &str) -> PathBuf {
        self.0.join("sync").join(name)
    }
}
