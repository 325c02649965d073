//! What comes back, how it is shown, and how it is taken back.

use remote_llm_tests::{Hold, Reply};
use serde_json::{Value, json};

use super::{Desk, STATE, TWO_COMMITS, at_home, desk};

#[tokio::test]
async fn two_commits_on_a_new_branch_come_back_and_go_again() {
    let desk = desk().await;
    desk.home(
        "for hook in reference-transaction post-index-change post-checkout post-commit; do
           printf '#!/bin/sh\\ntouch $HOME/ran' >.git/hooks/$hook; chmod +x .git/hooks/$hook
         done",
    );
    let (before, ran) = (desk.state(), desk.project.home().join("ran"));
    desk.home("rm -f ~/ran");
    let output = desk.exec(&format!("{TWO_COMMITS}; git log --format=%H")).await.success();
    assert!(!ran.exists(), "a hook has run");
    assert_eq!(desk.home("git log --format=%H"), output.stdout.trim_end());
    assert_eq!(
        desk.home("git log -1 --format='%an %ce'; git status -sb"),
        "Ann ann@example.test\n## feature"
    );
    assert_eq!(desk.home("git for-each-ref refs/remote-llm"), "");
    let two = format!("{:.7} Two", output.stdout);
    for shown in
        [output.stderr, desk.run("diff").await.stdout, desk.run("diff --list").await.stdout]
    {
        assert!(
            ["2 commits", &two, "new branch feature"].iter().all(|it| shown.contains(it)),
            "{shown}"
        );
    }
    let report: Value = desk.run("--json diff").await.stdout.parse().unwrap();
    assert_eq!(report["commits"][0]["subject"], "One");
    assert_eq!(report["git"]["switch"], json!({"from": "main", "to": "feature"}));
    let after = desk.state();

    desk.run("undo").await.success();
    assert_eq!(desk.state(), before);
    desk.agrees_with_the_copy().await;
    desk.home("git reflog expire --expire=now --all; git gc -q --prune=now");
    desk.run("apply --redo").await.success();
    assert_eq!(desk.state(), after);
    desk.agrees_with_the_copy().await;
}

#[tokio::test]
async fn each_kind_of_work_leaves_both_ends_alike_and_can_be_undone() {
    let desk = desk().await;
    desk.home(
        "git switch -qc topic; echo t >t; git add t; git commit -qm Topic; echo u >>t; git commit -qam More
         git switch -q main; echo m >>a; git commit -qam Main; git branch merged; git switch -q topic
         echo staged >>b; git add b; echo edited >>b; echo new >untracked",
    );
    let before = desk.state();
    for script in [
        "git rebase --autostash main",
        "git commit -q --amend -m Amended",
        "git reset -q; git reset -q --soft HEAD~2; git commit -qm Squashed",
        "git stash -qu; git merge -q --no-edit main",
        "git tag light; git tag -am Note annotated; git branch -qD merged; git branch merged/again",
        "git branch -m renamed",
        "git add -A",
        "git reset -q",
        "git mv t moved; git rm -q --cached a; chmod +x b; git commit -qam Moved",
        "git switch -q --detach; git commit -qm Detached",
        "git checkout -q --orphan fresh; git commit -qm Root",
    ] {
        let output = desk.exec(&format!("set -e; ({script}) >/dev/null; {STATE}")).await;
        assert!(output.code == 0, "{script}: {output:?}");
        assert_eq!(desk.home(STATE), output.stdout.trim_end(), "{script}");
        desk.home("git reflog expire --expire=now HEAD $(git branch --format='%(refname)' | grep ^refs); git prune; git fsck --strict");
        let output = desk.run("undo").await;
        assert!(
            output.code == 0 && desk.state() == before,
            "{script}: {output:?}\n{}",
            desk.state()
        );
    }
    desk.agrees_with_the_copy().await;
}

#[tokio::test]
async fn the_first_commit_and_those_in_other_kinds_of_repository_come_back() {
    for making in [
        "git init -q -b main made",
        "git init -q -b main --object-format=sha256 made; git -C made commit -q --allow-empty -m Start",
        "git -C project worktree add -q ../made",
        "git clone -q --depth=1 file://$PWD/project made",
        "git clone -q --sparse project made",
    ] {
        let desk = Desk::with(&[("a", "a\n"), ("deep/b", "b\n")]).await;
        desk.home(&format!("echo more >>a; git commit -qam Second; cd ..; {making}"));
        let script = "echo new >c; git add c; git commit -qm New; git rev-parse HEAD";
        let output =
            desk.project.run(&["--workspace", "../made", "exec", "--", "sh", "-c", script]).await;
        let state = desk.home(
            "cd ../made; git fsck --no-dangling 2>/dev/null; git status -s; git rev-parse HEAD",
        );
        assert!(
            output.code == 0 && state == output.stdout.trim_end(),
            "{making}: {state} {output:?}"
        );
    }
}

