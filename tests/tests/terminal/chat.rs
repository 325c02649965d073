//! What the chat shows of a turn, and its slash commands.

use remote_llm_tests::{Hold, Project, Reply, Server};
use serde_json::json;
use vt100::Color;

use super::{FOCUS_GAINED, edit_notes, start};
use remote_llm_tests::terminal::{CONTROL_C, CONTROL_D, Terminal};

#[tokio::test]
async fn a_turn_streams_edits_and_can_be_undone() {
    let (server, project) = start().await;
    let hold = Hold::new();
    server.provider.push(edit_notes("two", "three"));
    let answer = Reply::new().text("I **changed** i").hold(&hold);
    server.provider.push(answer.text("t:\n\n```rust\nreturn \"done\";\n```\n"));

    let mut terminal = Terminal::chat(&project, &["--model", "gpt"]).await;
    terminal.enter("count on");
    terminal.shows("I changed i\n").await;
    hold.release();
    terminal.ends_turn_with("return \"done\";").await;
    assert_eq!(project.read("notes.txt"), "one\nthree\n");
    let text = terminal.text();
    assert_eq!(text.matches("count on").count(), 1, "the prompt shows once");
    assert_eq!(text.matches("I changed i").count(), 1, "nothing streamed is left behind");
    assert!(text.contains("context "), "the context's fill is in view");
    assert_eq!(terminal.color_of("+three"), Color::Idx(2));
    assert_eq!(terminal.color_of("return"), Color::Idx(5));

    terminal.enter("/undo");
    remote_llm_tests::eventually("the undo", async || {
        (project.read("notes.txt") == "one\ntwo\n").then_some(())
    })
    .await;
    terminal.shows("Ask anything").await;
    terminal.press(CONTROL_D);
    assert_eq!(terminal.exit_status().await, 0);
    terminal.shows("remote-llm --resume ").await;
}

#[tokio::test]
async fn control_c_cancels_the_turn_and_only_twice_more_leaves() {
    let (_server, project) = start().await;
    let mut terminal = Terminal::chat(&project, &["--model", "scripted"]).await;
    terminal.enter("write half.txt begun\ncount 1\nwait");
    terminal.shows("chunk 1").await;
    terminal.press(CONTROL_C);
    terminal.ends_turn_with("the turn was cancelled").await;
    assert_eq!(project.read("half.txt").trim(), "begun");

    terminal.enter("count 2 2");
    terminal.ends_turn_with("chunk 2").await;
    terminal.press(CONTROL_C);
    terminal.shows("Ctrl-C again").await;
    terminal.press(&CONTROL_C.repeat(2));
    assert_eq!(terminal.exit_status().await, 0);
}

#[tokio::test]
async fn a_long_answer_is_in_the_scrollback_once_even_across_a_resize() {
    let (_server, project) = start().await;
    let mut terminal = Terminal::chat(&project, &["--model", "scripted"]).await;
    terminal.enter("count 150");
    terminal.ends_turn_with("chunk 150").await;
    terminal.resize(120);
    terminal.shows(&"─".repeat(120)).await;
    terminal.enter("count 151 300");
    terminal.ends_turn_with("chunk 300").await;
    let text = terminal.text();
    let chunks = text.lines().filter_map(|line| line.strip_prefix("chunk ")?.parse::<u32>().ok());
    assert!(chunks.eq(1..=300), "{text}");
    assert_eq!(text.matches("Ask anything").count(), 1);
}

#[tokio::test]
async fn escape_sequences_are_shown_and_no_color_is_heeded() {
    let (server, mut project) = start().await;
    project.set_variable("NO_COLOR", 1);
    let name = "a\u{1b}]0;title\u{7}.txt";
    server
        .provider
        .push(Reply::new().tool_call("write_file", json!({"path": name, "content": "\u{1b}[5m"})));
    server.provider.push(Reply::new().text("**wipe** \u{1b}[2J end"));
    let mut terminal = Terminal::chat(&project, &["--model", "gpt"]).await;
    terminal.press(FOCUS_GAINED);
    terminal.enter("go");
    terminal.ends_turn_with("wipe ^[[2J end").await;
    terminal.shows("a^[]0;title^G.txt").await;
    for obeyed in ["\x1b]0;", "\x1b[2J", "\x1b[5m", "\x07", "\x1b[1m", "\x1b[3"] {
        assert!(
            !terminal.raw().replace("\x1b[3G", "").replace("\x1b[3A", "").contains(obeyed),
            "{obeyed:?}"
        );
    }
}

