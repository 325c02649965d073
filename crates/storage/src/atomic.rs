//! Replaces a file in one step: a reader sees the old content or the new, never a part.

use std::fs::{self, File};
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use tempfile::NamedTempFile;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Flush {
    /// The content and its name survive a power cut once the write has returned.
    Yes,
    /// A power cut may leave the old file, or a torn one.
    No,
}

/// The next content of a file, beside it under another name. Dropping it leaves no trace.
pub struct Draft {
    file: NamedTempFile,
    path: PathBuf,
}

impl Draft {
    /// Makes the directory if it is missing. Only the owner can read the file.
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
        if flush == Flush::Yes {
            self.file().sync_all()?;
        }
        self.file.persist(&self.path)?;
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
