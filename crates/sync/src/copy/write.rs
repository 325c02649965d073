//! Writes into a copy. Each path is checked just before, so that nothing that a background process
//! wrote is overwritten before it has been captured.

use std::io::{self, ErrorKind, Write};
use std::time::SystemTime;

use cap_fs_ext::DirExt;
use cap_std::fs::{Dir, Metadata};
use remote_llm_protocol::files::{Caps, Edit, Entry, RelativePath};
use remote_llm_protocol::random_hex;
use rustix::fs::{AtFlags, Gid, Uid};

use crate::ages::Ages;
use crate::folder::{Folder, TEMPORARY_PREFIX, is_absent, is_executable};
use crate::scan::Stamp;
use crate::tree::Tree;

pub struct Writer<'a> {
    pub root: &'a Folder,
    /// What each path is expected to hold.
    pub before: &'a Tree,
    pub ages: &'a Ages,
    pub owner: Option<(u32, u32)>,
    /// Removes whatever is in the way.
    pub force: bool,
}

/// A file or link that is to be written. A link has no content.
pub struct NewEntry<'a> {
    pub entry: &'a Entry,
    pub content: &'a [u8],
    pub modified: Option<SystemTime>,
}

pub enum WriteResult {
    /// With the stamp of a file that was made where nothing was.
    Done(Option<Stamp>),
    /// The path, or a directory above it, holds something unexpected.
    Obstructed,
}

impl Writer<'_> {
    /// Also removes the directories that this leaves empty.
    pub fn remove(&self, path: &RelativePath) -> io::Result<WriteResult> {
        let (mut directory, name) = path.split();
        let parent = match self.root.descend(directory) {
            Err(error) if is_absent(&error) || is_link(&error) => {
                return Ok(WriteResult::Done(None));
            }
            parent => parent?,
        };
        match look(&parent, name)? {
            Found::Directory if parent.0.remove_dir(name).is_ok() => {}
            Found::Nothing | Found::Directory => return Ok(WriteResult::Done(None)),
            found if self.force || found.is(self.before.get(path.as_str())) => {
                parent.0.remove_file(name)?
            }
            _ => return Ok(WriteResult::Obstructed),
        }
        while !directory.is_empty() {
            let (above, name) = directory.rsplit_once('/').unwrap_or(("", directory));
            if self.root.descend(above).and_then(|above| above.0.remove_dir(name)).is_err() {
                break;
            }
            directory = above;
        }
        Ok(WriteResult::Done(None))
    }

    /// Opens a directory, after making what is missing. Gives `None` if something is in the way.
    pub fn directory(&self, path: &str) -> io::Result<Option<Folder>> {
        let opened = self.root.descend_by(path, |parent, name| {
            match parent.open_dir_nofollow(name) {
                Err(error) if error.kind() == ErrorKind::NotFound => {}
                // Several threads may be making the same directory.
                Err(error) if self.force && is_not_directory(&error) => {
                    drop(parent.remove_file(name))
                }
                opened => return opened,
            }
            match parent.create_dir(name) {
                Err(error) if error.kind() == ErrorKind::AlreadyExists => {}
                made => made.and_then(|()| self.give_away(parent, name))?,
            }
            parent.open_dir_nofollow(name)
        });
        match opened {
            Err(error) if is_not_directory(&error) => Ok(None),
            opened => opened.map(Some),
        }
    }

    /// Makes an empty directory, also in place of the file that is expected there.
    pub fn put_directory(&self, path: &RelativePath) -> io::Result<WriteResult> {
        if self.before.has_file_or_link(path.as_str())
            && let WriteResult::Obstructed = self.remove(path)?
        {
            return Ok(WriteResult::Obstructed);
        }
        Ok(self
            .directory(path.as_str())?
            .map_or(WriteResult::Obstructed, |_| WriteResult::Done(None)))
    }

    /// `parent` is the edit's directory. A link has no content.
    pub fn put(&self, parent: &Folder, edit: &Edit, content: &[u8]) -> io::Result<WriteResult> {
        let (name, entry) = (edit.path.name(), edit.entry.as_ref().expect("it is no removal"));
        let before = self.before.get(edit.path.as_str()).filter(|entry| entry.is_file_or_link());
        let new = NewEntry { entry, content, modified: self.ages.time_of(edit.path.as_str()) };
        if before.is_none() {
            match self.create(parent, name, &new) {
                Err(error) if error.kind() == ErrorKind::AlreadyExists => {}
                created => return created.map(WriteResult::Done),
            }
        }
        self.replace(parent, name, before, &new)
    }

    pub fn replace(
        &self,
        parent: &Folder,
        name: &str,
        before: Option<&Entry>,
        new: &NewEntry,
    ) -> io::Result<WriteResult> {
        let temporary = format!("{TEMPORARY_PREFIX}{}", random_hex::<8>());
        let outcome = self.create(parent, &temporary, new).and_then(|_| {
            match look(parent, name)? {
                Found::Directory if self.force => parent.0.remove_dir_all(name)?,
                Found::Directory if parent.0.remove_dir(name).is_ok() => {}
                found if self.force || found.is(before) || found.is(Some(new.entry)) => {}
                _ => return Ok(WriteResult::Obstructed),
            }
            parent.0.rename(&temporary, &parent.0, name).map(|()| WriteResult::Done(None))
        });
        if !matches!(outcome, Ok(WriteResult::Done(_))) {
            parent.0.remove_file(&temporary).ok();
        }
        outcome
    }

    fn create(&self, parent: &Folder, name: &str, new: &NewEntry) -> io::Result<Option<Stamp>> {
        let executable = match new.entry {
            Entry::File { executable, .. } => *executable,
            Entry::Symlink { target } => {
                parent.0.symlink_contents(target, name)?;
                return self.give_away(&parent.0, name).map(|()| None);
            }
            Entry::Directory => unreachable!("`put_directory` makes those"),
        };
        let mut file = parent.create(name, executable)?;
        if let Some((user, group)) = self.owner {
            std::os::unix::fs::fchown(&file, Some(user), Some(group))?;
        }
        file.write_all(new.content)?;
        let file = file.into_std();
        new.modified.map_or(Ok(()), |time| file.set_modified(time))?;
        Ok(Some(Stamp::of(&Metadata::from_file(&file)?)))
    }

    fn give_away(&self, parent: &Dir, name: &str) -> io::Result<()> {
        let Some((user, group)) = self.owner else { return Ok(()) };
        let (user, group) = (Some(Uid::from_raw(user)), Some(Gid::from_raw(group)));
        Ok(rustix::fs::chownat(parent, name, user, group, AtFlags::SYMLINK_NOFOLLOW)?)
    }
}

