//! The link fails, and the client stays.

use std::time::Duration;

use remote_llm_tests::{AcpClient, Link, Relay, Reply, Running, eventually};
use serde_json::json;

use super::{World, chunks, last_event, start_turn};

#[tokio::test]
async fn a_link_that_goes_silent_is_noticed_and_each_chunk_shows_once() {
    let world = World::start().await;
    world.relay.stall_after(b"chunk 200");

    let output = world.play(&["append runs.txt once", "count 500"]).finish().await.success();

    assert_eq!(output.stdout, chunks(1..=500));
    assert!(output.stderr.contains("does not answer"), "{output:?}");
    assert_eq!(world.project.read("runs.txt"), "once\n");
}

#[tokio::test]
async fn a_cut_link_costs_no_second_model_call() {
    let world = World::start().await;
    let reply = (1..=500).fold(Reply::new(), |reply, number| reply.text(chunks(number..=number)));
    world.server.provider.push(reply);
    world.relay.cut_after(b"chunk 200");

    let output = world.project.run(&["--model", "gpt", "-p", "count"]).await.success();

    assert_eq!(output.stdout, chunks(1..=500));
    assert!(world.relay.traffic().connections > 1);
    assert_eq!(world.server.provider.calls().len(), 1);
}

#[tokio::test]
async fn a_turn_ends_while_the_laptop_is_closed_and_everything_arrives_later() {
    let world = World::start().await;
    let client = world.play(&["count 3", "wait-for go", "count 4 2000", "append notes.txt theirs"]);
    client.wait_for("chunk 3").await;

    world.relay.set_down(true);
    world.go();
    world.until_no_turn_runs().await;
    assert_eq!(world.project.read("notes.txt"), "mine\n");
    world.relay.set_down(false);

    assert_eq!(client.finish().await.success().stdout, chunks(1..=2000));
    assert_eq!(world.project.read("notes.txt"), "mine\ntheirs\n");
}

#[tokio::test]
async fn a_cut_at_any_stage_of_a_turn_changes_nothing() {
    let world = World::start().await;
    let mut expected = world.project.read("notes.txt");
    let stages = ["protocolVersion", "lastEvent", "turnStarted", "turnEnded", "changeSets"];
    for (number, marker) in stages.into_iter().enumerate() {
        let connections = world.relay.traffic().connections;
        world.relay.cut_after(marker.as_bytes());

        let client = world.play(&["count 3", &format!("append notes.txt {number}")]);

        assert_eq!(client.finish().await.success().stdout, chunks(1..=3), "cut at {marker}");
        assert!(world.relay.traffic().connections > connections + 1, "no cut at {marker}");
        expected += &format!("{number}\n");
        assert_eq!(world.project.read("notes.txt"), expected, "cut at {marker}");
    }
}

#[tokio::test]
async fn an_upload_and_a_download_survive_a_cut_and_a_stall() {
    for fault in [Relay::cut, Relay::stall] {
        let mut world = World::start().await;
        let link = Link { round_trip: Duration::ZERO, bits_per_second: 40_000_000 };
        let relay = Relay::shaped(world.server.gateway, link).await;
        world.project.through(&relay);
        let mut noise = vec![0; 6_000_000];
        fastrand::Rng::with_seed(1).fill(&mut noise);
        world.project.write("up.bin", &noise);
        world.project.commit();

        let client =
            world.project.spawn(&["exec", "--", "sh", "-c", "tail -c +2 up.bin >down.bin"]);
        eventually("the upload", async || (relay.traffic().up > 1_000_000).then_some(())).await;
        fault(&relay);
        eventually("the download", async || (relay.traffic().down > 1_000_000).then_some(())).await;
        fault(&relay);

        client.finish().await.success();
        assert!(std::fs::read(world.project.root().join("down.bin")).unwrap() == noise[1..]);
    }
}

#[tokio::test]
async fn a_prompt_that_is_sent_again_joins_its_turn() {
    let world = World::start().await;
    let steps = ["append runs.txt once", "count 2", "wait-for go", "count 3 4"];
    let mut first = world.join("auto", 0).await;
    start_turn(&mut first, "one", &steps).await;
    first.wait_for_text("chunk 2").await;
    world.relay.cut();

    let mut second = world.join("auto", last_event(&first)).await;
    let during = start_turn(&mut second, "one", &steps).await;
    world.go();
    assert_eq!(second.response(during).await.unwrap()["stopReason"], "end_turn");
    let afterwards = start_turn(&mut second, "one", &steps).await;
    assert_eq!(second.response(afterwards).await.unwrap()["stopReason"], "end_turn");

    assert_eq!(first.text() + &second.text(), chunks(1..=4));
    assert_eq!(std::fs::read_to_string(world.copy().join("runs.txt")).unwrap(), "once\n");
}

#[tokio::test]
async fn a_client_that_does_not_read_holds_up_nobody_and_misses_nothing() {
    let world = World::start().await;
    let mut fast = world.join("auto", 0).await;
    // It does not pass the relay, whose buffer would do the reading for it.
    let mut asleep = AcpClient::connect(&world.server, &world.token, "raw").await;
    asleep.initialize().await;
    asleep.new_chat(json!({"chat": "talk"})).await;

    let steps = [["big 1000000"; 12].as_slice(), &["count 1000"]].concat();
    let turn = start_turn(&mut fast, "one", &steps).await;
    fast.response(turn).await.unwrap();
    asleep.wait_for_text("chunk 1000").await;

    assert!(fast.text().ends_with(&chunks(1..=1000)));
    assert!(asleep.text() == fast.text());
}

#[tokio::test]
async fn a_commands_output_is_whole_after_a_cut() {
    let world = World::start().await;
    let script = "seq 1000; until [ -e go ]; do sleep 0.01; done; seq 1001 300000";
    let client = world.project.spawn(&["exec", "--", "sh", "-c", script]);
    client.wait_for("\n1000\n").await;

    world.relay.cut_after(br#""data":"#);
    world.go();

    let lines = client.finish().await.success().stdout;
    assert!(world.relay.traffic().connections > 1);
    assert!(lines.lines().map(|line| line.parse::<u32>().unwrap()).eq(1..=300_000));
}

#[tokio::test]
async fn a_large_prompt_that_never_gets_through_is_given_up() {
    let mut world = World::start().await;
    let slow = Link { bits_per_second: 1_000_000, ..Link::LOOPBACK };
    let relay = Relay::shaped(world.server.gateway, slow).await;
    world.project.through(&relay);
    let file = world.project.home().join("input");
    std::fs::write(&file, vec![b'x'; 3 << 20]).unwrap();
    let command = world.project.command(&["--model", "scripted", "-p", "run touch ran"]);
    let client = Running::start(command, std::fs::File::open(&file).unwrap().into());

    let cutting = async {
        loop {
            let before = relay.traffic().up;
            eventually("the prompt", async || (relay.traffic().up > before + 20_000).then_some(()))
                .await;
            relay.cut();
        }
    };
    let output =
        tokio::select! { output = client.finish() => output, () = cutting => unreachable!() };

    assert!(output.exits(1).stderr.contains("before the prompt has arrived"));
    assert!(!world.project.exists("ran"));
}
