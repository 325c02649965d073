//! The server stops or dies.

use remote_llm_protocol::Usage;
use remote_llm_tests::terminal::Terminal;
use remote_llm_tests::{Hold, Reply, Server, eventually};
use serde_json::json;

use super::{World, chunks};

#[tokio::test]
async fn gpt_keeps_its_context_over_a_restart_when_idle_and_in_a_turn() {
    let mut world = World::start().await;
    world.server.provider.push(Reply::new().reasoning("A fruit.").text("Noted."));
    world.project.run(&["--model", "gpt", "-p", "The word is quince."]).await.success();
    world.server.restart().await;

    let hold = Hold::new();
    world.server.provider.push(Reply::new().text("Well").hold(&hold));
    let client = world.project.spawn(&["--continue", "-p", "The other word is medlar."]);
    hold.reached().await;
    world.server.restart().await;
    client.finish().await.exits(1);

    world.server.provider.push(Reply::new().text("Quince and medlar."));
    world.project.run(&["--continue", "-p", "Which words?"]).await.success();
    let [_, second, third] = world.server.provider.requests().try_into().unwrap();
    assert!(second.mentions("quince"));
    assert!(third.mentions("quince") && third.mentions("medlar"));
}

#[tokio::test]
async fn an_outside_agent_keeps_its_context_when_its_first_turn_is_cut() {
    let mut world = World::start().await;
    let client = world.play(&["say quince", "wait"]);
    client.wait_for("quince").await;
    world.server.restart().await;
    client.finish().await.exits(1);

    let output = world.project.run(&["--continue", "-p", "recall"]).await.success();

    assert_eq!(output.stdout.matches("quince").count(), 1, "{output:?}");
}

#[tokio::test]
async fn the_user_is_told_when_an_agent_cannot_take_up_its_chat() {
    let mut world = World::start().await;
    world.project.run(&["--model", "forgetful", "-p", "say quince"]).await.success();
    world.server.restart().await;

    let output = world.project.run(&["--continue", "-p", "recall"]).await.success();

    assert!(output.stderr.contains("context"), "{output:?}");
}

#[tokio::test]
async fn sigterm_lets_a_running_turn_finish() {
    let mut world = World::start().await;
    let client = world.play(&["count 2", "wait-for go", "count 3 4", "write done.txt yes"]);
    client.wait_for("chunk 2").await;

    world.server.signal("TERM");
    eventually("draining", async || world.server.log().contains("draining").then_some(())).await;
    world.go();

    assert_eq!(client.finish().await.success().stdout, chunks(1..=4));
    assert_eq!(world.project.read("done.txt"), "yes\n");
    world.server.exited().await;
}

#[tokio::test]
async fn sigterm_interrupts_a_turn_at_the_deadline_and_its_edits_arrive() {
    let mut world = World::with(Server::builder().variable("DRAIN_TIME", "1s")).await;
    let client = world.play(&["on-cancel ignore", "write half.txt yes", "say working", "wait"]);
    client.wait_for("working").await;

    world.server.terminate().await;
    world.server.restart().await;

    let output = client.finish().await.exits(1);
    assert!(output.stderr.contains("server"), "{output:?}");
    assert_eq!(world.project.read("half.txt"), "yes\n");
}

#[tokio::test]
async fn after_sigkill_the_turn_is_marked_its_usage_settled_and_its_edits_offered() {
    let mut world = World::start().await;
    let (provider, hold) = (&world.server.provider, Hold::new());
    provider.push(Reply::new().text("An earlier turn."));
    world.project.run(&["--model", "gpt", "-p", "Hello."]).await.success();
    let earlier = provider.served().total();
    provider.push(Reply::new().tool_call("run_command", json!({"command": "echo x >>half.txt"})));
    provider.push(Reply::new().text("So far").hold(&hold));
    let client = world.project.spawn(&["--model", "gpt", "--json", "-p", "Work."]);
    client.wait_for("So far").await;

    world.server.restart().await;

    let output = client.finish().await.exits(1);
    assert!(output.stdout.contains(r#""kind":"interrupted""#), "{output:?}");
    assert_eq!(output.stdout.matches("So far").count(), 1, "{output:?}");
    assert_eq!(world.project.read("half.txt"), "x\n");
    assert_eq!(world.server.provider.calls().len(), 3);
    let used = world.get("/v1/me").await["tokensUsed"].as_u64().unwrap();
    assert!(used > world.server.provider.served().total(), "the cut call is not charged");
    let chat = world.get("/v1/chats").await["items"][0].take();
    let [session, chat] = ["session", "id"].map(|field| chat[field].as_str().unwrap());
    let log = world.get(&format!("/v1/sessions/{session}/chats/{chat}/events")).await;
    let end = &log["items"].as_array().unwrap().last().unwrap()["params"]["update"];
    let logged: Usage = serde_json::from_value(end["usage"].clone()).unwrap();
    assert_eq!(logged.total(), used - earlier);
}

#[tokio::test]
async fn edits_survive_when_client_and_server_die_together() {
    let mut world = World::start().await;
    let client = world.play(&["append notes.txt theirs", "say written", "wait"]);
    client.wait_for("written").await;
    client.kill().await;
    world.server.restart().await;
    world.project.write("later.txt", "local\n");

    let output = world.play(&["run cat notes.txt later.txt"]).finish().await.success();

    assert_eq!(output.stdout, "mine\ntheirs\nlocal\n");
    assert_eq!(world.project.read("notes.txt"), "mine\ntheirs\n");
}

#[tokio::test]
async fn a_command_does_not_run_again_after_a_restart_whether_it_was_cut_or_had_ended() {
    for (ending, status) in [("sleep 600", 125), ("exit 7", 7)] {
        let mut world = World::start().await;
        if status == 7 {
            world.relay.stall_after(b"turnEnded");
        }
        let script = format!("echo once >>runs.txt; echo started; {ending}");
        let client = world.project.spawn(&["exec", "--", "sh", "-c", &script]);
        client.wait_for("started").await;
        if status == 7 {
            let ended = async || world.server.log().contains("turn ended").then_some(());
            eventually("the turn's end", ended).await;
        }

        world.server.restart().await;

        assert_eq!(client.finish().await.exits(status).stdout, "started\n");
        assert_eq!(world.project.read("runs.txt"), "once\n");
    }
}

#[tokio::test]
async fn a_question_dies_with_its_turn_and_approves_nothing() {
    let mut world = World::start().await;
    let arguments = ["--model", "scripted", "--mode", "ask"];
    let mut terminal = Terminal::chat(&world.project, &arguments).await;
    terminal.enter("ask Run the tool\nwrite ran.txt yes");
    terminal.shows("Allow this?").await;

    world.server.restart().await;

    terminal.ends_turn_with("interrupted").await;
    terminal.stops_showing("Allow this?").await;
    terminal.enter("count 1");
    terminal.ends_turn_with("chunk 1").await;
    assert!(!world.project.exists("ran.txt"));
}
