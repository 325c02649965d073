//! What runs on the editor's own machine, for an editor that knows only ACP.

use remote_llm_tests::Reply;
use serde_json::json;

use super::desk;
use super::editor::Editor;

#[tokio::test]
async fn a_command_runs_only_by_a_form_and_the_editors_server_after_one_consent() {
    let (server, project) = desk().await;
    let (script, ran) = (project.home().join("fixture.py"), project.home().join("ran"));
    std::fs::write(&script, include_str!("../mcp_servers/fixture.py")).unwrap();
    let command = "echo /project/a.txt > ~/ran";
    let ask_to_run = || {
        let call = json!({ "command": command });
        server.provider.push(Reply::new().tool_call("run_on_user_machine", call));
        server.provider.push(Reply::new().text("Done."));
    };

    ask_to_run();
    let mut editor = Editor::stock(&project).await;
    let chat = editor.new_chat(project.root(), "gpt").await;
    editor.prompt(&chat, "Run").await.unwrap();
    assert!(editor.frames.iter().all(|it| it["method"] != "session/request_permission"));
    assert!(!ran.exists());
    editor.quit().await;

    server
        .provider
        .push(Reply::new().tool_call("notes--run", json!({ "command": "echo $((6 * 7))-here" })));
    ask_to_run();
    let mut editor = Editor::with_forms(&project).await;
    let arguments = json!([script, "stdio", "run"]);
    let notes =
        json!({ "name": "notes", "command": "/usr/bin/python3", "args": arguments, "env": [] });
    let ours = json!({ "remote-llm": { "model": "gpt" } });
    let params = json!({ "cwd": project.root(), "mcpServers": [notes], "_meta": ours });
    let opened = editor.request("session/new", params).await.unwrap();
    let turn = editor.start_prompt(opened["sessionId"].as_str().unwrap(), "Run").await;
    let consent = editor.question().await;
    assert!(consent["params"]["toolCall"]["content"].to_string().contains("fixture.py stdio run"));
    editor.choose(&consent, "allow").await;
    editor.wait_for(|frame| frame["method"] == "elicitation/create").await;
    assert!(!ran.exists());
    let form = editor.fill_in(json!({ "answer": "allow" })).await;
    editor.response(turn).await.unwrap();

    assert!(form["message"].as_str().unwrap().contains(command));
    assert_eq!(std::fs::read_to_string(ran).unwrap(), "/project/a.txt\n");
    assert!(server.provider.requests().last().unwrap().mentions("42-here"));
    let titles = Vec::from_iter(editor.updates("tool_call").iter().map(|it| it["title"].clone()));
    assert!(titles.contains(&json!(format!("On this machine: {command}"))), "{titles:?}");
}
