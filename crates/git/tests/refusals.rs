//! What a hostile server could send is refused, and the repository stays byte for byte as it was.

use std::collections::BTreeMap;
use std::io::Write;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::{fs, iter};

use flate2::Compression;
use flate2::write::ZlibEncoder;
use remote_llm_git::{Error, Repository};
use remote_llm_protocol::files::{Checkout, GitChanges, GitWork, IndexEntry, Operation, RefChange};
use tempfile::TempDir;

/// The user's repository, and a clone in which a server makes its objects.
struct Ends {
    directory: TempDir,
    head: String,
}

impl Ends {
    fn new() -> Self {
        let directory = tempfile::tempdir().unwrap();
        let home = directory.path().join("home");
        git(directory.path(), "init --quiet --initial-branch=main home", b"");
        fs::write(home.join("a"), "a\n").unwrap();
        git(&home, "add a", b"");
        git(&home, "commit --quiet --message=First", b"");
        git(directory.path(), "clone --quiet home server", b"");
        let head = text(git(&home, "rev-parse HEAD", b""));
        Self { directory, head }
    }

    fn on_server(&self, words: &str, input: &[u8]) -> Vec<u8> {
        git(&self.directory.path().join("server"), words, input)
    }

    fn object(&self, kind: &str, content: &[u8]) -> String {
        text(self.on_server(&format!("hash-object --literally -w --stdin -t {kind}"), content))
    }

    /// Takes each entry's mode and name, and its id.
    fn tree(&self, entries: &[(&str, &str)]) -> String {
        let entry = |(name, id): &(&str, &str)| {
            let id =
                (0..id.len()).step_by(2).map(|at| u8::from_str_radix(&id[at..at + 2], 16).unwrap());
            name.bytes().chain([0]).chain(id).collect::<Vec<_>>()
        };
        self.object("tree", &Vec::from_iter(entries.iter().flat_map(entry)))
    }

    fn commit(&self, tree: &str) -> String {
        let (head, who) = (&self.head, "A <a@example.test> 1 +0000");
        let text = format!("tree {tree}\nparent {head}\nauthor {who}\ncommitter {who}\n\nWork\n");
        self.object("commit", text.as_bytes())
    }

    fn pack(&self, ids: &[&str]) -> Vec<u8> {
        self.on_server("pack-objects --quiet --stdout", format!("{}\n", ids.join("\n")).as_bytes())
    }

    /// A commit with one file under this mode and name, and its pack.
    fn with_file(&self, entry: &str) -> (String, Vec<u8>) {
        let blob = self.object("blob", b"content\n");
        let tree = self.tree(&[(entry, &blob)]);
        let commit = self.commit(&tree);
        let pack = self.pack(&[&commit, &tree, &blob]);
        (commit, pack)
    }

    fn new_ref(&self, name: &str, id: &str) -> GitChanges {
        let (branch, commit) = (Some("refs/heads/main".into()), Some(self.head.clone()));
        let checkout = Checkout { branch, commit, ..Checkout::default() };
        let refs = vec![RefChange { name: name.into(), before: None, after: Some(id.into()) }];
        GitChanges { before: checkout.clone(), after: checkout, refs, ..GitChanges::default() }
    }

    fn repository(&self) -> Repository {
        Repository::open(&self.directory.path().join("home")).unwrap()
    }

    #[track_caller]
    fn refuses(&self, changes: &GitChanges, pack: &[u8], words: &str) {
        let home = self.directory.path().join("home");
        let before = files(&home);
        match self.repository().import(changes, &[pack.to_vec()]) {
            Err(Error::Refused(why)) => assert!(why.contains(words), "{why}"),
            other => panic!("{other:?} in place of {words:?}"),
        }
        assert!(files(&home) == before, "the repository has changed");
    }

    #[track_caller]
    fn refuses_branch(&self, id: &str, pack: &[u8], words: &str) {
        self.refuses(&self.new_ref("refs/heads/new", id), pack, words);
    }
}

