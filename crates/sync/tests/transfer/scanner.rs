use std::collections::BTreeSet;
use std::fs;
use std::path::Path;
use std::process::Command;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;

use proptest::prelude::*;
use proptest::sample::select;
use proptest::test_runner::RngSeed;
use remote_llm_protocol::files::{Caps, Entry};
use remote_llm_sync::scan::Scanner;
use remote_llm_sync::tree::Tree;

use crate::write;

/// Longer than a stamp takes to be trusted. Without this wait, no cache would be used at all.
const SETTLING: Duration = Duration::from_millis(50);

fn git(root: &Path, arguments: &[&str]) -> String {
    let output = Command::new("git").arg("-C").arg(root).args(arguments).output().unwrap();
    String::from_utf8(output.stdout).unwrap()
}

/// The tree, and how many files were read for it.
fn scan(scanner: &mut Scanner, root: &Path) -> (Tree, usize) {
    let reads = AtomicUsize::new(0);
    let count = |_, _| _ = reads.fetch_add(1, Ordering::Relaxed);
    let scan = scanner.scan_project(root, Caps::default(), &BTreeSet::new(), &count).unwrap();
    (scan.tree, reads.into_inner())
}

#[test]
fn only_what_changed_is_read_again_also_with_its_size_and_time_kept() {
    let (root, state) = (tempfile::tempdir().unwrap(), tempfile::tempdir().unwrap());
    let (root, cache) = (root.path(), state.path().join("cache"));
    (0..100).for_each(|number| write(root, &format!("d{}/{number}", number % 7), "old"));
    std::thread::sleep(SETTLING);
    let mut scanner = Scanner::default();
    assert_eq!(scan(&mut scanner, root).1, 100);
    scanner.save(&cache).unwrap();

    let mut scanner = Scanner::load(&cache).unwrap();
    assert_eq!(scan(&mut scanner, root).1, 0);
    let modified = root.join("d0/7").metadata().unwrap().modified().unwrap();
    write(root, "d0/7", "new");
    fs::File::open(root.join("d0/7")).unwrap().set_modified(modified).unwrap();
    let (tree, reads) = scan(&mut scanner, root);
    assert_eq!((tree.get("d0/7"), reads), (Some(&Entry::file(b"new", false)), 1));
}

#[test]
fn edits_within_one_tick_of_a_scan_are_seen() {
    let root = tempfile::tempdir().unwrap();
    let mut scanner = Scanner::default();
    for number in 100..300 {
        write(root.path(), "file", number.to_string());
        let expected = Entry::file(number.to_string().as_bytes(), false);
        assert_eq!(scan(&mut scanner, root.path()).0.get("file"), Some(&expected));
    }
}

#[test]
fn a_watcher_sees_an_edit_that_was_made_while_the_file_was_ignored() {
    let root = tempfile::tempdir().unwrap();
    let (root, mut scanner) = (root.path(), Scanner::default());
    scanner.watch(root);
    let mut after = |path, content| {
        write(root, path, content);
        std::thread::sleep(SETTLING);
        scan(&mut scanner, root).0.get("deep/file").cloned()
    };
    assert_eq!(after("deep/file", "old"), Some(Entry::file(b"old", false)));
    assert_eq!(after(".gitignore", "file"), None);
    assert_eq!(after("deep/file", "new"), None);
    assert_eq!(after(".gitignore", ""), Some(Entry::file(b"new", false)));
}

#[derive(Clone, Debug)]
enum Step {
    Write(String, u8),
    Remove(String),
    Move(String, String),
    Ignore(&'static str, Vec<&'static str>),
    Track(String),
    Untrack(String),
}

#[rustfmt::skip]
const PATTERNS: &[&str] = &[
    "a", "/a", "a/", "a/*", "!a", "!b/", "*.o", "!a.o", "**/b", "a/**", "a/**/b", "b/a", "*", "!*/",
    "{a,b}", "[ab]", "[!a]", "?.o", "a-[[:digit:]]", "b ", "#a", "a\r", "[a", "!.gitignore",
];

