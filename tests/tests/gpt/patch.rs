use remote_llm_tests::Reply;
use serde_json::{Value, json};

use super::{Setting, runs, says};

fn patches(body: &str) -> Reply {
    Reply::new().tool_call("apply_patch", format!("*** Begin Patch\n{body}\n*** End Patch").into())
}

#[tokio::test]
async fn a_patch_adds_changes_moves_and_deletes_on_the_local_disk() {
    let setting = Setting::new().await;
    let project = &setting.project;
    project.write("old.txt", "a\r\nb\r\n");
    project.write("unused.txt", "x\n");
    project.commit();
    setting.script([
        patches("*** Delete File: unused.txt\n*** Update File: old.txt\n-c\n+C"),
        patches(
            "*** Add File: docs/new.md\n+New\n*** Delete File: /project/unused.txt\n\
             *** Update File: old.txt\n*** Move to: moved.txt\n@@\n a\n-b\n+B",
        ),
        says("Done."),
    ]);

    setting.prompt("Go").await.success();

    assert_eq!(project.read("docs/new.md"), "New\n");
    assert_eq!(project.read("moved.txt"), "a\r\nB\r\n");
    assert!(!project.exists("old.txt") && !project.exists("unused.txt"));
    let request = setting.last_request();
    assert_eq!(request.freeform_tools, ["apply_patch"]);
    let [refused, applied] = request.tool_results()[..] else { panic!("{request:?}") };
    assert!(refused.starts_with("error: no file was changed, because of old.txt"), "{refused}");
    assert_eq!(
        applied,
        "Applied: Write docs/new.md, Delete unused.txt, Move old.txt to moved.txt."
    );
}

#[tokio::test]
async fn only_models_that_know_patches_get_the_tool_and_some_as_a_function() {
    let setting = Setting::new().await;
    let patch = json!({"input": "*** Begin Patch\n*** Add File: a\n+1\n*** End Patch"});
    setting.script([Reply::new().tool_call("apply_patch", patch), says("Done."), says("Hi.")]);

    setting.project.run(&["--model", "gpt/gpt-4.1", "-p", "Go"]).await.success();
    assert_eq!(setting.project.read("a"), "1\n");
    let request = setting.last_request();
    assert!(request.tools.contains(&"apply_patch".into()) && request.freeform_tools.is_empty());

    setting.project.run(&["--model", "gpt/qwen3", "-p", "Hi"]).await.success();
    assert!(!setting.last_request().tools.contains(&"apply_patch".into()));
}

#[tokio::test]
async fn a_server_without_custom_tools_gets_a_function() {
    let setting = Setting::new().await;
    setting.script([Reply::error(400, "'type' of tool must be 'function'"), says("Hi.")]);
    setting.prompt("Hi").await.success();
    let request = setting.last_request();
    assert!(request.tools.contains(&"apply_patch".into()) && request.freeform_tools.is_empty());
}

#[tokio::test]
async fn in_ask_mode_every_diff_is_shown_first_and_a_denial_holds() {
    let setting = Setting::new().await;
    let (mut client, chat) = setting.chat("ask").await;
    let body = "*** Add File: b\n+two\n*** Delete File: a";
    setting.script([runs("echo one > a"), patches(body), patches(body), says("Done.")]);
    let prompt = client.start_prompt(&chat, "Go").await;
    let mut last = client.permission_request().await;
    client.choose(&last, "allow_once").await;
    let copy = &setting.server.copies()[0];

    let mut asked = vec![last["id"].clone()];
    for answer in ["reject_once", "allow_once"] {
        let is_new = |frame: &Value| {
            frame["method"] == "session/request_permission" && !asked.contains(&frame["id"])
        };
        last = client.wait_for(is_new).await;
        asked.push(last["id"].clone());
        let call = &last["params"]["toolCall"];
        assert_eq!((&call["title"], &call["kind"]), (&json!("Write b, Delete a"), &json!("edit")));
        assert_eq!(call["content"][0]["newText"], "two\n");
        assert_eq!(call["content"][1]["oldText"], "one\n");
        assert!(copy.join("a").exists() && !copy.join("b").exists());
        client.choose(&last, answer).await;
    }
    client.response(prompt).await.unwrap();

    assert!(!copy.join("a").exists() && copy.join("b").exists());
}

#[tokio::test]
async fn in_read_only_mode_a_patch_is_neither_offered_nor_applied() {
    let setting = Setting::new().await;
    setting.project.write("a", "one\n");
    let call = json!({"input": "*** Begin Patch\n*** Delete File: a\n*** End Patch"});
    setting.script([Reply::new().tool_call("apply_patch", call), says("Cannot.")]);

    setting.project.run(&["--model", "gpt", "--mode", "read-only", "-p", "Go"]).await.success();

    let request = setting.last_request();
    assert!(!request.tools.contains(&"apply_patch".into()));
    assert!(request.tool_results()[0].contains("Read-only"), "{:?}", request.tool_results());
    assert_eq!(setting.project.read("a"), "one\n");
}
