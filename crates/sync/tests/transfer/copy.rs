use std::fs;
use std::io::Write;
use std::os::unix::fs::symlink;
use std::path::PathBuf;
use std::sync::Arc;

use remote_llm_protocol::Failure;
use remote_llm_protocol::files::{Caps, Confirmed, ContentHash, Edit, Entry, Manifest};
use remote_llm_protocol::files::{SyncRefusal, SyncRequest};
use remote_llm_sync::content::{ContentStore, Patience};
use remote_llm_sync::copy::{CopySettings, ProjectCopy};
use remote_llm_sync::tree;
use tempfile::TempDir;

use crate::{chunk, write};

struct Session {
    directory: TempDir,
    store: Arc<ContentStore>,
    copy: ProjectCopy,
    confirmed: Confirmed,
}

type Files<'a> = &'a [(&'a str, &'a str)];

impl Session {
    fn with(files: Files) -> Self {
        let directory = tempfile::tempdir().unwrap();
        fs::create_dir(directory.path().join("project")).unwrap();
        let content = directory.path().join("content");
        let store = Arc::new(
            ContentStore::open(
                remote_llm_storage::DirectoryBackend(content),
                Caps::default(),
                1 << 30,
            )
            .unwrap(),
        );
        let copy = Self::load(&directory, &store);
        let mut session = Self { directory, store, copy, confirmed: Confirmed::default() };
        session.sync(files).unwrap();
        session
    }

    fn load(directory: &TempDir, store: &Arc<ContentStore>) -> ProjectCopy {
        let settings = CopySettings { caps: Caps::default(), owner: None };
        ProjectCopy::open(directory.path(), settings, store.clone()).unwrap()
    }

    fn restart(&mut self) {
        self.copy = Self::load(&self.directory, &self.store);
    }

    fn project(&self) -> PathBuf {
        self.directory.path().join("project")
    }

    fn read(&self, path: &str) -> String {
        fs::read_to_string(self.project().join(path)).unwrap()
    }

    fn sync(&mut self, files: Files) -> Result<(), SyncRefusal> {
        self.store.add_upload(&chunk(files.iter().map(|(_, content)| content))).unwrap();
        self.prepare(&edits(files)).unwrap()
    }

    /// Sends the manifest and no content.
    fn prepare(&mut self, edits: &[Edit]) -> Result<Result<(), SyncRefusal>, Failure> {
        let pages: Vec<_> = tree::pages(edits).map(|(_, page)| page).collect();
        self.store.add_upload(&chunk(&pages)).unwrap();
        let pages = pages.iter().map(|page| ContentHash::of(page)).collect();
        let request = SyncRequest {
            gives_up: false,
            confirmed: self.confirmed.clone(),
            caps: Caps::default(),
            manifest: Manifest::Paged { upload: 0, pages },
            head: None,
            rules: Default::default(),
            ages: Default::default(),
            review: false,
        };
        self.copy.prepare(&request, &Patience::new(None))
    }

    /// Captures, and takes all that is offered, as `+made`, `-deleted`, `~changed` and `!withheld`.
    fn changes(&mut self) -> Vec<String> {
        self.copy.capture(None).unwrap();
        let (offer, mut lines) = (self.copy.offer(), Vec::new());
        for set in offer.change_sets {
            lines.extend(set.changes.iter().map(|change| match (&change.before, &change.after) {
                (None, _) => format!("+{}", change.path),
                (_, None) => format!("-{}", change.path),
                _ => format!("~{}", change.path),
            }));
            lines.extend(set.withheld.iter().map(|withheld| format!("!{}", withheld.path)));
        }
        self.copy.confirm(&offer.last).unwrap();
        self.confirmed = offer.last;
        lines
    }
}

fn edits(files: Files) -> Vec<Edit> {
    let edit = |(path, content): &(&str, &str)| Edit {
        path: path.parse().unwrap(),
        entry: Some(Entry::file(content.as_bytes(), false)),
    };
    files.iter().map(edit).collect()
}

const NOTHING: [&str; 0] = [];

