//! Permissions, renaming and flushing on Windows, where a new file inherits its directory's access list.

use std::io;

use cap_std::fs::{Dir, File, Metadata, OpenOptions};
use rayon::prelude::*;

use super::Rename;
use crate::folder::Folder;
use crate::writeback::content::Kind;

pub fn mode(_: &Metadata) -> Option<u32> {
    None
}

pub fn create(directory: &Dir, name: &str, _: Kind, _: Option<u32>) -> io::Result<File> {
    directory.open_with(name, OpenOptions::new().write(true).create_new(true))
}

pub fn inherit(_: &Folder, _: &str, _: &str) -> io::Result<()> {
    Ok(())
}

pub fn rename(directory: &Dir, from: &str, to: &str, _: Rename) -> io::Result<()> {
    directory.rename(from, directory, to)
}

/// Directories cannot be opened for this, and are passed over.
pub fn flush(root: &Dir, paths: &[&str]) -> io::Result<()> {
    paths.par_iter().try_for_each(|path| {
        root.open_with(path, OpenOptions::new().write(true)).map_or(Ok(()), |file| file.sync_all())
    })
}
