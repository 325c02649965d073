use jiff::{SignedDuration, Timestamp};
use remote_llm_protocol::files::ContentHash;

use super::project::{GONE, Project};
use super::{numbered, outcome};
use crate::writeback::{Decision, Report, Resolution, Selection};

const ACCEPT: Decision = Decision::Accept(Resolution::Report);
const UNDO: Decision = Decision::Undo { consent: false, markers: false };

fn decide(project: &Project, path: &str, hunks: &[usize], decision: Decision) -> Report {
    let selection =
        Selection { turn: 1, paths: [path.parse().unwrap()].into(), hunks: hunks.into() };
    project.open().decide(&selection, decision).unwrap()
}

fn reopen(project: &Project) -> Report {
    project.open().reopen(&Selection::whole(1)).unwrap()
}

fn conflicted() -> Project {
    let mut project = Project::with(&[("a", "base\n")]);
    project.write("a", "mine\n");
    assert!(project.turn(&[("a", "theirs\n")]).waits());
    project
}

#[test]
fn undo_spares_later_edits() {
    let mut project = Project::with(&[("a", &numbered(&[])), ("gone", "1"), ("other", "1")]);
    project.turn(&[
        ("a", &numbered(&[(20, "theirs")])),
        ("gone", GONE),
        ("new", "1"),
        ("used", "1"),
    ]);
    project.write("a", &numbered(&[(1, "mine"), (20, "theirs")]));
    project.write("other", "mine");
    project.write("used", "mine");
    assert_eq!(
        outcome(&project.undo(1)),
        ["a Undone", "gone Undone", "new Undone", "used Applied EditedHere"]
    );
    project.holds(&[
        ("a", &numbered(&[(1, "mine")])),
        ("gone", "1"),
        ("other", "mine"),
        ("used", "mine"),
    ]);
    assert!(project.open().undoable_turns().unwrap().is_empty());
}

#[test]
fn undo_leaves_lines_that_were_edited_since_unless_asked_for_markers() {
    let mut project = Project::with(&[("a", "base\n")]);
    project.turn(&[("a", "theirs\n")]);
    project.write("a", "mine\n");
    assert_eq!(outcome(&project.undo(1)), ["a Applied Overlap"]);
    project.holds(&[("a", "mine\n")]);
    project.decide(1, Decision::Undo { consent: false, markers: true });
    project.holds(&[("a", "<<<<<<< ours\nmine\n=======\nbase\n>>>>>>> theirs\n")]);
}

#[test]
fn undo_leaves_an_edit_that_the_user_made_too() {
    let mut project = Project::with(&[("a", &numbered(&[])), ("b", "1")]);
    project.write("a", &numbered(&[(1, "both")]));
    project.write("b", "2");
    project.turn(&[("a", &numbered(&[(1, "both"), (20, "theirs")])), ("b", "2")]);
    project.undo(1);
    project.holds(&[("a", &numbered(&[(1, "both")])), ("b", "2")]);
}

#[test]
fn an_earlier_turn_is_undone_and_redone_under_a_later_one() {
    let mut project = Project::with(&[("a", &numbered(&[]))]);
    let both = numbered(&[(1, "first"), (20, "second")]);
    project.turn(&[("a", &numbered(&[(1, "first")]))]);
    project.turn(&[("a", &both)]);
    project.undo(1);
    project.holds(&[("a", &numbered(&[(20, "second")]))]);
    project.decide(1, Decision::Redo(Resolution::Report));
    project.holds(&[("a", &both)]);
    assert_eq!(project.open().undoable_turns().unwrap(), [1, 2]);
}

#[test]
fn a_conflict_is_settled_three_ways_and_undo_brings_mine_back() {
    let marked = "<<<<<<< ours\nmine\n=======\ntheirs\n>>>>>>> theirs\n";
    for (decision, expected) in [
        (Decision::Reject, "mine\n"),
        (Decision::Accept(Resolution::Theirs), "theirs\n"),
        (Decision::Accept(Resolution::Markers), marked),
    ] {
        let project = conflicted();
        assert!(!project.decide(1, decision).waits());
        project.holds(&[("a", expected)]);
        project.undo(1);
        project.holds(&[("a", "mine\n")]);
    }
}

