//! A cancelled turn ends as cancelled, whatever the agent makes of it.

use remote_llm_protocol::extension::META_KEY;
use serde_json::json;

use super::{World, start_turn};

#[tokio::test]
async fn an_agent_that_obeys() {
    interrupt_and_go_on("cancelled").await;
}

#[tokio::test]
async fn an_agent_that_claims_to_have_finished() {
    interrupt_and_go_on("end_turn").await;
}

#[tokio::test]
async fn an_agent_that_ignores_it() {
    interrupt_and_go_on("ignore").await;
}

#[tokio::test]
async fn an_agent_that_waits_for_a_permission() {
    let world = World::start().await;
    let mut client = world.join("ask", 0).await;
    let steps = ["on-cancel ignore", "ask Run the tool", "write ran.txt yes"];
    let turn = start_turn(&mut client, "one", &steps).await;
    let request = client.permission_request().await;

    client.notify("session/cancel", json!({"sessionId": "talk"})).await;
    assert_eq!(client.response(turn).await.unwrap()["stopReason"], "cancelled");
    client.choose(&request, "allow_once").await;

    let next = start_turn(&mut client, "two", &["say next"]).await;
    assert_eq!(client.response(next).await.unwrap()["stopReason"], "end_turn");
    assert!(!world.copy().join("ran.txt").exists());
}

#[tokio::test]
async fn a_late_cancel_leaves_the_next_turn_alone() {
    let world = World::start().await;
    let mut client = world.join("auto", 0).await;
    let first = start_turn(&mut client, "one", &["say first"]).await;
    client.response(first).await.unwrap();
    let second = start_turn(&mut client, "two", &["say second", "wait-for go", "say end"]).await;
    client.wait_for_text("second").await;

    let late = json!({"sessionId": "talk", "_meta": {META_KEY: {"turn": "one"}}});
    client.notify("session/cancel", late).await;
    // Frames are handled in order, so this answer shows that the cancel has been.
    client.request("session/list", json!({})).await.unwrap();
    world.go();

    assert_eq!(client.response(second).await.unwrap()["stopReason"], "end_turn");
    assert_eq!(client.text(), "first\nsecond\nend\n");
}

#[tokio::test]
async fn a_turn_that_was_cancelled_before_its_start_does_not_run_when_it_is_sent_again() {
    let world = World::start().await;
    let mut client = world.join("auto", 0).await;
    let first = start_turn(&mut client, "one", &["say first", "wait"]).await;
    client.wait_for_text("first").await;
    start_turn(&mut client, "two", &["write ran.txt yes"]).await;
    client.notify("session/cancel", json!({"sessionId": "talk"})).await;
    client.response(first).await.unwrap();

    let mut client = world.join("auto", 0).await;
    let again = start_turn(&mut client, "two", &["write ran.txt yes"]).await;

    assert_eq!(client.response(again).await.unwrap()["stopReason"], "cancelled");
    assert!(!world.copy().join("ran.txt").exists());
}

#[tokio::test]
async fn a_cancel_while_offline_is_delivered_when_the_link_returns() {
    let world = World::start().await;
    let client = world.play(&["write partial.txt half", "say working", "wait"]);
    client.wait_for("working").await;
    world.relay.set_down(true);
    client.wait_for("reconnecting").await;

    client.signal("INT");
    world.relay.set_down(false);

    client.finish().await.exits(1);
    assert_eq!(world.project.read("partial.txt"), "half\n");
}

async fn interrupt_and_go_on(reaction: &str) {
    let world = World::start().await;
    let reaction = format!("on-cancel {reaction}");
    let client = world.play(&[&reaction, "write partial.txt half", "say working", "wait"]);
    client.wait_for("working").await;

    client.signal("INT");

    let output = client.finish().await.exits(1);
    assert!(output.stderr.to_lowercase().contains("cancelled"), "{output:?}");
    assert!(output.stderr.contains("partial.txt"), "{output:?}");
    assert_eq!(world.project.read("partial.txt"), "half\n");
    let next = world.project.run(&["--continue", "-p", "sleep 100\nrecall"]).await.success();
    assert!(next.stdout.contains("say working"), "{next:?}");
}
