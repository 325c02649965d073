use std::fs::{self, File};
use std::io::ErrorKind;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use remote_llm_protocol::files::ContentHash;

use super::project::{GONE, Project, write};
use super::{numbered, outcome};
use crate::writeback::{ChangeKind, Decision, Reason, Resolution, Selection, WriteBack};

const ACCEPT: Decision = Decision::Accept(Resolution::Report);

#[test]
fn files_are_edited_made_and_deleted() {
    let mut project = Project::with(&[("a", "1\n2\n"), ("old/deep/b", "b\n")]);
    let report = project.turn(&[("a", "1\n3\n4\n"), ("new/c", "c\n"), ("old/deep/b", GONE)]);
    let files = report.files.iter().map(|file| (file.kind, file.added, file.removed));
    let expected =
        [(ChangeKind::Modified, 2, 1), (ChangeKind::Added, 1, 0), (ChangeKind::Deleted, 0, 1)];
    assert_eq!(Vec::from_iter(files), expected);
    project.holds(&[("a", "1\n3\n4\n"), ("new/c", "c\n")]);
    assert!(!project.root.join("old").exists());
    assert!(project.notes().is_empty());
}

#[test]
fn distant_edits_merge_and_overlapping_ones_keep_both_versions() {
    let mut project = Project::with(&[("a", &numbered(&[])), ("b", &numbered(&[]))]);
    let mine = numbered(&[(1, "mine")]);
    project.write("a", &mine);
    project.write("b", &mine);
    let theirs = numbered(&[(1, "theirs")]);
    let report = project.turn(&[("a", &numbered(&[(20, "theirs")])), ("b", &theirs)]);
    assert_eq!(outcome(&report), ["a Applied", "b Waiting Overlap"]);
    project.holds(&[("a", &numbered(&[(1, "mine"), (20, "theirs")])), ("b", &mine)]);
    let (write_back, selection) = (project.open(), Selection::whole(1));
    let kept = write_back.diff(&selection, |_| true).unwrap().last().unwrap().unwrap();
    assert_eq!(kept.after.unwrap().bytes, theirs.as_bytes());
}

#[test]
fn a_change_set_that_comes_twice_is_applied_once() {
    let mut project = Project::with(&[("a", "1")]);
    let set = project.change(&[("a", "2")]);
    project.receive(&set);
    project.write("a", "1");
    assert_eq!(project.receive(&set).number, 1);
    project.holds(&[("a", "1")]);
}

#[test]
fn a_file_from_an_earlier_set_counts_as_uploaded() {
    let mut project = Project::with(&[]);
    project.turn(&[("log", "1\n")]);
    assert_eq!(outcome(&project.turn(&[("log", "1\n2\n")])), ["log Applied"]);
}

#[test]
fn a_file_that_was_not_uploaded_gains_nothing_from_an_earlier_set() {
    let mut project = Project::with(&[]);
    project.write(".env", "KEY=1\n");
    assert_eq!(outcome(&project.turn(&[(".env", "KEY=1\n")])), [".env Applied"]);
    assert_eq!(outcome(&project.turn(&[(".env", GONE)])), [".env Waiting NotUploaded"]);
    project.undo(1);
    project.decide(2, Decision::Accept(Resolution::Theirs));
    project.holds(&[(".env", "KEY=1\n")]);
}

#[test]
fn a_save_just_before_the_write_is_merged() {
    let mut project = Project::with(&[("a", &numbered(&[]))]);
    let (root, saves) = (project.root.clone(), AtomicUsize::new(0));
    project.hook = Some(Arc::new(move |operation, _| {
        if operation == "create" && saves.fetch_add(1, Ordering::Relaxed) == 0 {
            write(&root, "a", &numbered(&[(1, "mine")]));
        }
        Ok(())
    }));
    assert_eq!(outcome(&project.turn(&[("a", &numbered(&[(20, "theirs")]))])), ["a Applied"]);
    project.holds(&[("a", &numbered(&[(1, "mine"), (20, "theirs")]))]);
}

#[cfg(unix)]
#[test]
fn a_save_after_the_last_check_is_put_back() {
    for (before, after, reason) in
        [("1", "2", "Overlap"), ("1", GONE, "EditedHere"), (GONE, "2", "NotUploaded")]
    {
        let mut project = Project::with(&[("a", before)]);
        let (root, renames) = (project.root.clone(), AtomicUsize::new(0));
        project.hook = Some(Arc::new(move |operation, _| {
            if operation == "replace" && renames.fetch_add(1, Ordering::Relaxed) == 0 {
                write(&root, "a", "mine");
            }
            Ok(())
        }));
        assert_eq!(outcome(&project.turn(&[("a", after)])), [format!("a Waiting {reason}")]);
        project.holds(&[("a", "mine")]);
    }
}

