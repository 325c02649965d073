//! Questions, plans, steering and tasks, with each agent's own tools for them.

use parking_lot::Mutex;
use remote_llm_tests::{AcpClient, Hold, Reply};
use serde_json::{Value, json};

use super::setting::{Setting, side_reply};
use crate::browser::journey::Journey;

const PLAN: &str = "# Plan\n\n1. Make the file.";

pub async fn a_question_is_answered_after_a_reconnect_and_a_message_joins_the_turn(
    setting: Setting,
) {
    let hold = Hold::new();
    // Codex may give up the held call when the message comes, so nothing depends on its command.
    let held = setting.runs("true").hold(&hold);
    setting.script([asks(&setting), setting.runs("echo quince | rev"), held]);
    let (mut first, chat) = open(&setting, "auto").await;
    first.start_prompt(&chat, "Go on.").await;
    first.wait_for(is_form).await;
    drop(first);

    let mut client = reopen(&setting, &chat).await;
    let question = client.wait_for(is_form).await;
    let fields = &question["params"]["requestedSchema"]["properties"];
    assert_eq!(fields["question_0"]["oneOf"].as_array().unwrap().len(), 2, "{fields}");
    let content = json!({"question_0": "Plum", "question_0_custom": "A ripe one"});
    client.respond(&question["id"], json!({"action": "accept", "content": content})).await;
    hold.reached().await;
    let told = setting.last_call().tool_results().concat();
    assert!(told.contains("Plum") && told.contains("A ripe one"), "{told}");

    let prompt = json!([{"type": "text", "text": "Use a ladder."}]);
    let message = json!({"sessionId": chat, "message": "one", "prompt": prompt});
    // The same message is sent again if its answer was lost.
    for _ in 0..2 {
        let answer = client.request("_session/steering", message.clone()).await.unwrap();
        assert_eq!(answer["outcome"], "injected");
    }
    // The agent may get it with the command's result, or only after its next answer.
    setting.script([]);
    hold.release();
    let end = client.wait_for(|frame| event(frame)["kind"] == "turnEnded").await;

    assert_eq!(event(&end)["stopReason"], "end_turn");
    assert_eq!(setting.last_call().body.to_string().matches("Use a ladder.").count(), 1);
    assert_eq!(events(&client, "steered").len(), 1);
    assert_eq!(events(&client, "notice"), [] as [Value; 0]);
    let has_output = |frame: &Value| {
        event(frame)["content"][0]["content"]["text"]
            .as_str()
            .is_some_and(|it| it.trim() == "ecniuq")
    };
    assert!(client.frames.iter().any(has_output), "{:#?}", client.frames);
}

pub async fn a_question_is_answered_on_the_page_after_the_terminal_is_killed(setting: Setting) {
    let (provider, project) = (&setting.server.provider, &setting.project);
    let (model, runs) = (setting.model(), |command: &str| setting.runs(command));
    Journey { project, provider, model: &model, asks: asks(&setting), runs: &runs, pictures: None }
        .run()
        .await;
}

pub async fn a_plan_is_revised_and_rejected_with_nothing_edited_and_then_approved(
    setting: Setting,
) {
    let (mut client, chat) = open(&setting, "plan").await;
    let made = || setting.server.copies()[0].join("made").exists();
    let provider = &setting.server.provider;
    [setting.runs("touch made"), plans(&setting), plans(&setting)]
        .into_iter()
        .for_each(|it| provider.push(it));
    let turn = client.start_prompt(&chat, "Go on.").await;
    let revision = json!({"remote-llm": {"revision": "Make it shorter."}});
    answer_plan(&mut client, "revise", revision).await;
    answer_plan(&mut client, "reject", Value::Null).await;
    assert_eq!(client.response(turn).await.unwrap()["stopReason"], "end_turn");
    assert!(setting.last_call().mentions("Make it shorter.") && !made());

    setting.script([plans(&setting), setting.runs("touch made")]);
    let turn = client.start_prompt(&chat, "Once more.").await;
    answer_plan(&mut client, "approve", Value::Null).await;

    assert_eq!(client.response(turn).await.unwrap()["stopReason"], "end_turn");
    assert!(made());
    let call = setting.last_call();
    assert!(
        ["has rejected your last plan", "Once more.", "has approved"]
            .iter()
            .all(|it| call.mentions(it))
    );
    assert_eq!(mode_shown(&client), "auto");
    assert_eq!(events(&client, "turnStarted").len(), 2);
}

