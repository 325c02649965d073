//! The dialogue, in a pseudo-terminal.

use remote_llm_tests::terminal::Terminal;

use super::{Desk, numbered};

/// Waits until `about` is the last thing shown above an open question, and answers that.
async fn answer(terminal: &mut Terminal, about: &str, key: &str) {
    remote_llm_tests::eventually(&format!("a question about {about:?}"), async || {
        let text = terminal.text();
        let open = text.rsplit('›').next().unwrap();
        (open.contains(about) && open.trim_end().ends_with("quit")).then_some(())
    })
    .await;
    terminal.stops_echoing().await;
    terminal.press(key);
}

#[tokio::test]
async fn a_turn_is_reviewed_by_file_and_hunk() {
    let desk = Desk::with(&[("a", &numbered(&[]))]).await;
    let script = "sed -i -e 1s/.*/one/ -e 30s/.*/two/ a; touch b c d; mkdir z; touch z/.mcp.json";
    let mut terminal =
        Terminal::start(&desk.project, &["--review", "exec", "--", "sh", "-c", script]);
    answer(&mut terminal, "M a", "h").await;
    answer(&mut terminal, "+one", "n").await;
    answer(&mut terminal, "+two", "y").await;
    answer(&mut terminal, "A b", "n").await;
    answer(&mut terminal, "A c", "a").await;
    answer(&mut terminal, "A z/.mcp.json", "\x03").await;
    assert_eq!(terminal.exit_status().await, 3);
    assert_eq!(desk.project.read("a"), numbered(&[(30, "two")]));
    assert_eq!(
        ["b", "c", "d", "z"].map(|path| desk.project.exists(path)),
        [false, true, true, false]
    );
}

#[tokio::test]
async fn an_edit_during_the_question_becomes_a_conflict_to_settle() {
    let desk = Desk::with(&[("a", "base\n")]).await;
    desk.project.run(&["--review", "exec", "--", "sh", "-c", "echo theirs >a"]).await.exits(3);
    let mut terminal = Terminal::start(&desk.project, &["apply", "--review"]);
    terminal.shows("Apply?").await;
    // The question does not hold the project's lock.
    desk.run("diff").await.success();
    desk.project.write("a", "mine\n");
    answer(&mut terminal, "Apply?", "y").await;
    answer(&mut terminal, "Which version?", "t").await;
    assert_eq!(terminal.exit_status().await, 0);
    assert_eq!(desk.project.read("a"), "theirs\n");
}
