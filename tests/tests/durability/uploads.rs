//! One end dies while the copy is half written.

use std::time::Duration;

use remote_llm_tests::{Link, Relay, Running, eventually};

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

async fn slow_world() -> (World, Relay) {
    let mut world = World::start().await;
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