#[test]
fn deleted_means_gone_from_the_disk() {
    let mut session = Session::with(&[("big", "1"), ("gone", "2"), ("notes", "3"), ("pipe", "4")]);
    let project = session.project();
    fs::File::create(project.join("big")).unwrap().set_len(17 << 20).unwrap();
    fs::remove_file(project.join("gone")).unwrap();
    fs::remove_file(project.join("pipe")).unwrap();
    rustix::fs::mkfifoat(rustix::fs::CWD, project.join("pipe"), 0o600.into()).unwrap();
    write(&project, ".gitignore", "notes\nbig\nout/\n");
    write(&project, ".remotellmignore", "notes\n");
    write(&project, "notes", "more");
    write(&project, "out/built", "");
    let expected = ["+.gitignore", "+.remotellmignore", "-gone", "~notes", "!big", "!pipe"];
    assert_eq!(session.changes(), expected);
    assert_eq!(session.changes(), NOTHING);
}

#[test]
fn no_link_in_the_copy_is_followed() {
    let mut session = Session::with(&[("directory/file", "1"), ("file", "2")]);
    let (project, outside) = (session.project(), tempfile::tempdir().unwrap());
    write(outside.path(), "file", "outside");
    fs::remove_dir_all(project.join("directory")).unwrap();
    symlink(outside.path(), project.join("directory")).unwrap();
    fs::remove_file(project.join("file")).unwrap();
    symlink(outside.path().join("file"), project.join("file")).unwrap();
    assert_eq!(session.changes(), ["-directory/file", "!directory", "!file"]);

    session.sync(&[("directory/file", "new 1"), ("file", "new 2")]).unwrap();
    assert_eq!([session.read("directory/file"), session.read("file")], ["new 1", "new 2"]);
    assert_eq!(fs::read_to_string(outside.path().join("file")).unwrap(), "outside");
}

#[test]
fn a_background_write_is_offered_before_it_is_overwritten() {
    let mut session = Session::with(&[("log", "1")]);
    write(&session.project(), "log", "background");
    let Err(SyncRefusal::Behind(offer)) = session.sync(&[("log", "local")]) else { panic!() };
    assert_eq!(offer.change_sets[0].changes[0].after, Some(Entry::file(b"background", false)));
    assert_eq!(session.read("log"), "background");

    // A process that goes on writing does not keep the turn from starting, and loses nothing.
    session.confirmed = offer.last;
    write(&session.project(), "log", "background again");
    session.sync(&[("log", "local")]).unwrap();
    assert_eq!(session.read("log"), "local");
    let after = &session.copy.offer().change_sets[0].changes[0].after;
    assert_eq!(*after, Some(Entry::file(b"background again", false)));
}

#[test]
fn a_tree_from_before_the_last_change_set_is_refused_even_once_that_is_confirmed() {
    let mut session = Session::with(&[("file", "1")]);
    write(&session.project(), "file", "2");
    assert_eq!(session.changes(), ["~file"]);
    session.confirmed.number = 0;
    assert!(matches!(session.sync(&[("file", "1")]), Err(SyncRefusal::Behind(_))));
    assert_eq!(session.read("file"), "2");
}

#[test]
fn a_change_set_is_offered_until_confirmed_across_restarts_and_a_torn_journal() {
    let mut session = Session::with(&[("file", "1")]);
    write(&session.project(), "file", "2");
    session.copy.capture(None).unwrap();
    let journal = session.directory.path().join("sync/journal");
    fs::File::options().append(true).open(journal).unwrap().write_all(b"half a record").unwrap();
    session.restart();
    write(&session.project(), "new", "3");
    session.copy.capture(None).unwrap();
    session.copy.confirm(&Confirmed { copy: "another copy".into(), number: 2 }).unwrap();
    session.restart();
    assert_eq!(session.changes(), ["~file", "+new"]);
    session.restart();
    assert!(!session.copy.has_unconfirmed());
}

