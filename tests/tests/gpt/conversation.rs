//! Questions, plans, steering, tasks, subagents and the project's skills and commands.

use remote_llm_tests::terminal::Terminal;
use remote_llm_tests::{AcpClient, Hold, Item, Reply, eventually};
use serde_json::{Value, json};

use super::{Setting, runs, says, updates};

const PLAN: &str = "# Plan\n\n1. Make the file.";

#[tokio::test]
async fn a_question_is_answered_after_a_reconnect_and_a_message_joins_the_turn_once() {
    let (setting, hold) = (Setting::new().await, Hold::new());
    setting.script([asks(), says("Picking.").hold(&hold), says("With a ladder.")]);
    let (mut first, chat) = open(&setting, "auto").await;
    first.start_prompt(&chat, "Go on.").await;
    first.wait_for(is_form).await;
    drop(first);

    let mut client = connect(&setting, "main").await;
    client.request("session/load", json!({"sessionId": chat, "cwd": "/project"})).await.unwrap();
    let question = client.wait_for(is_form).await;
    let field = &question["params"]["requestedSchema"]["properties"]["question_0"];
    assert_eq!(field["oneOf"][1]["const"], "Plum");
    let answer = json!({"action": "accept", "content": {"question_0": "Plum"}});
    client.respond(&question["id"], answer).await;
    hold.reached().await;
    assert_eq!(setting.last_request().tool_results(), ["Which fruit?\nAnswer: Plum"]);

    for _ in 0..2 {
        assert_eq!(steer(&mut client, &chat, "Use a ladder.").await, "injected");
    }
    hold.release();
    client.wait_for(|frame| event(frame)["kind"] == "turnEnded").await;

    let request = setting.last_request();
    assert_eq!(request.body.to_string().matches("Use a ladder.").count(), 1);
    assert!(client.text().ends_with("With a ladder."), "{}", client.text());
    assert_eq!(events(&client, "turnStarted").len(), 1);
}

#[tokio::test]
async fn a_plan_is_revised_and_rejected_with_nothing_edited_and_then_approved() {
    let setting = Setting::new().await;
    let (mut client, chat) = open(&setting, "plan").await;
    let is_made = || setting.server.copies()[0].join("made").exists();
    setting.script([runs("touch made"), plans(), plans()]);
    let turn = client.start_prompt(&chat, "Go on.").await;
    answer_plan(&mut client, "revise", json!({"remote-llm": {"revision": "Be briefer."}})).await;
    answer_plan(&mut client, "reject", Value::Null).await;
    assert_eq!(client.response(turn).await.unwrap()["stopReason"], "end_turn");
    let request = setting.last_request();
    assert!(request.mentions("Be briefer.") && !request.mentions("approved") && !is_made());

    setting.script([plans(), runs("touch made"), says("Made.")]);
    let turn = client.start_prompt(&chat, "Once more.").await;
    answer_plan(&mut client, "approve", Value::Null).await;

    assert_eq!(client.response(turn).await.unwrap()["stopReason"], "end_turn");
    assert!(is_made() && !setting.last_request().tools.contains(&"present_plan".into()));
    assert_eq!(events(&client, "turnStarted").len(), 2);

    setting.script([asks(), plans()]);
    let unattended = ["--model", "gpt", "--mode", "plan", "-p", "Go on."];
    assert_eq!(setting.project.run(&unattended).await.success().stdout.trim(), PLAN);
    let told = setting.last_request().tool_results().concat();
    assert!(told.contains("nobody can be asked") && !told.contains("Answer:"), "{told}");
}

