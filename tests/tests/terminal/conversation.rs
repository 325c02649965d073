//! Questions, plans, steering and tasks.

use remote_llm_tests::terminal::Terminal;
use remote_llm_tests::{Hold, Reply, Server};
use serde_json::{Value, json};

use super::start;

const DOWN: &str = "\x1b[B";
const BACK_TAB: &str = "\x1b[Z";
const ESCAPE: &str = "\x1b";

fn form_step() -> String {
    let fruits = json!([{"const": "pear", "title": "Pear", "description": "Soft"}, {"const": "plum", "title": "Plum"}]);
    let form = json!({"type": "object", "required": ["d"], "properties": {
        "a": {"type": "string", "title": "Fruit", "oneOf": fruits},
        "a_custom": {"type": "string"},
        "b": {"type": "array", "title": "Tools", "items": {"type": "string", "enum": ["saw", "net", "ladder"]}},
        "c": {"type": "boolean", "title": "Ripe"},
        "d": {"type": "integer", "title": "Crates", "maximum": 9},
        "e": {"type": "string", "title": "Remarks"},
    }});
    format!("form {form}")
}

fn in_background(command: &str) -> Reply {
    Reply::new().tool_call("run_command", json!({"command": command, "background": true}))
}

fn says(text: &str) -> Reply {
    Reply::new().text(text)
}

const UNTIL_GO: &str = "until [ -e ~/go ]; do sleep 0.05; done";

fn go(server: &Server) {
    std::fs::write(server.copies()[0].with_file_name("home").join("go"), "").unwrap();
}

fn answer_in(terminal: &Terminal) -> Value {
    let text = terminal.text().replace('\n', "");
    let start = text.rfind("{\"action\"").unwrap();
    serde_json::Deserializer::from_str(&text[start..]).into_iter().next().unwrap().unwrap()
}

#[tokio::test]
async fn a_form_of_every_type_is_filled_in_or_declined_in_the_chat_and_in_one_turn() {
    let (_server, project) = start().await;
    let expected = json!({"a_custom": "fig", "b": ["saw", "ladder"], "c": false, "d": 7});
    let mut terminal = Terminal::chat(&project, &["--model", "scripted"]).await;
    terminal.enter(&format!("{}\ncount 1", form_step()));
    terminal.shows("Fruit (1 of 5)\n› 1. Pear   Soft\n  2. Plum\n  3. Other\n").await;
    terminal.press(&format!("2{BACK_TAB}fig\r1{DOWN}{DOWN} "));
    terminal.shows("  1. [x] saw\n  2. [ ] net\n› 3. [x] ladder\n").await;
    terminal.press("\r212\r");
    terminal.shows("the number must be at most 9").await;
    terminal.press("\x157\r\t");
    terminal.ends_turn_with("chunk 1").await;
    terminal.shows("→ Tools: saw, ladder").await;
    assert_eq!(answer_in(&terminal)["content"], expected);

    terminal.enter(&format!("{}\ncount 2 2", form_step()));
    terminal.shows("Esc declines").await;
    terminal.press(ESCAPE);
    terminal.ends_turn_with("chunk 2").await;
    assert_eq!(answer_in(&terminal), json!({"action": "decline"}));

    let mut terminal = Terminal::start(&project, &["--model", "scripted", "-p", &form_step()]);
    terminal.shows("Its number, or your own answer").await;
    terminal.press("fig\r1, 3\r2\r12\r7\r\r");
    assert_eq!(terminal.exit_status().await, 0);
    assert_eq!(answer_in(&terminal)["content"], expected);
}

#[tokio::test]
async fn a_plan_is_revised_rejected_and_approved_and_the_work_is_steered() {
    let (server, project) = start().await;
    let plans = |step: &str| {
        let plan = format!("# Harvest\n\n1. **{step}** the pears.");
        server.provider.push(Reply::new().tool_call("present_plan", json!({ "plan": plan })));
    };
    let mut terminal = Terminal::chat(&project, &["--model", "gpt", "--mode", "plan"]).await;
    plans("Shake");
    terminal.enter("go");
    terminal.shows("1. Shake the pears.\n\nCarry out this plan?").await;
    plans("Pick");
    terminal.press("3");
    terminal.enter("gently");
    terminal.shows("1. Pick the pears.\n\nCarry out this plan?").await;
    terminal.press(ESCAPE);
    terminal.ends_turn_with("→ Reject").await;
    assert!(
        server.provider.requests()[1].mentions("gently") && terminal.text().contains("› gently")
    );

    let hold = Hold::new();
    plans("Gather");
    server.provider.push(super::edit_notes("two", "pears").hold(&hold));
    server.provider.push(says("With a ladder."));
    terminal.enter("again");
    terminal.shows("1. Gather the pears.\n\nCarry out this plan?").await;
    terminal.press("2");
    hold.reached().await;
    terminal.shows(" · auto").await;
    terminal.paste("use a ladder");
    terminal.shows("Enter steers · Tab queues").await;
    terminal.press("\r");
    terminal.stops_showing("Enter steers").await;
    terminal.stops_showing("sending:").await;
    hold.release();
    terminal.ends_turn_with("With a ladder.").await;
    assert_eq!(project.read("notes.txt"), "one\npears\n");
    assert_eq!(terminal.text().matches("› use a ladder").count(), 1);
}

#[tokio::test]
async fn tasks_have_their_own_headings_and_the_agent_goes_on_after_one() {
    let (server, project) = start().await;
    let (hold, replies) = (Hold::new(), &server.provider);
    replies.push(Reply::new().tool_call("delegate", json!({"title": "Pears", "prompt": "Count."})));
    replies.push(says("Seven so far").hold(&hold));
    replies.push(in_background("tail -f /dev/null"));
    replies.push(in_background(UNTIL_GO));
    replies.push(says("Waiting."));
    let mut terminal = Terminal::chat(&project, &["--model", "gpt"]).await;
    terminal.enter("go");
    terminal.shows("Subagent: Pears\n  ┆ Seven so far").await;
    hold.release();
    terminal.ends_turn_with("Waiting.").await;
    terminal.shows("✓ Subagent: Pears\n  ┆ Seven so far").await;

    terminal.enter("/tasks");
    terminal.shows("1. Background: tail -f /dev/null").await;
    terminal.press("1");
    terminal.shows("– Background: tail -f /dev/null (stopped)").await;
    replies.push(super::edit_notes("two", "later"));
    replies.push(says("Went on."));
    go(&server);
    terminal.shows("The agent goes on by itself").await;
    terminal.ends_turn_with("Turn 1: 1 file changed").await;
    assert_eq!(project.read("notes.txt"), "one\nlater\n");
}

#[tokio::test]
async fn one_turn_waits_for_background_work_or_fails_and_names_it() {
    let (server, project) = start().await;
    for reply in [in_background(UNTIL_GO), says("Waiting."), says("Went on.")] {
        server.provider.push(reply);
    }
    let running = project.spawn(&["--model", "gpt", "-p", "go"]);
    running.wait_for("waiting up to 10m").await;
    go(&server);
    assert_eq!(running.finish().await.success().stdout, "Waiting.\nWent on.\n");

    server.provider.push(in_background("tail -f /dev/null"));
    server.provider.push(says("Serving."));
    let output =
        project.run(&["--model", "gpt", "--wait-for-tasks", "0", "-p", "go"]).await.exits(1);
    assert!(output.stderr.contains("error: work still runs on the server: tail -f"), "{output:?}");
}
