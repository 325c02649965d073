//! A job's commits, and its work as a branch.

use remote_llm_tests::Reply;
use serde_json::json;

use super::{Desk, desk};

/// Runs a job with one turn for each script.
async fn job(desk: &Desk, scripts: &[&str]) -> String {
    let mut id = String::new();
    for script in scripts {
        desk.server
            .provider
            .push(Reply::new().tool_call("run_command", json!({"command": script})));
        desk.server.provider.push(Reply::new().text("Done."));
        if id.is_empty() {
            let started = desk.run("jobs start -m gpt --write --title Tidy Go.").await.success();
            id = started.stdout.trim().to_owned();
        } else {
            desk.run(&format!("jobs resume {id} More.")).await.success();
        }
        desk.run(&format!("jobs wait {id}")).await.success();
    }
    id
}

const TURNS: [&str; 2] =
    ["echo one >>a; git commit -qam One", "git commit -q --allow-empty -m Two; rm b; echo c >c"];

#[tokio::test]
async fn a_jobs_work_becomes_a_branch_and_the_working_tree_stays() {
    let desk = desk().await;
    let (committing, editing) = (job(&desk, &TURNS).await, job(&desk, &["echo edit >>a"]).await);
    desk.home("echo later >>a; git commit -qam Later; echo mine >>a");
    let rest = "git status -sb; git ls-files --stage; cat *";
    let before = desk.home(rest);

    for (name, problem) in [("main", "the branch main exists"), ("a..b", "not a valid name")] {
        let said =
            desk.run(&format!("jobs apply {committing} --branch {name}")).await.exits(1).stderr;
        assert!(said.contains(problem), "{said}");
    }
    let said =
        desk.run(&format!("jobs apply {committing} --branch ann/job")).await.success().stderr;
    assert!(said.contains("3 commits") && said.contains("new branch ann/job"), "{said}");
    assert_eq!(desk.subjects("ann/job"), "Tidy Two One Work");
    assert_eq!(desk.home("git ls-tree --name-only ann/job; git show ann/job:a"), "a\nc\na\none");
    desk.run(&format!("jobs apply {editing} --branch edit")).await.success();
    assert_eq!(desk.subjects("edit"), "Tidy Work");
    assert_eq!(desk.home(rest), before);

    desk.run("undo").await.success();
    assert_eq!(
        desk.home("git branch --format='%(refname:short)'; git fsck --no-dangling"),
        "ann/job\nmain"
    );
}

#[tokio::test]
async fn no_branch_is_made_of_an_unfinished_merge() {
    let desk = desk().await;
    desk.home("git switch -qc side; echo side >a; git commit -qam Side; git switch -q main");
    let id = job(&desk, &["echo main >a; git commit -qam Main; git merge side"]).await;
    let said = desk.run(&format!("jobs apply {id} --branch job")).await.exits(1).stderr;
    assert!(said.contains("has left a merge unfinished"), "{said}");
}

#[tokio::test]
async fn the_commits_of_a_jobs_turns_follow_each_other_also_when_they_are_signed() {
    let desk = desk().await;
    let id = job(&desk, &TURNS).await;
    desk.home(
        "ssh-keygen -q -t ed25519 -N '' -f ~/key
         git config commit.gpgSign true; git config gpg.format ssh; git config user.signingKey ~/key",
    );
    desk.run(&format!("--review jobs apply {id}")).await.exits(3);
    assert_eq!(desk.subjects("main"), "Work");
    desk.run("apply").await.success();
    assert_eq!(desk.subjects("main"), "Two One Work");
    assert_eq!(desk.home("git log --format=raw | grep -c ^gpgsig; git status -s"), "2\n D b\n?? c");
}
