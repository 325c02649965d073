//! The store and the workspaces come from different times.

use remote_llm_tests::{Output, World, eventually};

use super::Folder;

#[tokio::test]
async fn an_older_export_beside_newer_workspaces_lists_all_that_is_on_the_disk() {
    let mut world = World::start().await;
    world.play(&["say early"]).finish().await.success();
    Output::of(world.server.command(&["store", "export", "old.jsonl"])).await.success();
    let project = Folder::named(&world, "project");
    project.run(&["--session", "side", "--model", "scripted", "-p", "say quince"]).await.success();
    let start = ["jobs", "start", "--model", "scripted", "--write", "write job.txt yes"];
    let job = project.run(&start).await.success().stdout.trim().to_owned();
    project.run(&["jobs", "wait", &job]).await.success();
    project.leave_changes(&world, &[]).await;
    let offered = project.offered().await;
    assert_eq!(offered.len(), 2);

    world.server.terminate().await;
    world.server.set_variable("DATA_FILE", "restored.db");
    Output::of(world.server.command(&["store", "import", "old.jsonl"])).await.success();
    world.server.restart().await;

    let project = Folder::named(&world, "project");
    for (list, count) in [("sessions", 3), ("chats", 3), ("jobs", 1)] {
        assert_eq!(project.json(&[list]).await.as_array().unwrap().len(), count, "{list}");
    }
    eventually("the offers", async || (project.offered().await == offered).then_some(())).await;
    let recalled = project.run(&["--session", "side", "--continue", "-p", "recall"]).await;
    assert!(recalled.success().stdout.contains("quince"));
    project.run(&["jobs", "apply", &job]).await.success();
    assert!(world.project.exists("job.txt") && world.project.exists("late.txt"));
}
