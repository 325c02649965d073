//! The backend of one host: an object is a file, and a group is a directory.

use std::fs::{self, File};
use std::io::{self, Read, Seek, SeekFrom, Write};
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use crate::atomic::{Draft, Flush};
use crate::{Appender, Backend, Entry, Key, Metadata};

pub struct DirectoryBackend(pub PathBuf);

struct OpenFile {
    file: File,
    length: u64,
}

impl DirectoryBackend {
    fn path(&self, key: &Key) -> PathBuf {
        self.0.join(key.as_str())
    }
}

impl Backend for DirectoryBackend {
    fn read(&self, key: &Key, offset: u64) -> io::Result<Option<Box<dyn Read>>> {
        let Some(mut file) = unless_missing(File::open(self.path(key)))? else { return Ok(None) };
        file.seek(SeekFrom::Start(offset))?;
        Ok(Some(Box::new(file)))
    }

    fn write(
        &self,
        key: &Key,
        parts: &[&[u8]],
        flush: Flush,
        modified: Option<SystemTime>,
    ) -> io::Result<()> {
        let draft = Draft::new(&self.path(key), parts)?;
        modified.map_or(Ok(()), |time| draft.file().set_modified(time))?;
        draft.publish(flush)
    }

    fn append(&self, key: &Key, length: u64) -> io::Result<Box<dyn Appender>> {
        let path = self.path(key);
        path.parent().map_or(Ok(()), fs::create_dir_all)?;
        let file = File::options().append(true).create(true).open(path)?;
        file.set_len(length)?;
        Ok(Box::new(OpenFile { file, length }))
    }

    fn describe(&self, key: &Key) -> io::Result<Option<Metadata>> {
        unless_missing(self.path(key).metadata().and_then(convert))
    }

    fn list(&self, group: &Key) -> io::Result<Vec<Entry>> {
        let mut entries = Vec::new();
        for entry in unless_missing(fs::read_dir(self.path(group)))?.into_iter().flatten() {
            let entry = entry?;
            if let Ok(name) = entry.file_name().into_string()
                && let Some(metadata) = unless_missing(entry.metadata().and_then(convert))?
            {
                entries.push(Entry { name, metadata });
            }
        }
        Ok(entries)
    }

    fn delete(&self, key: &Key) -> io::Result<()> {
        let path = self.path(key);
        let remove = |found: fs::Metadata| match found.is_dir() {
            true => remove_tree(&path),
            false => fs::remove_file(&path),
        };
        unless_missing(path.symlink_metadata().and_then(remove)).map(drop)
    }

    #[expect(clippy::disallowed_methods, reason = "this moves a group, and writes nothing")]
    fn rename(&self, from: &Key, to: &Key) -> io::Result<()> {
        let to = self.path(to);
        to.parent().map_or(Ok(()), fs::create_dir_all)?;
        fs::rename(self.path(from), to)
    }
}

impl Appender for OpenFile {
    fn append(&mut self, bytes: &[u8]) -> io::Result<()> {
        if let Err(error) = self.file.write_all(bytes) {
            self.file.set_len(self.length)?;
            return Err(error);
        }
        self.length += bytes.len() as u64;
        Ok(())
    }

    fn commit(self: Box<Self>) -> io::Result<()> {
        self.file.sync_data()
    }
}

/// A session's directory also holds its copy and its HOME. Neither step follows a link.
fn remove_tree(path: &Path) -> io::Result<()> {
    match fs::remove_dir_all(path) {
        // Toolchains, Go's for one, leave directories that their owner cannot write.
        Err(error) if error.kind() == io::ErrorKind::PermissionDenied => {
            std::process::Command::new("chmod").args(["-R", "u+rwX", "--"]).arg(path).output()?;
            fs::remove_dir_all(path)
        }
        result => result,
    }
}

fn convert(file: fs::Metadata) -> io::Result<Metadata> {
    Ok(Metadata { is_group: file.is_dir(), bytes: file.len(), modified: file.modified()? })
}

fn unless_missing<T>(result: io::Result<T>) -> io::Result<Option<T>> {
    match result {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(None),
        result => result.map(Some),
    }
}