#[cfg(unix)]
#[test]
fn a_second_save_while_the_first_is_put_back_keeps_both() {
    let mut project = Project::with(&[("a", "1")]);
    let (root, saves) = (project.root.clone(), AtomicUsize::new(0));
    project.hook = Some(Arc::new(move |operation, path| {
        if (operation, path) == ("replace", "a") {
            write(&root, "a", &format!("save {}", saves.fetch_add(1, Ordering::Relaxed)));
        }
        Ok(())
    }));
    let reason = project.turn(&[("a", "2")]).files.remove(0).reason;
    let Some(Reason::SavedAside(aside)) = reason else { panic!("{reason:?}") };
    project.holds(&[("a", "save 0"), (&aside, "save 1")]);
}

#[test]
fn a_file_that_never_rests_waits() {
    let mut project = Project::with(&[("a", &numbered(&[]))]);
    let (root, saves) = (project.root.clone(), AtomicUsize::new(0));
    project.hook = Some(Arc::new(move |operation, _| {
        if operation == "create" {
            write(
                &root,
                "a",
                &numbered(&[(1, &saves.fetch_add(1, Ordering::Relaxed).to_string())]),
            );
        }
        Ok(())
    }));
    assert_eq!(outcome(&project.turn(&[("a", &numbered(&[(20, "x")]))])), ["a Waiting Restless"]);
    project.holds(&[("a", &numbered(&[(1, "2")]))]);
}

#[test]
fn a_locked_or_read_only_file_waits_and_the_rest_apply() {
    let mut project = Project::with(&[("free", "1"), ("locked", "1"), ("read-only", "1")]);
    let lock = File::open(project.root.join("locked")).unwrap();
    lock.lock().unwrap();
    let read_only = project.root.join("read-only");
    let writable = fs::metadata(&read_only).unwrap().permissions();
    let mut permissions = writable.clone();
    permissions.set_readonly(true);
    fs::set_permissions(&read_only, permissions).unwrap();
    let report = project.turn(&[("free", "2"), ("locked", "2"), ("read-only", "2")]);
    assert_eq!(
        outcome(&report),
        ["free Applied", "locked Waiting Locked", "read-only Waiting ReadOnly"]
    );
    lock.unlock().unwrap();
    fs::set_permissions(&read_only, writable).unwrap();
    assert!(!project.decide(1, ACCEPT).waits());
    project.holds(&[("free", "2"), ("locked", "2"), ("read-only", "2")]);
}

