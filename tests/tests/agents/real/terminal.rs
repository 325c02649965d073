//! What the chat shows of the real Claude.

use remote_llm_tests::Reply;
use remote_llm_tests::terminal::Terminal;
use serde_json::json;

use super::setting::Setting;

#[tokio::test]
#[ignore = "needs the agents that scripts/install-agents downloads"]
async fn a_projects_command_opens_a_chat_that_shows_what_claude_does() {
    let setting = Setting::new("claude").await;
    let project = &setting.project;
    project.write(".claude/commands/ship.md", "Ship the quinces.");
    project.write("rows.txt", String::from_iter((1..=60).map(|row| format!("row {row}\n"))));
    let file = "/project/rows.txt";
    let edit = json!({"file_path": file, "old_string": "row 33", "new_string": "changed"});
    setting.script([
        setting.runs("true"),
        Reply::new().tool_call("Read", json!({ "file_path": file })),
        Reply::new().tool_call("Edit", edit),
    ]);
    let mut terminal = Terminal::chat(project, &["/ship", "--model", &setting.model()]).await;
    terminal.ends_turn_with("Turn 1: 1 file changed").await;
    assert!(setting.last_call().mentions("Ship the quinces."));
    terminal.enter("/help");
    terminal.shows("Ctrl-R").await;
    let text = terminal.text();
    assert!(text.contains("✓ $ true\n") && !text.contains("A command"), "{text}");
    assert!(!text.contains("@@ -1,") && !text.contains("^J"), "{text}");
}