pub async fn with_nobody_to_ask_the_agent_is_told_and_a_plan_is_the_answer(setting: Setting) {
    let provider = &setting.server.provider;
    provider.push(asks(&setting));
    if setting.agent == "grok" {
        let chats = "~/.grok/sessions/*/*/";
        provider.push(
            setting.runs(&format!("for chat in {chats}; do echo '{PLAN}' >$chat/plan.md; done")),
        );
    }
    provider.push(plans(&setting));

    let output = setting.run(&["--mode", "plan", "-p", "Go on."]).await.success();

    let told = setting.last_call().tool_results().concat();
    // Claude is not given the tool.
    assert!(told.contains("nobody can be asked") || told.contains("No such tool"), "{told}");
    assert_eq!(output.stdout.trim(), PLAN);
    assert!(output.stderr.contains("Nobody can approve a plan"), "{output:?}");
}

pub async fn a_plan_of_its_own_waits_for_the_user_and_leaves_the_mode_as_shown(setting: Setting) {
    let enter = if setting.agent == "claude" { "EnterPlanMode" } else { "enter_plan_mode" };
    let enters = || Reply::new().tool_call(enter, json!({}));
    setting.script([enters(), plans(&setting), setting.writes("made", "a")]);
    let (mut client, chat) = open(&setting, "ask").await;
    let turn = client.start_prompt(&chat, "Go on.").await;
    loop {
        let request = client.permission_request().await;
        client.frames.retain(|frame| *frame != request);
        assert!(!setting.server.copies()[0].join("made").exists(), "an edit went unasked");
        client.choose(&request, "allow_once").await;
        if request["params"]["toolCall"]["kind"] == "edit" {
            break;
        }
    }
    client.response(turn).await.unwrap();
    assert!(setting.server.copies()[0].join("made").exists());

    set_mode(&mut client, &chat, "auto").await;
    [enters(), plans(&setting)].into_iter().for_each(|it| setting.server.provider.push(it));
    let turn = client.start_prompt(&chat, "Again.").await;
    answer_plan(&mut client, "reject", Value::Null).await;
    client.response(turn).await.unwrap();
    assert_eq!(mode_shown(&client), "plan");
}

pub async fn it_goes_on_after_a_background_command_and_another_is_stopped(setting: Setting) {
    let wait = "until [ -e ~/go ]; do sleep 0.05; done";
    setting.script([starts(&setting, "tail -f /dev/null"), starts(&setting, wait)]);
    setting.script([setting.writes("later.txt", "after the task")]);
    let running = setting.project.spawn(&["--model", &setting.model(), "--json", "-p", "Go on."]);
    running.wait_for("\"turnEnded\"").await;
    let (mut client, chat) = attach(&setting).await;
    let end = events(&client, "turnEnded").remove(0);
    let tasks = end["openTasks"].as_array().unwrap();
    assert_eq!(tasks.len(), 2, "{end}");

    std::fs::write(setting.server.copies()[0].with_file_name("home").join("go"), "").unwrap();
    let is_second_end =
        |frame: &Value| event(frame)["kind"] == "turnEnded" && event(frame)["turn"] != end["turn"];
    let second = event(&client.wait_for(is_second_end).await).clone();
    assert_eq!(events(&client, "turnStarted")[1]["byAgent"], true);
    assert!(second["usage"]["input"].as_u64() > Some(0), "{second}");
    // An agent may have something to say about a task that was stopped.
    setting.script([]);
    let stop = json!({"sessionId": chat, "task": second["openTasks"][0]["id"]});
    client.request("_remote-llm/stop_task", stop).await.unwrap();
    client.wait_for(|frame| event(frame)["task"]["state"] == "stopped").await;

    // Its status depends on whether the agent has begun a turn over the stop.
    running.finish().await;
    assert_eq!(setting.project.read("later.txt"), "after the task\n");
}

