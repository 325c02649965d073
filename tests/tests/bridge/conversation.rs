//! Questions, plans, steering, tasks and going back, for an editor that knows only ACP.

use remote_llm_tests::{Hold, Reply, Server};
use serde_json::{Value, json};

use super::desk;
use super::editor::Editor;

fn last_request_has(server: &Server, text: &str) -> bool {
    server.provider.requests().last().unwrap().mentions(text)
}

#[tokio::test]
async fn a_question_is_a_form_and_without_forms_the_agent_is_told_that_nobody_can_be_asked() {
    let (server, project) = desk().await;
    let script = || {
        let questions = json!({ "questions": [{ "question": "Colour?", "options": ["red"] }] });
        server.provider.push(Reply::new().tool_call("ask_user", questions));
        server.provider.push(Reply::new().text("Done."));
    };
    script();
    let mut editor = Editor::with_forms(&project).await;
    let chat = editor.new_chat(project.root(), "gpt").await;
    let turn = editor.start_prompt(&chat, "Paint").await;
    let form = editor.fill_in(json!({ "question_0_custom": "ochre" })).await;
    editor.response(turn).await.unwrap();
    assert_eq!([&form["sessionId"], &form["mode"], &form["message"]], [&chat, "form", "Colour?"]);
    assert!(last_request_has(&server, "ochre"));

    script();
    let mut editor = Editor::stock(&project).await;
    let chat = editor.new_chat(project.root(), "gpt").await;
    editor.prompt(&chat, "Paint").await.unwrap();
    assert!(last_request_has(&server, "There is no answer"));
    assert!(editor.frames.iter().all(|frame| frame["method"] != "elicitation/create"));
}

#[tokio::test]
async fn a_plan_is_revised_through_a_form_and_then_carried_out() {
    let (server, project) = desk().await;
    let mut calls = 0..10;
    server.provider.respond_with(move |request| {
        calls.next()?;
        let plan = |text| Reply::new().tool_call("present_plan", json!({ "plan": text }));
        Some(if request.mentions("made by the plan") {
            Reply::new().text("Done.")
        } else if request.mentions("has approved your plan") {
            let file = json!({ "path": "b.txt", "content": "made by the plan" });
            Reply::new().tool_call("write_file", file)
        } else {
            plan(if request.mentions("Use b.txt") { "# Second" } else { "# First" })
        })
    });
    let mut editor = Editor::with_forms(&project).await;
    let chat = editor.new_chat(project.root(), "gpt").await;
    editor
        .request("session/set_mode", json!({ "sessionId": chat, "modeId": "plan" }))
        .await
        .unwrap();
    let turn = editor.start_prompt(&chat, "Plan it").await;
    let presents = |plan: &'static str| {
        move |frame: &Value| frame["params"]["toolCall"]["content"][0]["content"]["text"] == plan
    };

    let first = editor.wait_for(presents("# First")).await;
    editor.choose(&first, "revise").await;
    editor.fill_in(json!({ "answer": "Use b.txt" })).await;
    let second = editor.wait_for(presents("# Second")).await;
    editor.choose(&second, "approve").await;

    editor.response(turn).await.unwrap();
    assert!(project.exists("b.txt"));
    assert_eq!(editor.updates("current_mode_update").last().unwrap()["currentModeId"], "auto");
}

#[tokio::test]
async fn a_running_turn_is_steered_and_fetched_from_and_its_task_is_stopped() {
    let (server, project) = desk().await;
    let hold = Hold::new();
    let task = json!({ "command": "sleep 600", "background": true });
    let file = json!({ "path": "b.txt", "content": "early\n" });
    server.provider.push(Reply::new().tool_call("run_command", task));
    server.provider.push(Reply::new().tool_call("write_file", file));
    server.provider.push(Reply::new().text("Holding.").hold(&hold));
    server.provider.push(Reply::new().text("Done."));
    let mut editor = Editor::stock(&project).await;
    let chat = editor.new_chat(project.root(), "gpt").await;
    let message = json!({ "sessionId": chat, "prompt": [{ "type": "text", "text": "Use tabs" }] });
    let idle = editor.request("_session/steering", message.clone()).await.unwrap();
    assert_eq!(idle["outcome"], "promptRequired");
    let turn = editor.start_prompt(&chat, "Work").await;
    editor.wait_for(|frame| frame["params"]["update"]["content"]["text"] == "Holding.").await;

    editor.prompt(&chat, "/diff").await.unwrap();
    assert!(editor.text("agent_message_chunk").contains("+early") && !project.exists("b.txt"));
    editor.prompt(&chat, "/apply").await.unwrap();
    assert_eq!(project.read("b.txt"), "early\n");
    let steered = editor.request("_session/steering", message).await.unwrap();
    hold.release();
    editor.response(turn).await.unwrap();
    assert_eq!(steered["outcome"], "injected");
    assert!(last_request_has(&server, "Use tabs"));
    assert_eq!(editor.text("user_message_chunk"), "");

    assert!(editor.prompt(&chat, "/stop 2").await.is_err());
    editor.prompt(&chat, "/stop 1").await.unwrap();
    let title = "Background task 1 (stopped): sleep 600";
    editor.wait_for(|frame| frame["params"]["update"]["title"] == title).await;
}

#[tokio::test]
async fn slash_commands_rewind_fork_and_retry() {
    let (server, project) = desk().await;
    server.provider.push(Reply::new().text("Another answer."));
    let mut editor = Editor::stock(&project).await;
    let chat = editor.new_chat(project.root(), "scripted").await;
    let mut said = async |text: &str| {
        editor.frames.clear();
        editor.prompt(&chat, text).await.unwrap();
        editor.text("agent_message_chunk")
    };
    said("write one.txt 1").await;
    said("write two.txt 2").await;

    assert!(said("/rewind").await.contains("2. write two.txt 2"));
    said("/rewind 2").await;
    assert!(project.exists("one.txt") && !project.exists("two.txt"));
    assert!(said("/fork").await.contains("The fork is the chat"));
    let both = said("/retry gpt").await;
    assert!(both.contains("+++ b/one.txt") && both.contains("Another answer."), "{both}");
    said("/keep retry").await;
    assert!(!project.exists("one.txt"));
}
