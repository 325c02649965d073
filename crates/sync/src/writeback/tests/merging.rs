use std::fs;
use std::process::Command;

use proptest::collection::vec;
use proptest::prelude::*;

use super::random::seeded;
use crate::writeback::lines::{compare, show, with_hunks};
use crate::writeback::merge::{Merge, Pick};
use crate::writeback::{HunkText, Side};

/// A line's number, and how many lines are removed and added there.
type Edit = (usize, usize, usize);

fn edits() -> impl Strategy<Value = Vec<Edit>> {
    vec((0..24usize, 0..3usize, 0..3usize), 1..4)
}

/// Each line is unique, so there is one right difference. They are Latin-1 with mixed endings.
fn edited(author: &str, edits: &[Edit]) -> Vec<u8> {
    let line = |name: String, number: usize| {
        [name.as_bytes(), b"\xe9", if number.is_multiple_of(3) { b"\r\n" } else { b"\n" }].concat()
    };
    let mut lines: Vec<_> = (0..24).map(|number| line(format!("base {number}"), number)).collect();
    for (edit, &(at, removed, added)) in edits.iter().enumerate() {
        let at = at.min(lines.len());
        let new = (0..added).map(|number| line(format!("{author} {edit} {number}"), number));
        lines.splice(at..(at + removed).min(lines.len()), new);
    }
    lines.concat()
}

proptest! {
    #![proptest_config(seeded(150))]

    #[test]
    fn a_merge_is_what_git_gives(ours in edits(), theirs in edits()) {
        let sides = [("ours", &ours[..]), ("base", &[]), ("theirs", &theirs)];
        let directory = tempfile::tempdir().unwrap();
        let [ours, base, theirs] = sides.map(|(name, edits)| {
            fs::write(directory.path().join(name), edited(name, edits)).unwrap();
            edited(name, edits)
        });
        let mut git = Command::new("git");
        let git = git.args(["merge-file", "-p", "ours", "base", "theirs"]).current_dir(&directory).output().unwrap();
        match Merge::of(&base, &ours, &theirs) {
            merge if !merge.has_conflicts() => assert!(git.status.success() && merge.text(Pick::Markers) == git.stdout),
            _ => assert!(matches!(git.status.code(), Some(1..=127))),
        }
    }

    #[test]
    fn hunks_add_up_to_the_change(before in "[ab\n]{0,120}", after in "[ab\n]{0,120}", same in "[c\n]{0,40}") {
        let (before, after) = (format!("{before}{same}{after}"), format!("{after}{same}{before}"));
        let (old, new) = (before.as_bytes(), after.as_bytes());
        let hunks = compare(old, new).hunks;
        assert_eq!(with_hunks(old, new, hunks.iter()), new);
        assert_eq!(with_hunks(old, new, [].iter()), old);
        for HunkText { before: old_range, after: new_range, lines } in show(old, new, &hunks) {
            for (text, range, other) in [(&before, old_range, Side::Added), (&after, new_range, Side::Removed)] {
                let shown = lines.iter().filter(|line| line.side != other).map(|line| &line.text);
                assert!(shown.eq(text.split_inclusive('\n').skip(range.start).take(range.len())));
            }
        }
    }
}

#[test]
fn a_huge_file_merges_like_any_other() {
    let text = |name| (0..30_000).map(|line| format!("{name} {line}\n")).collect::<String>();
    let (base, rewritten) = (text("old"), text("new"));
    let (first, last) = (format!("first\n{base}"), format!("{base}last\n"));
    let conflicts = |other: &String| {
        Merge::of(base.as_bytes(), first.as_bytes(), other.as_bytes()).has_conflicts()
    };
    assert!(!conflicts(&last) && conflicts(&rewritten));
}
