//! An editor that knows only ACP.

use remote_llm_protocol::{MAX_FRAME_BYTES, rpc};
use remote_llm_tests::{Link, Project, Relay, Reply};
use serde_json::{Value, json};

use super::desk;
use super::editor::Editor;

#[tokio::test]
async fn an_approved_edit_is_on_disk_when_the_prompt_returns_and_paths_are_the_editors() {
    let (server, project) = desk().await;
    let linked = project.home().join("My App");
    std::os::unix::fs::symlink(project.root(), &linked).unwrap();
    let edit = json!({ "path": "a.txt", "old_text": "first", "new_text": "/project/second" });
    server.provider.push(Reply::new().tool_call("edit_file", edit));
    server.provider.push(Reply::new().text("Done."));
    let mut editor = Editor::stock(&project).await;
    let chat = editor.new_chat(&linked, "gpt").await;
    editor
        .request("session/set_mode", json!({ "sessionId": chat, "modeId": "ask" }))
        .await
        .unwrap();

    let uri = format!("file://{}/a.txt", linked.display()).replace(' ', "%20");
    let blocks = json!([{ "type": "text", "text": "Edit" }, { "type": "resource_link", "name": "a", "uri": uri }]);
    editor
        .send(&rpc::request(
            &100,
            "session/prompt",
            &json!({ "sessionId": chat, "prompt": blocks }),
        ))
        .await;
    let question = editor.question().await;
    let (call, local) = (&question["params"]["toolCall"], json!(linked.join("a.txt")));
    assert_eq!([&call["content"][0]["path"], &call["locations"][0]["path"]], [&local, &local]);
    assert!(call["content"][0]["newText"].as_str().unwrap().contains("/project/second"));
    editor.allow(&question).await;

    assert_eq!(editor.response(100).await.unwrap()["stopReason"], "end_turn");
    assert_eq!(project.read("a.txt"), "/project/second\n");
    assert!(server.provider.requests()[0].mentions("/project/a.txt"));
    assert_eq!(
        [editor.text("agent_message_chunk"), editor.text("user_message_chunk")],
        ["Done.", ""]
    );
    assert_eq!(
        editor.updates("tool_call").last().unwrap()["title"],
        "Turn 1: 1 file changed  +1 -1"
    );
    assert!(editor.frames.iter().all(|frame| frame["method"] != "_remote-llm/event"));
    editor.quit().await;
}

#[tokio::test]
async fn held_changes_are_decided_with_slash_commands() {
    let (_server, project) = desk().await;
    let mut editor = Editor::stock(&project).await;
    let chat = editor.new_chat(project.root(), "scripted").await;
    editor.prompt(&chat, "write .mcp.json ```").await.unwrap();
    assert_eq!(
        editor.updates("available_commands_update")[0]["availableCommands"][1]["name"],
        "apply"
    );
    assert!(
        editor.text("agent_message_chunk").contains("`/apply` accepts it")
            && !project.exists(".mcp.json")
    );
    editor.prompt(&chat, "/diff").await.unwrap();
    assert!(editor.text("agent_message_chunk").contains("````diff\n"));
    editor.prompt(&chat, "/apply .mcp.json").await.unwrap();
    assert!(project.exists(".mcp.json"));
    assert!(editor.prompt(&chat, "/apply --review").await.is_err());
    editor.prompt(&chat, "/undo --force").await.unwrap();
    assert!(!project.exists(".mcp.json"));
}

#[tokio::test]
async fn a_terminals_chat_is_listed_and_loaded() {
    let (_server, project) = desk().await;
    project.run(&["--model", "scripted", "-p", "say hello"]).await.success();
    let mut editor = Editor::stock(&project).await;
    let listed = editor.request("session/list", json!({ "cwd": project.root() })).await.unwrap();
    let chat = listed["sessions"][0]["sessionId"].as_str().unwrap();
    for _ in 0..2 {
        editor.frames.clear();
        let loaded =
            editor.open("session/load", project.root(), Some(chat), json!({})).await.unwrap();
        assert_eq!(loaded["modes"]["currentModeId"], "auto");
        assert_eq!(editor.text("user_message_chunk"), "say hello");
    }
    editor.prompt(chat, "write b.txt later").await.unwrap();
    assert!(project.exists("b.txt"));
    let unknown = editor.open("session/load", project.root(), Some("unknown"), json!({})).await;
    assert_eq!(unknown.unwrap_err()["code"], rpc::RESOURCE_NOT_FOUND);
}

#[tokio::test]
async fn cancelling_and_closing_bring_back_what_was_changed() {
    let (_server, project) = desk().await;
    let mut editor = Editor::stock(&project).await;
    let chat = editor.asking_chat(project.root()).await;
    let params = json!({ "sessionId": chat });
    let prompt = editor.start_prompt(&chat, "write one 1\nask Go on?").await;
    let question = editor.question().await;
    editor.send(&rpc::notification("session/cancel", &params)).await;
    assert_eq!(editor.response(prompt).await.unwrap()["stopReason"], "cancelled");
    editor.wait_for(|frame| frame["params"]["requestId"] == question["id"]).await;
    assert!(project.exists("one"));

    editor.frames.clear();
    let prompt = editor.start_prompt(&chat, "write two 2\nask Go on?").await;
    editor.question().await;
    editor.request("session/close", params).await.unwrap();
    assert_eq!(editor.response(prompt).await.unwrap()["stopReason"], "cancelled");
    assert!(project.exists("two") && editor.prompt(&chat, "say more").await.is_err());
}

