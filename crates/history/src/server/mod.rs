//! The server's end. It reads nothing of git's formats.
//!
//! A user's [`Pool`] has each file once. A session's [`Shelf`] has hard links to them, under the
//! names that a delivery gave, and is mounted read-only in its sandbox.

mod pool;
mod shelf;

use std::fs::{self, Permissions};
use std::io;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use remote_llm_protocol::Failure;

pub use self::pool::Pool;
pub use self::shelf::Shelf;

/// Whatever the server's umask is, a sandbox's user may read and enter.
fn public() -> Permissions {
    Permissions::from_mode(0o755)
}

fn make_public(path: &Path) -> io::Result<()> {
    fs::set_permissions(path, public())
}

/// Nothing for a directory that is missing.
fn entries(directory: &Path) -> io::Result<Vec<PathBuf>> {
    match fs::read_dir(directory) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(Vec::new()),
        entries => entries?.map(|entry| Ok(entry?.path())).collect(),
    }
}

fn failure(error: io::Error) -> Failure {
    let cannot = |error| Failure::because("the server cannot keep the git history", &error);
    error.downcast().unwrap_or_else(cannot)
}