#[test]
fn a_review_goes_by_file_and_hunk() {
    let mut project = Project::with(&[("a", &numbered(&[]))]);
    project.hold = true;
    let edited = numbered(&[(1, "one"), (15, "two"), (30, "three")]);
    project.turn(&[("a", &edited), ("src/b", "b"), ("src2", "c")]);
    project.holds(&[("a", &numbered(&[]))]);
    project.write("a", &numbered(&[(8, "mine")]));
    assert_eq!(outcome(&decide(&project, "src/b", &[], ACCEPT)), ["src/b Applied"]);
    assert_eq!(outcome(&decide(&project, "a", &[2], ACCEPT)), ["a Waiting"]);
    decide(&project, "a", &[1], Decision::Reject);
    assert_eq!(outcome(&decide(&project, "a", &[], ACCEPT)), ["a Partial"]);
    project.holds(&[("a", &numbered(&[(1, "one"), (8, "mine"), (30, "three")])), ("src/b", "b")]);
    assert_eq!(outcome(&project.undo(1)), ["a Undone", "src/b Undone", "src2 Rejected"]);
    project.holds(&[("a", &numbered(&[(8, "mine")]))]);
}

#[test]
fn one_hunk_is_reverted() {
    let mut project = Project::with(&[("a", &numbered(&[]))]);
    project.turn(&[("a", &numbered(&[(1, "one\nmore"), (30, "two")]))]);
    assert_eq!(outcome(&decide(&project, "a", &[0], UNDO)), ["a Partial"]);
    project.holds(&[("a", &numbered(&[(30, "two")]))]);
    let beyond = Selection { hunks: vec![2], ..Selection::whole(1) };
    assert_eq!(project.open().decide(&beyond, UNDO).unwrap_err().message, "a has no hunk 3");
}

#[test]
fn a_side_wins_only_the_lines_in_conflict_and_each_choice_can_be_taken_back() {
    let mut project = Project::with(&[("a", &numbered(&[]))]);
    let mine = numbered(&[(1, "mine"), (15, "also mine")]);
    project.write("a", &mine);
    project.turn(&[("a", &numbered(&[(1, "one"), (30, "two")]))]);
    for (resolution, status, first) in [
        (Resolution::Mine, "a Partial", "mine"),
        (Resolution::Markers, "a Applied", "<<<<<<< ours\nmine\n=======\none\n>>>>>>> theirs"),
        (Resolution::Theirs, "a Applied", "one"),
    ] {
        let report = project.decide(1, Decision::Accept(resolution));
        assert_eq!(outcome(&report), [status]);
        assert_eq!(report.files[0].resolution, Some(resolution));
        project.holds(&[("a", &numbered(&[(1, first), (15, "also mine"), (30, "two")]))]);
        assert_eq!(outcome(&reopen(&project)), ["a Waiting Overlap"]);
        project.holds(&[("a", &mine)]);
    }
}

#[test]
fn keeping_a_whole_file_or_its_absence_can_be_taken_back() {
    let mut project = Project::with(&[("binary", "\0a"), ("edited", "1"), ("gone", "1")]);
    let mine = [("binary", "\0mine"), ("edited", "mine")];
    mine.iter().chain(&[("gone", GONE)]).for_each(|(path, text)| project.write(path, text));
    let conflicts = outcome(&project.turn(&[("binary", "\0b"), ("edited", GONE), ("gone", "2")]));
    let kept = project.decide(1, Decision::Accept(Resolution::Mine));
    assert_eq!(outcome(&kept), ["binary Rejected", "edited Rejected", "gone Rejected"]);
    project.holds(&mine);
    assert_eq!(outcome(&reopen(&project)), conflicts);
    project.decide(1, Decision::Accept(Resolution::Theirs));
    project.holds(&[("binary", "\0b"), ("gone", "2")]);
    assert_eq!(outcome(&reopen(&project)), conflicts);
    project.holds(&mine);
}

#[test]
fn mine_applies_nothing_that_is_only_held() {
    let mut project = Project::with(&[("a", "1")]);
    project.hold = true;
    project.turn(&[("a", "2")]);
    assert_eq!(outcome(&project.decide(1, Decision::Accept(Resolution::Mine))), ["a Rejected"]);
    project.holds(&[("a", "1")]);
}