#[test]
fn a_write_that_fails_waits_and_leaves_nothing_behind() {
    for failing in ["create", "replace"] {
        let mut project = Project::with(&[("full/a", "1"), ("b", "1")]);
        project.hook = Some(Arc::new(move |operation, path| {
            let fails = operation == failing && path.starts_with("full/");
            if fails { Err(ErrorKind::StorageFull.into()) } else { Ok(()) }
        }));
        let report = project.turn(&[("full/a", "2"), ("b", "2")]);
        assert_eq!(outcome(&report), ["b Applied", r#"full/a Waiting Failed("no storage space")"#]);
        project.holds(&[("full/a", "1"), ("b", "2")]);
    }
}

#[test]
fn a_file_and_a_directory_swap_places() {
    let before = [("a", "file"), ("b/deep/c", "inside")];
    let mut project = Project::with(&before);
    project.turn(&[("a", GONE), ("a/x", "x"), ("b/deep/c", GONE), ("b", "b")]);
    project.holds(&[("a/x", "x"), ("b", "b")]);
    project.undo(1);
    project.holds(&before);
}

#[test]
fn a_swap_never_costs_a_local_file() {
    let mut project = Project::with(&[("a", "1"), ("b/c", "1"), ("d/e", "1")]);
    project.write("a/mine", "mine");
    project.write("b", "mine");
    project.write("d/ignored", "mine");
    let report = project.turn(&[("a", "2"), ("b/c", "2"), ("d/e", GONE), ("d", "2")]);
    let waiting = ["a", "b/c", "d"].map(|path| format!("{path} Waiting Obstructed"));
    assert_eq!(outcome(&report)[..3], waiting);
    project.holds(&[("a/mine", "mine"), ("b", "mine"), ("d/ignored", "mine")]);
}

#[test]
fn an_empty_directory_gives_way() {
    let mut project = Project::with(&[]);
    fs::create_dir(project.root.join("a")).unwrap();
    project.turn(&[("a", "file")]);
    project.holds(&[("a", "file")]);
}

#[test]
fn a_rename_in_case_only_leaves_one_file_where_names_fold() {
    let mut project = Project::with(&[("Util.ts", "code"), ("src/a", "a")]);
    project.folds = true;
    project.turn(&[("Util.ts", GONE), ("util.ts", "code"), ("src/a", GONE), ("Src/a", "a")]);
    project.holds(&[("util.ts", "code"), ("Src/a", "a")]);
    project.undo(1);
    project.holds(&[("Util.ts", "code"), ("src/a", "a")]);
}

#[test]
fn two_names_that_fold_to_one_collide_and_both_contents_stay() {
    let mut project = Project::with(&[]);
    project.folds = true;
    let report = project.turn(&[("Util.ts", "one"), ("util.ts", "two")]);
    assert_eq!(outcome(&report), ["Util.ts Applied", "util.ts Waiting Collision"]);
    assert!(project.decide(1, Decision::Accept(Resolution::Theirs)).waits());
    fs::rename(project.root.join("Util.ts"), project.root.join("first.ts")).unwrap();
    project.decide(1, ACCEPT);
    project.holds(&[("first.ts", "one"), ("util.ts", "two")]);
}

#[test]
fn another_form_of_an_accent_is_never_merged_silently() {
    let (decomposed, composed) = ("cafe\u{301}.md", "caf\u{e9}.md");
    let mut project = Project::with(&[(decomposed, "mine")]);
    project.folds = true;
    assert_eq!(
        outcome(&project.turn(&[(composed, "theirs")])),
        [format!("{composed} Waiting Collision")]
    );
    project.turn(&[(composed, GONE)]);
    project.holds(&[(decomposed, "mine")]);
}

#[test]
fn content_that_the_server_lost_does_not_block_the_session() {
    let mut project = Project::with(&[("a", "base\n"), ("b", "b\n"), ("c", "c\n")]);
    project.write("a", "mine\n");
    project.lost = vec![ContentHash::of(b"base\n"), ContentHash::of(b"lost\n")];
    let report = project.turn(&[("a", "theirs\n"), ("b", "lost\n"), ("c", "C\n")]);
    let lost = r#"b Rejected Forbidden("the server has lost its content")"#;
    assert_eq!(outcome(&report), ["a Waiting Overlap", lost, "c Applied"]);
    project.decide(1, Decision::Redo(Resolution::Theirs));
    project.holds(&[("a", "mine\n"), ("b", "b\n"), ("c", "C\n")]);
}

#[test]
fn a_history_of_a_newer_format_is_refused() {
    let project = Project::with(&[]);
    let history = rusqlite::Connection::open(project.state.join("write-back.sqlite")).unwrap();
    history.execute_batch("PRAGMA user_version = 99").unwrap();
    drop(history);
    let failure = WriteBack::open(&project.root, &project.state).err().unwrap();
    assert!(failure.message.contains("has format 99"), "{failure}");
}

#[test]
fn the_project_is_locked_while_write_back_is_open() {
    let project = Project::with(&[]);
    let _write_back = project.open();
    assert!(File::open(project.state.join("lock")).unwrap().try_lock().is_err());
}

#[cfg(unix)]
#[test]
fn permissions_outlast_edits_and_undo() {
    use std::os::unix::fs::PermissionsExt;
    let mut project = Project::with(&[("edited", "1"), ("gone", "1"), ("script", "1")]);
    let paths = ["edited", "gone", "script"].map(|path| project.root.join(path));
    for (path, mode) in paths.iter().zip([0o600, 0o600, 0o660]) {
        fs::set_permissions(path, PermissionsExt::from_mode(mode)).unwrap();
    }
    let modes = || {
        paths
            .each_ref()
            .map(|path| path.metadata().map_or(0, |found| found.permissions().mode() & 0o777))
    };
    project.turn(&[("edited", "2"), ("gone", GONE), ("script", "#!1")]);
    assert_eq!(modes(), [0o600, 0, 0o770]);
    project.undo(1);
    assert_eq!(modes(), [0o600, 0o600, 0o660]);
}

#[cfg(unix)]
#[test]
fn links_stay_links() {
    let mut project =
        Project::with(&[("AGENTS.md", "1"), ("CLAUDE.md", "->AGENTS.md"), ("loop", "->loop")]);
    project.turn(&[("AGENTS.md", "2"), ("dangling", "->nowhere"), ("loop", "->AGENTS.md")]);
    let link = "->AGENTS.md";
    project.holds(&[
        ("AGENTS.md", "2"),
        ("CLAUDE.md", link),
        ("dangling", "->nowhere"),
        ("loop", link),
    ]);
}

#[cfg(target_os = "linux")]
#[test]
fn a_replaced_file_keeps_its_extended_attributes() {
    let mut project = Project::with(&[("a", "old")]);
    let (path, mut value) = (project.root.join("a"), [0u8; 3]);
    rustix::fs::setxattr(&path, "user.tag", b"red", rustix::fs::XattrFlags::empty()).unwrap();
    project.turn(&[("a", "new")]);
    project.holds(&[("a", "new")]);
    rustix::fs::getxattr(&path, "user.tag", &mut value).unwrap();
    assert_eq!(&value, b"red");
}
