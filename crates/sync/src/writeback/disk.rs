//! The project's files. No path is followed through a symlink, and none leaves the project.

use std::collections::HashSet;
use std::ffi::OsString;
use std::fs::TryLockError;
use std::io::{self, ErrorKind, Read, Write};
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use cap_fs_ext::DirExt;
use cap_std::fs::Dir;
use remote_llm_protocol::Failure;
use remote_llm_protocol::files::Caps;

use super::content::{Content, Kind};
use super::reason::Reason;
use super::reconcile::Local;
use crate::folder::{Folder, is_executable};

#[cfg_attr(unix, path = "disk/unix.rs")]
#[cfg_attr(windows, path = "disk/windows.rs")]
mod platform;

/// Paths are relative to the project, with `/` between their parts. Tests put filesystems that
/// fold names, and kills, in front of the real one.
pub(super) trait Disk: Send {
    fn read(&self, path: &str) -> io::Result<Local>;
    /// The names beside `path`, as the filesystem spells them.
    fn neighbours(&self, path: &str) -> io::Result<HashSet<OsString>>;
    /// Makes a new file or link, and its parents. `mode` has the permissions to keep.
    fn create(&self, path: &str, content: &Content, mode: Option<u32>) -> io::Result<()>;
    /// Both paths are in one directory. Where the filesystem has no such rename, `to` is replaced.
    fn rename(&self, from: &str, to: &str, how: Rename) -> io::Result<()>;
    /// Deletes a file or link, and the directories that this leaves empty.
    fn remove(&self, path: &str) -> io::Result<()>;
    fn set_modified(&self, path: &str, time: SystemTime) -> io::Result<()>;
    fn make_directory(&self, path: &str) -> io::Result<()>;
    /// Does nothing unless it is an empty directory. Those above that this leaves empty go too.
    fn remove_directory(&self, path: &str) -> io::Result<()>;
    /// Makes these files or directories survive a power cut. One that is gone is passed over.
    fn flush(&self, paths: &[&str]) -> io::Result<()>;
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Rename {
    /// Fails if anything but an empty directory has the new name.
    ToFreeName,
    /// The two trade places, and the file at `to` keeps its owner and extended attributes.
    Exchange,
}

pub(super) struct ProjectDisk {
    root: Folder,
    /// Where the user's shell is, below the root. It is not removed when it becomes empty.
    current: Option<PathBuf>,
}

impl ProjectDisk {
    pub fn open(root: &Path) -> Result<Self, Failure> {
        let places = root.canonicalize().ok().zip(Path::new(".").canonicalize().ok());
        let current =
            places.and_then(|(root, here)| Some(here.strip_prefix(root).ok()?.to_owned()));
        Ok(Self { root: Folder::open(root)?, current })
    }

    /// The directory that holds `path`, and the name in it.
    fn locate<'a>(&self, path: &'a str) -> io::Result<(Folder, &'a str)> {
        let (parents, name) = split(path);
        let step = |parent: &Dir, part: &str| match parent.open_dir_nofollow(part) {
            // Systems differ in the error that they give for a link.
            Err(_) if parent.symlink_metadata(part).is_ok_and(|found| !found.is_dir()) => {
                Err(ErrorKind::NotADirectory.into())
            }
            opened => opened,
        };
        let directory = self.root.descend_by(parents, step)?;
        Ok((directory, name))
    }
}

impl Disk for ProjectDisk {
    fn read(&self, path: &str) -> io::Result<Local> {
        match self.locate(path).and_then(|(directory, name)| read_in(&directory, name)) {
            Err(error) if error.kind() == ErrorKind::NotFound => Ok(Local::Missing),
            Err(error) if error.kind() == ErrorKind::NotADirectory => Ok(Local::Obstructed),
            local => local,
        }
    }

    fn neighbours(&self, path: &str) -> io::Result<HashSet<OsString>> {
        self.locate(path)?.0.directory().entries()?.map(|entry| Ok(entry?.file_name())).collect()
    }