fn git(directory: &Path, words: &str, input: &[u8]) -> Vec<u8> {
    let mut command = Command::new("git");
    command.env_clear().envs(std::env::var_os("PATH").map(|path| ("PATH", path)));
    command
        .args(["-c", "user.name=Ann", "-c", "user.email=ann@example.test"])
        .args(words.split(' '));
    let mut child = command
        .current_dir(directory)
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .spawn()
        .unwrap();
    child.stdin.take().unwrap().write_all(input).unwrap();
    let output = child.wait_with_output().unwrap();
    assert!(output.status.success(), "git {words}");
    output.stdout
}

fn text(output: Vec<u8>) -> String {
    String::from_utf8(output).unwrap().trim().to_owned()
}

fn files(path: &Path) -> BTreeMap<PathBuf, Vec<u8>> {
    let mut found = BTreeMap::from([(path.to_owned(), fs::read(path).unwrap_or_default())]);
    for entry in fs::read_dir(path).into_iter().flatten() {
        found.extend(files(&entry.unwrap().path()));
    }
    found
}

/// A pack of deltas, each of which claims to give so many bytes. Its checksum is never reached.
fn deltas(count: u32, bytes: u64) -> Vec<u8> {
    let size = (0..5).map(|at| (bytes >> (7 * at)) as u8 & 0x7f | if at < 4 { 0x80 } else { 0 });
    let mut body = ZlibEncoder::new(Vec::new(), Compression::fast());
    body.write_all(&Vec::from_iter(iter::once(1).chain(size))).unwrap();
    let object = [&[0x76][..], &[0; 20], &body.finish().unwrap()].concat();
    [b"PACK\0\0\0\x02", &count.to_be_bytes()[..], &object.repeat(count as usize), &[0; 20]].concat()
}

#[test]
fn sound_objects_are_taken() {
    let ends = Ends::new();
    let (commit, pack) = ends.with_file("100644 b");
    let known =
        ends.repository().import(&ends.new_ref("refs/heads/new", &commit), &[pack]).unwrap();
    assert_eq!(known.len(), 3);
    let home = ends.directory.path().join("home");
    assert_eq!(text(git(&home, &format!("show {commit}:b"), b"")), "content");
}

#[test]
fn a_tree_with_git_in_any_spelling_is_refused() {
    let ends = Ends::new();
    let spellings = [".git", ".GIT", ".git.", ".git ", "git~1", "GIT~1", ".g\u{200c}it", "a\\.git"];
    for name in spellings.into_iter().chain([".git::$INDEX_ALLOCATION"]) {
        let (commit, pack) = ends.with_file(&format!("100644 {name}"));
        ends.refuses_branch(&commit, &pack, "hasDotgit");
    }
    for (entry, fault) in [
        ("100644 ..", "hasDotdot"),
        ("100644 a/.git", "fullPathname"),
        ("120000 .gitmodules", "gitmodulesSymlink"),
    ] {
        let (commit, pack) = ends.with_file(entry);
        ends.refuses_branch(&commit, &pack, fault);
    }
}

#[test]
fn malformed_and_missing_objects_are_refused() {
    let ends = Ends::new();
    let (commit, pack) = ends.with_file("100644 b");
    ends.refuses_branch(&commit, b"not a pack", "malformed");
    ends.refuses_branch(&commit, &pack[..pack.len() - 30], "malformed");
    let mut flipped = pack.clone();
    *flipped.last_mut().unwrap() ^= 1;
    ends.refuses_branch(&commit, &flipped, "git finds fault");
    ends.refuses_branch(&commit, &ends.pack(&[&commit]), "git finds fault");
    ends.refuses_branch(&"1".repeat(40), &pack, "is missing");

    let blob = ends.object("blob", b"content\n");
    ends.refuses_branch(&blob, &pack, "is not a commit");
    ends.refuses(&ends.new_ref("refs/tags/v1", &blob), &pack, "is not a commit");
    let tree = ends.tree(&[("100644 b", &blob)]);
    let nameless = ends.object("commit", format!("tree {tree}\n\nWork\n").as_bytes());
    ends.refuses_branch(&nameless, &ends.pack(&[&nameless, &tree, &blob]), "missingAuthor");
    let twice = ends.tree(&[("120000 b", &blob), ("40000 b", &tree)]);
    let commit = ends.commit(&twice);
    ends.refuses_branch(&commit, &ends.pack(&[&commit, &twice, &tree, &blob]), "duplicateEntries");
}

