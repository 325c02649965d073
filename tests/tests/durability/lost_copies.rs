//! The server loses its disk, or gets an old one back.

use std::fs;

use remote_llm_tests::{Output, eventually};
use tokio::process::Command;

use super::World;

#[tokio::test]
async fn a_lost_copy_is_rebuilt_and_nothing_local_is_deleted() {
    type Loss = fn(&World) -> std::path::PathBuf;
    let losses: [Loss; 3] = [
        |world| world.copy(),
        |world| world.copy().parent().unwrap().to_owned(),
        |world| world.server.workspaces().to_owned(),
    ];
    let mut world = World::start().await;
    world.play(&["write made.txt theirs"]).finish().await.success();
    for lost in losses {
        for while_running in [false, true] {
            let lost = lost(&world);
            if !while_running {
                world.server.terminate().await;
            }
            // A running server may still be making its commit in the copy.
            eventually("the removal", async || fs::remove_dir_all(&lost).ok()).await;
            if !while_running {
                world.server.restart().await;
            }

            let output = world.play(&["run cat notes.txt made.txt"]).finish().await;

            let case = format!("{} lost, running: {while_running}: {output:?}", lost.display());
            assert_eq!(world.project.git(&["status", "--short"]), "?? made.txt\n", "{case}");
            assert_eq!((output.code, &*output.stdout), (0, "mine\ntheirs\n"), "{case}");
        }
    }
}

#[tokio::test]
async fn a_turn_that_is_lost_with_all_its_effects_runs_again_and_the_user_is_told() {
    let mut world = World::start().await;
    let client = world.play(&["append notes.txt theirs", "say working", "wait-for go"]);
    client.wait_for("working").await;

    world.server.kill().await;
    eventually("the removal", async || fs::remove_dir_all(world.server.workspaces()).ok()).await;
    world.server.restart().await;
    client.wait_for("working\nworking").await;
    world.go();

    let output = client.finish().await.success();
    assert!(output.stderr.contains("lost"), "{output:?}");
    assert_eq!(world.project.git(&["status", "--short"]), " M notes.txt\n");
    assert_eq!(world.project.read("notes.txt"), "mine\ntheirs\n");
}

#[tokio::test]
async fn a_lost_turn_runs_again_in_its_own_mode() {
    let mut world = World::start().await;
    let steps = "run touch made 2>&1 | grep -o Read-only\nsay working\nwait-for go";
    let client = world.project.spawn(&["--model", "scripted", "--mode", "read-only", "-p", steps]);
    client.wait_for("working").await;

    world.server.kill().await;
    eventually("the removal", async || fs::remove_dir_all(world.server.workspaces()).ok()).await;
    world.server.restart().await;

    client.wait_for("working\nRead-only\nworking").await;
    world.go();
    client.finish().await.success();
    assert!(!world.project.exists("made"));
}

#[tokio::test]
async fn a_lost_turn_runs_again_under_a_pin_that_came_meanwhile() {
    let mut world = World::start().await;
    let client = world.play(&["say working", "wait-for go"]);
    client.wait_for("working").await;
    let (_, users) = world.server.admin_call("GET", "/admin/v1/users", ().into()).await;
    let user = format!("/admin/v1/users/{}", users["items"][0]["id"].as_str().unwrap());
    let pin = serde_json::json!({"pinnedModel": "gpt"});
    assert_eq!(world.server.admin_call("PATCH", &user, pin).await.0, 200);
    world.server.provider.push(remote_llm_tests::Reply::new().text("From the pinned model."));

    world.server.kill().await;
    eventually("the removal", async || fs::remove_dir_all(world.server.workspaces()).ok()).await;
    world.server.restart().await;

    assert!(client.finish().await.success().stdout.contains("From the pinned model."));
}

#[tokio::test]
async fn a_copy_from_an_old_backup_undoes_nothing_and_its_new_edits_arrive() {
    let mut world = World::start().await;
    let backup = world.server.directory().join("backup");
    world.play(&["append notes.txt one"]).finish().await.success();
    world.server.terminate().await;
    let mut copy = Command::new("cp");
    copy.arg("-a").arg(world.server.workspaces()).arg(&backup);
    Output::of(copy).await.success();
    world.server.restart().await;
    for step in ["append notes.txt two", "write made.txt yes"] {
        world.play(&[step]).finish().await.success();
    }

    world.server.terminate().await;
    fs::remove_dir_all(world.server.workspaces()).unwrap();
    fs::rename(&backup, world.server.workspaces()).unwrap();
    world.server.restart().await;

    world.play(&["run cat made.txt >>notes.txt"]).finish().await.success();
    assert_eq!(world.project.read("notes.txt"), "mine\none\ntwo\nyes\n");
}