pub async fn a_subagent_speaks_under_its_task_and_the_turn_waits_for_it(setting: Setting) {
    let (agent, hold) = (setting.agent, Hold::new());
    let task = json!({"prompt": "Count the pears.", "description": "Counting"});
    let spawn = Mutex::new(Some(match agent {
        "claude" => Reply::new().tool_call("Agent", task),
        "codex" => Reply::new()
            .tool_call("multi_agent_v1.spawn_agent", json!({"message": "Count the pears."})),
        _ => Reply::new().tool_call("spawn_subagent", task),
    }));
    let held = hold.clone();
    setting.server.provider.respond_with(move |call| match side_reply(agent, call) {
        _ if call.mentions("Count the pears.") && !call.mentions("Go on.") => {
            Some(Reply::new().hold(&held).text("Seven pears."))
        }
        Some(reply) => Some(reply),
        None => spawn.lock().take().or(Some(Reply::new().text("Waiting."))),
    });
    let (mut client, chat) = open(&setting, "auto").await;
    let turn = client.start_prompt(&chat, "Go on.").await;
    client.wait_for_text("Waiting.").await;
    // Codex's adapter does not announce a subagent that has ended before it got round to that.
    client.wait_for(|frame| frame["params"]["update"]["kind"] == "task").await;
    hold.reached().await;
    hold.release();
    client.response(turn).await.unwrap();

    let states =
        Vec::from_iter(events(&client, "task").iter().map(|it| it["task"]["state"].clone()));
    assert_eq!(states, ["running", "done"]);
    assert!(json!(events(&client, "taskUpdate")).to_string().contains("pears."));
    assert!(!client.text().contains("pears"), "{}", client.text());
    assert_eq!(events(&client, "turnStarted").len(), 1);
}

pub async fn an_approval_is_remembered_for_the_project_until_it_is_forgotten(setting: Setting) {
    let runs = |command: &str| match setting.agent {
        "codex" => {
            let call = json!({"cmd": command, "sandbox_permissions": "require_escalated", "justification": "To write"});
            Reply::new().tool_call("exec_command", call)
        }
        _ => setting.runs(command),
    };
    setting.script([]);
    setting.run(&["--mode", "ask", "-p", "Hello."]).await.success();
    let (mut client, chat) = attach(&setting).await;
    setting.script([runs("echo a >> log")]);
    let turn = client.start_prompt(&chat, "Go on.").await;
    let request = client.permission_request().await;
    client.choose(&request, "allow_always").await;
    client.response(turn).await.unwrap();

    // Nobody can be asked in these runs. Some agents end their turn at a denial.
    let unasked = async |command| {
        let (agent, reply) = (setting.agent, Mutex::new(Some(runs(command))));
        setting.server.provider.respond_with(move |call| {
            side_reply(agent, call)
                .or_else(|| reply.lock().take())
                .or(Some(Reply::new().text("done")))
        });
        setting.run(&["--mode", "ask", "-p", "Again."]).await;
        setting.project.read("log")
    };
    assert_eq!(unasked("echo a >> log").await, "a\na\n");
    assert_eq!(unasked("echo a >> log; echo b >> log").await, "a\na\n");
    let listed = setting.project.run(&["approvals"]).await.success();
    assert!(listed.stdout.contains("echo a >> log"), "{listed:?}");
    setting.project.run(&["approvals", "forget", "echo a >> log"]).await.success();
    assert_eq!(unasked("echo a >> log").await, "a\na\n");
}

pub async fn what_the_project_denies_holds_in_every_mode(setting: Setting) {
    let settings = json!({"permissions": {"deny": ["Read(./private.txt)"]}});
    setting.project.write(".claude/settings.json", settings.to_string());
    setting.project.write("private.txt", "medlar");
    for mode in ["auto", "ask", "read-only"] {
        setting
            .script([Reply::new().tool_call("Read", json!({"file_path": "/project/private.txt"}))]);
        setting.run(&["--mode", mode, "-p", "Go on."]).await.success();
        let told = setting.last_call().tool_results().concat();
        assert!(told.contains("denied") && !told.contains("medlar"), "{mode}: {told}");
    }
}

