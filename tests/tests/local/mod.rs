//! What comes to the user's machine while a turn runs: its changes, commands and calls of MCP servers.

mod commands;
mod distrust;
mod false_gateway;
mod real;
mod servers;
mod so_far;

use remote_llm_tests::terminal::Terminal;
use remote_llm_tests::{Project, Reply, Server};
use serde_json::{Value, json};

const TOOL: &str = "run_on_user_machine";
const COMMAND_QUESTION: &str = "Run this on your machine?";
const SERVER_QUESTION: &str = "Use this MCP server?";
const SECRET: &str = "made-up-9b27e4c1";

fn asks_to_run(command: &str) -> Reply {
    Reply::new().tool_call(TOOL, json!({ "command": command }))
}

/// Answers the question once it and `shown` are on the screen.
async fn answer(terminal: &mut Terminal, question: &str, shown: &str, allow: bool) {
    terminal.shows(shown).await;
    terminal.shows(question).await;
    terminal.press(if allow { "2" } else { "1" });
}

/// Of the tools that ran since the last prompt.
fn results(server: &Server) -> Vec<String> {
    let request = server.provider.requests().pop().unwrap();
    request.tool_results().into_iter().map(String::from).collect()
}

/// The settings of an MCP server with these tools, whose script is in the user's home directory.
fn fixture(project: &Project, tools: &[&str]) -> Value {
    let script = project.home().join("fixture.py");
    std::fs::write(&script, include_str!("../mcp_servers/fixture.py")).unwrap();
    let arguments = [&[script.to_str().unwrap(), "stdio"], tools].concat();
    json!({"command": "/usr/bin/python3", "args": arguments, "env": {"LABEL": "home"}})
}

fn save_for_claude(project: &Project, servers: Value) {
    let settings = json!({"numStartups": 3, "mcpServers": servers});
    std::fs::write(project.home().join(".claude.json"), format!("{settings:#}")).unwrap();
}

async fn turn_off(server: &Server, switch: &str) {
    let settings = json!({"turnedOff": [switch]});
    let (status, body) = server.admin_call("PATCH", "/admin/v1/settings", settings).await;
    assert_eq!(status, 200, "{body}");
}

async fn audit_log(server: &Server) -> String {
    server.admin_call("GET", "/admin/v1/audit", Value::Null).await.1.to_string()
}
