//! `remote-llm-server backup` and `restore`.

use remote_llm_tests::Output;

use super::World;

#[tokio::test]
async fn a_backup_of_a_running_server_restores_chats_git_and_waiting_edits() {
    let mut world = World::start().await;
    let run =
        async |world: &World, command| Output::of(world.server.command(&[command, "kept"])).await;
    let refused = run(&world, "restore").await.exits(1);
    assert!(refused.stderr.contains("no whole backup"), "{refused:?}");
    world.play(&["say The word is quince."]).finish().await.success();
    run(&world, "backup").await.success();
    let client = world.play(&["say working", "wait-for go", "write waiting edit"]);
    client.wait_for("working").await;
    client.kill().await;
    world.go();
    world.until_no_turn_runs().await;
    let chats = world.items("/v1/chats").await;

    run(&world, "backup").await.success();
    let key = Output::of(world.server.command(&["store", "key"])).await.success().stdout;
    let refused = run(&world, "restore").await.exits(1);
    assert!(refused.stderr.contains("another gateway is using"), "{refused:?}");
    world.server.terminate().await;
    let refused = run(&world, "restore").await.exits(1);
    assert!(refused.stderr.contains("has users"), "{refused:?}");
    std::fs::remove_dir_all(world.server.directory().join("data")).unwrap();
    world.server.set_variable("SECRET_KEY", key.trim());
    run(&world, "restore").await.success();
    world.server.restart().await;

    assert_eq!(world.items("/v1/chats").await, chats);
    let (oldest, steps) = (chats[1]["id"].as_str().unwrap(), "recall\nrun git status --short");
    let output = world.project.run(&["--resume", oldest, "-p", steps]).await.success();
    assert!(output.stdout.contains("quince") && output.stdout.contains("?? waiting"), "{output:?}");
    assert_eq!(world.project.read("waiting"), "edit\n");
}