#[test]
fn taking_a_choice_back_spares_later_edits_and_outlasts_a_sweep() {
    let mut project = Project::with(&[("a", &numbered(&[]))]);
    project.turn(&[("old", "1")]);
    project.write("a", &numbered(&[(1, "mine")]));
    project.turn(&[("a", &numbered(&[(1, "one"), (30, "two")]))]);
    project.decide(2, Decision::Accept(Resolution::Mine));
    let write_back = project.open();
    write_back.history.remove(&[1]).and_then(|()| write_back.history.commit()).unwrap();
    drop(write_back);
    let reopen = || outcome(&project.open().reopen(&Selection::whole(2)).unwrap());

    project.write("a", &numbered(&[(1, "mine"), (30, "later")]));
    assert_eq!(reopen(), ["a Partial Overlap"]);
    project.write("a", &numbered(&[(1, "mine"), (15, "later"), (30, "two")]));
    assert_eq!(reopen(), ["a Waiting Overlap"]);
    project.decide(2, Decision::Accept(Resolution::Theirs));
    project.holds(&[("a", &numbered(&[(1, "one"), (15, "later"), (30, "two")])), ("old", "1")]);
}

#[test]
fn a_preview_changes_nothing_and_the_markers_of_an_undo_can_be_taken_back() {
    let mut project = Project::with(&[("a", "base\n")]);
    project.turn(&[("a", "theirs\n"), ("b", "new")]);
    project.write("a", "mine\n");
    let preview = project.open().preview(&Selection::whole(1), UNDO).unwrap();
    assert_eq!(outcome(&preview), ["a Applied Overlap", "b Applied"]);
    assert_eq!(outcome(&project.open().report(1).unwrap()), ["a Applied", "b Applied"]);
    project.holds(&[("a", "mine\n"), ("b", "new")]);

    project.decide(1, Decision::Undo { consent: false, markers: true });
    assert_eq!(outcome(&reopen(&project)), ["a Applied"]);
    project.holds(&[("a", "mine\n")]);
}

#[test]
fn undo_has_the_users_version_also_if_a_hunk_was_rejected_before_theirs() {
    for (decision, first) in [
        (Decision::Accept(Resolution::Theirs), "mine"),
        (Decision::Redo(Resolution::Theirs), "one"),
    ] {
        let mut project = Project::with(&[("a", &numbered(&[]))]);
        let mine = numbered(&[(1, "mine"), (15, "also mine"), (30, "mine too")]);
        project.write("a", &mine);
        project.turn(&[("a", &numbered(&[(1, "one"), (30, "two")]))]);
        let hunk = Selection { hunks: vec![0], ..Selection::whole(1) };
        assert!(project.open().decide(&hunk, decision).is_err());
        decide(&project, "a", &[0], Decision::Reject);
        project.decide(1, decision);
        project.holds(&[("a", &numbered(&[(1, first), (15, "also mine"), (30, "two")]))]);
        project.undo(1);
        project.holds(&[("a", &mine)]);
    }
}

#[test]
fn the_agent_hears_once_of_each_thing_it_would_get_wrong() {
    let project = conflicted();
    let undelivered = project.open().notes(&Project::session(), &Project::chat()).unwrap().texts;
    assert!(
        project.open().notes(&"other".parse().unwrap(), &Project::chat()).unwrap().texts.is_empty()
    );
    assert_eq!(project.notes(), undelivered);
    assert!(undelivered[0].contains("not applied (the same lines were edited locally)"));
    assert!(project.notes().is_empty());
    project.decide(1, Decision::Accept(Resolution::Theirs));
    assert_eq!(project.notes(), ["The user has now applied earlier changes to these files: a."]);
    project.undo(1);
    assert_eq!(project.notes(), ["The user undid earlier changes to these files: a."]);
}

#[test]
fn what_is_accepted_before_the_next_prompt_needs_no_note() {
    let project = conflicted();
    project.decide(1, Decision::Accept(Resolution::Theirs));
    assert!(project.notes().is_empty());
}

#[test]
fn old_turns_are_collected_but_never_an_undecided_one() {
    let mut project = conflicted();
    project.turn(&[("b", "old")]);
    project.turn(&[("c", "newest")]);
    let write_back = project.open();
    write_back.collect_garbage(Timestamp::now() + SignedDuration::from_hours(24 * 400)).unwrap();
    assert_eq!(write_back.turns().unwrap(), [1, 3]);
    assert!(!write_back.history.has(&ContentHash::of(b"old")).unwrap());
    drop(write_back);
    project.decide(1, Decision::Accept(Resolution::Theirs));
    project.undo(3);
    project.holds(&[("a", "theirs\n"), ("b", "old")]);
}
