use remote_llm_tests::terminal::{CONTROL_C, Terminal};
use remote_llm_tests::{World, eventually};
use serde_json::{Value, json};

use super::{open_shell, run, until_file_is};

#[tokio::test]
async fn a_shell_is_a_real_terminal_and_outlasts_a_lost_link() {
    let world = World::start().await;
    let mut shell = open_shell(&world, &[]).await;
    run(&mut shell, "echo $TERM $(tty) $(stty size)", "xterm-256color /dev/pts/0 40 100").await;
    shell.resize(91);
    let wait = "until [ \"$(stty size)\" = '40 91' ]; do sleep .05; done; echo re''sized";
    run(&mut shell, wait, "resized").await;

    run(&mut shell, "sh -c 'echo ru\"\"nning; exec sleep 600'", "running").await;
    shell.press("\x1a");
    shell.shows("Stopped").await;
    run(&mut shell, "bg; jobs", "Running").await;
    run(&mut shell, "sh -c 'echo ag\"\"ain; exec sleep 600'", "again").await;
    shell.press(CONTROL_C);
    run(&mut shell, "echo interrupted $?", "interrupted 130").await;

    run(&mut shell, "curl -s http://refused.test", "reach refused.test?").await;
    shell.press("\x0e");
    shell.shows("not allowed to reach refused.test").await;
    assert!(world.project.run(&["hosts"]).await.stdout.contains("refused.test  denied"));

    let count =
        "kept=42; echo cou''nting; until [ -e go ]; do sleep .05; done; seq 7001 7900; >counted";
    run(&mut shell, count, "counting").await;
    world.relay.set_down(true);
    world.relay.cut();
    shell.shows("reconnecting").await;
    shell.press("echo typed offline $kept\r");
    world.go();
    until_file_is(world.copy().join("counted"), "").await;
    world.relay.set_down(false);
    shell.shows("typed offline 42").await;
    let numbers = shell.text().lines().filter_map(|line| line.parse().ok()).collect::<Vec<u32>>();
    assert_eq!(numbers, Vec::from_iter(7001..=7900));

    shell.press("exit 7\r");
    assert_eq!(shell.exit_status().await, 7);
    assert!(world.project.exists("counted"));
}

#[tokio::test]
async fn edits_travel_both_ways_while_a_shell_is_open_and_none_is_lost() {
    let world = World::start().await;
    let project = &world.project;
    project.write("scratch.txt", "never committed\n");
    project.write("list.txt", "1\n2\n3\n4\n5\n6\n7\n");
    let mut shell = open_shell(&world, &[]).await;

    project.write("src/new.txt", "saved\n");
    until_file_is(world.copy().join("src/new.txt"), "saved\n").await;
    shell.press("rm scratch.txt; git add src; git commit -qm Typed; echo typed >made.txt\r");
    until_file_is(project.root().join("made.txt"), "typed\n").await;
    let has_commit =
        async || (project.git(&["log", "-1", "--format=%s"]) == "Typed\n").then_some(());
    eventually("the commit", has_commit).await;
    assert!(!project.exists("scratch.txt"), "what the user typed is applied as it is");

    // Neither end can hear of the other's edits before it has made its own.
    let edit = "echo wai''ting; until [ -e go ]; do sleep .05; done; \
                sed -i s/1/one/ list.txt; echo theirs >notes.txt";
    run(&mut shell, edit, "waiting").await;
    world.relay.set_down(true);
    world.relay.cut();
    shell.shows("reconnecting").await;
    world.go();
    until_file_is(world.copy().join("notes.txt"), "theirs\n").await;
    project.write("list.txt", "1\n2\n3\n4\n5\n6\nseven\n");
    project.write("notes.txt", "ours\n");
    world.relay.set_down(false);
    until_file_is(world.copy().join("list.txt"), "one\n2\n3\n4\n5\n6\nseven\n").await;
    shell.shows("connected again").await;
    shell.press("echo last >last.txt; exit\r");

    assert_eq!(shell.exit_status().await, 3, "a conflict waits");
    assert_eq!([project.read("notes.txt"), project.read("last.txt")], ["ours\n", "last\n"]);
    project.run(&["apply", "--theirs"]).await.success();
    assert_eq!(project.read("notes.txt"), "theirs\n");
}

#[tokio::test]
async fn commands_join_the_open_chats_sandbox_also_in_a_turn_and_another_copy_says_so() {
    let world = World::start().await;
    let project = &world.project;
    let mut chat = Terminal::chat(project, &["--model", "scripted"]).await;
    chat.enter("run echo of the chat >/tmp/mark\nwrite half.txt done\nwait-for go\nsay Finished.");
    eventually("the turn", async || {
        world.server.copies().first()?.join("half.txt").metadata().ok()
    })
    .await;

    let beside = project.run(&["exec", "sh", "-c", "cat /tmp/mark; >beside.txt; exit 5"]).await;
    assert_eq!(beside.code, 5, "{beside:?}");
    assert!(beside.stdout == "of the chat\n" && beside.stderr.contains("a turn is running"));
    let reviewed = project.run(&["--review", "exec", "touch", "unreviewed.txt"]).await.exits(125);
    assert!(reviewed.stderr.contains("--review cannot apply"), "{reviewed:?}");
    world.go();
    until_file_is(project.root().join("beside.txt"), "").await;
    world.until_no_turn_runs().await;

    project.write("notes.txt", "newer\n");
    let line = "cat /tmp/mark notes.txt >both.txt; echo oops >&2";
    let output = project.run(&["--json", "exec", "sh", "-c", line]).await.success();
    assert_eq!(project.read("both.txt"), "of the chat\nnewer\n");
    let last: Value = serde_json::from_str(output.stdout.lines().last().unwrap()).unwrap();
    assert_eq!((&last["type"], &last["end"]["exitCode"]), (&json!("finished"), &json!(0)));
    assert!(
        project.run(&["exec", "no-such-program"]).await.exits(127).stderr.contains("cannot run")
    );
    assert!(
        project.run(&["--mode", "read-only", "shell"]).await.exits(125).stderr.contains("--mode")
    );

    let other = world.play(&["run cat /tmp/mark"]).finish().await.success();
    assert!(other.stderr.contains("runs in another") && !other.stdout.contains("of the chat"));
}

#[tokio::test]
async fn a_command_answers_each_line_as_it_comes_and_gets_signals() {
    let world = World::start().await;
    let line =
        "trap 'echo caught >caught.txt; exit 9' TERM; while read line; do echo got $line; done";
    let mut command = world.project.spawn_with_input(&["exec", "--stdin", "bash", "-c", line]);
    for word in ["one", "two"] {
        command.send(&format!("{word}\n")).await;
        command.wait_for(&format!("got {word}")).await;
    }
    command.signal("TERM");
    until_file_is(world.project.root().join("caught.txt"), "caught\n").await;
    command.finish().await.exits(9);

    let mut terminal = Terminal::start(&world.project, &["exec", "-t", "sh", "-c", "tty; exit 4"]);
    assert_eq!(terminal.exit_status().await, 4);
    assert!(terminal.text().contains("/dev/pts/"));
}
