use std::collections::HashSet;
use std::ffi::OsString;
use std::io;
use std::path::PathBuf;
use std::sync::Arc;

use crate::writeback::Content;
use crate::writeback::disk::{Disk, ProjectDisk, Rename};
use crate::writeback::reconcile::Local;

/// Gets an operation's name and path just before it happens. It may edit files, fail, or [`kill`].
pub type Hook = Arc<dyn Fn(&str, &str) -> io::Result<()> + Send + Sync>;

/// Unwinds past all of write-back, which cleans nothing up on the way.
pub fn kill() -> ! {
    std::panic::resume_unwind(Box::new(Killed))
}

pub struct Killed;

pub struct TestDisk {
    pub real: ProjectDisk,
    pub root: PathBuf,
    /// Takes names for the same that differ in case or in how `é` is written, as macOS does.
    pub folds: bool,
    pub hook: Option<Hook>,
}

impl TestDisk {
    /// Runs the hook, and spells the path as it is on the disk.
    fn enter(&self, operation: &str, path: &str) -> io::Result<String> {
        self.hook.as_ref().map_or(Ok(()), |hook| hook(operation, path))?;
        Ok(self.spell(path))
    }

    fn spell(&self, path: &str) -> String {
        let fold = |name: &str| name.to_lowercase().replace("e\u{301}", "é");
        let mut parts: Vec<String> = Vec::new();
        for part in path.split('/') {
            let entries = self.root.join(parts.join("/")).read_dir().into_iter().flatten();
            let mut names = entries.map(|entry| entry.unwrap().file_name().into_string().unwrap());
            let alias = self.folds.then(|| names.find(|name| fold(name) == fold(part))).flatten();
            parts.push(alias.unwrap_or_else(|| part.to_owned()));
        }
        parts.join("/")
    }
}

impl Disk for TestDisk {
    fn read(&self, path: &str) -> io::Result<Local> {
        self.real.read(&self.enter("read", path)?)
    }

    fn neighbours(&self, path: &str) -> io::Result<HashSet<OsString>> {
        self.real.neighbours(&self.enter("list", path)?)
    }

    fn create(&self, path: &str, content: &Content, mode: Option<u32>) -> io::Result<()> {
        self.real.create(&self.enter("create", path)?, content, mode)
    }

    fn rename(&self, from: &str, to: &str, how: Rename) -> io::Result<()> {
        let to = self.enter("replace", to)?;
        self.real.rename(&self.spell(from), &to, how)
    }

    fn remove(&self, path: &str) -> io::Result<()> {
        self.real.remove(&self.enter("remove", path)?)
    }

    fn set_modified(&self, path: &str, time: std::time::SystemTime) -> io::Result<()> {
        self.real.set_modified(&self.spell(path), time)
    }

    fn make_directory(&self, path: &str) -> io::Result<()> {
        self.real.make_directory(&self.enter("create", path)?)
    }

    fn remove_directory(&self, path: &str) -> io::Result<()> {
        self.real.remove_directory(&self.enter("remove", path)?)
    }

    fn flush(&self, paths: &[&str]) -> io::Result<()> {
        self.enter("flush", "")?;
        self.real.flush(paths)
    }
}
