//! An agent's git commands do not throw away what the user has not committed.

use std::fs;

use remote_llm_tests::eventually;

use super::{Desk, numbered};

const HELD: &str = "held: it would throw away uncommitted local work";

async fn with_uncommitted_work() -> Desk {
    let desk = Desk::with(&[("edited", "old\n"), ("staged", "old\n"), ("other", "other\n")]).await;
    desk.project.write("staged", "staged\n");
    desk.project.write("added", "added\n");
    desk.project.git(&["add", "."]);
    desk.project.write("edited", "mine\n");
    desk.project.write("dir/new", "new\n");
    desk
}

fn work(desk: &Desk) -> [String; 4] {
    ["edited", "staged", "added", "dir/new"].map(|path| desk.project.read(path))
}

#[tokio::test]
async fn an_agents_reset_waits_and_its_other_edits_arrive() {
    for (script, held) in [
        ("git checkout .", 1),
        ("git clean -fd", 1),
        ("git stash -u; git stash drop", 4),
        (
            "git switch -c side; git add -A; git commit -m side; git switch main; git branch -D side",
            4,
        ),
    ] {
        let desk = with_uncommitted_work().await;
        let before = work(&desk);
        let said = desk.turn(&format!("{script}; echo more >>other"), |_| {}).await.exits(3).stderr;
        assert_eq!(said.matches(HELD).count(), held, "{script}: {said}");
        assert_eq!((work(&desk), &*desk.project.read("other")), (before, "other\nmore\n"));
        assert!(desk.agent_hears(&["uncommitted local work", "you see the user's version"]).await);
    }
}

#[tokio::test]
async fn work_that_comes_back_in_a_commit_or_a_stash_is_kept() {
    let on_side = "git switch -c side; git add -A; git commit -m side; git switch main";
    for (script, recovery) in [("git stash -u", ["stash", "pop"]), (on_side, ["switch", "side"])] {
        let desk = with_uncommitted_work().await;
        let before = work(&desk);
        desk.turn(script, |_| {}).await.success();
        assert_eq!(desk.project.git(&["status", "--short"]), "");
        desk.project.git(&recovery);
        assert_eq!(work(&desk), before);
    }
}

#[tokio::test]
async fn a_forced_switch_waits_with_what_it_would_overwrite() {
    let desk = Desk::with(&[("edited", "old\n")]).await;
    desk.project.git(&["branch", "side"]);
    desk.project.write("edited", "committed\n");
    desk.project.commit();
    desk.project.write("edited", "mine\n");
    let said = desk.turn("git checkout -f side", |_| {}).await.exits(3).stderr;
    assert!(said.contains(HELD) && desk.project.read("edited") == "mine\n", "{said}");
}

#[tokio::test]
async fn the_users_word_or_own_command_goes_through() {
    let desk = with_uncommitted_work().await;
    desk.turn("git checkout edited", |_| {}).await.exits(3);
    desk.run("apply").await.success();
    assert_eq!(desk.project.read("edited"), "old\n");
    desk.exec("git clean -fd").await.success();
    assert!(!desk.project.exists("dir"));
}

#[tokio::test]
async fn nothing_waits_if_the_work_is_somewhere_else_or_is_the_agents() {
    let desk = with_uncommitted_work().await;
    desk.turn("mv dir/new moved; cp edited kept; git checkout edited", |_| {}).await.success();
    desk.turn("echo 1 >scratch; echo 1 >>other", |_| {}).await.success();
    desk.turn("echo 2 >>scratch", |_| {}).await.success();
    desk.turn("rm scratch; git checkout other", |_| {}).await.success();
    // The agent only moved this one.
    desk.turn("rm moved", |_| {}).await.exits(3);
    desk.run("apply --reject").await.success();

    desk.project.git(&["stash", "--include-untracked"]);
    desk.project.git(&["stash", "apply"]);
    desk.turn("git stash -u", |_| {}).await.success();
    assert_eq!(desk.project.git(&["diff", "HEAD", "--name-only", "--diff-filter=M"]), "");
}

#[tokio::test]
async fn a_conflict_with_a_move_names_the_new_place() {
    for script in ["mv a.txt b.txt", "sed s/^1$/one/ a.txt >b.txt; rm a.txt"] {
        let desk = Desk::with(&[("a.txt", &numbered(&[]))]).await;
        let mine = numbered(&[(20, "mine")]);
        let said = desk.turn(script, |project| project.write("a.txt", &mine)).await.exits(3).stderr;
        assert!(said.contains("conflict: it was moved to b.txt, but was edited locally"), "{said}");
        assert_eq!(desk.project.read("a.txt"), mine);
    }
}

/// Starts a process that writes `late` once the turn is over, and waits for that.
async fn write_late(desk: &Desk, options: &[&str]) {
    let script = "(until [ -e ~/go ]; do sleep 0.05; done; echo late >late; exec sleep 600) >/dev/null 2>&1 &";
    desk.project.run(&[options, &["exec", "--", "sh", "-c", script]].concat()).await.success();
    let copy = desk.server.copies().remove(0);
    fs::write(copy.with_file_name("home").join("go"), "").unwrap();
    let is_written = || fs::read(copy.join("late")).is_ok_and(|text| text == b"late\n");
    eventually("the write", async || is_written().then_some(())).await;
}

#[tokio::test]
async fn what_a_reviewed_turn_writes_later_is_held_too() {
    let desk = Desk::with(&[("a", "a\n")]).await;
    write_late(&desk, &["--review"]).await;
    let output = desk.exec("echo b >b; ls; cat /proc/*/comm").await;
    assert!(output.stderr.contains("held for review"), "{output:?}");
    assert!(!output.stdout.contains("late") && !output.stdout.contains("sleep"), "{output:?}");
    assert!(desk.project.exists("b") && !desk.project.exists("late"));
    desk.run("apply").await.success();
    assert_eq!(desk.project.read("late"), "late\n");
}

#[tokio::test]
async fn what_is_written_later_for_one_branch_is_not_applied_on_another() {
    let desk = Desk::with(&[("a", "a\n")]).await;
    write_late(&desk, &[]).await;
    desk.project.git(&["switch", "--quiet", "--create", "next"]);
    let said = desk.exec("true").await.stderr;
    assert!(
        said.contains("the branch changed from main to next") && !desk.project.exists("late"),
        "{said}"
    );
}
