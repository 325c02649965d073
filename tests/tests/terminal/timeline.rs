//! `/rewind`, `/fork` and `/retry`.

use remote_llm_tests::terminal::Terminal;
use remote_llm_tests::{Reply, eventually};

use super::{edit_notes, start};

const CONTROL_U: &str = "\x15";

/// The retry's turn comes again through the log, beside the call that brings it back.
async fn shows_the_retrys_answer(terminal: &Terminal, times: usize) {
    let count = || terminal.text().matches("\nIt says quince.").count();
    eventually("the retry's turn", async || (count() == times).then_some(())).await;
    terminal.shows("Ask anything").await;
    terminal.stops_showing("Esc cancels").await;
}

#[tokio::test]
async fn a_prompt_is_retried_rewound_and_forked_from() {
    let (server, project) = start().await;
    let edits = |old: &str, new: &str| {
        server.provider.push(edit_notes(old, new));
        server.provider.push(Reply::new().text(format!("It says {new}.")));
    };
    let mut terminal = Terminal::chat(&project, &["--model", "gpt"]).await;
    for (prompt, old, new) in [("do apples", "one", "apple"), ("do pears", "two", "pear")] {
        edits(old, new);
        terminal.enter(prompt);
        terminal.ends_turn_with(&format!("It says {new}.")).await;
    }

    edits("two", "quince");
    terminal.enter("/retry gpt/gpt-other");
    terminal.shows("› 1. do pears").await;
    terminal.press("\r");
    terminal.shows("Which result stays for \"do pears\"?").await;
    terminal.shows("Retry: gpt/gpt-other").await;
    terminal.press("1");
    terminal.shows("-two\n+quince").await;
    assert_eq!(project.read("notes.txt"), "apple\npear\n");
    terminal.press("3");
    terminal.shows("/rewind undo takes this back").await;
    shows_the_retrys_answer(&terminal, 2).await;
    assert_eq!(project.read("notes.txt"), "apple\nquince\n");

    terminal.enter("/rewind");
    terminal.shows("2. do apples").await;
    terminal.press("2");
    terminal.shows("1. The chat and the files").await;
    terminal.press("\r");
    terminal.shows("─\n› do apples\n─").await;
    assert_eq!(project.read("notes.txt"), "one\ntwo\n");
    terminal.press(CONTROL_U);
    terminal.enter("/rewind undo");
    terminal.shows("are as before the rewind.").await;
    shows_the_retrys_answer(&terminal, 3).await;
    assert_eq!(project.read("notes.txt"), "apple\nquince\n");

    terminal.enter("/fork");
    terminal.shows("2. do pears").await;
    terminal.press("2");
    terminal.shows("── Fork ──\n\n› do apples").await;
    terminal.shows("─\n› do pears\n─").await;
    server.provider.push(Reply::new().text("Forked off."));
    terminal.enter(" again");
    terminal.ends_turn_with("Forked off.").await;
    let request = server.provider.requests().pop().unwrap();
    assert!(request.mentions("It says apple.") && !request.mentions("It says quince."));
}
