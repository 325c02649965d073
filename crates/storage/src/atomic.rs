//! Replaces a file in one step: a reader sees the old content or the new, never a part.

#![expect(clippy::disallowed_methods, reason = "this is the one atomic write")]

use std::fs::{self, File};
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use tempfile::{NamedTempFile, PersistError};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Flush {
    /// The content and its name survive a power cut once the write has returned.
    Yes,
    /// A power cut may leave the old file, or a torn one.
    No,
}

/// Makes the directory if it is missing. Only the owner can read the file.
pub fn replace(path: &Path, parts: &[&[u8]], flush: Flush) -> io::Result<()> {
    Draft::new(path, parts)?.publish(flush)
}

/// A [`replace`] of which the last step is left: the new content lies beside the file, under
/// another name. Dropping it leaves no trace.
pub struct Draft {
    file: NamedTempFile,
    path: PathBuf,
}

impl Draft {
    pub fn new(path: &Path, parts: &[&[u8]]) -> io::Result<Self> {
        fs::create_dir_all(directory_of(path))?;
        let mut file = NamedTempFile::new_in(directory_of(path))?;
        parts.iter().try_for_each(|part| file.write_all(part))?;
        Ok(Self { file, path: path.to_owned() })
    }

    pub fn file(&self) -> &File {
        self.file.as_file()
    }

    pub fn publish(self, flush: Flush) -> io::Result<()> {
        self.finish(flush, |file, path| file.persist(path))
    }

    /// Fails with [`io::ErrorKind::AlreadyExists`] if the name is taken.
    pub fn publish_as_new(self, flush: Flush) -> io::Result<()> {
        self.finish(flush, |file, path| file.persist_noclobber(path))
    }

    fn finish(
        self,
        flush: Flush,
        rename: fn(NamedTempFile, &Path) -> Result<File, PersistError>,
    ) -> io::Result<()> {
        if flush == Flush::Yes {
            self.file().sync_all()?;
        }
        rename(self.file, &self.path)?;
        // Windows cannot open a directory as a file.
        if flush == Flush::Yes && cfg!(unix) {
            File::open(directory_of(&self.path))?.sync_all()?;
        }
        Ok(())
    }
}

fn directory_of(path: &Path) -> &Path {
    path.parent().filter(|parent| !parent.as_os_str().is_empty()).unwrap_or(Path::new("."))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_published_draft_shows_and_no_other_leaves_a_file() {
        let directory = tempfile::tempdir().unwrap();
        let path = directory.path().join("made/file");
        replace(&path, &[b"o", b"ld"], Flush::Yes).unwrap();
        drop(Draft::new(&path, &[b"dropped"]).unwrap());
        let second = Draft::new(&path, &[b"second"]).unwrap().publish_as_new(Flush::No);
        assert_eq!(second.unwrap_err().kind(), io::ErrorKind::AlreadyExists);

        let draft = Draft::new(&path, &[b"new"]).unwrap();
        assert_eq!(fs::read(&path).unwrap(), b"old");
        draft.publish(Flush::No).unwrap();
        assert_eq!(fs::read(&path).unwrap(), b"new");
        assert_eq!(fs::read_dir(directory.path().join("made")).unwrap().count(), 1);
    }
}
