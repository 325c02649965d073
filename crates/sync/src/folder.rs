//! Reads a tree that others may be changing: no link is followed, and nothing blocks on a pipe.

use std::io::{self, ErrorKind, Read};
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use cap_fs_ext::{DirExt, FollowSymlinks, OpenOptionsFollowExt, OpenOptionsSyncExt};
use cap_std::fs::{Dir, File, Metadata, OpenOptions};
use remote_llm_protocol::Failure;
use remote_llm_protocol::files::{CopyFile, RelativePath};

/// Starts the names of files that are being written. They never travel.
pub const TEMPORARY_PREFIX: &str = ".remote-llm-tmp-";

/// A directory, and the only way to what is below it.
pub struct Folder(pub(crate) Dir);

impl Folder {
    pub fn open(path: &Path) -> Result<Self, Failure> {
        Dir::open_ambient_dir(path, cap_std::ambient_authority())
            .map(Self)
            .map_err(|error| Failure::because(format!("cannot open {}", path.display()), &error))
    }

    /// Opens the directory at a path, which is empty for this one.
    pub fn descend(&self, path: &str) -> io::Result<Self> {
        self.descend_by(path, |parent, name| parent.open_dir_nofollow(name))
    }

    /// Opens the directory at a path, after making what is missing of it.
    pub fn make(&self, path: &str) -> io::Result<Self> {
        self.descend_by(path, |parent, name| match parent.create_dir(name) {
            Err(error) if error.kind() != ErrorKind::AlreadyExists => Err(error),
            _ => parent.open_dir_nofollow(name),
        })
    }

    pub fn directory(&self) -> &Dir {
        &self.0
    }

    pub fn open_file(&self, name: &str) -> io::Result<(File, Metadata)> {
        let mut options = OpenOptions::new();
        options.read(true).follow(FollowSymlinks::No).nonblock(true);
        let file = self.0.open_with(name, &options)?;
        match file.metadata()? {
            metadata if metadata.is_file() => Ok((file, metadata)),
            _ => Err(io::Error::new(ErrorKind::InvalidInput, "it is not a regular file")),
        }
    }

    /// Fails if the name is taken, also by a link.
    pub fn create(&self, name: &str, executable: bool) -> io::Result<File> {
        let mut options = OpenOptions::new();
        #[cfg(unix)]
        cap_std::fs::OpenOptionsExt::mode(&mut options, if executable { 0o755 } else { 0o644 });
        #[cfg(not(unix))]
        let _ = executable;
        self.0.open_with(name, options.write(true).create_new(true))
    }

    /// The metadata is from before the read, so that a change during it shows later.
    pub fn read(&self, name: &str, most_bytes: u64) -> io::Result<(Vec<u8>, Metadata)> {
        let (file, metadata) = self.open_file(name)?;
        if metadata.len() > most_bytes {
            return Err(ErrorKind::FileTooLarge.into());
        }
        let mut content = Vec::new();
        read_up_to(file, metadata.len() as usize, &mut content)?;
        Ok((content, metadata))
    }

    pub fn has_file_or_link(&self, path: &RelativePath) -> bool {
        let parent = self.descend(path.split().0);
        parent.and_then(|it| it.0.symlink_metadata(path.name())).is_ok_and(|it| !it.is_dir())
    }

    pub fn link_target(&self, path: &RelativePath) -> io::Result<PathBuf> {
        self.descend(path.split().0)?.0.read_link_contents(path.name())
    }

    /// A link gets the time itself.
    pub fn set_modified(&self, name: &str, time: SystemTime) -> io::Result<()> {
        let time = cap_std::time::SystemTime::from_std(time);
        self.0.set_symlink_times(name, None, Some(time.into()))
    }

    /// The regular file at a path, or those below it. Fails if there are more than `most`.
    pub fn files_at(&self, path: &RelativePath, most: usize) -> io::Result<Vec<CopyFile>> {
        let (mut files, mut pending, mut reader) =
            (Vec::new(), vec![path.clone()], Reader::new(self));
        while let Some(path) = pending.pop() {
            let parent = reader.parent_of(&path)?;
            let metadata = parent.0.symlink_metadata(path.name())?;
            if metadata.is_dir() {
                for entry in parent.descend(path.name())?.0.entries()? {
                    let name = entry?.file_name();
                    pending.extend(
                        name.to_str().and_then(|name| format!("{path}/{name}").parse().ok()),
                    );
                    if files.len() + pending.len() > most {
                        return Err(io::Error::other(format!("it holds more than {most} files")));
                    }
                }
            } else if metadata.is_file() {
                files.push(CopyFile {
                    path,
                    size: metadata.len(),
                    executable: is_executable(&metadata),
                });
            }
        }
        Ok(files)
    }

    pub(crate) fn descend_by(
        &self,
        path: &str,
        step: impl Fn(&Dir, &str) -> io::Result<Dir>,
    ) -> io::Result<Self> {
        let mut names = path.split_terminator('/');
        let first = names.next().map_or_else(|| self.0.try_clone(), |name| step(&self.0, name))?;
        names.try_fold(first, |parent, name| step(&parent, name)).map(Self)
    }
}

/// Reads files by path, and opens a directory once for a run of files in it.
pub struct Reader<'a> {
    root: &'a Folder,
    last: Option<(String, Folder)>,
}

impl<'a> Reader<'a> {
    pub fn new(root: &'a Folder) -> Self {
        Self { root, last: None }
    }

    pub fn read(&mut self, path: &RelativePath, most: u64) -> io::Result<(Vec<u8>, Metadata)> {
        self.parent_of(path)?.read(path.name(), most)
    }

    pub(crate) fn parent_of(&mut self, path: &RelativePath) -> io::Result<&Folder> {
        let directory = path.split().0;
        let last = match self.last.take().filter(|(open, _)| open == directory) {
            Some(last) => last,
            None => (directory.to_owned(), self.root.descend(directory)?),
        };
        Ok(&self.last.insert(last).1)
    }
}

/// Appends `length` bytes, or those before the end. It takes one system call, where `read_to_end`
/// feels its way with several.
pub(crate) fn read_up_to(mut from: impl Read, length: usize, to: &mut Vec<u8>) -> io::Result<()> {
    let mut filled = to.len();
    to.resize(filled + length, 0);
    while filled < to.len() {
        match from.read(&mut to[filled..])? {
            0 => to.truncate(filled),
            read => filled += read,
        }
    }
    Ok(())
}

/// Whether the error says that nothing is there, and not merely that it cannot be seen.
pub(crate) fn is_absent(error: &io::Error) -> bool {
    matches!(error.kind(), ErrorKind::NotFound | ErrorKind::NotADirectory)
}

#[cfg(unix)]
pub(crate) fn is_executable(metadata: &Metadata) -> bool {
    cap_std::fs::MetadataExt::mode(metadata) & 0o100 != 0
}

#[cfg(not(unix))]
pub(crate) fn is_executable(_: &Metadata) -> bool {
    false
}

/// Whether the file has further hard links.
#[cfg(unix)]
pub(crate) fn has_other_names(metadata: &Metadata) -> bool {
    cap_std::fs::MetadataExt::nlink(metadata) > 1
}

#[cfg(not(unix))]
pub(crate) fn has_other_names(_: &Metadata) -> bool {
    false
}