    fn create(&self, path: &str, content: &Content, mode: Option<u32>) -> io::Result<()> {
        let (parents, name) = split(path);
        let Folder(directory) = self.root.make(parents)?;
        if content.kind == Kind::Link {
            let target = str::from_utf8(&content.bytes).map_err(io::Error::other)?;
            return DirExt::symlink(&directory, target, name);
        }
        platform::create(&directory, name, content.kind, mode)?.write_all(&content.bytes)
    }

    fn rename(&self, from: &str, to: &str, how: Rename) -> io::Result<()> {
        let (folder, to) = self.locate(to)?;
        let (directory, from) = (folder.directory(), split(from).1);
        match (directory.symlink_metadata(to), how) {
            (Ok(old), Rename::ToFreeName) if old.is_dir() => _ = directory.remove_dir(to),
            (Ok(old), Rename::Exchange) if old.is_file() => {
                _ = platform::inherit(&folder, from, to);
            }
            _ => {}
        }
        platform::rename(directory, from, to, how)
    }

    fn remove(&self, path: &str) -> io::Result<()> {
        let (Folder(directory), name) = self.locate(path)?;
        directory.remove_file_or_symlink(name)?;
        drop(directory);
        self.remove_directory(split(path).0)
    }

    fn set_modified(&self, path: &str, time: SystemTime) -> io::Result<()> {
        self.locate(path).and_then(|(directory, name)| directory.set_modified(name, time))
    }

    fn make_directory(&self, path: &str) -> io::Result<()> {
        self.root.make(path).map(drop)
    }

    fn remove_directory(&self, path: &str) -> io::Result<()> {
        for directory in [path].into_iter().chain(parents(path)).filter(|it| !it.is_empty()) {
            let remove = |(Folder(parent), name)| parent.remove_dir(name);
            if self.current.as_deref() == Some(Path::new(directory))
                || self.locate(directory).and_then(remove).is_err()
            {
                break;
            }
        }
        Ok(())
    }

    fn flush(&self, paths: &[&str]) -> io::Result<()> {
        platform::flush(self.root.directory(), paths)
    }
}

/// A path's directory, which is empty for the root, and its name.
pub(super) fn split(path: &str) -> (&str, &str) {
    path.rsplit_once('/').unwrap_or(("", path))
}

/// The directories above a path, nearest first and the root last.
pub(super) fn parents(path: &str) -> impl Iterator<Item = &str> {
    path.rmatch_indices('/').map(|(end, _)| &path[..end]).chain([""])
}

fn read_in(folder: &Folder, name: &str) -> io::Result<Local> {
    let directory = folder.directory();
    let metadata = directory.symlink_metadata(name)?;
    if metadata.is_symlink() {
        let target = directory.read_link_contents(name)?;
        let bytes = target.to_string_lossy().replace(std::path::MAIN_SEPARATOR, "/").into_bytes();
        let content = Content { kind: Kind::Link, bytes };
        return Ok(Local::Present { content, mode: None, barrier: None });
    }
    if !metadata.is_file() {
        // An empty directory holds nothing to lose, so it gives way.
        let empty = metadata.is_dir() && directory.read_dir(name)?.next().is_none();
        return Ok(if empty { Local::Missing } else { Local::Obstructed });
    }
    if metadata.len() > Caps::MOST_FILE_BYTES {
        return Err(ErrorKind::FileTooLarge.into());
    }
    let mut file = folder.open_file(name)?.0.into_std();
    let barrier = match file.try_lock_shared() {
        Err(TryLockError::WouldBlock) => Some(Reason::Locked),
        _ => metadata.permissions().readonly().then_some(Reason::ReadOnly),
    };
    let mut bytes = Vec::new();
    let read = file.read_to_end(&mut bytes);
    // A child that another thread is starting shares the descriptor, so closing it is not enough.
    let _ = file.unlock();
    read?;
    let mode = platform::mode(&metadata);
    let kind = if is_executable(&metadata) { Kind::Executable } else { Kind::File };
    Ok(Local::Present { content: Content { kind, bytes }, mode, barrier })
}