#[test]
fn what_is_huge_or_unpacks_to_that_is_refused() {
    let ends = Ends::new();
    let head = &ends.head;
    ends.refuses_branch(head, &vec![0; GitWork::MOST_PACK_BYTES + 1], "take more than 268 MB");
    ends.refuses_branch(head, &deltas(1, 4 << 30), "unpack to over");
    ends.refuses_branch(head, &deltas(100, 200 << 20), "unpack to over");
    ends.refuses_branch(head, b"PACK\0\0\0\x02\xff\xff\xff\xff", "more than 500000 objects");
    let too_many = ends.repository().check_form(&ends.new_ref("refs/heads/new", head), 1000);
    assert!(matches!(too_many, Err(Error::Refused(_))), "it is refused before it is fetched");

    let mut ids = vec![ends.object("blob", b"")];
    for level in 0..12 {
        let mode = if level == 0 { "100644" } else { "40000" };
        let names: Vec<_> = (0..10).map(|name| format!("{mode} {name}")).collect();
        let entries: Vec<_> =
            names.iter().map(|name| (name.as_str(), ids[level].as_str())).collect();
        ids.push(ends.tree(&entries));
    }
    ids.push(ends.commit(&ids[12]));
    let pack = ends.pack(&Vec::from_iter(ids.iter().map(String::as_str)));
    ends.refuses_branch(&ids[13], &pack, "over 1000000 paths");
}

#[test]
fn names_and_ids_that_could_mislead_git_are_refused() {
    let ends = Ends::new();
    let (commit, pack) = ends.with_file("100644 b");
    for (name, words) in [
        ("--force", "is not a branch or a tag"),
        ("refs/heads/--force", "could be taken for an option"),
        ("refs/tags/-d", "could be taken for an option"),
        ("refs/remotes/origin/main", "is not a branch or a tag"),
        ("refs/replace/1234", "is not a branch or a tag"),
        ("HEAD", "is not a branch or a tag"),
        ("refs/heads/../../hooks/x", "is not a valid name"),
        ("refs/heads/a\ndelete refs/heads/main", "is not a valid name"),
    ] {
        ends.refuses(&ends.new_ref(name, &commit), &pack, words);
    }
    for id in ["--all", "HEAD", "refs/stash", &commit[..12]] {
        ends.refuses_branch(id, &pack, "is not the id of an object");
    }

    let with = |change: &dyn Fn(&mut GitChanges)| {
        let mut changes = ends.new_ref("refs/heads/new", &commit);
        change(&mut changes);
        changes
    };
    let id = ends.object("blob", b"content\n");
    let entry = |path: &str, mode| IndexEntry { path: path.into(), stage: 0, mode, id: id.clone() };
    let hook = with(&|it| it.after.staged.push(entry(".GIT/hooks/pre-commit", 0o100755)));
    ends.refuses(&hook, &pack, "it leads into .git");
    ends.refuses(&with(&|it| it.after.staged.push(entry("b", 0o40000))), &pack, "is malformed");
    let head = with(&|it| it.after.branch = Some("refs/remotes/origin/main".into()));
    ends.refuses(&head, &pack, "is not a branch");
    let operation = |name: &str| Some(Operation { name: name.into(), commit: commit.clone() });
    ends.refuses(&with(&|it| it.before.operation = operation("config")), &pack, "is not a merge");
    ends.refuses(&with(&|it| it.after.operation = operation("MERGE_HEAD")), &pack, "unfinished");
    ends.refuses(&with(&|it| it.stashes.push(commit.clone())), &pack, "is not a commit");
}
