//! `gpt` beside two real agents, which run only in the server's sandbox. One of them fails.

use remote_llm_tests::{Format, Reply, Server};
use serde_json::json;

use super::review::findings;
use super::{json_of, start_with};

const MODELS: &str = "gpt/gpt-5.5,claude/claude-sonnet-5,grok/grok-4.5";

#[tokio::test]
#[ignore = "needs the agents that scripts/install-agents downloads"]
async fn a_review_tells_who_agreed_and_who_failed() {
    let (server, project) = start_with(Server::builder().real_agents()).await;
    project.write("notes.txt", "one\n2\n");
    server.provider.respond_with(|request| {
        Some(match request.format {
            _ if request.model.starts_with("grok") => Reply::error(400, "out of order"),
            Format::Anthropic => findings(2, "high", "From Claude"),
            _ => findings(2, "low", "From GPT"),
        })
    });
    let review = json_of(&project, &["review", "--models", MODELS], 1).await;
    assert_eq!(
        review["findings"][0]["agreed"],
        json!(["gpt/gpt-5.5", "claude/claude-sonnet-5"]),
        "{review}"
    );
    assert_eq!(review["failed"][0]["model"], "grok/grok-4.5");
    assert!(review["failed"][0]["failure"]["message"].as_str().unwrap().contains("out of order"));
}

#[tokio::test]
#[ignore = "needs the agents that scripts/install-agents downloads"]
async fn a_comparison_checks_each_copy_and_one_is_applied() {
    let (server, project) = start_with(Server::builder().real_agents()).await;
    server.provider.respond_with(|request| {
        let shell =
            request.tools.iter().find(|tool| ["Bash", "run_command"].contains(&tool.as_str()));
        let command = json!({"command": format!("echo {} > who.txt", request.model)});
        Some(match shell {
            _ if request.model.starts_with("grok") => Reply::error(400, "out of order"),
            Some(shell) if request.tool_results().is_empty() => {
                Reply::new().tool_call(shell, command)
            }
            _ => Reply::new().text("Signed."),
        })
    });
    let arguments = ["compare", "--models", MODELS, "--check", "grep claude who.txt", "Sign it."];
    let compared = json_of(&project, &arguments, 1).await;
    let [gpt, claude, grok] = [0, 1, 2].map(|index| &compared[index]["job"]);
    assert_eq!([&gpt["check"]["exitCode"], &claude["check"]["exitCode"]], [1, 0], "{compared}");
    assert_eq!(grok["state"], "failed");
    project.run(&["jobs", "apply", claude["id"].as_str().unwrap()]).await.success();
    assert_eq!(project.read("who.txt"), "claude-sonnet-5\n");
}

#[tokio::test]
#[ignore = "needs the agents that scripts/install-agents downloads"]
async fn a_log_shows_each_command_once_with_its_output() {
    let (server, project) = start_with(Server::builder().real_agents()).await;
    server.provider.respond_with(|request| {
        let shells = ["Bash", "exec_command", "run_command", "run_terminal_command"];
        let shell = request.tools.iter().find(|tool| shells.contains(&tool.as_str()));
        let command = ["expr 6 '*' 7", "expr 9 '*' 9; false"].get(request.tool_results().len());
        Some(match shell.zip(command) {
            Some((shell, command)) if shell == "exec_command" => {
                Reply::new().tool_call(shell, json!({ "cmd": command }))
            }
            Some((shell, command)) => {
                Reply::new().tool_call(shell, json!({"command": command, "description": "Count"}))
            }
            None => Reply::new().text("Counted."),
        })
    });
    for model in MODELS.split(',').chain(["codex/gpt-5.5"]) {
        let job = json_of(&project, &["jobs", "start", "--model", model, "Go on."], 0).await;
        let follow = ["jobs", "logs", "--follow", job["id"].as_str().unwrap()];
        let log = project.run(&follow).await.success().stdout;
        for text in ["expr 6", "\n42\n", "expr 9", "\n81\n", "Counted."] {
            assert_eq!(log.matches(text).count(), 1, "{model}, {text}: {log}");
        }
        assert!(!log.contains("Terminal"), "{log}");
    }
}
