use std::net::SocketAddr;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::Result;
use tempfile::TempDir;

use crate::neighbour::Neighbour;

/// A peer's server on loopback, with the local copy of a tree and the places that it goes to.
pub struct Daemon {
    pub address: SocketAddr,
    _server: Neighbour,
    directory: TempDir,
    places: usize,
}

impl Daemon {
    /// `command` is given the directory that holds everything, and a free port.
    pub fn start(tree: &Path, command: impl FnOnce(&Path, u16) -> Result<Command>) -> Result<Self> {
        let directory = tempfile::Builder::new().prefix("remote-llm-peer-").tempdir()?;
        super::copy_tree(tree, &directory.path().join("local"))?;
        let server = Neighbour::start(|address| command(directory.path(), address.port()))?;
        Ok(Self { address: server.address, _server: server, directory, places: 0 })
    }

    pub fn directory(&self) -> &Path {
        self.directory.path()
    }

    pub fn local(&self) -> PathBuf {
        self.directory().join("local")
    }

    /// The name of the present remote place.
    pub fn place(&self) -> String {
        format!("remote-{}", self.places)
    }

    pub fn remote(&self) -> PathBuf {
        self.directory().join(self.place())
    }

    /// The old place stays, as ext4 makes files more slowly for a while after many were deleted.
    pub fn next_place(&mut self) -> Result<()> {
        self.places += 1;
        Ok(std::fs::create_dir(self.remote())?)
    }
}
