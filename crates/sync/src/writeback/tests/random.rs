//! Random edits on both sides, decisions, and kills. Every line that anyone writes is unique, so it
//! can be followed.

use std::collections::BTreeSet;
use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use parking_lot::Mutex;
use proptest::collection::vec;
use proptest::option;
use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use super::disks::{Hook, kill};
use super::project::{GONE, Project, Tree, tree, write};
use crate::folder::TEMPORARY_PREFIX;
use crate::writeback::{Content, Decision, FileDiff, Resolution, Selection, WriteBack};

/// A file that may become a directory is among them.
const PATHS: [&str; 5] = ["a", "b", "c", "c/d", "e/f"];

pub fn seeded(cases: u32) -> ProptestConfig {
    let rng_seed = RngSeed::Fixed(20270102);
    ProptestConfig { cases, rng_seed, failure_persistence: None, ..ProptestConfig::default() }
}

#[derive(Clone, Copy, Debug)]
struct Edit {
    path: &'static str,
    /// `None` deletes the file.
    line: Option<usize>,
    replaces: bool,
}

/// What happens in the middle of a write-back, each before the disk operation with this number.
#[derive(Clone, Copy, Debug)]
struct Trouble {
    save: Option<(usize, Edit)>,
    kill: Option<usize>,
    /// Between the kill and the next run.
    then: Option<Edit>,
}

#[derive(Clone, Debug)]
enum Step {
    TurnRecord { agent: Vec<Edit>, user: Vec<Edit>, hold: bool },
    Decide { turns_back: usize, decision: Decision, first_hunk_only: bool },
}

/// Where each line that was written must be.
#[derive(Default)]
struct Ledger {
    count: usize,
    on_disk: BTreeSet<String>,
    /// The agent's lines, and those of the user's that the agent saw and removed or that the user
    /// gave up with "theirs": on the disk or in the history.
    somewhere: BTreeSet<String>,
}

impl Ledger {
    /// Edits `files`, and gives back the new line and the lines that went.
    fn edit(&mut self, files: &mut Tree, edit: Edit) -> (Option<String>, BTreeSet<String>) {
        let before = lines_of(files.values());
        let old = files.remove(edit.path).unwrap_or_default();
        files.retain(|path, _| {
            !Path::new(path).starts_with(edit.path) && !Path::new(edit.path).starts_with(path)
        });
        self.count += 1;
        let new = edit.line.map(|at| {
            let mut lines: Vec<String> = old.lines().map(str::to_owned).collect();
            let (at, new) = (at.min(lines.len()), format!("text {}", self.count));
            lines.splice(at..lines.len().min(at + usize::from(edit.replaces)), [new.clone()]);
            files.insert(edit.path.to_owned(), lines.join("\n") + "\n");
            new
        });
        (new, &before - &lines_of(files.values()))
    }

    fn user_edits(&mut self, root: &Path, edit: Edit) {
        let mut files = tree(root);
        let ours = Tree::from_iter(files.extract_if(.., |path, _| !PATHS.contains(&path.as_str())));
        let (new, mut gone) = self.edit(&mut files, edit);
        write(root, edit.path, files.get(edit.path).map_or(GONE, String::as_str));
        // Write-back's own files go with a directory that the user removes.
        gone.extend(lines_of(
            ours.iter().filter(|(path, _)| !root.join(path).exists()).map(|(_, text)| text),
        ));
        self.on_disk = &self.on_disk - &gone;
        self.somewhere = &self.somewhere - &gone;
        self.on_disk.extend(new);
    }

    fn may_leave_the_disk(&mut self, lines: &BTreeSet<String>) {
        self.somewhere.extend(self.on_disk.extract_if(.., |line| lines.contains(line)));
    }
}

proptest! {
    #![proptest_config(seeded(150))]

    #[test]
    fn nothing_that_anyone_wrote_is_lost(steps in vec((step(), trouble()), 1..12)) {
        let start = |name| (0..12).map(|line| format!("text {name}{line}\n")).collect::<String>();
        let mut project = Project::with(&[("a", &start("a")), ("b", &start("b")), ("c", &start("c"))]);
        let on_disk = lines_of(project.tree().values());
        let ledger = Arc::new(Mutex::new(Ledger { on_disk, ..Ledger::default() }));
        for (step, trouble) in steps {
            run(&mut project, &ledger, step, trouble);
            check(&project, &ledger.lock());
        }
    }
}