#[tokio::test]
async fn it_goes_on_when_a_command_ends_after_the_reply_and_its_edit_arrives() {
    let setting = Setting::new().await;
    let wait = "until [ -e ~/go ]; do sleep 0.05; done; echo ripe | rev";
    setting.script([starts(wait), says("Waiting."), runs("echo later > a.txt"), says("Done.")]);
    let running = setting.project.spawn(&["--model", "gpt", "--json", "-p", "Go on."]);
    running.wait_for("\"openTasks\"").await;

    std::fs::write(setting.server.copies()[0].with_file_name("home").join("go"), "").unwrap();

    let output = running.finish().await.success();
    assert!(output.stdout.contains("\"byAgent\":true"), "{}", output.stdout);
    assert_eq!(setting.project.read("a.txt"), "later\n");
    let items = setting.last_request().items;
    let is_result = |it: &&Item| matches!(it, Item::ToolResult { output, .. } if output == "epir\n[exit status 0]");
    assert_eq!(items.iter().filter(is_result).count(), 1, "{items:?}");
    let served = setting.server.provider.served().total();
    assert_eq!(setting.server.tokens_used(&setting.token).await, served);
}

#[tokio::test]
async fn a_task_is_read_and_stopped_by_the_model_or_the_user_and_a_message_ends_a_wait() {
    let setting = Setting::new().await;
    let (mut client, chat) = open(&setting, "auto").await;
    let server = "echo listening; touch ~/up; tail -f /dev/null";
    setting.script([starts(server), starts("tail -f /dev/null"), says("Started.")]);
    client.prompt(&chat, "Go on.").await.unwrap();
    let [first, second] = [0, 1].map(|index| events(&client, "task")[index]["task"]["id"].clone());
    let mark = setting.server.copies()[0].with_file_name("home").join("up");
    eventually("the server", async || mark.exists().then_some(())).await;

    client
        .request("_remote-llm/stop_task", json!({"sessionId": chat, "task": second}))
        .await
        .unwrap();
    client.wait_for(|frame| event(frame)["task"]["state"] == "stopped").await;
    let reads = Reply::new().tool_call("read_task", json!({"task": first, "wait_seconds": 3600}));
    let stops = || Reply::new().tool_call("stop_task", json!({ "task": first }));
    setting.script([reads, stops(), stops(), says("Stopped.")]);
    let turn = client.start_prompt(&chat, "Watch it.").await;
    client
        .wait_for(|frame| event(frame)["title"].as_str().is_some_and(|it| it.starts_with("Read")))
        .await;
    steer(&mut client, &chat, "Enough.").await;
    client.response(turn).await.unwrap();

    let request = setting.last_request();
    assert!(request.mentions("listening\n") && request.mentions("[still running]"));
    assert_eq!(request.body.to_string().matches("[stopped on request]").count(), 2);
    assert!(request.tool_results()[1].starts_with("error: no task"), "{:?}", request.items);
    assert_eq!(events(&client, "turnEnded")[1]["openTasks"], Value::Null);
}

#[tokio::test]
async fn subagents_run_together_in_their_own_contexts_and_one_can_be_stopped() {
    let (setting, hold) = (Setting::new().await, Hold::new());
    let (mut client, chat) = open(&setting, "ask").await;
    let furnish = "!mkdir -p .claude/{agents,commands}; echo Count twice. > .claude/agents/counter.md; \
                   echo 'Take stock of $1.' > .claude/commands/stock.md";
    client.prompt(&chat, furnish).await.unwrap();
    let held = hold.clone();
    setting.server.provider.respond_with(move |request| match request.prompt() {
        "Count the plums." => Some(Reply::new().hold(&held).text("Never said.")),
        "Count the pears." if request.tool_results().is_empty() => Some(runs("echo neves | rev")),
        "Count the pears." => Some(says("Seven pears.")),
        _ => None,
    });
    let pears = json!({"title": "Pears", "prompt": "Count the pears.", "agent": "counter"});
    let plums = json!({"title": "Plums", "prompt": "Count the plums."});
    setting.script([
        Reply::new().tool_call("delegate", plums).tool_call("delegate", pears),
        says("Counted."),
    ]);

    let turn = client.start_prompt(&chat, "/stock fruit").await;
    let request = client.permission_request().await;
    client.choose(&request, "allow_once").await;
    client.wait_for(|frame| event(frame)["task"]["state"] == "done").await;
    hold.reached().await;
    let slow = client.wait_for(|frame| event(frame)["task"]["title"] == "Plums").await;
    let stop = json!({"sessionId": chat, "task": event(&slow)["task"]["id"]});
    client.request("_remote-llm/stop_task", stop).await.unwrap();
    client.response(turn).await.unwrap();

    let requests = setting.server.provider.requests();
    let (parents, childs) =
        (setting.last_request(), requests.iter().rfind(|it| it.prompt() == "Count the pears."));
    let results = parents.tool_results();
    assert!(results[0].contains("was stopped") && results[1] == "Seven pears.", "{results:?}");
    assert!(parents.mentions("Take stock of fruit.") && !parents.mentions("seven"));
    let childs = childs.unwrap();
    assert!(
        childs.system.contains("Count twice.")
            && childs.mentions("seven")
            && !childs.mentions("/stock")
    );
    assert!(!childs.tools.iter().any(|tool| tool == "delegate" || tool == "ask_user"));
    assert_eq!(client.text(), "Counted.");
    assert!(json!(events(&client, "taskUpdate")).to_string().contains("Seven pears."));
    assert_eq!(
        updates(&client, "available_commands_update")[0]["availableCommands"][0]["name"],
        "stock"
    );
    let served = setting.server.provider.served().total();
    assert!(setting.server.tokens_used(&setting.token).await >= served);
}

