//! Shells, commands beside a chat, and ports in both directions.

mod distrust;
mod ports;
mod shell;

use remote_llm_tests::terminal::Terminal;
use remote_llm_tests::{World, eventually};
use serde_json::{Value, json};

/// Waits until the shell takes commands. Quotes in a command keep its echo from passing for output.
async fn open_shell(world: &World, arguments: &[&str]) -> Terminal {
    let mut shell = Terminal::start(&world.project, &[&["shell"], arguments].concat());
    shell.shows("/project$").await;
    run(&mut shell, "echo re''ady", "ready").await;
    shell
}

async fn run(shell: &mut Terminal, line: &str, output: &str) {
    shell.press(&format!("{line}\r"));
    shell.shows(output).await;
}

async fn until_file_is(path: std::path::PathBuf, content: &str) {
    let is_there = async || (std::fs::read_to_string(&path).ok()? == content).then_some(());
    eventually(&format!("{} to be {content:?}", path.display()), is_there).await;
}

async fn turn_off(world: &World, switches: &[&str]) {
    let change = json!({"turnedOff": switches});
    assert_eq!(world.server.admin_call("PATCH", "/admin/v1/settings", change).await.0, 200);
}

/// Each use as its kind, what it was of, and its outcome.
async fn uses(world: &World) -> Vec<String> {
    let path = format!("/admin/v1/audit?user={}", world.user);
    let (_, log) = world.server.admin_call("GET", &path, Value::Null).await;
    let lines = log["items"].as_array().unwrap().iter().filter(|line| line["kind"] == "access");
    let describe = |line: &Value| {
        let (subject, _session) = line["subject"].as_str().unwrap().rsplit_once(' ').unwrap();
        format!("{subject} {}", line["outcome"].as_str().unwrap())
    };
    lines.map(describe).collect()
}
