//! `-p` and `exec`: streams, exit statuses and flags.

use std::io::Write;
use std::process::Stdio;

use remote_llm_protocol::Usage;
use remote_llm_tests::{Output, Project, Reply, Running, Server, eventually};
use serde_json::{Value, json};

use super::{edit_notes, start};

#[tokio::test]
async fn only_the_answer_is_on_standard_output_and_piped_input_joins_the_prompt() {
    let (server, project) = start().await;
    server.provider.push(edit_notes("two", "three"));
    server.provider.push(Reply::new().reasoning("Pondering").text("**Done** \u{1b}[2J"));
    let mut running = project.spawn_with_input(&["--model", "gpt", "-p", "fix this"]);
    running.send("\u{feff}error: two\n").await;
    let output = running.finish().await.success();
    assert_eq!(output.stdout, "**Done** ^[[2J\n");
    assert!(output.stderr.contains("notes.txt") && !output.stderr.contains('\x1b'), "{output:?}");
    assert!(server.provider.requests()[0].prompt().ends_with("fix this\n\nerror: two"));
    assert_eq!(project.read("notes.txt"), "one\nthree\n");
}

#[tokio::test]
async fn json_is_one_event_a_line() {
    let (_server, project) = start().await;
    let output =
        project.run(&["--json", "-m", "scripted", "-p", "count 1\nwrite a.txt x"]).await.success();
    let events: Vec<Value> = output.stdout.lines().map(|line| line.parse().unwrap()).collect();
    let first = |kind: &str| events.iter().find(|event| event["type"] == kind).unwrap();
    assert_eq!(first("opened")["me"]["name"], "ann");
    assert_eq!(first("log")["kind"], "turnStarted");
    assert!(events.iter().any(|event| event["update"]["content"]["text"] == "chunk 1\n"));
    assert_eq!(first("changes")["report"]["files"][0]["path"], "a.txt");
    assert_eq!(events.last().unwrap()["end"]["stopReason"], "end_turn");
}

#[tokio::test]
async fn exec_passes_on_both_streams_and_the_status_from_the_users_folder() {
    let (_server, project) = start().await;
    project.write("sub/here.txt", "\x1b[1mbold");
    let mut command = project.command(&["exec", "sh", "-c", "cat here.txt; echo oops >&2; exit 7"]);
    command.current_dir(project.root().join("sub"));
    let output = Output::of(command).await.exits(7);
    assert_eq!((&*output.stdout, &*output.stderr), ("\x1b[1mbold", "oops\n"));
}

#[tokio::test]
async fn exec_passes_on_its_input_byte_for_byte() {
    let (_server, project) = start().await;
    let file = project.home().join("input");
    let run = async |bytes: &[u8], line: &str| {
        std::fs::write(&file, bytes).unwrap();
        let command = project.command(&["exec", "--stdin", "sh", "-c", line]);
        Running::start(command, std::fs::File::open(&file).unwrap().into()).finish().await
    };
    assert_eq!(run(b"\xff\xfe\0\r\n", "od -An -tx1").await.success().stdout, " ff fe 00 0d 0a\n");
    assert_eq!(run(&vec![0; 20 << 20], "wc -c").await.success().stdout, "20971520\n");
    run(&vec![0; 1 << 20], "true").await.success();
}

#[tokio::test]
async fn exec_leaves_its_input_alone_unless_asked_and_says_so() {
    let (_server, project) = start().await;
    let (mut reader, mut writer) = std::io::pipe().unwrap();
    let run = async || {
        let input = reader.try_clone().unwrap().into();
        Running::start(project.command(&["exec", "cat"]), input).finish().await.success()
    };
    assert_eq!(run().await.stderr, "");
    writer.write_all(b"next line\n").unwrap();
    let output = run().await;
    assert!(output.stdout.is_empty() && output.stderr.contains("--stdin"), "{output:?}");
    drop(writer);
    assert_eq!(std::io::read_to_string(&mut reader).unwrap(), "next line\n");
}

#[tokio::test]
async fn changes_come_back_though_nobody_reads_the_output() {
    let (_server, project) = start().await;
    let (reader, writer) = std::io::pipe().unwrap();
    drop(reader);
    let mut command = project.command(&["exec", "sh", "-c", "seq 100000; echo x > made.txt"]);
    assert!(command.stdout(writer).stderr(Stdio::null()).status().await.unwrap().success());
    assert_eq!(project.read("made.txt"), "x\n");
}

#[tokio::test]
async fn each_outcome_has_its_exit_status() {
    let (server, project) = start().await;
    project.run(&["-m", "scripted", "-p", "fail broken"]).await.exits(1);
    project.run(&["--mode", "reckless", "-p", "hi"]).await.exits(2);
    assert!(project.run(&[]).await.exits(2).stderr.contains("there is no prompt"));
    project.run(&["--review", "-m", "scripted", "-p", "write held.txt x"]).await.exits(3);
    assert!(!project.exists("held.txt"));

    let (_, token) = server.create_user(json!({"name": "bob", "tokenLimit": 1000})).await;
    let limited = async || project.run(&["--token", &token, "-m", "gpt", "-p", "hi"]).await;
    for output in [850, 10, 500] {
        server.provider.push(Reply::new().text("ok").usage(Usage {
            input: 1,
            output,
            ..Usage::default()
        }));
        let warned = limited().await.success();
        assert_eq!(warned.stderr.matches("note:").count(), 1, "{warned:?}");
    }
    limited().await.exits(4);
}

