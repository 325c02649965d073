//! What the bridge does for one editor and not for another.

use remote_llm_protocol::rpc;
use remote_llm_tests::{Project, Reply};
use serde_json::{Value, json};

use super::desk;
use super::editor::Editor;

#[tokio::test]
async fn a_commands_output_comes_in_the_form_that_the_editor_draws_with_local_paths() {
    let (server, project) = desk().await;
    let local = format!("{}/a.txt:3", project.root().display());
    for has_terminals in [true, false] {
        let command = json!({ "command": "echo at $PWD/a.txt:3" });
        server.provider.push(Reply::new().tool_call("run_command", command));
        server.provider.push(Reply::new().text("Done."));
        let claims = json!({ "_meta": { "terminal_output": has_terminals } });
        let mut editor = Editor::claiming(&project, claims).await;
        let chat = editor.new_chat(project.root(), "gpt").await;
        editor.prompt(&chat, "Run").await.unwrap();

        let (call, updates) = (editor.updates("tool_call")[0], editor.updates("tool_call_update"));
        let last = updates.last().unwrap();
        if has_terminals {
            let terminal = &call["_meta"]["terminal_info"]["terminal_id"];
            assert_eq!(call["content"], json!([{ "type": "terminal", "terminalId": terminal }]));
            let data =
                updates.iter().filter_map(|it| it["_meta"]["terminal_output"]["data"].as_str());
            assert_eq!(String::from_iter(data).matches(&local).count(), 1);
            assert_eq!(
                last["_meta"]["terminal_exit"],
                json!({ "terminal_id": terminal, "exit_code": 0 })
            );
        } else {
            assert!(last["content"][0]["content"]["text"].as_str().unwrap().contains(&local));
        }
    }
}

#[tokio::test]
async fn without_a_folder_the_chats_of_all_projects_here_are_listed() {
    let (_server, project) = desk().await;
    let second = project.home().join("second");
    std::fs::create_dir(&second).unwrap();
    let mut editor = Editor::stock(&project).await;
    let mut expected = Vec::new();
    for folder in [project.root(), &second] {
        let chat = editor.new_chat(folder, "echo").await;
        editor.prompt(&chat, "Hello").await.unwrap();
        expected.push(json!([chat, folder]).to_string());
    }

    let listed = editor.request("session/list", json!({})).await.unwrap();

    let place = |chat: &Value| json!([chat["sessionId"], chat["cwd"]]).to_string();
    let mut places = Vec::from_iter(listed["sessions"].as_array().unwrap().iter().map(place));
    places.sort();
    expected.sort();
    assert_eq!((places, listed.get("nextCursor")), (expected, None));
    let refused = editor.request("session/list", json!({ "cursor": "2" })).await.unwrap_err();
    assert_eq!(refused["code"], rpc::INVALID_PARAMS);
}

#[tokio::test]
async fn an_editor_with_a_terminal_is_given_a_way_to_sign_in_there() {
    let (server, _) = desk().await;
    let project = Project::offline();
    let methods = |editor: &Editor| editor.frames[0]["result"]["authMethods"].clone();
    assert_eq!(methods(&Editor::stock(&project).await)[0].get("type"), None);
    let mut editor = Editor::claiming(&project, json!({ "auth": { "terminal": true } })).await;
    let method = methods(&editor)[0].take();
    assert_eq!(method["type"], "terminal");

    let mut login = project.spawn_with_input(&["acp", method["args"][0].as_str().unwrap()]);
    login.send(&format!("{}\n{}\n", server.url(), server.add_user("bob").await)).await;
    login.finish().await.success();

    editor.new_chat(project.root(), "scripted").await;
}

#[tokio::test]
async fn avantes_wrapping_hides_no_command_and_repeats_no_message() {
    let (_server, project) = desk().await;
    let mut editor = Editor::stock(&project).await;
    let chat = editor.new_chat(project.root(), "echo").await;
    let uri = format!("file://{}/a.txt", project.root().display());
    let text = |text: &str| json!({ "type": "text", "text": text });
    let wrapped = |it: &str| text(&format!("<previous_user_message>{it}</previous_user_message>"));
    let note = "<system_context>Continuing from previous session with 2 recent user messages\
                </system_context>";

    for newest in ["!echo second > a.txt", "/diff", "Newest"] {
        let link = json!({ "type": "resource_link", "name": "a.txt", "uri": uri });
        let prompt = json!([link, wrapped(newest), wrapped("Older"), text(note)]);
        let params = json!({ "sessionId": chat, "prompt": prompt });
        editor.request("session/prompt", params).await.unwrap();
    }

    let said = editor.text("agent_message_chunk");
    assert!(said.contains("+second") && said.contains("Newest"), "{said}");
    assert!(!said.contains("Older") && !said.contains("previous"), "{said}");
}