fn asks() -> Reply {
    let question = json!({"question": "Which fruit?", "options": ["Pear", "Plum"]});
    Reply::new().tool_call("ask_user", json!({ "questions": [question] }))
}

fn plans() -> Reply {
    Reply::new().tool_call("present_plan", json!({ "plan": PLAN }))
}

fn starts(command: &str) -> Reply {
    Reply::new().tool_call("run_command", json!({"command": command, "background": true}))
}

/// As a client with our extension, which gets the log's events.
async fn connect(setting: &Setting, session: &str) -> AcpClient {
    let mut client = AcpClient::connect(&setting.server, &setting.token, session).await;
    let hello = json!({"remote-llm": {"project": "raw", "label": "raw"}});
    client.request("initialize", json!({"protocolVersion": 1, "_meta": hello})).await.unwrap();
    client
}

async fn open(setting: &Setting, mode: &str) -> (AcpClient, String) {
    let mut client = connect(setting, "main").await;
    let chat = client.new_chat(json!({"model": "gpt", "mode": mode})).await;
    (client, chat)
}

async fn steer(client: &mut AcpClient, chat: &str, text: &str) -> Value {
    let prompt = json!([{"type": "text", "text": text}]);
    let message = json!({"sessionId": chat, "message": "one", "prompt": prompt});
    client.request("_session/steering", message).await.unwrap()["outcome"].take()
}

async fn answer_plan(client: &mut AcpClient, option: &str, meta: Value) {
    let request = client.permission_request().await;
    client.frames.retain(|frame| *frame != request);
    assert_eq!(request["params"]["toolCall"]["content"][0]["content"]["text"], PLAN);
    let outcome = json!({"outcome": "selected", "optionId": option});
    client.respond(&request["id"], json!({"outcome": outcome, "_meta": meta})).await;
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

#[tokio::test]
async fn what_a_task_discards_waits_for_the_user_though_they_have_a_shell_open() {
    let setting = Setting::new().await;
    let project = &setting.project;
    project.write("draft.txt", "committed\n");
    project.commit();
    project.write("draft.txt", "uncommitted\n");
    let task = "until [ -e ~/go ]; do sleep 0.05; done; git checkout .; tail -f /dev/null";
    setting.script([starts(task), says("Started.")]);
    let mut chat = Terminal::chat(project, &["--model", "gpt"]).await;
    chat.enter("Go on.");
    chat.ends_turn_with("Started.").await;

    let mut shell = Terminal::start(project, &["shell"]);
    shell.shows("/project$").await;
    shell.press("touch ~/go; until grep -qx committed draft.txt; do sleep 0.05; done; exit\r");

    assert_eq!(shell.exit_status().await, 3, "{}", shell.text());
    assert_eq!(project.read("draft.txt"), "uncommitted\n");
}