#[test]
fn what_the_server_half_wrote_is_no_change() {
    let mut session = Session::with(&[("agent", "1"), ("old", "2")]);
    let mut target = edits(&[("agent", "1"), ("new", "3"), ("z/wrong", "4")]);
    session.store.add_upload(&chunk(["3", "4"])).unwrap();
    let hash = ContentHash::of(b"4");
    target[2].entry = Some(Entry::File { hash, size: 9, executable: false });
    assert_eq!(session.prepare(&target).unwrap_err().message, "z/wrong is not of the size stated");

    write(&session.project(), "new", "");
    write(&session.project(), "agent", "edited");
    session.restart();
    assert_eq!(session.changes(), ["~agent"]);
    session.sync(&[("new", "3"), ("old", "2")]).unwrap();
    assert_eq!([session.read("new"), session.read("old")], ["3", "2"]);
}

#[test]
fn content_that_never_comes_refuses_the_turn_and_shows_no_change() {
    let mut session = Session::with(&[("old", "1")]);
    let refusal = session.prepare(&edits(&[("new", "never sent")])).unwrap();
    assert!(matches!(refusal, Err(SyncRefusal::Incomplete)));
    assert_eq!(session.changes(), NOTHING);
}

#[test]
fn the_files_of_a_lost_directory_are_not_offered_as_deleted() {
    let files = [("a", "1"), ("b/c", "2")];
    let mut session = Session::with(&files);
    fs::rename(session.project(), session.directory.path().join("lost")).unwrap();
    fs::create_dir(session.project()).unwrap();
    assert_eq!(session.changes(), NOTHING);
    session.sync(&files).unwrap();
    assert_eq!(session.read("b/c"), "2");
}

#[test]
fn a_fork_starts_from_the_last_capture_and_offers_only_its_own_changes() {
    let mut session = Session::with(&[("a", "1")]);
    write(&session.project(), "b", "2");
    assert_eq!(session.changes(), ["+b"]);
    let origin = session.copy.origin().unwrap();

    let _first = std::mem::replace(&mut session.directory, tempfile::tempdir().unwrap());
    fs::create_dir(session.project()).unwrap();
    session.restart();
    assert!(session.copy.origin().is_err());
    session.copy.start_from(origin).unwrap();
    assert_eq!([session.read("a"), session.read("b")], ["1", "2"]);
    write(&session.project(), "a", "3");
    assert_eq!(session.changes(), ["~a"]);
}

#[test]
fn setup_is_due_again_after_its_script_or_a_lockfile_changed() {
    let mut session = Session::with(&[("web/package-lock.json", "1")]);
    assert_eq!(session.copy.setup_fingerprint(), None);
    let mut fingerprint = |script, lock, code| {
        let files =
            [(".remote-llm/setup", script), ("main.js", code), ("web/package-lock.json", lock)];
        session.sync(&files).unwrap();
        session.copy.setup_fingerprint().unwrap()
    };
    let first = fingerprint("1", "1", "1");
    assert_eq!(fingerprint("1", "1", "2"), first);
    assert_ne!(fingerprint("1", "2", "1"), first);
    assert_ne!(fingerprint("2", "1", "1"), first);
}

#[test]
fn edits_that_a_backup_holds_and_its_journal_does_not_are_offered() {
    let mut session = Session::with(&[("edited", "1"), ("missing", "2")]);
    let journal = session.directory.path().join("sync/journal");
    let earlier = |seconds| std::time::SystemTime::now() - std::time::Duration::from_secs(seconds);
    fs::File::open(journal).unwrap().set_modified(earlier(20)).unwrap();
    fs::rename(session.project(), session.directory.path().join("lost")).unwrap();
    for (path, seconds) in [("edited", 10), ("from an older backup", 30)] {
        write(&session.project(), path, "3");
        fs::File::open(session.project().join(path))
            .unwrap()
            .set_modified(earlier(seconds))
            .unwrap();
    }
    session.restart();
    session.copy.check().unwrap();
    write(&session.project(), "later", "4");
    assert_eq!(session.changes(), ["~edited", "+later"]);
}