#[tokio::test]
async fn an_interrupt_cancels_and_brings_back_what_was_done() {
    let (_server, project) = start().await;
    let running = project.spawn(&["-m", "scripted", "-p", "write half.txt x\ncount 1\nwait"]);
    running.wait_for("chunk 1").await;
    running.signal("INT");
    assert!(running.finish().await.exits(1).stderr.contains("the turn was cancelled"));
    assert!(project.exists("half.txt"));
}

#[tokio::test]
async fn without_sync_nothing_goes_up_or_comes_down() {
    let (_server, project) = start().await;
    project.run(&["exec", "true"]).await.success();
    let output =
        project.run(&["--no-sync", "exec", "sh", "-c", "ls; touch made.txt"]).await.success();
    assert_eq!(output.stdout, "");
    assert!(!project.exists("made.txt"));
}

#[tokio::test]
async fn an_ephemeral_session_leaves_only_its_changes() {
    let (server, project) = start().await;
    project.run(&["--ephemeral", "exec", "cp", "notes.txt", "copy.txt"]).await.success();
    assert_eq!(project.read("copy.txt"), "one\ntwo\n");
    assert_eq!(project.run(&["sessions", "--json"]).await.success().stdout, "[]\n");
    eventually("the copy to go", async || server.copies().is_empty().then_some(())).await;
}

#[tokio::test]
async fn a_file_past_a_cap_is_named_and_the_turn_still_runs() {
    let (_server, project) = start().await;
    project.write("dump.bin", vec![0; 2 << 20]);
    let output = project.run(&["exec", "ls"]).await.success();
    assert_eq!(output.stdout, "notes.txt\n");
    assert!(output.stderr.contains("dump.bin: larger than 1 MiB"), "{output:?}");
    assert_eq!(project.run(&["files"]).await.success().stdout, "notes.txt\n");
    assert_eq!(project.run(&["files", "--skipped"]).await.stdout, "dump.bin\tlarger than 1 MiB\n");
}

#[tokio::test]
async fn a_home_directory_is_a_project_only_when_it_is_named() {
    let server = Server::start().await;
    let project = Project::new(&server, &server.add_user("ann").await);
    let at_home = async |arguments: &[&str]| {
        let mut command = project.command(arguments);
        command.current_dir(project.home());
        Running::start(command, Stdio::null()).finish().await
    };
    assert!(at_home(&["exec", "true"]).await.exits(125).stderr.contains("--workspace"));
    at_home(&["--no-sync", "exec", "true"]).await.success();
    at_home(&["login"]).await.success();
    let listed = at_home(&["--workspace", ".", "files"]).await.success();
    assert_eq!(listed.stdout, ".gitconfig\n", "the saved token never travels");
}

#[tokio::test]
async fn a_turn_under_review_stays_held_whichever_run_fetches_it() {
    let (server, project) = start().await;
    let script = "write unseen.txt x\ncount 1\nwait-for go";
    let running = project.spawn(&["--review", "-m", "scripted", "-p", script]);
    running.wait_for("chunk 1").await;
    running.kill().await;
    std::fs::write(server.copies()[0].join("go"), "").unwrap();
    eventually("the turn to end", async || {
        (!project.run(&["chats"]).await.stdout.contains("running")).then_some(())
    })
    .await;
    project.run(&["exec", "touch", "next.txt"]).await.exits(3);
    assert!(!project.exists("unseen.txt") && project.exists("next.txt"));
    project.run(&["apply"]).await.success();
    assert!(project.exists("unseen.txt"));
}

#[tokio::test]
async fn a_killed_clients_changes_come_back_with_a_later_run_in_any_session() {
    let (server, project) = start().await;
    let running =
        project.spawn(&["-m", "scripted", "-p", "count 1\nwait-for go\nwrite late.txt x"]);
    running.wait_for("chunk 1").await;
    running.kill().await;
    let [copy] = &server.copies()[..] else { panic!("one session so far") };

    let meanwhile = project.run(&["exec", "cat", "notes.txt"]).await.success();
    assert!(meanwhile.stderr.contains("an earlier turn still runs"), "{meanwhile:?}");
    assert_eq!(server.copies().len(), 2, "the busy session is passed over");

    std::fs::write(copy.join("go"), "").unwrap();
    eventually("the turn to end", async || {
        (!project.run(&["chats"]).await.stdout.contains("running")).then_some(())
    })
    .await;
    assert!(project.run(&["status"]).await.stdout.contains("files on the server"));
    project.run(&["--session", "other", "exec", "test", "-f", "late.txt"]).await.success();
    assert_eq!(project.run(&["exec", "true"]).await.success().stderr, "");
}
