//! Messages and tasks with an agent that has no adapter of its own.

use serde_json::{Value, json};

use super::World;

/// Writes a task's event to the scripted agent's output, as any command of its could.
fn announces(state: &str) -> String {
    let task = json!({"id": "1", "kind": "background", "title": "Build", "state": state});
    let params = json!({"update": {"kind": "task", "task": task}});
    format!(
        "echo '{}' >/proc/$agent/fd/1",
        json!({"method": "_remote-llm/event", "params": params})
    )
}

async fn events(world: &World, session: &str, chat: &str) -> Vec<Value> {
    let events = world.items(&format!("/v1/sessions/{session}/chats/{chat}/events")).await;
    events.into_iter().map(|mut event| event["params"]["update"].take()).collect()
}

#[tokio::test]
async fn an_agent_that_cannot_be_steered_gets_the_message_next_in_the_same_turn() {
    let world = World::start().await;
    let (mut client, chat) = world.chat("one", json!({"model": "scripted"})).await;
    let message = |text| json!({"sessionId": chat, "prompt": [{"type": "text", "text": text}]});
    let early = client.request("_session/steering", message("say early")).await.unwrap();
    assert_eq!(early["outcome"], "promptRequired");
    let turn = client.start_prompt(&chat, "say first\nwait-for go").await;
    client.wait_for_text("first").await;

    for (text, outcome) in [("/compact", "promptRequired"), ("say second", "injected")] {
        let answer = client.request("_session/steering", message(text)).await.unwrap();
        assert_eq!(answer["outcome"], outcome);
    }
    std::fs::write(world.server.copies()[0].join("go"), "").unwrap();
    client.response(turn).await.unwrap();

    assert!(client.text().ends_with("It gets yours next.]\n\nsecond\n"), "{}", client.text());
}

#[tokio::test]
async fn a_task_ends_with_a_killed_server() {
    let mut world = World::start().await;
    let (mut client, chat) = world.chat("one", json!({"model": "scripted"})).await;
    client.prompt(&chat, &format!("run agent=$PPID; {}", announces("running"))).await.unwrap();

    world.server.kill().await;
    world.server.restart().await;

    let mut client = remote_llm_tests::AcpClient::connect(&world.server, &world.token, "one").await;
    client.request("session/load", json!({"sessionId": chat, "cwd": "/"})).await.unwrap();
    let events = events(&world, "one", &chat).await;
    let states = Vec::from_iter(events.iter().filter_map(|event| event["task"]["state"].as_str()));
    assert_eq!(states, ["running", "stopped"]);
}

#[tokio::test]
async fn a_task_that_is_made_up_between_turns_starts_no_turn() {
    let world = World::start().await;
    let (mut client, chat) = world.chat("one", json!({"model": "scripted"})).await;
    let update = json!({"sessionUpdate": "agent_message_chunk", "content": {"type": "text", "text": "over"}});
    let last = json!({"method": "session/update", "params": {"update": update}});
    let (begin, end) = (announces("running"), announces("done"));
    let script = format!(
        "until [ -e go ]; do sleep 0.05; done; {begin}; {end}; echo '{last}' >/proc/$agent/fd/1"
    );
    let prompt =
        format!("write later.sh {script}\nrun agent=$PPID setsid sh later.sh >/dev/null 2>&1 &");
    client.prompt(&chat, &prompt).await.unwrap();

    std::fs::write(world.server.copies()[0].join("go"), "").unwrap();
    client.wait_for_text("over").await;

    let events = events(&world, "one", &chat).await;
    assert_eq!(events.iter().filter(|event| event["kind"] == "turnStarted").count(), 1);
    assert!(events.iter().all(|event| event["kind"] != "task"), "{events:?}");
}
