//! Writes HOME. Commands may have planted links or pipes there, so this runs in the sandbox, where
//! it can reach nothing that they cannot.

use std::fs::{self, OpenOptions};
use std::io::{self, Write};
use std::os::unix::fs::{OpenOptionsExt, symlink};
use std::path::{Path, PathBuf};

use remote_llm_protocol::files::RelativePath;
use serde::{Deserialize, Serialize};

use super::{Contents, Entry};

/// The first argument that makes the server's program this tool.
pub const ARGUMENT: &str = "--internal-home-writer";
pub(super) const RECORD: &str = ".remote-llm-personal.json";
const VERSION: u32 = 1;

/// What the last start wrote of the personal setup, so that the next can take it away.
#[derive(Serialize, Deserialize)]
struct Record<Path> {
    version: u32,
    paths: Vec<Path>,
}

/// The contents come on standard input, and HOME is the working directory.
pub fn write() -> io::Result<()> {
    write_in(&std::env::current_dir()?, serde_json::from_str(&io::read_to_string(io::stdin())?)?)
}

fn write_in(home: &Path, Contents { entries, personal }: Contents) -> io::Result<()> {
    for stale in recorded(home).iter().filter(|path| !entries.contains_key(path.as_str())) {
        let mut folders = folders_above(home, stale.as_str());
        if folders.iter().all(|folder| is_folder(folder)) {
            remove(&home.join(stale.as_str()))?;
            while folders.pop().is_some_and(|folder| fs::remove_dir(folder).is_ok()) {}
        }
    }
    let record = match personal.is_empty() {
        true => Entry::Nothing,
        false => Entry::text(serde_json::to_string(&Record { version: VERSION, paths: personal })?),
    };
    for (path, entry) in [(RECORD.to_owned(), record)].into_iter().chain(entries) {
        put(home, &path, entry).map_err(|error| io::Error::other(format!("{path}: {error}")))?;
    }
    Ok(())
}

fn recorded(home: &Path) -> Vec<RelativePath> {
    let path = Some(home.join(RECORD)).filter(|path| path.is_file());
    let record = path.and_then(|path| serde_json::from_slice(&fs::read(path).ok()?).ok());
    record.filter(|it: &Record<_>| it.version == VERSION).map(|it| it.paths).unwrap_or_default()
}

fn put(home: &Path, path: &str, entry: Entry) -> io::Result<()> {
    // Through a link to the copy, the project's own settings would be replaced.
    for folder in folders_above(home, path).iter().filter(|folder| !is_folder(folder)) {
        remove(folder)?;
        fs::create_dir(folder)?;
    }
    let path = home.join(path);
    if let Entry::Shared(shared) = &entry {
        take_in(&path, shared)?;
    }
    remove(&path)?;
    match entry {
        Entry::File { content, executable } => {
            let mode = if executable { 0o755 } else { 0o644 };
            OpenOptions::new()
                .write(true)
                .create_new(true)
                .mode(mode)
                .open(path)?
                .write_all(&content.0)
        }
        Entry::Link(target) => symlink(target, path),
        Entry::Shared(shared) => symlink(shared, path),
        Entry::Nothing => Ok(()),
    }
}

/// A session may have a memory from before it was shared. Where both have a file, its lines are
/// added.
fn take_in(own: &Path, shared: &Path) -> io::Result<()> {
    fs::create_dir_all(shared)?;
    if !is_folder(own) {
        return Ok(());
    }
    for entry in fs::read_dir(own)? {
        let entry = entry?;
        let (kind, target) = (entry.file_type()?, shared.join(entry.file_name()));
        if kind.is_dir() {
            take_in(&entry.path(), &target)?;
        } else if kind.is_file() {
            let mut target = OpenOptions::new().create(true).append(true).open(target)?;
            io::copy(&mut fs::File::open(entry.path())?, &mut target)?;
        }
    }
    Ok(())
}

/// Outermost first.
fn folders_above(home: &Path, path: &str) -> Vec<PathBuf> {
    path.match_indices('/').map(|(at, _)| home.join(&path[..at])).collect()
}

fn is_folder(path: &Path) -> bool {
    path.symlink_metadata().is_ok_and(|it| it.is_dir())
}

fn remove(path: &Path) -> io::Result<()> {
    match if is_folder(path) { fs::remove_dir_all(path) } else { fs::remove_file(path) } {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(()),
        result => result,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn what_is_gone_from_the_setup_goes_and_an_earlier_memory_stays() {
        let directory = tempfile::tempdir().unwrap();
        let [home, copy, shared] =
            ["home", "copy", "shared"].map(|name| directory.path().join(name));
        fs::create_dir_all(home.join("memory")).unwrap();
        fs::create_dir(&copy).unwrap();
        fs::write(home.join("memory/a.md"), "learnt").unwrap();
        fs::write(copy.join("file"), "the project's").unwrap();
        symlink(&copy, home.join("linked")).unwrap();
        let contents = |paths: &[&str]| {
            let personal: Vec<_> = paths.iter().map(|path| path.to_string()).collect();
            let files = personal.iter().map(|path| (path.clone(), Entry::text("own".into())));
            let memory = ("memory".to_owned(), Entry::Shared(shared.clone()));
            Contents { entries: files.chain([memory]).collect(), personal }
        };

        write_in(&home, contents(&["linked/file", "skills/a/SKILL.md"])).unwrap();
        assert_eq!(fs::read_to_string(home.join("linked/file")).unwrap(), "own");
        fs::remove_dir_all(home.join("linked")).unwrap();
        symlink(&copy, home.join("linked")).unwrap();
        write_in(&home, contents(&[])).unwrap();

        assert!(!home.join("skills").exists() && !home.join(RECORD).exists());
        assert_eq!(fs::read_to_string(copy.join("file")).unwrap(), "the project's");
        assert_eq!(fs::read_to_string(shared.join("a.md")).unwrap(), "learnt");
    }
}
