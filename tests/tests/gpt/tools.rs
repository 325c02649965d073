use remote_llm_tests::Reply;
use serde_json::{Value, json};

use super::{Setting, runs, says, updates};

fn edit(path: &str, old: &str, new: &str) -> Value {
    json!({"path": path, "old_text": old, "new_text": new})
}

#[tokio::test]
async fn a_read_an_edit_and_a_command_reach_the_local_disk_and_can_be_undone() {
    let setting = Setting::new().await;
    let project = &setting.project;
    project.write("src/letters.txt", "a\r\nb\r\nc\r\n");
    project.write("AGENTS.md", "\u{feff}Always use capitals.\r\n");
    project.commit();
    setting.script([
        Reply::new().reasoning("Look.").tool_call("read_file", json!({"path": "src/letters.txt"})),
        Reply::new().tool_call("edit_file", edit("/project/src/letters.txt", "a\nb", "a\nB")),
        runs("grep -c B src/letters.txt | tee count.txt"),
        says("Done."),
    ]);

    let output = setting.prompt("Capitalise b").await.success();

    assert_eq!(output.stdout.trim(), "Done.");
    assert_eq!(project.read("src/letters.txt"), "a\r\nB\r\nc\r\n");
    assert_eq!(project.read("count.txt"), "1\n");
    let request = setting.last_request();
    assert_eq!(
        request.tool_results(),
        [
            "1\ta\n2\tb\n3\tc\n",
            "Changed /project/src/letters.txt, from line 2.",
            "1\n[exit status 0]"
        ]
    );
    assert!(request.system.ends_with("AGENTS.md\nAlways use capitals.\n"), "{}", request.system);
    assert_eq!(request.body["store"], false);

    project.run(&["undo"]).await.success();
    assert_eq!(project.git(&["status", "--porcelain"]), "");
}

#[tokio::test]
async fn calls_of_one_reply_run_in_order_and_each_gets_its_own_result() {
    let setting = Setting::new().await;
    let (mut client, chat) = setting.chat("auto").await;
    let plan = json!({"steps": [{"step": "Write", "status": "in_progress"}]});
    let calls = Reply::new()
        .tool_call("update_plan", plan)
        .tool_call("write_file", json!({"path": "a/b.txt", "content": "one\n"}))
        .tool_call("edit_file", edit("a/b.txt", "one", "two"))
        .tool_call("search", json!({"pattern": "tw."}))
        .tool_call("list_dir", json!({}))
        .tool_call("read_file", json!({"path": "absent"}))
        .tool_call("read_file", json!({"file": "a"}))
        .tool_call("fly", json!({}));
    setting.script([calls, says("Done.")]);

    client.prompt(&chat, "Go").await.unwrap();

    let request = setting.last_request();
    let expected = [
        "The plan is shown.",
        "Created /project/a/b.txt",
        "Changed /project/a/b.txt",
        "a/b.txt:1:two",
        "a/",
        "error: cannot read absent: No such file",
        "missing field `path`",
        "there is no tool \"fly\"",
    ];
    assert_eq!(request.tool_results().len(), expected.len());
    for (result, expected) in request.tool_results().into_iter().zip(expected) {
        assert!(result.contains(expected), "{result}");
    }
    assert_eq!(updates(&client, "plan")[0]["entries"][0]["content"], "Write");
    let shown = updates(&client, "tool_call")[1];
    assert_eq!((&shown["title"], &shown["kind"]), (&json!("Edit a/b.txt"), &json!("edit")));
    let ended = updates(&client, "tool_call_update")[1];
    assert_eq!(ended["locations"], json!([{"path": "/project/a/b.txt", "line": 1}]));
    assert_eq!(
        ended["content"],
        json!([{"type": "diff", "path": "/project/a/b.txt", "oldText": "one\n", "newText": "two\n"}])
    );
    assert_eq!(updates(&client, "usage_update")[0]["size"], 272_000);
}

#[tokio::test]
async fn in_ask_mode_the_user_sees_the_diff_or_the_command_and_a_denial_holds() {
    let setting = Setting::new().await;
    let (mut client, chat) = setting.chat("ask").await;
    let calls = runs("echo one > a.txt")
        .tool_call("edit_file", edit("a.txt", "one", "two"))
        .tool_call("read_file", json!({"path": "a.txt"}));
    setting.script([calls, says("Done.")]);
    let prompt = client.start_prompt(&chat, "Go").await;

    let first = client.permission_request().await;
    assert_eq!(first["params"]["toolCall"]["rawInput"]["command"], "echo one > a.txt");
    let content = first["params"]["toolCall"]["content"].as_array();
    assert!(content.is_none_or(Vec::is_empty), "a client would show the command twice");
    assert!(!setting.server.copies()[0].join("a.txt").exists());
    client.choose(&first, "allow_once").await;
    let second = client.wait_for(|frame| frame["params"]["toolCall"]["kind"] == "edit").await;
    assert_eq!(second["params"]["toolCall"]["content"][0]["newText"], "two\n");
    client.choose(&second, "reject_once").await;
    client.response(prompt).await.unwrap();

    let request = setting.last_request();
    assert_eq!(
        request.tool_results()[1..],
        ["error: consent for this call was not given", "1\tone\n"]
    );
}

#[tokio::test]
async fn in_read_only_mode_nothing_is_written_even_by_a_tool_that_was_not_offered() {
    let setting = Setting::new().await;
    let (mut client, chat) = setting.chat("read-only").await;
    let write = json!({"path": "b", "content": ""});
    setting.script([runs("touch a").tool_call("write_file", write), says("Cannot.")]);

    client.prompt(&chat, "Go").await.unwrap();

    let request = setting.last_request();
    assert!(!request.tools.contains(&"write_file".into()));
    let refused = request.tool_results().into_iter().filter(|result| result.contains("Read-only"));
    assert_eq!(refused.count(), 2);
}

#[tokio::test]
async fn a_command_is_stopped_at_its_timeout_and_keeps_its_output() {
    let setting = Setting::new().await;
    let call = json!({"command": "echo begun; sleep 500", "timeout_seconds": 3});
    setting.script([Reply::new().tool_call("run_command", call), says("Too slow.")]);
    setting.prompt("Go").await.success();
    assert_eq!(
        setting.last_request().tool_results(),
        ["begun\n[stopped after the timeout of 3 s]"]
    );
}

#[tokio::test]
async fn images_reach_the_model_and_one_that_it_rejects_does_not_spoil_the_chat() {
    let setting = Setting::new().await;
    let (mut client, chat) = setting.chat("auto").await;
    let read = runs(r"printf '\x89PNG' > a.png").tool_call("read_file", json!({"path": "a.png"}));
    setting.script([read, Reply::error(400, "The image is not valid."), says("I saw none.")]);
    let image = json!({"type": "image", "mimeType": "image/gif", "data": "R0lGODlh"});

    let prompt = json!({"sessionId": chat, "prompt": [{"type": "text", "text": "Look"}, image]});
    client.request("session/prompt", prompt).await.unwrap();

    let requests = setting.server.provider.requests();
    assert!(requests[1].mentions("data:image/gif;base64,R0lGODlh"));
    assert!(requests[1].mentions("data:image/png;base64,iVBORw=="));
    assert!(!requests[2].mentions("data:image"));
    assert!(client.text().contains("Going on without images"), "{}", client.text());
}
