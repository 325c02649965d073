use remote_llm_tests::terminal::Terminal;
use remote_llm_tests::{Hold, Reply, Server};
use serde_json::json;

use super::{json_of, start};

/// Each model writes its own name to `who.txt`, but `broken` is refused and `slow` never answers.
fn script(server: &Server) {
    let never = Hold::new();
    server.provider.respond_with(move |request| {
        let file = json!({"path": "who.txt", "content": format!("{}\n", request.model)});
        Some(match request.model.as_str() {
            "broken" => Reply::error(400, "no such model"),
            "slow" => Reply::new().text("Hmm").hold(&never),
            _ if request.tool_results().is_empty() => Reply::new().tool_call("write_file", file),
            model => Reply::new().text(format!("I am {model}.")),
        })
    });
}

#[tokio::test]
async fn models_are_shown_side_by_side_and_the_chosen_one_is_applied() {
    let (server, project) = start().await;
    script(&server);
    let arguments =
        ["compare", "--models", "gpt/a,gpt/b", "--check", "grep -q b who.txt", "sign it"];
    let mut terminal = Terminal::start(&project, &arguments);
    terminal.shows("3. gpt/b").await;
    let text = terminal.text();
    let row = |name| text.lines().find(|line| line.starts_with(name)).unwrap().split_whitespace();
    assert!(row("Check").eq("Check failed with status 1 passed".split(' ')), "{text}");
    assert!(row("Changes").eq("Changes 1 file, +1 -0 1 file, +1 -0".split(' ')), "{text}");
    assert!(row("Answer").eq("Answer I am a. I am b.".split(' ')), "{text}");
    assert!(!project.exists("who.txt"));
    terminal.press("3");
    assert_eq!(terminal.exit_status().await, 0);
    assert_eq!(project.read("who.txt"), "b\n");
}

#[tokio::test]
async fn a_failure_and_an_interrupt_spare_the_other_results() {
    let (server, project) = start().await;
    script(&server);
    let compared =
        json_of(&project, &["compare", "--models", "gpt/a,gpt/broken,nobody", "sign it"], 1).await;
    assert_eq!(compared[0]["changes"]["paths"], json!(["who.txt"]));
    assert!(compared[1]["failure"]["message"].as_str().unwrap().contains("no such model"));
    assert!(compared[2]["failure"].is_object());

    let running = project.spawn(&["compare", "--models", "gpt/slow", "sign it"]);
    running.wait_for("Waiting for gpt/slow").await;
    running.signal("INT");
    assert!(running.finish().await.exits(1).stdout.contains("cancelled"));
    let timed =
        project.run(&["compare", "--timeout", "0", "--models", "gpt/slow", "sign it"]).await;
    assert!(timed.exits(1).stdout.contains("cancelled"));
    assert!(!project.exists("who.txt"));
}
