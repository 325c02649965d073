use std::io;
use std::path::{Path, PathBuf};

use etcetera::BaseStrategy;
use remote_llm_protocol::{Failure, ProjectKey, random_hex};
use remote_llm_storage::atomic::{self, Draft, Flush};

use crate::identity::FileId;

const MACHINE_ID: &str = "machine-id";

/// The user's state directory, which holds all that the client keeps.
#[derive(Clone, Debug)]
pub struct State {
    directory: PathBuf,
}

impl State {
    /// `$XDG_STATE_HOME/remote-llm`, or `%LOCALAPPDATA%\remote-llm` on Windows.
    pub fn open() -> Result<Self, Failure> {
        let base = etcetera::choose_base_strategy()
            .map_err(|error| Failure::because("cannot find your home directory", &error))?;
        Self::at(base.state_dir().unwrap_or_else(|| base.cache_dir()).join("remote-llm"))
    }

    pub fn at(directory: PathBuf) -> Result<Self, Failure> {
        create_private_directory(&directory)?;
        Ok(Self { directory })
    }

    pub fn directory(&self) -> &Path {
        &self.directory
    }

    pub(crate) fn project_directory(&self, name: &ProjectKey) -> PathBuf {
        self.directory.join("projects").join(name.as_str())
    }

    /// Differs in a copy of this directory, and on a clone of a Linux machine's disk.
    pub(crate) fn fingerprint(&self) -> Result<Vec<u8>, Failure> {
        let path = self.directory.join(MACHINE_ID);
        let metadata = path.metadata().map_err(|error| cannot("read", &path, &error))?;
        let FileId { inode, born } = FileId::of(&metadata);
        let system = std::fs::read("/etc/machine-id").unwrap_or_default();
        Ok([&born.unwrap_or(inode).to_le_bytes()[..], &system].concat())
    }

    /// Random and made once.
    pub(crate) fn machine_id(&self) -> Result<Vec<u8>, Failure> {
        let path = self.directory.join(MACHINE_ID);
        if !path.exists() {
            let draft = Draft::new(&path, &[random_hex::<16>().as_bytes()]);
            // Of two first runs at once, both must end up with the winner's id.
            if let Err(error) = draft.and_then(|draft| draft.publish_as_new(Flush::Yes))
                && !path.exists()
            {
                return Err(cannot("write", &path, &error));
            }
        }
        std::fs::read(&path).map_err(|error| cannot("read", &path, &error))
    }

    /// Replaces a file in one step. Only the user can read it.
    pub fn replace(&self, path: &Path, content: &[u8]) -> Result<(), Failure> {
        atomic::replace(path, &[content], Flush::Yes).map_err(|error| cannot("write", path, &error))
    }
}

pub(crate) fn create_private_directory(path: &Path) -> Result<(), Failure> {
    let mut builder = std::fs::DirBuilder::new();
    #[cfg(unix)]
    std::os::unix::fs::DirBuilderExt::mode(&mut builder, 0o700);
    builder.recursive(true).create(path).map_err(|error| cannot("create", path, &error))
}

pub(crate) fn cannot(verb: &str, path: &Path, error: &io::Error) -> Failure {
    Failure::because(format!("cannot {verb} {}", path.display()), error)
}
