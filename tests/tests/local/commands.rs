//! `gpt` asks to run commands on the user's machine.

use remote_llm_tests::terminal::Terminal;
use remote_llm_tests::{Reply, World, eventually, processes_with};
use serde_json::json;

use super::{COMMAND_QUESTION, SECRET, TOOL, answer, asks_to_run, audit_log, results, turn_off};

/// Waits until the test makes the file `go`.
const WAIT: &str = "until [ -e go ]; do sleep 0.02; done";

#[tokio::test]
async fn a_command_runs_once_after_a_yes_and_never_without_one() {
    let mut world = World::start().await;
    world.project.set_variable("DEPLOY_TOKEN", SECRET);
    let World { server, project, relay, .. } = &world;
    let once = format!("cat made >>ran; {WAIT}; echo $DEPLOY_TOKEN; seq 100000; exit 3");
    for reply in [
        Reply::new().tool_call("write_file", json!({"path": "made", "content": "made\n"})),
        asks_to_run("touch declined"),
        asks_to_run("touch hidden #\u{202e}"),
        asks_to_run(&once),
        Reply::new().text("All done."),
    ] {
        server.provider.push(reply);
    }
    let mut terminal = Terminal::chat(project, &["--model", "gpt"]).await;
    terminal.enter("Ship it.");
    terminal.shows(COMMAND_QUESTION).await;
    assert_eq!(project.read("made"), "made\n", "the changes so far come first");

    let session = world.items("/v1/sessions").await[0]["id"].clone();
    let chat = world.items("/v1/chats").await[0]["id"].clone();
    let [session, chat] = [&session, &chat].map(|id| id.as_str().unwrap());
    let path = format!("/v1/sessions/{session}/chats/{chat}/local");
    assert_eq!(world.call("POST", &path, json!({"folder": "another"})).await, (200, json!([])));

    answer(&mut terminal, COMMAND_QUESTION, "touch declined", false).await;
    answer(&mut terminal, COMMAND_QUESTION, &format!("1 line, {} characters", once.len()), true)
        .await;
    eventually("the command to start", async || project.exists("ran").then_some(())).await;
    relay.set_down(true);
    relay.cut();
    project.write("go", "");
    terminal.shows("exit status 3").await;
    relay.set_down(false);
    terminal.ends_turn_with("All done.").await;

    assert_eq!(project.read("ran"), "made\n");
    assert!(!project.exists("declined") && !project.exists("hidden"));
    let [_, declined, hidden, ran] = &results(server)[..] else { panic!("{:?}", results(server)) };
    assert!(declined.contains("the user declined") && hidden.contains("U+202E"), "{hidden}");
    assert!(ran.contains("[secret]\n1\n") && ran.ends_with("100000\n[exit status 3]"), "{ran}");
    assert!(ran.len() < 33 << 10);
    assert!(server.provider.requests()[0].system.contains(TOOL));
    let audit = audit_log(server).await;
    assert!(audit.matches("local commands").count() == 2 && !audit.contains("touch"), "{audit}");
}

#[tokio::test]
async fn a_cancel_ends_a_command_and_a_later_client_does_not_run_it_again() {
    let World { server, project, .. } = &World::start().await;
    let mark = format!("{}/mark", project.home().display());
    server.provider.push(asks_to_run(&format!("sh -c 'touch began; {WAIT}' {mark} & wait")));
    let mut terminal = Terminal::chat(project, &["--model", "gpt", "--mode", "read-only"]).await;
    terminal.enter("Wait.");
    answer(&mut terminal, COMMAND_QUESTION, "touch began", true).await;
    eventually("the command to start", async || project.exists("began").then_some(())).await;
    terminal.press("\x1b");
    eventually("its child to end", async || processes_with(&mark).is_empty().then_some(())).await;
    terminal.stops_showing("Esc cancels").await;

    server.provider.push(asks_to_run("echo once >>ran; kill -9 $PPID"));
    server.provider.push(Reply::new().text("I cannot tell."));
    terminal.enter("Again.");
    answer(&mut terminal, COMMAND_QUESTION, "kill -9", true).await;
    terminal.closes().await;
    Terminal::start(project, &["--continue"]).shows("I cannot tell.").await;
    assert!(results(server)[0].contains("the outcome is unknown"), "{:?}", results(server));
    assert_eq!(project.read("ran"), "once\n");
}

#[tokio::test]
async fn nothing_runs_with_nobody_to_ask_or_once_the_admin_has_turned_it_off() {
    let World { server, project, .. } = &World::start().await;
    let is_offered = || {
        let request = server.provider.requests().pop().unwrap();
        (request.tools.contains(&TOOL.into()), request.system.contains(TOOL))
    };
    server.provider.push(asks_to_run("touch ran"));
    server.provider.push(Reply::new().text("Run it yourself."));
    let output = project.run(&["--model", "gpt", "-p", "Push."]).await.success();
    assert!(output.stderr.contains("nobody can be asked here"), "{}", output.stderr);
    assert!(results(server)[0].contains("nothing ran") && is_offered() == (true, true));

    server.provider.push(Reply::new().text("No files."));
    project.run(&["--model", "gpt", "--no-sync", "-p", "Push."]).await.success();
    assert_eq!(is_offered(), (false, false));

    let hold = remote_llm_tests::Hold::new();
    server.provider.push(Reply::new().hold(&hold).tool_call(TOOL, json!({"command": "touch ran"})));
    server.provider.push(Reply::new().text("It is off."));
    server.provider.push(Reply::new().text("Still off."));
    let mut terminal = Terminal::chat(project, &["--model", "gpt"]).await;
    terminal.enter("Push.");
    hold.reached().await;
    turn_off(server, "localCommands").await;
    hold.release();
    terminal.ends_turn_with("It is off.").await;
    assert!(results(server)[0].contains("turned off"), "{:?}", results(server));
    assert!(audit_log(server).await.contains("refused"));
    terminal.enter("And now?");
    terminal.shows("Still off.").await;
    assert!(is_offered() == (false, false) && !project.exists("ran"));
}
