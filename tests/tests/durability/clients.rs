//! Clients die, multiply and lose their token.

use remote_llm_tests::Project;
use remote_llm_tests::terminal::Terminal;
use serde_json::Value;

use super::{World, chunks, last_event, start_turn};

#[tokio::test]
async fn a_chat_opens_at_exactly_the_event_that_its_reply_names() {
    let world = World::start().await;
    let mut first = world.join("auto", 0).await;
    start_turn(&mut first, "one", &["count 20000", "say stamping", "stamp 600000"]).await;
    first.wait_for_text("stamping").await;

    let mut second = world.join("auto", 0).await;

    let reply = second.frames.pop().unwrap();
    let opened = &reply["result"]["_meta"]["remote-llm"];
    assert_eq!(opened["lastEvent"], last_event(&second));
    assert_eq!(opened["running"], "one");
}

#[tokio::test]
async fn the_turn_of_a_killed_client_goes_on_and_the_next_start_merges_its_edits() {
    let world = World::start().await;
    let client = world.play(&["say working", "wait-for go", "append notes.txt theirs"]);
    client.wait_for("working").await;
    client.kill().await;
    world.go();
    world.until_no_turn_runs().await;
    world.project.write("notes.txt", "first\n\nmine\n");

    let output = world.play(&["run cat notes.txt"]).finish().await.success();

    assert_eq!(world.project.read("notes.txt"), "first\n\nmine\ntheirs\n");
    assert_eq!(output.stdout, "first\n\nmine\ntheirs\n");
}

#[tokio::test]
async fn a_turn_left_running_blocks_no_new_one_and_is_collected_later() {
    let world = World::start().await;
    let client = world.play(&["say working", "wait-for go", "write slow.txt yes"]);
    client.wait_for("working").await;
    client.kill().await;

    world.play(&["write quick.txt yes"]).finish().await.success();
    world.go();
    world.until_no_turn_runs().await;
    world.play(&["say again"]).finish().await.success();

    assert_eq!(world.project.git(&["status", "--short"]), "?? quick.txt\n?? slow.txt\n");
}

#[tokio::test]
async fn two_terminals_work_at_once_and_their_edits_merge() {
    let world = World::start().await;
    world.project.write("list.txt", "top\n1\n2\n3\nbottom\n");
    let clients = ["top", "bottom"].map(|line| {
        world.play(&["say working", "wait-for go", &format!("run sed -i s/{line}/done/ list.txt")])
    });
    for client in &clients {
        client.wait_for("working").await;
    }

    world.go();

    for client in clients {
        client.finish().await.success();
    }
    assert_eq!(world.project.read("list.txt"), "done\n1\n2\n3\ndone\n");
    assert_eq!(world.get("/v1/chats").await["items"].as_array().unwrap().len(), 2);
}

#[tokio::test]
async fn another_machine_follows_a_turn_and_gets_no_files() {
    let world = World::start().await;
    let client = world.play(&["count 2", "wait-for go", "count 3 4", "write made.txt yes"]);
    client.wait_for("chunk 2").await;
    let chats = world.get("/v1/chats").await;
    let elsewhere = Project::new(&world.server, &world.token);

    let follower = elsewhere.spawn(&["attach", chats["items"][0]["id"].as_str().unwrap()]);
    follower.wait_for("chunk 2").await;
    world.go();

    assert!(follower.finish().await.success().stdout.contains(&chunks(1..=4)));
    client.finish().await.success();
    assert!(world.project.exists("made.txt") && !elsewhere.exists("made.txt"));
}

#[tokio::test]
async fn a_rotated_token_ends_its_turn_and_the_new_one_collects_the_edits() {
    let mut world = World::start().await;
    let client = world.play(&["write half.txt yes", "say working", "wait"]);
    client.wait_for("working").await;
    let mut idle = world.join("auto", 0).await;

    let (_, users) = world.server.admin_call("GET", "/admin/v1/users", Value::Null).await;
    let path = format!("/admin/v1/users/{}/token", users["items"][0]["id"].as_str().unwrap());
    let (_, rotated) = world.server.admin_call("POST", &path, Value::Null).await;

    assert_eq!(idle.closed().await, Some(4401));
    let output = client.finish().await.exits(1);
    assert!(output.stderr.contains("token"), "{output:?}");
    world.token = rotated["token"].as_str().unwrap().to_owned();
    world.until_no_turn_runs().await;
    world.project.set_variable("GATEWAY_TOKEN", &world.token);
    world.play(&["say again"]).finish().await.success();
    assert_eq!(world.project.read("half.txt"), "yes\n");
}

#[tokio::test]
async fn an_open_chat_outlives_the_server_and_sends_what_was_done_offline() {
    let mut world = World::start().await;
    let mut terminal = Terminal::chat(&world.project, &["--model", "scripted"]).await;
    terminal.enter("append notes.txt one\ncount 1");
    terminal.ends_turn_with("chunk 1").await;

    world.server.kill().await;
    terminal.shows("Reconnecting").await;
    world.project.write("offline.txt", "two\n");
    terminal.enter("run cat offline.txt >>notes.txt\ncount 2 2");
    world.server.restart().await;

    terminal.ends_turn_with("chunk 2").await;
    assert_eq!(world.project.read("notes.txt"), "mine\none\ntwo\n");
    assert_eq!(terminal.text().matches("chunk 1").count(), 1);
}

#[tokio::test]
async fn a_new_terminal_takes_up_the_turn_of_a_killed_one_and_gets_its_edits() {
    let world = World::start().await;
    let client = world.play(&["count 1", "wait-for go", "append notes.txt theirs", "count 2 2"]);
    client.wait_for("chunk 1").await;
    client.kill().await;

    let terminal = Terminal::start(&world.project, &["--continue"]);
    terminal.shows("chunk 1").await;
    world.go();

    terminal.ends_turn_with("chunk 2").await;
    assert_eq!(world.project.read("notes.txt"), "mine\ntheirs\n");
}
