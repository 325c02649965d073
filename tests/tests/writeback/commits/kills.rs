//! The client is killed before each git command that writes.

use super::{TWO_COMMITS, desk};

const KILLED: i32 = 128 + 9;

#[tokio::test]
async fn the_next_run_completes_a_turn_and_an_undo_that_were_killed_at_any_step() {
    let mut desk = desk().await;
    desk.prepare_kills();
    desk.home("git branch old; echo staged >>b; git add b");
    desk.exec("git status").await.success();
    let before = desk.state();
    let script = format!(
        "git commit -q --allow-empty -m Main; git branch -qd old; {TWO_COMMITS}
         git tag v1; echo staged >d; git add d"
    );
    let shape = "git status -sb; git log --format='%s %D' --branches --topo-order; git stash list --format=%s | wc -l";
    let expected = "## feature\nA  d\nTwo HEAD -> feature, tag: v1\nOne \nMain main\nWork \n1";
    for step in 0.. {
        // Two equal stashes of the same second would be one commit, which git stores once.
        let script = format!("git stash push -qm {step}; {script}");
        desk.kill_at(Some(step));
        let was_killed = desk.exec(&script).await.code == KILLED;
        desk.kill_at(None);
        desk.home("git fsck --strict");
        desk.exec("true").await.success();
        assert_eq!(desk.home(shape), expected, "step {step}");

        desk.kill_at(Some(step));
        desk.run("undo").await;
        desk.kill_at(None);
        desk.home("git fsck --strict");
        desk.run("diff --list").await.success();
        assert_eq!(desk.state(), before, "step {step}");
        if !was_killed {
            return assert!(step >= 8, "only {step} steps");
        }
    }
}

#[tokio::test]
async fn a_locked_index_makes_the_commits_wait_until_it_is_free() {
    let desk = desk().await;
    desk.home("touch .git/index.lock");
    let said = desk.exec(TWO_COMMITS).await.exits(3).stderr;
    assert!(said.contains("index.lock"), "{said}");
    desk.home("rm .git/index.lock");
    desk.run("apply").await.success();
    assert_eq!(desk.home("git status -sb"), "## feature");
}
