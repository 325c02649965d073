//! Typing a prompt.

use remote_llm_tests::{Hold, Project, Reply};

use super::start;
use remote_llm_tests::terminal::{CONTROL_C, CONTROL_D, Terminal, UP};

#[tokio::test]
async fn lines_are_typed_pasted_and_recalled_in_the_next_run() {
    let (server, project) = start().await;
    server.provider.push(Reply::new().text("First answer."));
    let mut terminal = Terminal::chat(&project, &["--model", "gpt"]).await;
    terminal.press("a\x1b\rb\\\rc\n");
    terminal.enter("d\r\n名前");
    terminal.ends_turn_with("First answer.").await;
    assert!(server.provider.requests()[0].prompt().ends_with("a\nb\nc\nd\n名前"));
    terminal.press(CONTROL_D);
    terminal.exit_status().await;

    let mut terminal = Terminal::chat(&project, &[]).await;
    terminal.press(UP);
    terminal.shows("› a\n  b\n  c\n  d\n  名前\n").await;
}

#[tokio::test]
async fn a_path_is_completed_and_an_image_is_attached() {
    let (server, project) = start().await;
    project.write("src/deep/parser.rs", "");
    project.write("shot.png", b"\x89PNG\r\n\x1a\n");
    server.provider.push(Reply::new().text("Seen."));
    let mut terminal = Terminal::chat(&project, &["--model", "gpt"]).await;
    terminal.press("compare @pars");
    terminal.shows("› @src/deep/parser.rs").await;
    terminal.press("\twith shot.png\r");
    terminal.ends_turn_with("Seen.").await;
    let request = &server.provider.requests()[0];
    assert!(request.mentions("compare @src/deep/parser.rs with shot.png"));
    assert!(request.body.to_string().contains("data:image/png;base64,iVBORw0KGgo="));
}

#[tokio::test]
async fn a_prompt_queued_with_tab_runs_next_unless_that_turn_is_cancelled() {
    let (server, project) = start().await;
    let (first, second) = (Hold::new(), Hold::new());
    server.provider.push(Reply::new().hold(&first).text("First answer."));
    server.provider.push(Reply::new().hold(&second).text("Second answer."));
    let mut terminal = Terminal::chat(&project, &["--model", "gpt"]).await;
    terminal.enter("one");
    for prompt in ["two", "three"] {
        terminal.press(&format!("{prompt}\t"));
    }
    terminal.shows("next: two\n  next: three").await;
    first.release();
    second.reached().await;
    terminal.press(CONTROL_C);
    terminal.ends_turn_with("the turn was cancelled").await;
    terminal.shows("─\n› three\n─").await;
    assert_eq!(server.provider.requests().len(), 2);
}

#[tokio::test]
async fn a_queued_prompt_keeps_the_mode_that_was_set_before_it() {
    let (server, project) = start().await;
    let hold = Hold::new();
    server.provider.push(Reply::new().hold(&hold).text("Done."));
    let mut terminal = Terminal::chat(&project, &["--model", "gpt"]).await;
    for line in ["one", "/mode read-only", "!touch refused; true", "/mode auto", "!touch written"] {
        terminal.enter(line);
    }
    terminal.shows("next: !touch refused; true\n  next: mode auto\n  next: !touch written").await;
    hold.release();
    terminal.shows("A written").await;
    assert!(!project.exists("refused"));
}

/// Puts a shell script on the client's `PATH`.
fn install(project: &mut Project, name: &str, script: &str) -> tempfile::TempDir {
    let folder = tempfile::tempdir().unwrap();
    std::fs::write(folder.path().join("script"), script).unwrap();
    // A file that this process has written may be busy in a child that it has just forked.
    let mut copy = std::process::Command::new("install");
    assert!(copy.args(["script", name]).current_dir(&folder).status().unwrap().success());
    let path = format!("{}:{}", folder.path().display(), std::env::var("PATH").unwrap());
    project.set_variable("PATH", path);
    folder
}

#[tokio::test]
async fn a_prompt_comes_from_the_command_line_the_history_an_editor_and_the_clipboard() {
    let (server, mut project) = start().await;
    let mistyped = project.run(&["stauts"]).await.exits(2);
    assert!(mistyped.stderr.contains("'status'") && server.copies().is_empty(), "{mistyped:?}");

    let tools = install(&mut project, "wl-paste", "#!/bin/sh\nprintf '\\211PNG\\r\\n\\032\\n'");
    let outside = tools.path().join("crash.log");
    std::fs::write(&outside, "quince overflow").unwrap();
    project.set_variable("EDITOR", "sed -i s/Parser/lexer/");
    server.provider.push(Reply::new().text("First answer."));
    server.provider.push(Reply::new().text("Second answer."));
    let mut terminal = Terminal::chat(&project, &["mend the Parser", "--model", "gpt"]).await;
    terminal.ends_turn_with("First answer.").await;
    terminal.enter("/usage");
    terminal.shows("tokens used").await;

    terminal.press("\x12parser men");
    terminal.shows("› parser men\n› mend the Parser\n").await;
    terminal.press("\r\x07");
    terminal.shows("─\n› mend the lexer\n─").await;
    terminal.press(" \x16");
    terminal.shows("[Image 1]").await;
    terminal.enter(&format!("@{}", outside.display()));
    terminal.ends_turn_with("Second answer.").await;
    terminal.shows("[attached: file://").await;
    let request = &server.provider.requests()[1];
    assert!(request.mentions("mend the lexer [Image 1]") && request.mentions("quince overflow"));
    assert!(request.body.to_string().contains("data:image/png;base64,iVBORw0KGgo="));
}
