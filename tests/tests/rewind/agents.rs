//! What the provider is sent after a rewind, in a fork and in a retry.

use remote_llm_tests::Reply;
use serde_json::{Value, json};

use super::Desk;
use crate::agents::real::setting::Setting;

const WORDS: [&str; 6] = ["apricot", "bilberry", "cranberry", "damson", "elderberry", "feijoa"];

/// Says a word, and gives those that the provider's request has.
async fn say(setting: &Setting, desk: &mut Desk, word: &str) -> Vec<&'static str> {
    setting.script([]);
    desk.prompt(word).await;
    let call = setting.last_call();
    assert!(!call.mentions("You join a chat"), "{:?}", call.items);
    words_sent(setting)
}

fn words_sent(setting: &Setting) -> Vec<&'static str> {
    let call = setting.last_call();
    WORDS.into_iter().filter(|word| call.mentions(word)).collect()
}

async fn goes_back_with_its_tool_calls(mut setting: Setting) {
    let mut desk = Desk::new(&setting.project, &setting.model()).await;
    setting.script([setting.runs("echo tool-$((42 * 42))")]);
    desk.prompt("apricot").await;
    say(&setting, &mut desk, "bilberry").await;
    say(&setting, &mut desk, "cranberry").await;
    assert!(desk.prompts().await.iter().all(|prompt| prompt["recapOnly"] == false));

    assert_eq!(desk.rewind(1, "chat").await["prompt"], "bilberry");
    assert_eq!(say(&setting, &mut desk, "damson").await, ["apricot", "damson"]);
    say(&setting, &mut desk, "elderberry").await;

    // This one starts from a chat that is itself a copy, and outlasts the server.
    desk.rewind(2, "chat").await;
    let whole = desk.fork(Value::Null).await;
    let chat = desk.chat.clone();
    desk.editor.quit().await;
    setting.server.kill().await;
    setting.server.restart().await;
    let mut desk = Desk::load(&setting.project, &chat).await;
    assert_eq!(say(&setting, &mut desk, "feijoa").await, ["apricot", "damson", "feijoa"]);
    assert!(setting.last_call().mentions("tool-1764"));

    let mut desk = desk.reload(&setting.project, &whole).await;
    assert_eq!(say(&setting, &mut desk, "bilberry").await, ["apricot", "bilberry", "damson"]);
    setting.script([setting.writes("retried.txt", "again")]);
    let turn = desk.turn(1).await;
    let job = desk.call("retry", json!({"turn": turn, "model": setting.model()})).await;
    let compared = desk.call("compare", json!({"turn": turn, "job": job["job"]})).await;
    assert!(compared["retried"]["patch"].to_string().contains("+again"), "{compared}");
    assert_eq!(words_sent(&setting), ["apricot", "damson"]);

    desk.rewind(0, "chat").await;
    assert_eq!(say(&setting, &mut desk, "cranberry").await, ["cranberry"]);
}

#[tokio::test]
#[ignore = "needs the agents that scripts/install-agents downloads"]
async fn gpt_goes_back_with_its_tool_calls() {
    goes_back_with_its_tool_calls(Setting::new("gpt").await).await;
}

#[tokio::test]
#[ignore = "needs the agents that scripts/install-agents downloads"]
async fn claude_goes_back_with_its_tool_calls() {
    goes_back_with_its_tool_calls(Setting::new("claude").await).await;
}

#[tokio::test]
#[ignore = "needs the agents that scripts/install-agents downloads"]
async fn codex_goes_back_with_its_tool_calls() {
    goes_back_with_its_tool_calls(Setting::new("codex").await).await;
}

#[tokio::test]
#[ignore = "needs the agents that scripts/install-agents downloads"]
async fn grok_goes_back_with_its_tool_calls() {
    goes_back_with_its_tool_calls(Setting::new("grok").await).await;
}

#[tokio::test]
#[ignore = "needs the agents that scripts/install-agents downloads"]
async fn claude_starts_no_turn_for_a_task_that_the_rewind_stops() {
    let setting = Setting::new("claude").await;
    let mut desk = Desk::new(&setting.project, &setting.model()).await;
    say(&setting, &mut desk, "apricot").await;
    let task = json!({"command": "sleep 1000", "run_in_background": true});
    setting.script([Reply::new().tool_call("Bash", task)]);
    desk.prompt("bilberry").await;
    let before = setting.last_call().items;

    desk.rewind(1, "chat").await;
    assert_eq!(setting.last_call().items, before);
    setting.script([setting.runs("while grep -qas ^sleep.1000 /proc/[0-9]*/cmdline; do :; done")]);
    desk.prompt("damson").await;
    assert_eq!(words_sent(&setting), ["apricot", "damson"]);
}

#[tokio::test]
#[ignore = "needs the agents that scripts/install-agents downloads"]
async fn grok_drops_a_later_summary_and_its_task_is_stopped() {
    let setting = Setting::new("grok").await;
    let mut desk = Desk::new(&setting.project, &setting.model()).await;
    say(&setting, &mut desk, "apricot").await;
    say(&setting, &mut desk, "bilberry").await;
    let summary = format!("<summary>{}</summary>", "A feijoa. ".repeat(100));
    setting.server.provider.push(Reply::new().text(summary));
    desk.prompt("/compact").await;
    let task = json!({"command": "sleep 1000", "description": "Wait", "background": true});
    setting.script([Reply::new().tool_call("run_terminal_command", task)]);
    desk.prompt("cranberry").await;
    assert!(setting.last_call().mentions("feijoa"));

    desk.rewind(1, "chat").await;
    setting.script([setting.runs("while grep -qas ^sleep.1000 /proc/[0-9]*/cmdline; do :; done")]);
    desk.prompt("damson").await;
    assert_eq!(words_sent(&setting), ["apricot", "damson"]);
    assert!(setting.last_call().tool_results()[0].contains("exit: 0"));
}
