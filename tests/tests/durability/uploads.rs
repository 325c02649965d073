//! One end dies, stalls or cancels while the copy is half written.

use std::time::Duration;

use remote_llm_tests::{AcpClient, Link, Relay, Reply, Running, Server, eventually};
use serde_json::json;

use super::World;

const FILES: usize = 600;

#[tokio::test]
async fn the_server_dies_and_the_turn_still_runs_on_the_whole_tree() {
    let (mut world, _relay) = slow_world().await;
    for round in ["first", "second"] {
        let client = half_upload(&world, round).await;
        world.server.restart().await;

        assert_eq!(client.finish().await.success().stdout, format!("{FILES}\n"));
        assert_eq!(world.project.git(&["status", "--short"]), "");
    }
}

#[tokio::test]
async fn both_die_and_the_half_written_copy_is_not_taken_for_the_agents_work() {
    let (mut world, _relay) = slow_world().await;
    rewrite(&world, "first");
    count(&world, "first").finish().await.success();
    half_upload(&world, "second").await.kill().await;
    world.server.restart().await;

    world.project.git(&["reset", "--quiet", "--hard", "HEAD~"]);
    let output = count(&world, "first").finish().await.success();

    assert_eq!(output.stdout, format!("{FILES}\n"));
    assert_eq!(world.project.git(&["status", "--short"]), "");
}

#[tokio::test]
async fn a_chat_goes_on_although_its_killed_client_left_a_turn_waiting_for_an_upload() {
    let (world, _relay) = slow_world().await;
    world.play(&["say first"]).finish().await.success();
    rewrite(&world, "first");
    let client = world.project.spawn(&["--continue", "-p", "say never"]);
    eventually("the first files", async || world.copy().join("many").exists().then_some(())).await;
    client.kill().await;

    let output = world.project.run(&["--continue", "-p", "say next"]).await.success();

    assert_eq!(output.stdout, "next\n");
}

#[tokio::test]
async fn an_undo_is_still_told_after_a_prompt_was_cancelled_during_its_upload() {
    let (world, relay) = slow_world().await;
    let provider = &world.server.provider;
    provider.push(Reply::new().tool_call("run_command", json!({"command": "echo 2 >notes.txt"})));
    provider.push(Reply::new().text("Done."));
    world.project.run(&["--model", "gpt", "-p", "Edit."]).await.success();
    world.project.run(&["undo"]).await.success();
    rewrite(&world, "first");
    relay.stall_after(b"/sync/chunks");
    let client = world.project.spawn(&["--continue", "--json", "-p", "Never."]);
    until_a_turn_waits(&world).await;
    client.signal("INT");
    let cancelled = client.finish().await;
    assert!(cancelled.stdout.contains(r#""end":null"#), "{cancelled:?}");

    provider.push(Reply::new().text("I see."));
    world.project.run(&["--continue", "-p", "Next."]).await.success();

    let request = provider.requests().pop().unwrap();
    assert!(request.mentions("The user undid earlier changes") && !request.mentions("Never."));
}

#[tokio::test]
async fn a_stalled_upload_holds_up_neither_another_client_nor_retention() {
    let server = Server::builder().variable("SESSION_IDLE_TIME", "0.1s");
    let (world, _relay) =
        slowed(World::with(server.variable("SESSION_RETENTION", "2s")).await).await;
    let client = half_upload(&world, "first").await;
    client.signal("STOP");
    let (session, chat) = until_a_turn_waits(&world).await;

    let (mut unused, its_chat) = world.chat("unused", json!({})).await;
    unused.prompt(&its_chat, "!true").await.unwrap();
    drop(unused);
    eventually("retention", async || (world.server.copies().len() == 1).then_some(())).await;

    let mut other = AcpClient::connect(&world.server, &world.token, &session).await;
    other.request("session/resume", json!({"sessionId": chat, "cwd": "/"})).await.unwrap();
    let nothing = json!({"confirmed": {"copy": "", "number": 0}});
    let offer = other.request("_remote-llm/confirm", nothing).await.unwrap();
    assert_eq!(offer["unfinished"], json!([chat]), "the upload was still awaited");
    other.notify("session/cancel", json!({"sessionId": chat})).await;
    let offer = format!("/v1/sessions/{session}/offer");
    eventually("the cancel", async || {
        (world.get(&offer).await["unfinished"] == json!([])).then_some(())
    })
    .await;
    client.signal("CONT");
    assert!(client.finish().await.exits(125).stderr.contains("the turn was cancelled"));
}

/// Gives its session and its chat.
async fn until_a_turn_waits(world: &World) -> (String, String) {
    eventually("a turn that waits for its upload", async || {
        let directory = world.server.copies().first()?.parent()?.to_owned();
        let session = directory.file_name()?.to_str()?.to_owned();
        let offer = world.get(&format!("/v1/sessions/{session}/offer")).await;
        Some((session, offer["unfinished"][0].as_str()?.to_owned()))
    })
    .await
}

async fn slow_world() -> (World, Relay) {
    slowed(World::start().await).await
}

async fn slowed(mut world: World) -> (World, Relay) {
    let link = Link { round_trip: Duration::ZERO, bits_per_second: 20_000_000 };
    let relay = Relay::shaped(world.server.gateway, link).await;
    world.project.through(&relay);
    (world, relay)
}

/// Returns once some but not all of the new files are in the copy.
async fn half_upload(world: &World, word: &str) -> Running {
    rewrite(world, word);
    let client = count(world, word);
    let written = eventually("the first files", async || {
        let files = std::fs::read_dir(world.server.copies().first()?.join("many")).ok()?;
        let files = files.flatten().filter_map(|file| std::fs::read(file.path()).ok());
        Some(files.filter(|file| file.starts_with(word.as_bytes())).count()).filter(|it| *it > 0)
    })
    .await;
    assert!(written < FILES);
    client
}

fn rewrite(world: &World, word: &str) {
    for number in 0..FILES {
        let mut noise = vec![0; 8000];
        fastrand::fill(&mut noise);
        world.project.write(&format!("many/{number}"), [word.as_bytes(), b"\n", &noise].concat());
    }
    world.project.commit();
}

fn count(world: &World, word: &str) -> Running {
    world.project.spawn(&["exec", "--", "sh", "-c", &format!("grep -lx {word} many/* | wc -l")])
}