fn asks(setting: &Setting) -> Reply {
    let options = ["Pear", "Plum"].map(|label| json!({"label": label, "description": "A fruit"}));
    let mut question = json!({"question": "Which fruit?", "header": "Fruit", "options": options});
    let (tool, field, value) = match setting.agent {
        "claude" => ("AskUserQuestion", "multiSelect", json!(false)),
        "codex" => ("request_user_input", "id", json!("fruit")),
        _ => ("ask_user_question", "multi_select", json!(false)),
    };
    question[field] = value;
    Reply::new().tool_call(tool, json!({"questions": [question]}))
}

fn plans(setting: &Setting) -> Reply {
    match setting.agent {
        "claude" => Reply::new().tool_call("ExitPlanMode", json!({ "plan": PLAN })),
        "codex" => Reply::new().text(format!("<proposed_plan>\n{PLAN}\n</proposed_plan>")),
        // It presents a file in its HOME.
        _ => Reply::new().tool_call("exit_plan_mode", json!({})),
    }
}

fn starts(setting: &Setting, command: &str) -> Reply {
    let (tool, arguments) = match setting.agent {
        "claude" => ("Bash", json!({"command": command, "run_in_background": true})),
        "codex" => ("exec_command", json!({"cmd": command, "yield_time_ms": 250})),
        _ => (
            "run_terminal_command",
            json!({"command": command, "description": "Waiting", "background": true}),
        ),
    };
    Reply::new().tool_call(tool, arguments)
}

async fn connect(setting: &Setting, session: &str) -> AcpClient {
    let mut client = AcpClient::connect(&setting.server, &setting.token, session).await;
    let hello = json!({"remote-llm": {"project": "0".repeat(32), "label": "test"}});
    client.request("initialize", json!({"protocolVersion": 1, "_meta": hello})).await.unwrap();
    client
}

async fn open(setting: &Setting, mode: &str) -> (AcpClient, String) {
    let mut client = connect(setting, "main").await;
    let chat = client.new_chat(json!({"model": setting.model(), "mode": mode})).await;
    (client, chat)
}

async fn reopen(setting: &Setting, chat: &str) -> AcpClient {
    let mut client = connect(setting, "main").await;
    client.request("session/load", json!({"sessionId": chat, "cwd": "/project"})).await.unwrap();
    client
}

async fn attach(setting: &Setting) -> (AcpClient, String) {
    let sessions = setting.server.get(&setting.token, "/v1/sessions").await.1;
    let session = &sessions["items"][0];
    let mut client =
        AcpClient::connect(&setting.server, &setting.token, session["id"].as_str().unwrap()).await;
    let hello = json!({"remote-llm": {"project": session["project"], "label": session["label"]}});
    client.request("initialize", json!({"protocolVersion": 1, "_meta": hello})).await.unwrap();
    let listed = client.request("session/list", json!({})).await.unwrap();
    let chat = listed["sessions"][0]["sessionId"].as_str().unwrap().to_owned();
    client.request("session/load", json!({"sessionId": chat, "cwd": "/project"})).await.unwrap();
    (client, chat)
}

async fn set_mode(client: &mut AcpClient, chat: &str, mode: &str) {
    client.request("session/set_mode", json!({"sessionId": chat, "modeId": mode})).await.unwrap();
}

async fn answer_plan(client: &mut AcpClient, option: &str, meta: Value) {
    let request = client.permission_request().await;
    client.frames.retain(|frame| *frame != request);
    assert_eq!(request["params"]["toolCall"]["kind"], "switch_mode", "{request}");
    let outcome = json!({"outcome": "selected", "optionId": option});
    client.respond(&request["id"], json!({"outcome": outcome, "_meta": meta})).await;
}

fn mode_shown(client: &AcpClient) -> &Value {
    let options =
        client.frames.iter().rev().find_map(|frame| event(frame)["configOptions"].as_array());
    &options.unwrap().iter().find(|option| option["id"] == "mode").unwrap()["currentValue"]
}

fn is_form(frame: &Value) -> bool {
    frame["method"] == "elicitation/create"
}

fn event(frame: &Value) -> &Value {
    &frame["params"]["update"]
}

fn events(client: &AcpClient, kind: &str) -> Vec<Value> {
    client.frames.iter().map(event).filter(|event| event["kind"] == kind).cloned().collect()
}