fn run(project: &mut Project, ledger: &Arc<Mutex<Ledger>>, step: Step, trouble: Trouble) {
    let hook = hook(project, ledger, trouble);
    let edit = |project: &Project, edit| ledger.lock().user_edits(&project.root, edit);
    match step {
        Step::TurnRecord { agent, user, hold } => {
            project.upload();
            project.hold = hold;
            let mut files = project.copy.clone();
            let uploaded = project.copy.clone();
            agent.into_iter().for_each(|edit| drop(ledger.lock().edit(&mut files, edit)));
            let (seen, left) = (lines_of(uploaded.values()), lines_of(files.values()));
            ledger.lock().may_leave_the_disk(&(&seen - &left));
            ledger.lock().somewhere.extend(&left - &seen);
            let changed = PATHS.into_iter().filter(|path| files.get(*path) != uploaded.get(*path));
            let edits = Vec::from_iter(
                changed.map(|path| (path, files.get(path).map_or(GONE, String::as_str))),
            );
            let set = project.change(&edits);
            user.into_iter().for_each(|change| edit(project, change));
            project.is_killed(hook, |project| drop(project.receive(&set)));
            trouble.then.into_iter().for_each(|change| edit(project, change));
            project.receive(&set);
        }
        Step::Decide { turns_back, decision, first_hunk_only } => {
            let turns = project.open().turns().unwrap();
            let Some(&turn) = turns.iter().rev().nth(turns_back) else { return };
            let theirs = decision == Decision::Accept(Resolution::Theirs);
            let hunks = Vec::from_iter((first_hunk_only && !theirs).then_some(0));
            let selection = Selection { hunks, ..Selection::whole(turn) };
            if theirs {
                // Undo then leads back to the overruled version, not to the one before that.
                let older = &recorded(&project.open(), turn, |diff| diff.before)
                    - &lines_of(project.tree().values());
                ledger.lock().somewhere.retain(|line| !older.contains(line));
            }
            project.is_killed(hook, |project| {
                drop(project.open().decide(&selection, decision).unwrap())
            });
            if theirs {
                let all = ledger.lock().on_disk.clone();
                ledger.lock().may_leave_the_disk(&all);
            }
            trouble.then.into_iter().for_each(|change| edit(project, change));
        }
    }
}

fn hook(project: &Project, ledger: &Arc<Mutex<Ledger>>, trouble: Trouble) -> Hook {
    let (root, ledger, operations) = (project.root.clone(), ledger.clone(), AtomicUsize::new(0));
    Arc::new(move |_, _| {
        let number = operations.fetch_add(1, Ordering::Relaxed);
        if let Some((_, edit)) = trouble.save.filter(|(at, _)| *at == number) {
            ledger.lock().user_edits(&root, edit);
        }
        if trouble.kill == Some(number) { kill() } else { Ok(()) }
    })
}

fn check(project: &Project, ledger: &Ledger) {
    let write_back = project.open();
    let files = project.tree();
    assert!(files.keys().all(|path| !path.contains(TEMPORARY_PREFIX)), "{files:?}");
    let mut found = lines_of(files.values());
    assert_eq!(&ledger.on_disk - &found, BTreeSet::new(), "lost from the disk");
    for turn in write_back.turns().unwrap() {
        found.extend(recorded(&write_back, turn, |diff| diff.before));
        found.extend(recorded(&write_back, turn, |diff| diff.after));
    }
    assert_eq!(&ledger.somewhere - &found, BTreeSet::new(), "lost altogether");
}

fn recorded(
    write_back: &WriteBack,
    turn: u32,
    side: fn(FileDiff) -> Option<Content>,
) -> BTreeSet<String> {
    let selection = Selection::whole(turn);
    let versions =
        write_back.diff(&selection, |_| true).unwrap().filter_map(|diff| side(diff.unwrap()));
    lines_of(versions.map(|version| String::from_utf8(version.bytes).unwrap()))
}

fn lines_of(texts: impl Iterator<Item = impl AsRef<str>>) -> BTreeSet<String> {
    let lines = texts.flat_map(|text| Vec::from_iter(text.as_ref().lines().map(str::to_owned)));
    lines.filter(|line| line.starts_with("text")).collect()
}

fn edit() -> impl Strategy<Value = Edit> {
    (0..PATHS.len(), option::weighted(0.85, 0..14usize), any::<bool>())
        .prop_map(|(path, line, replaces)| Edit { path: PATHS[path], line, replaces })
}

fn trouble() -> impl Strategy<Value = Trouble> {
    (option::of((0..20usize, edit())), option::of(0..20usize), option::of(edit()))
        .prop_map(|(save, kill, then)| Trouble { save, kill, then })
}

fn step() -> impl Strategy<Value = Step> {
    let turn = (vec(edit(), 1..6), vec(edit(), 0..4), proptest::bool::weighted(0.2));
    let decisions = vec![
        Decision::Accept(Resolution::Report),
        Decision::Accept(Resolution::Theirs),
        Decision::Accept(Resolution::Markers),
        Decision::Reject,
        Decision::Redo(Resolution::Report),
        Decision::Undo { consent: true, markers: false },
        Decision::Undo { consent: true, markers: true },
    ];
    let decide = (0..2usize, proptest::sample::select(decisions), proptest::bool::weighted(0.3));
    prop_oneof![
        turn.prop_map(|(agent, user, hold)| Step::TurnRecord { agent, user, hold }),
        decide.prop_map(|(turns_back, decision, first_hunk_only)| Step::Decide {
            turns_back,
            decision,
            first_hunk_only
        }),
    ]
}