#[tokio::test]
async fn a_file_that_does_not_travel_is_named_if_the_new_commit_has_another_version() {
    let desk = Desk::with(&[("p1", "old\n"), ("p2", "old\n"), (".remotellmignore", "p?\n")]).await;
    desk.home("git branch old; echo new >p1; echo new >p2; git commit -qam New; echo mine >p2");
    let said = desk.exec("git switch -q old").await.success().stderr;
    assert!(said.contains("p1  not updated") && !said.contains("p2"), "{said}");
    assert_eq!(desk.home("git branch --show-current; cat p1 p2"), "old\nnew\nmine");
}

#[tokio::test]
async fn without_history_the_user_is_told_that_only_the_files_came_back() {
    let desk = desk().await;
    desk.home("git config remote-llm.history false");
    assert!(!desk.exec("echo one >>a; git add a").await.success().stderr.contains("commits not"));
    let said = desk.exec("echo two >>a; git commit -qam Two").await.success().stderr;
    assert!(said.contains("commits not applied: they do not come back"), "{said}");
    assert_eq!(desk.home("git log --format=%s; git status -s"), "Work\n M a");
    assert_eq!(desk.exec("git status -s").await.stdout, " M a\n");
}

#[tokio::test]
async fn a_commit_of_the_users_meanwhile_costs_neither_side_anything() {
    let desk = desk().await;
    let mine = |project: &_| drop(at_home(project, "echo mine >>b; git commit -qam Mine"));
    let said = desk.turn("echo one >>a; git commit -qam One", mine).await.success().stderr;
    let kept = desk.home("git for-each-ref --format='%(refname)' refs/remote-llm");
    assert!(said.contains("it has moved locally") && said.contains(&kept), "{said}");
    assert_eq!((&*desk.subjects("main"), &*desk.subjects(&kept)), ("Mine Work", "One Work"));
    assert_eq!(desk.home("git status -s; cat a"), " M a\na\none");
    assert!(desk.agent_hears(&["refs/heads/main (it has moved locally)"]).await);
    desk.agrees_with_the_copy().await;

    desk.home("git checkout -q a");
    desk.turn(TWO_COMMITS, mine).await.success();
    assert_eq!(desk.subjects("feature"), "Two One Mine Work");
    assert_eq!(desk.subjects("HEAD"), "Mine Mine Work");
}

#[tokio::test]
async fn undo_spares_later_commits_and_asks_before_it_takes_back_pushed_ones() {
    let desk = desk().await;
    desk.turn("echo one >>a; git commit -qam One", |_| {}).await.success();
    desk.home("git update-ref refs/remotes/origin/main HEAD");
    let before = desk.state();
    let said = desk.run("undo").await.exits(3).stdout;
    assert!(said.contains("commits that a remote has") && desk.state() == before, "{said}");
    desk.home("echo mine >>b; git commit -qam Mine");
    let said = desk.run("undo --force").await.exits(3).stdout;
    assert!(said.contains("it has moved locally"), "{said}");
    assert_eq!(desk.subjects("main"), "Mine One Work");
    assert!(desk.agent_hears(&["The user undid your earlier commits"]).await);
}

#[tokio::test]
async fn a_turn_that_a_crash_cut_still_gives_its_commits() {
    let mut desk = desk().await;
    let hold = Hold::new();
    desk.server
        .provider
        .push(Reply::new().tool_call("run_command", json!({"command": TWO_COMMITS})));
    desk.server.provider.push(Reply::new().hold(&hold).text("Done."));
    let client = desk.project.spawn(&["--model", "gpt", "-p", "Commit."]);
    hold.reached().await;
    client.kill().await;
    desk.server.kill().await;
    desk.server.restart().await;
    desk.exec("true").await.success();
    assert_eq!(desk.home("git status -sb; git log --format=%s"), "## feature\nTwo\nOne\nWork");
}

#[tokio::test]
async fn a_read_only_turn_and_one_that_only_looks_change_no_ref() {
    let desk = desk().await;
    let before = desk.state();
    let script = "git commit -q --allow-empty -m Sly; git tag sly";
    desk.project.run(&["--mode", "read-only", "exec", "--", "sh", "-c", script]).await;
    assert_eq!(desk.state(), before);
    desk.agrees_with_the_copy().await;
    assert_eq!(desk.run("diff --list").await.success().stdout, "");
}
