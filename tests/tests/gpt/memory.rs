use remote_llm_tests::{Hold, Item, Output};
use serde_json::json;

use super::{Setting, runs, says, wait_for_output};

#[tokio::test]
async fn a_chat_goes_on_after_the_server_was_killed_during_a_command() {
    let mut setting = Setting::new().await;
    let (mut client, chat) = setting.chat("auto").await;
    setting.script([says("Noted."), runs("echo begun; sleep 500"), says("Quince.")]);
    client.prompt(&chat, "The word is quince").await.unwrap();
    client.start_prompt(&chat, "Build").await;
    wait_for_output(&mut client, "begun\n").await;

    setting.server.restart().await;
    let mut client = setting.connect().await;
    let load = json!({"sessionId": chat, "cwd": "/", "mcpServers": []});
    client.request("session/load", load).await.unwrap();
    client.prompt(&chat, "Which word?").await.unwrap();

    let request = setting.last_request();
    assert!(request.mentions("The word is quince"));
    assert!(request.mentions("This call may have run in full, in part or not at all"));
}

/// Its items have no ids, and its notes have the role `developer`.
#[tokio::test]
async fn a_history_that_the_first_release_stored_goes_on_with_openai_and_with_vllm() {
    for model in ["gpt/gpt-5.5", "gpt/qwen3"] {
        let mut setting = Setting::new().await;
        setting.script([says("Hi."), says("Quince.")]);
        setting.project.run(&["--model", model, "-p", "Hi"]).await.success();
        setting.server.terminate().await;
        let mut find = tokio::process::Command::new("find");
        find.arg(setting.server.workspaces()).args(["-name", "gpt-*.jsonl"]);
        let path = Output::of(find).await.success().stdout;
        std::fs::write(path.trim(), include_str!("history-1.jsonl")).unwrap();
        setting.server.restart().await;

        setting.project.run(&["--continue", "-p", "Which word?"]).await.success();

        let request = setting.last_request();
        for kept in ["The word is quince", "a.txt", "Noted.", "Half", "was interrupted there"] {
            assert!(request.mentions(kept), "{model}: {kept}");
        }
    }
}

#[tokio::test]
async fn a_cancel_stops_a_stream_or_a_command_and_the_model_learns_how_far_it_got() {
    let setting = Setting::new().await;
    let (mut client, chat) = setting.chat("auto").await;
    let hold = Hold::new();
    setting.script([
        says("Half").hold(&hold).text(" and half"),
        runs("echo begun; sleep 500").tool_call("run_command", json!({"command": "touch late"})),
        says("Stopped."),
    ]);

    let first = client.start_prompt(&chat, "Talk").await;
    client.wait_for_text("Half").await;
    client.notify("session/cancel", json!({"sessionId": chat})).await;
    assert_eq!(client.response(first).await.unwrap()["stopReason"], "cancelled");
    let second = client.start_prompt(&chat, "Build").await;
    wait_for_output(&mut client, "begun\n").await;
    client.notify("session/cancel", json!({"sessionId": chat})).await;
    assert_eq!(client.response(second).await.unwrap()["stopReason"], "cancelled");
    client.prompt(&chat, "What happened?").await.unwrap();

    let request = setting.last_request();
    assert_eq!(request.items[1], Item::Assistant("Half".into()));
    assert!(request.mentions("begun\n[stopped with the turn]"));
    assert!(!setting.server.copies()[0].join("late").exists());
}
