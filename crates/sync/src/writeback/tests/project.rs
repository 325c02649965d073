//! A local project, and a stand-in for the server's copy.

use std::collections::BTreeMap;
use std::fs;
use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::path::{Path, PathBuf};

use remote_llm_protocol::SessionId;
use remote_llm_protocol::files::{self, Change, ContentHash, Edit, Entry};
use tempfile::TempDir;

use super::content;
use super::disks::{Hook, Killed, TestDisk};
use crate::writeback::disk::{Disk, ProjectDisk};
use crate::writeback::{Content, Decision, Incoming, Kind, Received, Report, Selection, WriteBack};

/// Paths with their contents, as [`content`] reads them.
pub type Tree = BTreeMap<String, String>;

/// In place of a content: no file.
pub const GONE: &str = "(gone)";

pub struct Project {
    _directory: TempDir,
    pub state: PathBuf,
    pub root: PathBuf,
    pub copy: Tree,
    pub folds: bool,
    pub hook: Option<Hook>,
    pub hold: bool,
    /// Contents that the server cannot give.
    pub lost: Vec<ContentHash>,
    uploaded: crate::tree::Tree,
    branch: Option<String>,
    change_sets: u32,
}

pub struct ChangeSet {
    id: String,
    changes: Vec<Change>,
    contents: Vec<Content>,
}

impl Project {
    /// With these files, all uploaded.
    pub fn with(files: &[(&str, &str)]) -> Self {
        let directory = tempfile::tempdir().unwrap();
        let root = directory.path().join("project");
        fs::create_dir(&root).unwrap();
        let mut project = Self {
            state: directory.path().join("state"),
            _directory: directory,
            root,
            copy: Tree::new(),
            folds: false,
            hook: None,
            hold: false,
            lost: Vec::new(),
            uploaded: Default::default(),
            branch: None,
            change_sets: 0,
        };
        files.iter().for_each(|(path, text)| project.write(path, text));
        project.upload();
        project
    }

    pub fn session() -> SessionId {
        "session".parse().unwrap()
    }

    pub fn open(&self) -> WriteBack {
        let real = ProjectDisk::open(&self.root).unwrap();
        let disk =
            TestDisk { real, root: self.root.clone(), folds: self.folds, hook: self.hook.clone() };
        WriteBack::open_on(Box::new(disk), &self.root, &self.state).unwrap()
    }

    pub fn write(&self, path: &str, text: &str) {
        write(&self.root, path, text);
    }

    pub fn tree(&self) -> Tree {
        tree(&self.root)
    }

    #[track_caller]
    pub fn holds(&self, files: &[(&str, &str)]) {
        let expected = files.iter().map(|(path, text)| (path.to_string(), text.to_string()));
        assert_eq!(self.tree(), expected.collect());
    }

    /// The copy follows the local tree.
    pub fn upload(&mut self) {
        self.branch = self.open().branch();
        self.copy = self.tree();
        self.uploaded = Default::default();
        self.uploaded.apply(self.copy.iter().map(|(path, text)| Edit {
            path: path.parse().unwrap(),
            entry: Some(Entry::file(text.as_bytes(), false)),
        }));
    }

    /// Edits the copy.
    pub fn change(&mut self, edits: &[(&str, &str)]) -> ChangeSet {
        let mut contents = Vec::new();
        let mut entry = |text: &str| {
            let content = content(text);
            contents.push(content.clone());
            match content.kind {
                Kind::Link => Entry::Symlink { target: String::from_utf8(content.bytes).unwrap() },
                kind => Entry::file(&content.bytes, kind == Kind::Executable),
            }
        };
        let mut changes = Vec::new();
        for (path, text) in BTreeMap::from_iter(edits.iter().copied()) {
            let before = self.copy.remove(path).as_deref().map(&mut entry);
            let after = (text != GONE).then(|| entry(text));
            self.copy.extend(after.is_some().then(|| (path.to_owned(), text.to_owned())));
            changes.push(Change { path: path.parse().unwrap(), before, after });
        }
        self.change_sets += 1;
        ChangeSet { id: self.change_sets.to_string(), changes, contents }
    }

    pub fn receive(&self, set: &ChangeSet) -> Report {
        let incoming = Incoming {
            id: &set.id,
            session: &Self::session(),
            set: &files::ChangeSet {
                changes: set.changes.clone(),
                branch: self.branch.clone(),
                ..Default::default()
            },
            uploaded: &self.uploaded,
            typed: true,
            unavailable: &self.lost,
            hold: self.hold,
        };
        let mut write_back = self.open();
        loop {
            match write_back.receive(&incoming).unwrap() {
                Received::Done(report) => return report,
                Received::Needs(hashes) => {
                    let bytes = set.contents.iter().map(|content| &content.bytes);
                    let needed = bytes.filter(|bytes| hashes.contains(&ContentHash::of(bytes)));
                    write_back.add_contents(needed).unwrap();
                }
            }
        }
    }

    pub fn turn(&mut self, edits: &[(&str, &str)]) -> Report {
        let set = self.change(edits);
        self.receive(&set)
    }

    pub fn decide(&self, turn: u32, decision: Decision) -> Report {
        self.open().decide(&Selection::whole(turn), decision).unwrap()
    }

    pub fn undo(&self, turn: u32) -> Report {
        self.decide(turn, Decision::Undo { consent: false, markers: false })
    }

    pub fn chat() -> remote_llm_protocol::ChatId {
        "chat".parse().unwrap()
    }

    pub fn notes(&self) -> Vec<String> {
        let mut write_back = self.open();
        let notes = write_back.notes(&Self::session(), &Self::chat()).unwrap();
        write_back.notes_delivered(&notes).unwrap();
        notes.texts
    }

    /// Runs `action` under `hook`, and says whether that killed it.
    pub fn is_killed(&mut self, hook: Hook, action: impl FnOnce(&Self)) -> bool {
        self.hook = Some(hook);
        let result = catch_unwind(AssertUnwindSafe(|| action(self)));
        self.hook = None;
        result.map_err(|cause| cause.downcast::<Killed>().map_err(resume_unwind)).is_err()
    }
}

/// As a user would: whatever is in the way goes.
pub fn write(root: &Path, path: &str, text: &str) {
    for blocker in Path::new(path).ancestors().filter(|part| *part != Path::new("")) {
        let _ = fs::remove_file(root.join(blocker));
    }
    let _ = fs::remove_dir_all(root.join(path));
    if text != GONE {
        ProjectDisk::open(root).unwrap().create(path, &content(text), None).unwrap();
    }
}

pub fn tree(root: &Path) -> Tree {
    let disk = ProjectDisk::open(root).unwrap();
    let mut walk = ignore::WalkBuilder::new(root);
    walk.standard_filters(false).filter_entry(|entry| entry.file_name() != ".git");
    let file = |entry: ignore::DirEntry| {
        let path = entry.path().strip_prefix(root).ok()?.to_str()?.replace('\\', "/");
        let Content { kind, bytes } = disk.read(&path).ok()?.content()?.clone();
        let prefix = match kind {
            Kind::File => "",
            Kind::Executable => "#!",
            Kind::Link => "->",
            Kind::Directory => unreachable!("a disk gives only files and links"),
        };
        Some((path, format!("{prefix}{}", String::from_utf8_lossy(&bytes))))
    };
    walk.build().flatten().filter_map(file).collect()
}