#[tokio::test]
async fn a_lost_link_costs_no_chunk_and_no_edit() {
    let (server, mut project) = desk().await;
    let relay = Relay::start(server.gateway).await;
    project.through(&relay);
    let mut editor = Editor::stock(&project).await;
    let chat = editor.new_chat(project.root(), "scripted").await;
    relay.cut_after(b"chunk 200");
    editor.prompt(&chat, "count 500\nwrite b.txt done").await.unwrap();
    let expected: String = (1..=500).map(|number| format!("chunk {number}\n")).collect();
    assert_eq!(editor.text("agent_message_chunk"), expected);
    assert!(
        project.exists("b.txt")
            && editor.updates("tool_call")[0]["title"]
                .as_str()
                .unwrap()
                .starts_with("Reconnecting")
    );
}

#[tokio::test]
async fn without_a_login_the_editor_is_told_how_to_get_one() {
    let (server, _) = desk().await;
    let project = Project::offline();
    let mut editor = Editor::stock(&project).await;
    let error = editor.open("session/new", project.root(), None, json!({})).await.unwrap_err();
    assert!(
        error["code"] == -32000 && error["message"].as_str().unwrap().contains("remote-llm login")
    );
    project
        .run(&["login", &server.url(), "--token", &server.add_user("bob").await])
        .await
        .success();
    editor.request("authenticate", json!({ "methodId": "login" })).await.unwrap();
    editor.new_chat(project.root(), "scripted").await;
}

#[tokio::test]
async fn bad_frames_are_refused_and_the_bridge_goes_on() {
    let (_server, project) = desk().await;
    let mut editor = Editor::stock(&project).await;
    for (line, code) in
        [("{".into(), rpc::PARSE_ERROR), ("x".repeat(MAX_FRAME_BYTES + 9), rpc::INVALID_REQUEST)]
    {
        editor.send(&format!("\r\n{line}")).await;
        editor.wait_for(|frame| frame["error"]["code"] == code).await;
    }
    let chat = editor.new_chat(project.root(), "scripted").await;
    for (method, params, code) in [
        ("fs/unknown", Value::Null, rpc::METHOD_NOT_FOUND),
        ("session/new", json!({ "cwd": "relative" }), rpc::INVALID_PARAMS),
        ("session/new", json!({ "cwd": project.home() }), rpc::INVALID_PARAMS),
        ("session/prompt", json!(7), rpc::INVALID_PARAMS),
        ("session/prompt", json!({ "sessionId": chat, "prompt": [7] }), rpc::INVALID_PARAMS),
        ("session/set_mode", json!({ "sessionId": chat, "modeId": "wild" }), rpc::INVALID_PARAMS),
    ] {
        assert_eq!(editor.request(method, params).await.unwrap_err()["code"], code, "{method}");
    }
    assert!(
        editor.prompt(&chat, "fail broken").await.unwrap_err()["message"]
            .as_str()
            .unwrap()
            .contains("broken")
    );
    editor.prompt(&chat, "say fine").await.unwrap();
}

#[tokio::test]
async fn deleting_a_chat_ends_its_turn_and_keeps_its_changes() {
    let (_server, project) = desk().await;
    let mut editor = Editor::stock(&project).await;
    let chat = editor.new_chat(project.root(), "scripted").await;
    let turn = editor.start_prompt(&chat, "write made.txt x\nsay written\nwait").await;
    editor
        .wait_for(|frame| frame["params"]["update"]["sessionUpdate"] == "agent_message_chunk")
        .await;

    for _ in 0..2 {
        editor.request("session/delete", json!({ "sessionId": chat })).await.unwrap();
    }

    assert_eq!(editor.response(turn).await.unwrap()["stopReason"], "cancelled");
    assert!(project.exists("made.txt"));
    let listed = editor.request("session/list", json!({ "cwd": project.root() })).await.unwrap();
    assert_eq!(listed["sessions"], json!([]));
}

#[tokio::test]
async fn a_prompt_that_only_looks_like_a_shell_command_goes_to_the_agent() {
    let (_server, project) = desk().await;
    let mut editor = Editor::stock(&project).await;
    let chat = editor.new_chat(project.root(), "echo").await;
    let uri = format!("file://{}/a.txt", project.root().display());
    let mention = json!({ "type": "resource_link", "name": "a.txt", "uri": uri });
    let text = |text| json!({ "type": "text", "text": text });

    for prompt in [
        json!([text("![shot](a.png) what is this")]),
        json!([mention, text(" != b.txt, why? > ran.txt")]),
        json!([text("![ -f a.txt ] && touch found.txt")]),
    ] {
        let params = json!({ "sessionId": chat, "prompt": prompt });
        editor.request("session/prompt", params).await.unwrap();
    }

    let said = editor.text("agent_message_chunk");
    assert!(said.contains("echo: ![shot](a.png) what") && said.contains("!= b.txt"), "{said}");
    assert!(project.exists("found.txt") && !project.exists("ran.txt"));
}

#[tokio::test]
async fn options_and_prompts_keep_their_order_on_a_slow_link() {
    let (server, mut project) = desk().await;
    let slow = Link { round_trip: std::time::Duration::from_millis(200), ..Link::WAN };
    let relay = Relay::shaped(server.gateway, slow).await;
    project.through(&relay);
    let mut editor = Editor::stock(&project).await;
    let chat = editor.new_chat(project.root(), "scripted").await;
    let set = async |editor: &mut Editor, id: &str, value: &str| {
        let params = json!({ "sessionId": chat, "configId": id, "value": value });
        editor.start_request("session/set_config_option", params).await
    };

    set(&mut editor, "effort", "high").await;
    set(&mut editor, "mode", "read-only").await;
    editor.start_prompt(&chat, "!echo x > refused").await;
    set(&mut editor, "mode", "auto").await;
    let last = editor.start_prompt(&chat, "!echo x > written").await;
    editor.response(last).await.unwrap();

    assert!(!project.exists("refused") && project.exists("written"));
}
