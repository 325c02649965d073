use super::content;
use crate::writeback::reconcile::{Local, Sides, Verdict, reconcile};
use crate::writeback::{Reason, Resolution};

/// What it is about, the base, the wanted version, the local one, and the verdict. `-` is nothing.
type Case = (&'static str, &'static str, &'static str, &'static str, &'static str);

const ABC: &str = "a\nb\nc\n";

#[test]
fn one_side_changed() {
    check(
        Resolution::Report,
        true,
        None,
        &[
            ("an edit", "a", "b", "a", "b"),
            ("a new file", "-", "a", "-", "a"),
            ("a new empty file", "-", "", "-", ""),
            ("a deletion", "a", "-", "a", "-"),
            ("a file emptied", "a", "", "a", ""),
            ("a binary edit", "\0a", "\0b", "\0a", "\0b"),
            ("made executable", "a", "#!a", "a", "#!a"),
            ("made plain", "#!a", "a", "#!a", "a"),
            ("a new script", "-", "#!a", "-", "#!a"),
            ("a new link", "-", "->a", "-", "->a"),
            ("a link moved", "->a", "->b", "->a", "->b"),
            ("a link deleted", "->a", "-", "->a", "-"),
            ("a file becomes a link", "a", "->b", "a", "->b"),
            ("a link becomes a file", "->a", "b", "->a", "b"),
            ("a link becomes a file of the same bytes", "->a", "a", "->a", "a"),
            ("only line endings", "a\n", "a\r\n", "a\n", "a\r\n"),
        ],
    );
}

#[test]
fn both_sides_agree() {
    check(
        Resolution::Report,
        true,
        None,
        &[
            ("the same edit", "a", "b", "b", "keep"),
            ("the same new file", "-", "a", "a", "keep"),
            ("both deleted", "a", "-", "-", "keep"),
            ("deleted, and a directory is there now", "a", "-", "obstructed", "keep"),
            ("the same binary", "\0a", "\0b", "\0b", "keep"),
            ("the same link", "->a", "->b", "->b", "keep"),
            ("both made it executable", "a", "#!a", "#!a", "keep"),
            ("the user made that edit and more", ABC, "A\nb\nc\n", "A\nb\nC\n", "keep"),
        ],
    );
}

#[test]
fn the_executable_bit_merges_by_itself() {
    check(
        Resolution::Report,
        true,
        None,
        &[
            ("edited there, made executable here", "a", "b", "#!a", "#!b"),
            ("made executable there, edited here", "a", "#!a", "b", "#!b"),
            ("the same for a binary", "\0a", "#!\0a", "\0b", "#!\0b"),
            ("a filesystem without modes", "#!a", "#!b", "a", "b"),
            ("a filesystem where all is executable", "a", "-", "#!a", "-"),
            ("the same new file, executable there", "-", "#!a", "a", "#!a"),
            ("the same new file, executable here", "-", "a", "#!a", "keep"),
            ("with a merge", ABC, "#!A\nb\nc\n", "a\nb\nC\n", "#!A\nb\nC\n"),
        ],
    );
}

#[test]
fn edits_to_different_lines_merge() {
    check(
        Resolution::Report,
        true,
        None,
        &[
            ("first and last", ABC, "A\nb\nc\n", "a\nb\nC\n", "A\nb\nC\n"),
            ("two insertions", ABC, "0\na\nb\nc\n", "a\nb\nc\nd\n", "0\na\nb\nc\nd\n"),
            ("two removals", ABC, "b\nc\n", "a\nb\n", "b\n"),
            ("CRLF", "a\r\nb\r\nc\r\n", "A\r\nb\r\nc\r\n", "a\r\nb\r\nC\r\n", "A\r\nb\r\nC\r\n"),
            ("mixed endings", "a\r\nb\nc\r\n", "A\r\nb\nc\r\n", "a\r\nb\nC\n", "A\r\nb\nC\n"),
            (
                "a BOM",
                "\u{feff}a\nb\nc\n",
                "\u{feff}a\nb\nC\n",
                "\u{feff}A\nb\nc\n",
                "\u{feff}A\nb\nC\n",
            ),
            ("no final newline", "a\nb\nc", "A\nb\nc", "a\nb\nC", "A\nb\nC"),
            ("a final newline added", "a\nb\nc", ABC, "A\nb\nc", "A\nb\nc\n"),
            (
                "one edit shared",
                "a\nb\nc\nd\ne\n",
                "A\nb\nC\nd\ne\n",
                "a\nb\nC\nd\nE\n",
                "A\nb\nC\nd\nE\n",
            ),
        ],
    );
}

#[test]
fn other_edits_conflict() {
    check(
        Resolution::Report,
        true,
        None,
        &[
            ("the same line", ABC, "A\nb\nc\n", "x\nb\nc\n", "Overlap"),
            ("neighbouring lines", ABC, "A\nb\nc\n", "a\nB\nc\n", "Overlap"),
            ("both append", "a\n", "a\nb\n", "a\nc\n", "Overlap"),
            ("removed there, edited here", ABC, "a\nc\n", "a\nB\nc\n", "Overlap"),
            ("emptied there, edited here", ABC, "", "a\nB\nc\n", "Overlap"),
            ("emptied here, edited there", ABC, "a\nB\nc\n", "", "Overlap"),
            ("all endings changed here", ABC, "A\nb\nc\n", "a\r\nb\r\nc\r\n", "Overlap"),
            ("two new files", "-", "a\n", "b\n", "Overlap"),
            ("deleted there, edited here", "a", "-", "b", "EditedHere"),
            ("deleted there, a link here", "a", "-", "->a", "EditedHere"),
            ("edited there, deleted here", "a", "b", "-", "DeletedHere"),
            ("made executable there, deleted here", "a", "#!a", "-", "DeletedHere"),
            (
                "binaries that would merge as lines",
                "\0\nb\nc\n",
                "\0a\nb\nc\n",
                "\0\nb\nC\n",
                "Unmergeable",
            ),
            ("text that became binary here", ABC, "A\nb\nc\n", "a\nb\n\0\n", "Unmergeable"),
            ("a link moved on both sides", "->a", "->b", "->c", "Unmergeable"),
            ("edited there, a link here", "a", "b", "->a", "Unmergeable"),
            ("a link there, edited here", "a", "->b", "c", "Unmergeable"),
            ("made executable there, a link here", "a", "#!a", "->b", "Unmergeable"),
            ("edited there, a directory here", "a", "b", "obstructed", "Obstructed"),
            ("new there, a directory here", "-", "a", "obstructed", "Obstructed"),
        ],
    );
}

#[test]
fn theirs_wins_only_conflicts() {
    check(
        Resolution::Theirs,
        true,
        None,
        &[
            ("the same line", ABC, "A\nb\nc\n", "x\nb\nC\n", "A\nb\nC\n"),
            ("what merges still merges", ABC, "A\nb\nc\n", "a\nb\nC\n", "A\nb\nC\n"),
            ("a deletion", "a", "-", "b", "-"),
            ("deleted here", "a", "b", "-", "b"),
            ("a binary", "\0a", "\0b", "\0c", "\0b"),
            ("never a directory", "a", "b", "obstructed", "Obstructed"),
        ],
    );
}

#[test]
fn markers_are_only_for_text() {
    const MARKED: &str = "<<<<<<< ours\nx\n=======\nA\n>>>>>>> theirs\n";
    check(
        Resolution::Markers,
        true,
        None,
        &[
            ("the same line", "a\n", "A\n", "x\n", MARKED),
            ("with no final newline", "a", "A", "x", MARKED),
            ("two new files", "-", "A\n", "x\n", MARKED),
            ("a binary", "\0a", "\0b", "\0c", "Unmergeable"),
            ("a deletion", "a", "-", "b", "EditedHere"),
            ("deleted here", "a", "b", "-", "DeletedHere"),
        ],
    );
}

#[test]
fn a_file_that_was_not_uploaded_is_never_touched() {
    for resolution in [Resolution::Report, Resolution::Theirs, Resolution::Markers] {
        check(
            resolution,
            false,
            None,
            &[
                ("the agent makes one of that name", "-", "a", "b", "NotUploaded"),
                ("even over an empty one", "-", "a", "", "NotUploaded"),
                ("the server guesses its content", "a", "b", "a", "NotUploaded"),
                ("and deletes it", "a", "-", "a", "NotUploaded"),
                ("or merges into it", ABC, "A\nb\nc\n", "a\nb\nC\n", "NotUploaded"),
                ("or makes it executable", "-", "#!a", "a", "NotUploaded"),
                ("the same content needs no write", "-", "a", "a", "keep"),
                ("a free path is free", "-", "a", "-", "a"),
            ],
        );
    }
}

#[test]
fn a_read_only_file_waits() {
    check(
        Resolution::Report,
        true,
        Some(Reason::ReadOnly),
        &[
            ("an edit", "a", "b", "a", "ReadOnly"),
            ("a deletion", "a", "-", "a", "ReadOnly"),
            ("a conflict says more", "a", "b", "c", "Overlap"),
            ("nothing to write", "a", "b", "b", "keep"),
        ],
    );
}

fn check(resolution: Resolution, shared: bool, barrier: Option<Reason>, cases: &[Case]) {
    let side = |text| (text != "-").then(|| content(text));
    for &(about, base, wanted, local, expected) in cases {
        let local = match local {
            "-" => Local::Missing,
            "obstructed" => Local::Obstructed,
            text => Local::Present { content: content(text), mode: None, barrier: barrier.clone() },
        };
        let (base, wanted) = (side(base), side(wanted));
        let sides = Sides { base: base.as_ref(), wanted: wanted.as_ref(), local: &local, shared };
        match reconcile(&sides, resolution) {
            Verdict::Keep => assert_eq!("keep", expected, "{about}"),
            Verdict::Wait(reason) => assert_eq!(format!("{reason:?}"), expected, "{about}"),
            Verdict::Become(target) => assert_eq!(target, side(expected), "{about}"),
        }
    }
}
