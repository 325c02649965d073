//! A question outlives the link that it was asked on.

use remote_llm_tests::AcpClient;
use remote_llm_tests::terminal::Terminal;
use serde_json::Value;

use super::{World, last_event, start_turn};

const STEPS: [&str; 4] = ["say first", "wait-for go", "ask Run the tool", "append runs.txt once"];

#[tokio::test]
async fn a_request_that_finds_nobody_waits_and_approves_nothing() {
    let (world, mut first) = waiting_turn().await;
    world.relay.cut_after(b"session/request_permission");
    world.go();
    first.closed().await;

    let mut second = world.join("ask", last_event(&first)).await;
    let request = second.permission_request().await;
    assert!(!world.copy().join("runs.txt").exists());
    second.choose(&request, "reject_once").await;

    finish(&mut second).await;
    assert_eq!(second.text(), "denied\n");
    assert!(!world.copy().join("runs.txt").exists());
}

#[tokio::test]
async fn a_request_that_was_shown_is_offered_again_with_its_id() {
    let (world, mut first) = waiting_turn().await;
    world.go();
    let shown = first.permission_request().await;
    world.relay.cut();

    let mut second = world.join("ask", last_event(&first)).await;
    assert_eq!(second.permission_request().await, shown);
    second.choose(&shown, "allow_once").await;

    finish(&mut second).await;
    assert_ran_once(&world);
}

#[tokio::test]
async fn an_answer_that_is_sent_again_after_a_cut_runs_the_tool_once() {
    let (world, mut first) = waiting_turn().await;
    world.go();
    let request = first.permission_request().await;
    world.relay.cut_after(b"permissionSettled");
    first.choose(&request, "allow_once").await;
    first.closed().await;

    let mut second = world.join("ask", last_event(&first)).await;
    second.choose(&request, "allow_once").await;

    finish(&mut second).await;
    assert_eq!(settled(&mut second).await["allowed"], true);
    assert!(second.frames.iter().all(|frame| frame["method"] != "session/request_permission"));
    assert_eq!(second.text(), "allowed\n");
    assert_ran_once(&world);
}

#[tokio::test]
async fn both_clients_are_asked_and_the_first_answer_wins() {
    for (winner, loser) in [("allow_once", "reject_once"), ("reject_once", "allow_once")] {
        let (world, mut asker) = waiting_turn().await;
        let mut watcher = world.join("ask", 0).await;
        world.go();
        let request = asker.permission_request().await;
        assert_eq!(watcher.permission_request().await, request);

        watcher.choose(&request, winner).await;
        assert_eq!(settled(&mut asker).await["request"], request["id"]);
        asker.choose(&request, loser).await;

        finish(&mut asker).await;
        match winner {
            "allow_once" => assert_ran_once(&world),
            _ => assert!(!world.copy().join("runs.txt").exists()),
        }
    }
}

#[tokio::test]
async fn in_the_terminal_a_question_and_its_answer_survive_every_cut() {
    let world = World::start().await;
    let arguments = ["--model", "scripted", "--mode", "ask"];
    let mut terminal = Terminal::chat(&world.project, &arguments).await;
    world.relay.cut_after(b"session/request_permission");
    terminal.enter("ask Run the tool\nappend runs.txt once\ncount 1");
    terminal.shows("Allow this?").await;

    // The answer goes into a link that is dead and not yet known to be.
    world.relay.stall();
    terminal.press("1");
    terminal.stops_showing("Allow this?").await;
    world.relay.cut();

    terminal.ends_turn_with("chunk 1").await;
    assert_eq!(world.project.read("runs.txt"), "once\n");
}

/// A turn in `ask` mode that asks once the test says go.
async fn waiting_turn() -> (World, AcpClient) {
    let world = World::start().await;
    let mut client = world.join("ask", 0).await;
    start_turn(&mut client, "one", &STEPS).await;
    client.wait_for_text("first").await;
    (world, client)
}

async fn finish(client: &mut AcpClient) {
    let again = start_turn(client, "one", &STEPS).await;
    assert_eq!(client.response(again).await.unwrap()["stopReason"], "end_turn");
}

async fn settled(client: &mut AcpClient) -> Value {
    let mut frame =
        client.wait_for(|frame| frame["params"]["update"]["kind"] == "permissionSettled").await;
    frame["params"]["update"].take()
}

#[track_caller]
fn assert_ran_once(world: &World) {
    assert_eq!(std::fs::read_to_string(world.copy().join("runs.txt")).unwrap(), "once\n");
}
