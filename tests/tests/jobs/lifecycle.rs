use remote_llm_tests::{Hold, Project, Reply};
use serde_json::json;

use super::{json_of, start};

async fn start_job(project: &Project, arguments: &[&str]) -> String {
    project.run(&[&["jobs", "start"], arguments].concat()).await.success().stdout.trim().to_owned()
}

async fn run_job(project: &Project, script: &str) -> String {
    let id = start_job(project, &["-m", "scripted", "--write", script]).await;
    project.run(&["jobs", "wait", &id]).await.success();
    id
}

#[tokio::test]
async fn changes_arrive_only_on_apply_merged_and_can_be_undone() {
    let (_server, project) = start().await;
    let id = run_job(&project, "run sed -i s/one/first/ notes.txt\nsay All done").await;
    project.write("notes.txt", "one\ntwo\nthree\nfour\nlast\n");
    project.run(&["exec", "true"]).await.success();
    assert_eq!(project.read("notes.txt"), "one\ntwo\nthree\nfour\nlast\n");

    assert!(project.run(&["jobs"]).await.success().stdout.contains("done, not applied"));
    assert!(project.run(&["jobs", "result", &id[..6]]).await.success().stdout.contains("All done"));
    let patch = project.run(&["jobs", "result", "--diff", &id]).await.success().stdout;
    assert_eq!(
        patch,
        "--- a/notes.txt\n+++ b/notes.txt\n@@ -1,4 +1,4 @@\n-one\n+first\n two\n three\n four\n"
    );

    project.run(&["jobs", "apply", &id]).await.success();
    assert_eq!(project.read("notes.txt"), "first\ntwo\nthree\nfour\nlast\n");
    assert!(project.run(&["jobs", "apply", &id]).await.success().stderr.contains("no change left"));
    project.run(&["undo"]).await.success();
    assert_eq!(project.read("notes.txt"), "one\ntwo\nthree\nfour\nlast\n");
}

#[tokio::test]
async fn a_conflict_or_a_file_that_never_travelled_is_left_alone() {
    let (_server, project) = start().await;
    project.write(".git/info/exclude", "private.txt\n");
    project.write("private.txt", "mine");
    let id = run_job(&project, "write notes.txt theirs\nwrite private.txt theirs").await;
    project.write("notes.txt", "mine");
    project.run(&["jobs", "apply", &id]).await.exits(3);
    assert_eq!(
        (project.read("notes.txt"), project.read("private.txt")),
        ("mine".into(), "mine".into())
    );
}

#[tokio::test]
async fn a_read_only_job_cannot_write_even_by_a_shell_command() {
    let (server, project) = start().await;
    let script = "run echo x > notes.txt; touch made.txt; rm notes.txt; chmod +x notes.txt; true";
    let check = "echo x > notes.txt; ls; cat notes.txt";
    let id = start_job(&project, &["-m", "scripted", "--check", check, script]).await;
    let job = json_of(&project, &["jobs", "wait", &id], 0).await;
    assert_eq!((&job["mode"], &job["unapplied"]), (&json!("read-only"), &json!(false)));
    let seen = job["check"]["output"].as_str().unwrap();
    assert!(seen.contains("Read-only file system") && seen.contains("one\ntwo"), "{seen}");
    assert!(!server.copies()[0].join("made.txt").exists());
}

#[tokio::test]
async fn logs_are_followed_across_a_restart_and_read_from_a_cursor() {
    let (mut server, project) = start().await;
    let hold = Hold::new();
    server.provider.push(Reply::new().text("Before. \u{1b}[2J").hold(&hold));
    let id = start_job(&project, &["-m", "gpt", "think"]).await;
    let following = project.spawn(&["jobs", "logs", "--follow", &id]);
    following.wait_for("Before. ^[[2J").await;
    let waited = project.run(&["jobs", "wait", "--timeout", "0", &id]).await.exits(1);
    assert!(waited.stderr.contains("has not ended"), "{waited:?}");
    project.run(&["jobs", "apply", &id]).await.exits(1);
    let cursor = json_of(&project, &["jobs", "logs", &id], 0).await["cursor"].to_string();

    server.kill().await;
    server.provider.push(Reply::new().text("After."));
    server.restart().await;
    let log = following.finish().await.success().stdout;
    assert_eq!((log.matches("Before.").count(), log.matches("After.").count()), (1, 1), "{log}");
    let rest = project.run(&["jobs", "logs", "--cursor", &cursor, &id]).await.success().stdout;
    assert!(rest.contains("After.") && !rest.contains("Before."), "{rest}");
}

#[tokio::test]
async fn a_job_is_cancelled_resumed_and_deleted() {
    let (_server, project) = start().await;
    let id =
        start_job(&project, &["-m", "scripted", "--write", "write a.txt x\ncount 1\nwait"]).await;
    project.spawn(&["jobs", "logs", "-f", &id]).wait_for("chunk 1").await;
    project.run(&["jobs", "cancel", &id]).await.success();
    assert!(project.run(&["jobs", "wait", &id]).await.exits(1).stderr.contains("cancelled"));

    project.run(&["jobs", "resume", &id, "write b.txt y"]).await.success();
    project.run(&["jobs", "wait", &id]).await.success();
    project.run(&["jobs", "apply", &id]).await.success();
    assert!(project.exists("a.txt") && project.exists("b.txt"));

    project.run(&["jobs", "delete", &id]).await.success();
    assert_eq!(json_of(&project, &["jobs", "list", "--all"], 0).await, json!([]));
}

#[tokio::test]
async fn a_job_started_over_http_is_applied_in_its_own_project_only() {
    let (server, _) = start().await;
    let token = server.add_user("bob").await;
    let (project, other) = (Project::new(&server, &token), Project::new(&server, &token));
    project.write("a.txt", "a\n");
    project.run(&["exec", "true"]).await.success();
    let session = &json_of(&project, &["sessions"], 0).await[0]["id"];
    let job = json!({"from": session, "model": "scripted", "write": true, "prompt": "run cp a.txt b.txt"});
    let (_, job) = server.call(server.gateway, &token, "POST", "/v1/jobs", job).await;
    let id = job["id"].as_str().unwrap();

    project.run(&["jobs", "wait", id]).await.success();
    assert!(other.run(&["jobs", "apply", id]).await.exits(1).stderr.contains("another project"));
    project.run(&["jobs", "apply", id]).await.success();
    assert_eq!(project.read("b.txt"), "a\n");
}

#[tokio::test]
async fn a_start_that_cannot_work_leaves_nothing_behind() {
    let (_server, project) = start().await;
    for flags in [["--model", "nobody"], ["--mode", "ask"], ["--no-sync", "--write"]] {
        project.run(&[&["jobs", "start"], &flags[..], &["hi"]].concat()).await.exits(1);
    }
    assert_eq!(json_of(&project, &["sessions"], 0).await, json!([]));
}