enum Found {
    Nothing,
    Directory,
    Entry(Entry),
    /// Nothing that a manifest can hold.
    Other,
}

impl Found {
    fn is(&self, expected: Option<&Entry>) -> bool {
        match self {
            Self::Nothing => expected.is_none(),
            Self::Entry(entry) => expected == Some(entry),
            Self::Directory | Self::Other => false,
        }
    }
}

fn look(parent: &Folder, name: &str) -> io::Result<Found> {
    let entry = match parent.0.symlink_metadata(name) {
        Err(error) if is_absent(&error) => return Ok(Found::Nothing),
        Err(error) => return Err(error),
        Ok(metadata) if metadata.is_dir() => return Ok(Found::Directory),
        Ok(metadata) if metadata.is_symlink() => {
            let target = parent.0.read_link_contents(name)?.into_os_string().into_string();
            target.ok().map(|target| Entry::Symlink { target })
        }
        Ok(_) => (parent.read(name, Caps::MOST_FILE_BYTES).ok())
            .map(|(content, metadata)| Entry::file(&content, is_executable(&metadata))),
    };
    Ok(entry.map_or(Found::Other, Found::Entry))
}

fn is_link(error: &io::Error) -> bool {
    rustix::io::Errno::from_io_error(error) == Some(rustix::io::Errno::LOOP)
}

fn is_not_directory(error: &io::Error) -> bool {
    error.kind() == ErrorKind::NotADirectory || is_link(error)
}
