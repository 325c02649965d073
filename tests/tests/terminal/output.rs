//! What commands print, what a running turn has changed, and how the chat calls its user.

use remote_llm_tests::terminal::{CONTROL_D, Terminal};
use remote_llm_tests::{Hold, Reply, eventually};
use serde_json::json;

use super::{FOCUS_LOST, edit_notes, start};

const CONTROL_O: &str = "\x0f";
const HOME: &str = "\x1b[H";

#[tokio::test]
async fn live_output_opens_in_full_with_local_paths_and_the_end_rings() {
    let (server, project) = start().await;
    let command = "echo $PWD/notes.txt:2; seq -f row-%g 80; until [ -e go ]; do sleep 0.05; done";
    server.provider.push(Reply::new().tool_call("run_command", json!({ "command": command })));
    server.provider.push(Reply::new().text("All ran."));
    let local = format!("{}/notes.txt:2", project.root().display());
    let mut terminal = Terminal::chat(&project, &["--model", "gpt"]).await;
    terminal.press(FOCUS_LOST);
    terminal.enter("go");
    terminal.shows("… 76 lines · Ctrl-O shows all").await;
    terminal.press(CONTROL_O);
    terminal.shows("  row-50\n").await;
    terminal.press(HOME);
    terminal.shows(&format!("{local}\n  row-1\n")).await;
    assert!(terminal.raw().contains("\x1b]2;● ") && !terminal.raw().contains('\x07'));

    std::fs::write(server.copies()[0].join("go"), "").unwrap();
    eventually("the title", async || terminal.raw().contains("\x1b]2;✓ ").then_some(())).await;
    assert_eq!(terminal.raw().matches('\x07').count(), 1);
    terminal.press("q");
    terminal.ends_turn_with("All ran.").await;
    assert!(!terminal.text().contains("row-50") && terminal.text().contains("› go\n"));
    terminal.press(CONTROL_D);
    terminal.exit_status().await;
    assert!(terminal.raw().contains("\x1b[23;2t"), "the window gets its title back");

    let line = ["exec", "sh", "-c", "printf %s $PWD/notes.txt:2"];
    assert_eq!(project.run(&line).await.success().stdout, "/project/notes.txt:2");
    Terminal::start(&project, &line).shows(&local).await;
}

#[tokio::test]
async fn a_running_turns_changes_are_shown_and_fetched() {
    let (server, project) = start().await;
    let hold = Hold::new();
    server.provider.push(edit_notes("two", "three"));
    server.provider.push(Reply::new().hold(&hold).text("Done."));
    let mut terminal = Terminal::chat(&project, &["--model", "gpt"]).await;
    terminal.enter("go");
    hold.reached().await;
    terminal.shows("✓ Edit").await;
    terminal.enter("/diff");
    terminal.shows("1 file changed on the server so far").await;
    terminal.shows("@@ -1,2 +1,2 @@\n one\n-two\n+three").await;
    assert_eq!(project.read("notes.txt"), "one\ntwo\n");
    terminal.enter("/apply");
    terminal.shows("Turn 1: 1 file changed").await;
    assert_eq!(project.read("notes.txt"), "one\nthree\n");
    terminal.enter("/diff");
    terminal.shows("no changes that have not come here").await;
    hold.release();
    terminal.ends_turn_with("Done.").await;
}
