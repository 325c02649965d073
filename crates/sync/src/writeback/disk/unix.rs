//! Permissions, renaming and flushing on Linux and macOS.

use std::io::{self, ErrorKind};

use cap_fs_ext::{FollowSymlinks, OpenOptionsFollowExt, OpenOptionsSyncExt};
use cap_std::fs::{
    Dir, File, Metadata, MetadataExt, OpenOptions, OpenOptionsExt, Permissions, PermissionsExt,
};
use rayon::prelude::*;
use rustix::buffer::spare_capacity;
use rustix::fs::{RenameFlags, XattrFlags};
use rustix::io::Errno;

use super::Rename;
use crate::folder::Folder;
use crate::writeback::content::Kind;

/// The most that Linux allows for a value, and for all names together.
const MOST_ATTRIBUTE_BYTES: usize = 64 << 10;

pub fn mode(metadata: &Metadata) -> Option<u32> {
    Some(metadata.mode() & 0o777)
}

pub fn create(directory: &Dir, name: &str, kind: Kind, kept: Option<u32>) -> io::Result<File> {
    let mode = match (kept.unwrap_or(0o666), kind) {
        (mode, Kind::Executable) if mode & 0o100 == 0 => mode | (mode & 0o444) >> 2,
        (mode, Kind::File) if mode & 0o100 != 0 => mode & !0o111,
        (mode, _) => mode,
    };
    let file =
        directory.open_with(name, OpenOptions::new().write(true).create_new(true).mode(mode))?;
    if kept.is_some() {
        // The umask is only for new files. A filesystem without modes refuses this, harmlessly.
        let _ = file.set_permissions(Permissions::from_mode(mode));
    }
    Ok(file)
}

/// Gives the file `new` the owner and the extended attributes of `old`, as far as the user may.
/// Only root may give a file away, and others only to a group of their own.
pub fn inherit(directory: &Folder, new: &str, old: &str) -> io::Result<()> {
    let ((new, _), (old, metadata)) = (directory.open_file(new)?, directory.open_file(old)?);
    let _ = std::os::unix::fs::fchown(&new, Some(metadata.uid()), Some(metadata.gid()));
    let mut names = Vec::with_capacity(MOST_ATTRIBUTE_BYTES);
    rustix::fs::flistxattr(&old, spare_capacity(&mut names))?;
    // Writing to a file takes its privileges away, and so does replacing it.
    let is_kept = |name: &&[u8]| !name.is_empty() && *name != b"security.capability";
    for name in names.split(|byte| *byte == 0).filter(is_kept) {
        let mut value = Vec::with_capacity(MOST_ATTRIBUTE_BYTES);
        if rustix::fs::fgetxattr(&old, name, spare_capacity(&mut value)).is_ok() {
            let _ = rustix::fs::fsetxattr(&new, name, &value, XattrFlags::empty());
        }
    }
    Ok(())
}

pub fn rename(directory: &Dir, from: &str, to: &str, how: Rename) -> io::Result<()> {
    let (first, second, flags) = match how {
        Rename::ToFreeName => (from, to, RenameFlags::NOREPLACE),
        // Watchers see two moves. The other way round, `to` would seem to come and then go, which
        // VS Code's takes for no change at all.
        Rename::Exchange => (to, from, RenameFlags::EXCHANGE),
    };
    match rustix::fs::renameat_with(directory, first, directory, second, flags) {
        // Network filesystems lack both.
        Err(Errno::INVAL | Errno::NOSYS | Errno::NOTSUP) => directory.rename(from, directory, to),
        renamed => Ok(renamed?),
    }
}

pub fn flush(root: &Dir, paths: &[&str]) -> io::Result<()> {
    let mut options = OpenOptions::new();
    options.read(true).follow(FollowSymlinks::No).nonblock(true);
    // One call for the filesystem also waits for other programs' writes, so it pays only for many.
    #[cfg(target_os = "linux")]
    if paths.len() > 256 {
        return Ok(rustix::fs::syncfs(root.open_with(".", &options)?)?);
    }
    paths.par_iter().try_for_each(|path| {
        let Ok(file) = root.open_with(if path.is_empty() { "." } else { path }, &options) else {
            return Ok(());
        };
        // On macOS `sync_all` would empty the drive's cache for each file. The history's own flush,
        // which follows, does that once.
        match rustix::fs::fsync(file).map_err(io::Error::from) {
            Err(error)
                if matches!(error.kind(), ErrorKind::InvalidInput | ErrorKind::Unsupported) =>
            {
                Ok(())
            }
            result => result,
        }
    })
}
