//! A running turn's changes are seen and fetched.

use remote_llm_tests::terminal::Terminal;
use remote_llm_tests::{World, eventually};

const FIRST_HALF: &str = "run echo half >>notes.txt && echo one >new && echo one >same && \
    git add new notes.txt && git commit -qm Half";

#[tokio::test]
async fn the_end_of_a_turn_brings_only_the_rest_and_undo_takes_all_of_it() {
    let world = World::start().await;
    let project = &world.project;
    let state = || project.git(&["status", "--short"]) + &project.git(&["log", "--format=%s"]);
    let before = state();
    let mut terminal = Terminal::chat(project, &["--model", "scripted"]).await;
    let second_half = "run echo two >new && git commit -qam Rest";
    terminal.enter(&[FIRST_HALF, "write ready now", "wait-for go", second_half].join("\n"));
    eventually("the first half", async || {
        world.server.copies().iter().any(|copy| copy.join("ready").exists()).then_some(())
    })
    .await;

    terminal.enter("/diff");
    terminal.shows("+half").await;
    assert_eq!(state(), before);

    terminal.enter("/apply");
    terminal.shows("Turn 1").await;
    assert_eq!(project.read("notes.txt"), "mine\nhalf\n");
    assert_eq!(project.git(&["log", "--format=%s"]), "Half\nWork\n");

    world.go();
    terminal.ends_turn_with("Turn 2").await;
    let after = state();
    assert_eq!(
        (&*after, &*project.read("new")),
        ("?? ready\n?? same\nRest\nHalf\nWork\n", "two\n")
    );
    let rest = project.run(&["diff", "--turn", "2"]).await.success().stdout;
    assert!(rest.contains("+two") && !rest.contains("same") && !rest.contains("+half"), "{rest}");
    assert!(project.run(&["diff"]).await.success().stdout.contains("+half"));

    project.run(&["undo"]).await.success();
    assert_eq!((state(), &*project.read("notes.txt")), (before, "mine\n"));
    project.run(&["apply", "--redo"]).await.success();
    assert_eq!(state(), after);
}
