//! Merges and rebases that are unfinished, on either end.

use super::{Desk, desk, try_at_home};

/// `main` is checked out, and has changed the same line as `side`.
async fn diverged() -> Desk {
    let desk = desk().await;
    desk.home(
        "git switch -qc side; echo side >a; git commit -qam Side
         git switch -q main; echo main >a; git commit -qam Main",
    );
    desk
}

const REFS: &str = "git symbolic-ref HEAD; git for-each-ref; git ls-files --stage";

#[tokio::test]
async fn what_the_agent_leaves_unfinished_stays_in_the_copy_for_its_next_turn() {
    for (operation, subjects) in
        [("rebase", "Main Side Work"), ("merge", "Merge branch 'side' Main Work")]
    {
        let desk = diverged().await;
        let before = desk.home(REFS);
        let said = desk.turn(&format!("git {operation} side"), |_| {}).await.success().stderr;
        assert!(said.contains(&format!("a {operation} is unfinished in the copy")), "{said}");
        assert_eq!(desk.home(REFS), before);
        desk.home("test ! -e .git/MERGE_HEAD -a ! -e .git/rebase-merge; git branch unrelated");

        let script =
            format!("echo both >a; git add a; GIT_EDITOR=true git {operation} --continue; git log");
        let output = desk.turn(&script, |_| {}).await.success();
        assert_eq!(desk.subjects("--first-parent"), subjects, "{output:?}");
        assert_eq!(desk.home("git status -s; cat a"), "both");
        desk.agrees_with_the_copy().await;
    }
}

#[tokio::test]
async fn it_is_given_up_when_the_user_moves_on_and_its_commits_are_kept() {
    let desk = diverged().await;
    desk.turn("echo first >>b; git commit -qam First; git merge side", |_| {}).await.success();
    desk.home("git checkout -q .; git commit -q --allow-empty -m Mine");
    let said = desk.exec("true").await.success().stderr;
    assert!(said.contains("it has moved locally"), "{said}");
    assert!(desk.subjects("--glob=refs/remote-llm/*/heads/*").starts_with("First"));
    desk.agrees_with_the_copy().await;
}

#[tokio::test]
async fn undo_and_new_rules_for_what_is_withheld_give_it_up_too() {
    for undoes in [true, false] {
        let desk = diverged().await;
        let script = "git branch aside $(git commit-tree -p HEAD -m Aside HEAD:); git rebase side";
        desk.turn(script, |_| {}).await.success();
        assert_eq!(desk.exec("true").await.success().stderr, "");
        match undoes {
            true => drop(desk.run("undo").await.success()),
            false => desk.project.write(".remotellmignore", "b\n"),
        }
        let output = desk.exec("git status -sb").await.success();
        assert!(
            output.stderr.contains("given up") && output.stdout.starts_with("## main"),
            "{output:?}"
        );
        assert_eq!(
            (&*desk.subjects("aside"), &*desk.subjects("HEAD")),
            ("Aside Main Work", "Main Work")
        );
    }
}

#[tokio::test]
async fn a_merge_that_the_user_concludes_is_no_work_of_the_agents() {
    let desk = diverged().await;
    assert!(!try_at_home(&desk.project, "git merge side").0);
    desk.exec("git status").await.success();
    desk.home("echo both >a; git commit -qam Merged");
    assert_eq!(desk.exec("git status").await.success().stderr, "");
}

#[tokio::test]
async fn the_agent_resolves_and_stages_the_conflicts_of_the_users_rebase() {
    let desk = diverged().await;
    assert!(!try_at_home(&desk.project, "git rebase side").0);
    let steps = "cat .git/rebase-merge/*";
    let before = desk.home(steps);
    let script = "git status -s | grep -x 'UU a' && echo both >a && git add a";
    desk.turn(script, |_| {}).await.success();
    assert_eq!((desk.home("git status -s"), desk.home(steps)), ("M  a".into(), before));
    desk.home("GIT_EDITOR=true git rebase --continue");
    assert_eq!(desk.subjects("main"), "Main Side Work");
}

#[tokio::test]
async fn the_agent_concludes_the_users_merge_and_undo_opens_it_again() {
    let desk = diverged().await;
    assert!(!try_at_home(&desk.project, "git merge side").0);
    let merging =
        || (desk.state(), desk.home("git rev-parse -q --verify MERGE_HEAD || true; cat a"));
    let before = merging();
    desk.turn("echo both >a; git commit -qam Merged", |_| {}).await.success();
    assert_eq!(desk.home("git status -s; git rev-parse HEAD^2"), desk.home("git rev-parse side"));
    assert_eq!(merging().1, "both");
    desk.run("undo").await.success();
    assert_eq!(merging(), before);
}
