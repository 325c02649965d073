use remote_llm_tests::{Server, eventually, processes_with};
use serde_json::json;

use super::World;

#[tokio::test]
async fn a_turn_that_runs_too_long_or_says_too_much_ends_and_its_edits_come_back() {
    for (setting, value, command) in
        [("TURN_TIME", "3s", "sleep 600"), ("TURN_OUTPUT", "1M", "yes")]
    {
        let world = World::with(Server::builder().variable(setting, value)).await;
        let script = format!("echo made > made.txt; {command}");
        let output = world.project.run(&["exec", "--", "sh", "-c", &script]).await.exits(125);
        assert!(output.stderr.contains(setting), "{}", output.stderr);
        assert!(output.stdout.len() < 1 << 20);
        assert_eq!(world.project.read("made.txt"), "made\n");
        world.project.run(&["exec", "--", "true"]).await.success();
    }
}

#[tokio::test]
async fn past_the_cap_a_turn_is_refused_until_another_ends() {
    let world = World::start().await;
    world.change_user(json!({"sessionCap": 1})).await;
    let (mut first, chat) = world.chat("first", json!({"model": "scripted"})).await;
    let running = first.start_prompt(&chat, "say started\nwait").await;
    first.wait_for_text("started").await;

    let (mut second, other) = world.chat("second", json!({"model": "echo"})).await;
    let refusal = second.prompt(&other, "hello").await.unwrap_err();
    assert!(refusal["message"].as_str().unwrap().contains("cap of 1"), "{refusal}");
    first.notify("session/cancel", json!({"sessionId": chat})).await;
    first.response(running).await.unwrap();
    second.prompt(&other, "hello").await.unwrap();
}

#[tokio::test]
async fn an_idle_agent_is_stopped_and_resumed_with_its_context() {
    let world = World::with(Server::builder().variable("SESSION_IDLE_TIME", "0.2s")).await;
    let (mut client, chat) = world.chat("one", json!({"model": "scripted"})).await;
    let marker = format!("600.{}", world.server.pid());
    client.prompt(&chat, &format!("detach sleep {marker}")).await.unwrap();
    eventually("the sandbox to stop", async || {
        let measured = world.items("/v1/sessions").await[0]["diskBytes"] != 0;
        (measured && processes_with(&marker).is_empty()).then_some(())
    })
    .await;
    client.prompt(&chat, "recall").await.unwrap();
    assert!(client.text().contains(&marker));
}

#[tokio::test]
async fn an_unused_session_is_collected_and_the_project_goes_on() {
    let server = Server::builder().variable("SESSION_IDLE_TIME", "0.1s");
    let world = World::with(server.variable("SESSION_RETENTION", "2s")).await;
    world.project.run(&["exec", "--", "touch", "made"]).await.success();
    eventually("the session to go", async || {
        (world.server.copies().is_empty() && world.items("/v1/sessions").await.is_empty())
            .then_some(())
    })
    .await;
    assert_eq!(
        world.project.run(&["exec", "--", "ls"]).await.success().stdout,
        "made\nnotes.txt\n"
    );
}

#[tokio::test]
async fn deleting_a_session_or_a_user_ends_its_turn_and_removes_its_data() {
    let world = World::start().await;
    let (mut client, chat) = world.chat("one", json!({"model": "scripted"})).await;
    client.start_prompt(&chat, "run mkdir -p a/b && chmod 0 a\nsay started\nwait").await;
    client.wait_for_text("started").await;
    assert_eq!(world.call("DELETE", "/v1/sessions/one", ().into()).await.0, 204);
    assert_eq!(client.closed().await, Some(4404));
    assert!(world.server.copies().is_empty() && world.items("/v1/sessions").await.is_empty());

    world.project.run(&["exec", "--", "true"]).await.success();
    // A damaged record must not keep the data.
    let directory = world.server.workspaces().join(&world.user);
    std::fs::create_dir(directory.join("sessions/damaged")).unwrap();
    std::fs::write(directory.join("sessions/damaged/session.json"), "{").unwrap();
    let path = format!("/admin/v1/users/{}", world.user);
    assert_eq!(world.server.admin_call("DELETE", &path, ().into()).await.0, 204);
    eventually("the user's data to go", async || (!directory.exists()).then_some(())).await;
}