fn any_step() -> impl Strategy<Value = Step> {
    let name = select(&["a", "b", "a.o", "a-1", "{a,b}", "[a"][..]);
    let path = || proptest::collection::vec(name.clone(), 1..4).prop_map(|names| names.join("/"));
    let file = select(&[".gitignore", "a/.gitignore", "b/.gitignore", ".git/info/exclude"][..]);
    let patterns = proptest::collection::vec(select(PATTERNS), 0..4);
    prop_oneof![
        8 => (path(), any::<u8>()).prop_map(|(path, content)| Step::Write(path, content)),
        1 => path().prop_map(Step::Remove),
        2 => (name.clone(), path()).prop_map(|(from, to)| Step::Move(from.into(), to)),
        3 => (file, patterns).prop_map(|(file, patterns)| Step::Ignore(file, patterns)),
        1 => name.clone().prop_map(|path| Step::Track(path.into())),
        1 => name.clone().prop_map(|path| Step::Untrack(path.into())),
    ]
}

/// A step that the tree does not allow does nothing.
fn take(step: &Step, root: &Path) {
    let put = |path: &str, content: &[u8]| {
        let path = root.join(path);
        fs::create_dir_all(path.parent().unwrap()).and_then(|()| fs::write(path, content))
    };
    let _ = match step {
        Step::Write(path, content) => put(path, &[*content]),
        Step::Remove(path) => {
            fs::remove_file(root.join(path)).or_else(|_| fs::remove_dir_all(root.join(path)))
        }
        Step::Move(from, to) => fs::rename(root.join(from), root.join(to)),
        Step::Ignore(file, patterns) => put(file, (patterns.join("\n") + "\n").as_bytes()),
        Step::Track(path) => return drop(git(root, &["--literal-pathspecs", "add", "-f", path])),
        Step::Untrack(path) => {
            return drop(git(root, &["--literal-pathspecs", "rm", "-rf", "--cached", path]));
        }
    };
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 24,
        max_shrink_iters: 100,
        rng_seed: RngSeed::Fixed(2),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    #[test]
    fn a_cached_and_a_watched_scan_agree_with_git(
        rounds in proptest::collection::vec(proptest::collection::vec(any_step(), 1..12), 5),
    ) {
        let root = tempfile::tempdir().unwrap();
        let root = root.path();
        git(root, &["init", "--quiet"]);
        let (mut cached, mut watched) = (Scanner::default(), Scanner::default());
        watched.watch(root);
        for steps in rounds {
            steps.iter().for_each(|step| take(step, root));
            std::thread::sleep(SETTLING);
            let listed = git(root, &["ls-files", "-coz", "--exclude-standard"]);
            let on_disk = |path: &str| {
                Some((path.to_owned(), Entry::file(&fs::read(root.join(path)).ok()?, false)))
            };
            let listed: BTreeSet<_> = listed.split('\0').collect();
            let expected: Vec<_> = listed.into_iter().filter_map(on_disk).collect();
            for scanner in [&mut cached, &mut watched] {
                let tree = scan(scanner, root).0;
                let found = tree.entries().iter().filter(|(_, entry)| entry.is_file_or_link()).map(|(path, entry)| (path.to_string(), entry.clone()));
                prop_assert_eq!(&found.collect::<Vec<_>>(), &expected);
            }
        }
    }
}

#[test]
fn a_watcher_goes_on_after_the_project_or_its_parent_is_replaced_by_a_copy() {
    let directory = tempfile::tempdir().unwrap();
    let (root, mut scanner) = (directory.path().join("parent/work"), Scanner::default());
    write(&root, "deep/file", "old");
    scanner.watch(&root);
    for moved in ["parent/work", "parent"] {
        std::thread::sleep(SETTLING);
        scan(&mut scanner, &root);
        let script = format!("mv {moved} {moved}.old; cp -a {moved}.old {moved}");
        assert!(
            Command::new("sh")
                .args(["-ec", &script])
                .current_dir(&directory)
                .status()
                .unwrap()
                .success()
        );
        for content in ["first", "second"] {
            write(&root, "deep/file", content);
            std::thread::sleep(SETTLING);
            let expected = Entry::file(content.as_bytes(), false);
            assert_eq!(scan(&mut scanner, &root).0.get("deep/file"), Some(&expected));
        }
    }
}

#[test]
fn a_watcher_sees_an_edit_through_a_hard_link_outside_the_project() {
    let directory = tempfile::tempdir().unwrap();
    let (root, mut scanner) = (directory.path().join("project"), Scanner::default());
    write(&root, "file", "old");
    fs::hard_link(root.join("file"), directory.path().join("outside")).unwrap();
    scanner.watch(&root);
    std::thread::sleep(SETTLING);
    scan(&mut scanner, &root);
    write(directory.path(), "outside", "new");
    assert_eq!(scan(&mut scanner, &root).0.get("file"), Some(&Entry::file(b"new", false)));
}
