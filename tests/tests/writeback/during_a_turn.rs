//! The user goes on working while the agent does.

use remote_llm_tests::eventually;

use super::{Desk, numbered};

#[tokio::test]
async fn distant_edits_merge_and_a_conflict_is_settled_without_the_server() {
    let mut desk = Desk::with(&[("far", &numbered(&[])), ("near", &numbered(&[]))]).await;
    let mine = numbered(&[(1, "mine")]);
    let script = "sed -i 20s/.*/theirs/ far; sed -i 1s/.*/theirs/ near";
    let output = desk
        .turn(script, |project| {
            ["far", "near"].into_iter().for_each(|path| project.write(path, &mine))
        })
        .await;
    assert!(
        output
            .exits(3)
            .stderr
            .contains("M near  +1 -1  conflict: the same lines were edited locally")
    );
    assert_eq!(desk.project.read("far"), numbered(&[(1, "mine"), (20, "theirs")]));
    assert_eq!(desk.project.read("near"), mine);
    assert!(desk.agent_hears(&["were not applied", "near"]).await);
    assert_eq!(desk.exec("cat near").await.stdout, mine);

    desk.server.kill().await;
    desk.run("apply").await.exits(3);
    desk.run("apply --theirs").await.success();
    assert_eq!(desk.project.read("near"), numbered(&[(1, "theirs")]));
    desk.run("undo").await.success();
    assert_eq!([desk.project.read("far"), desk.project.read("near")], [mine.clone(), mine]);
}

#[tokio::test]
async fn a_word_on_conflicts_leaves_held_changes_held() {
    let desk = Desk::with(&[("a", "base\n")]).await;
    desk.turn("echo theirs >a; echo run >.mcp.json", |project| project.write("a", "mine\n"))
        .await
        .exits(3);
    desk.run("apply --markers").await.exits(3);
    assert_eq!(desk.project.read("a"), "<<<<<<< ours\nmine\n=======\ntheirs\n>>>>>>> theirs\n");
    assert!(!desk.project.exists(".mcp.json"));
    desk.run("apply --reject").await.success();
    assert!(desk.agent_hears(&["rejected", ".mcp.json"]).await);
}

#[tokio::test]
async fn a_conflict_is_settled_by_line_and_can_be_reopened() {
    let desk = Desk::with(&[("a", &numbered(&[]))]).await;
    let mine = numbered(&[(1, "mine"), (10, "mine")]);
    let script = "sed -i -e 1s/.*/theirs/ -e 20s/.*/theirs/ a";
    desk.turn(script, |project| project.write("a", &mine)).await.exits(3);
    for side in ["theirs", "mine"] {
        desk.run(&format!("apply --{side}")).await.success();
        assert_eq!(desk.project.read("a"), numbered(&[(1, side), (10, "mine"), (20, "theirs")]));
        desk.run("apply --reopen").await.exits(3);
        assert_eq!(desk.project.read("a"), mine);
    }
    desk.run("apply --mine").await.success();
    assert!(desk.agent_hears(&["kept only some"]).await);
}

#[tokio::test]
async fn changes_wait_after_a_switch_of_branch() {
    let desk = Desk::with(&[("a", "1\n")]).await;
    let output =
        desk.turn("echo 2 >a", |project| drop(project.git(&["switch", "-c", "other"]))).await;
    assert!(output.exits(3).stderr.contains("held: the branch changed from main to other"));
    assert_eq!(desk.project.read("a"), "1\n");
    assert!(desk.agent_hears(&["switched from branch main to other", "were not applied"]).await);
    desk.project.git(&["switch", "main"]);
    desk.run("apply").await.success();
    assert_eq!(desk.project.read("a"), "2\n");
}

#[tokio::test]
async fn a_detached_head_is_no_switch() {
    let desk = Desk::with(&[("a", "1\n")]).await;
    desk.project.git(&["switch", "--detach"]);
    desk.turn("echo 2 >a", |project| project.commit()).await.success();
    assert_eq!(desk.project.read("a"), "2\n");
}

#[tokio::test]
async fn the_next_run_completes_what_a_killed_client_began() {
    const FILES: usize = 1500;
    let desk = Desk::with(&[("a", "1\n")]).await;
    let script = format!("mkdir many; for name in $(seq {FILES}); do echo $name >many/$name; done");
    let client = desk.project.spawn(&["exec", "--", "sh", "-c", &script]);
    eventually("the first write", async || desk.project.exists("many").then_some(())).await;
    client.kill().await;
    desk.run("diff --list").await.success();
    assert_eq!(desk.project.root().join("many").read_dir().unwrap().count(), FILES);
    assert!(
        (1..=FILES).all(|name| desk.project.read(&format!("many/{name}")) == format!("{name}\n"))
    );
    assert_eq!(desk.exec("ls many | wc -l").await.success().stdout.trim(), FILES.to_string());
    assert_eq!(desk.run("diff --list --json").await.stdout.lines().count(), 1);
}