#[tokio::test]
async fn settings_change_by_command_menu_and_key() {
    let (server, project) = start().await;
    let mut terminal = Terminal::chat(&project, &["--model", "scripted"]).await;
    terminal.enter("/model gpt/gpt-test");
    terminal.shows("gpt/gpt-test · ").await;
    terminal.enter("/effort high");
    terminal.shows("high · auto").await;
    for mode in ["ask", "plan"] {
        terminal.press("\x1b[Z");
        terminal.shows(&format!("high · {mode}")).await;
    }
    terminal.press("/mode\r");
    terminal.shows("Choose the mode").await;
    terminal.press("1");
    terminal.shows("high · read-only").await;
    terminal.enter("/modle");
    terminal.shows("there is no command /modle").await;

    server.provider.push(Reply::new().text("Answered."));
    terminal.enter("hello");
    terminal.ends_turn_with("Answered.").await;
    terminal.enter("/nonsense");
    terminal.shows("there is no command /nonsense").await;
    let request = &server.provider.requests()[0].body;
    assert_eq!(
        (&request["model"], &request["reasoning"]["effort"]),
        (&json!("gpt-test"), &json!("high"))
    );
}

#[tokio::test]
async fn the_agents_own_commands_are_offered_and_passed_on() {
    let (_server, project) = start().await;
    project.write(".claude/commands/ship.md", "Ship it.");
    let mut terminal = Terminal::chat(&project, &["--model", "scripted"]).await;
    terminal.press("/sh");
    terminal.shows("› /ship  From .claude/commands").await;
    terminal.press("\t\nsay under way\r");
    terminal.ends_turn_with("\nunder way").await;

    let long = format!("Shorten the\ncontext {}", "and so on ".repeat(50));
    let commands = json!([{"name": "compact", "description": long}]);
    let update =
        json!({"sessionUpdate": "available_commands_update", "availableCommands": commands});
    terminal.enter(&format!("update {update}\ncount 1"));
    terminal.ends_turn_with("chunk 1").await;
    terminal.press("/co");
    terminal.shows("› /compact  Shorten the context").await;
    terminal.press("\r");
    terminal.ends_turn_with("› /compact\n").await;
    terminal.enter("/help");
    terminal.shows("Ctrl-R").await;
    let text = terminal.text();
    assert!(!text.contains("there is no command") && text.contains("…\n\n  Enter"), "{text}");
}

#[tokio::test]
async fn chats_are_started_listed_and_continued() {
    let (_server, project) = start().await;
    project.run(&["--model", "scripted", "-p", "count 7 7"]).await.success();
    project.run(&["exec", "true"]).await.success();
    let mut terminal = Terminal::chat(&project, &["--continue"]).await;
    terminal.shows("› count 7 7\n\nchunk 7").await;

    terminal.enter("/new");
    terminal.enter("count 8 8");
    terminal.ends_turn_with("chunk 8").await;
    terminal.enter("/chats");
    terminal.shows("1. count 7 7").await;
    terminal.press("\r");
    terminal.shows("Earlier chat ──\n\n› count 7 7\n\nchunk 7").await;
}

#[tokio::test]
async fn tokens_left_are_in_view_and_a_spent_limit_leaves_the_chat_open() {
    let server = Server::start().await;
    let (_, token) = server.create_user(json!({"name": "ann", "tokenLimit": 10_000})).await;
    let project = Project::new(&server, &token);
    let usage = remote_llm_protocol::Usage { input: 9000, output: 1000, ..Default::default() };
    server.provider.push(Reply::new().text("Costly.").usage(usage));

    let mut terminal = Terminal::chat(&project, &["--model", "gpt"]).await;
    terminal.shows("10k tokens left").await;
    terminal.enter("spend");
    terminal.ends_turn_with(" 0 tokens left").await;
    terminal.enter("more");
    terminal.ends_turn_with("error: ").await;
    terminal.enter("/usage");
    terminal.shows("10k of 10k tokens used (100%)").await;
}

#[tokio::test]
async fn two_terminals_work_on_one_project_at_once() {
    let (server, project) = start().await;
    let hold = Hold::new();
    server.provider.push(edit_notes("one", "first").hold(&hold));
    server.provider.push(Reply::new().text("Slow is done."));
    let mut slow = Terminal::chat(&project, &["--model", "gpt"]).await;
    slow.enter("go");
    hold.reached().await;

    let mut quick = Terminal::chat(&project, &[]).await;
    quick.enter("!echo last | tee -a notes.txt | rev");
    quick.ends_turn_with("tsal").await;
    hold.release();
    slow.ends_turn_with("Slow is done.").await;
    assert_eq!(project.read("notes.txt"), "first\ntwo\nlast\n");
}

#[tokio::test]
async fn with_review_nothing_is_written_until_it_is_accepted() {
    let (_server, project) = start().await;
    let mut terminal = Terminal::chat(&project, &["--review"]).await;
    terminal.enter("!echo three >> notes.txt");
    terminal.shows("+three").await;
    assert_eq!(project.read("notes.txt"), "one\ntwo\n");
    terminal.shows("[y]").await;
    terminal.press("y");
    terminal.shows("Ask anything").await;
    assert_eq!(project.read("notes.txt"), "one\ntwo\nthree\n");
}
