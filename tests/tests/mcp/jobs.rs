use remote_llm_tests::{Hold, Project, Reply, Server, eventually};
use serde_json::{Value, json};

use super::host::Host;

/// A job's log as a host has followed it.
struct Followed {
    job: Value,
    cursor: Value,
    text: String,
}

impl Followed {
    async fn spawn(host: &mut Host, arguments: Value) -> Self {
        let job = host.call("agents_spawn", arguments).await["id"].take();
        Self { job, cursor: json!(0), text: String::new() }
    }

    async fn until(&mut self, host: &mut Host, words: &str) {
        eventually(words, async || {
            let page =
                host.call("agents_logs", json!({"job": self.job, "cursor": self.cursor})).await;
            self.text += page["text"].as_str().unwrap();
            self.cursor = page["cursor"].clone();
            self.text.contains(words).then_some(())
        })
        .await;
    }
}

async fn server_and_project() -> (Server, Project) {
    let server = Server::builder().scripted_agent().start().await;
    let project = Project::new(&server, &server.add_user("ann").await);
    project.write("notes.txt", "old\n");
    project.commit();
    (server, project)
}

/// Starts two writers, follows them over a restart, and gives the id of the one to apply.
async fn two_jobs_over_a_restart(server: &mut Server, host: &mut Host, session: Value) -> Value {
    let edit = json!({"path": "notes.txt", "old_text": "old", "new_text": "new"});
    server.provider.push(Reply::new().tool_call("edit_file", edit));
    server.provider.push(Reply::new().text("Edited.").hold(&Hold::new()));
    server.provider.push(Reply::new().text("Finished."));
    let task = |model, prompt| json!({"model": model, "prompt": prompt, "write": true, "session": session});
    let mut first = Followed::spawn(host, task("gpt", "Renew the notes")).await;
    let mut second =
        Followed::spawn(host, task("scripted", "write other.txt x\ncount 2\nwait")).await;
    first.until(host, "Edited.").await;
    second.until(host, "chunk 1").await;

    server.restart().await;

    first.until(host, "Finished.").await;
    let done = host.call("agents_wait", json!({"job": first.job})).await;
    assert_eq!((&done["state"], &done["answer"]), (&json!("done"), &json!("Finished.")));
    assert_eq!(done["changes"]["paths"], json!(["notes.txt"]));
    second.until(host, "[ended]").await;
    host.call("agents_cancel", json!({"job": second.job})).await;
    let other = host.call("agents_wait", json!({"job": second.job})).await;
    assert_eq!(other["changes"]["paths"], json!(["other.txt"]));
    for mut followed in [first, second] {
        let whole = host.call("agents_logs", json!({"job": followed.job})).await;
        followed.until(host, "").await;
        assert_eq!(whole["text"], followed.text);
    }
    done["id"].clone()
}

async fn only_the_applied_job_is_on_disk(project: &Project) {
    // A turn collects what other sessions of the project still offer, but never a job's changes.
    project.run(&["exec", "--", "true"]).await.success();
    assert_eq!(project.read("notes.txt"), "new\n");
    assert_eq!(project.git(&["status", "--porcelain", "--ignored"]), " M notes.txt\n");
}

#[tokio::test]
async fn over_stdio_two_jobs_outlive_a_restart_and_one_is_applied() {
    let (mut server, project) = server_and_project().await;
    let mut host = Host::over_stdio(&project);

    let job = two_jobs_over_a_restart(&mut server, &mut host, Value::Null).await;

    let status = host.call("agents_status", json!({"job": job, "patchOffset": 0})).await;
    assert!(status["changes"]["patch"].as_str().unwrap().ends_with("-old\n+new\n"), "{status}");
    assert_eq!(project.read("notes.txt"), "old\n");
    assert_eq!(host.call("agents_apply", json!({ "job": job })).await["waiting"], false);
    only_the_applied_job_is_on_disk(&project).await;
}

#[tokio::test]
async fn over_http_two_jobs_start_from_a_synced_session_and_one_is_applied() {
    let (mut server, project) = server_and_project().await;
    project.run(&["exec", "--", "true"]).await.success();
    let mut host = Host::over_http(&server, &project);
    let session = host.call("session_list", json!({})).await["items"][0]["id"].take();

    let job = two_jobs_over_a_restart(&mut server, &mut host, session).await;

    let id = job.as_str().unwrap();
    let refusal = host.refusal("agents_apply", json!({ "job": job })).await;
    assert!(refusal.contains(&format!("remote-llm jobs apply {id}")), "{refusal}");
    project.run(&["jobs", "apply", id]).await.success();
    only_the_applied_job_is_on_disk(&project).await;
}

#[tokio::test]
async fn a_job_is_listed_cancelled_resumed_and_deleted() {
    let (_server, project) = server_and_project().await;
    let mut host = Host::over_stdio(&project);
    let task = json!({"model": "scripted", "prompt": "count 2\nwait"});
    let mut followed = Followed::spawn(&mut host, task).await;
    followed.until(&mut host, "chunk 1").await;
    let job = followed.job;

    let waited = host.call("agents_wait", json!({"job": job, "waitSeconds": 1})).await;
    assert_eq!((&waited["state"], &waited["mode"]), (&json!("running"), &json!("read-only")));
    assert!(host.refusal("agents_apply", json!({ "job": job })).await.contains("has not ended"));
    host.call("agents_cancel", json!({ "job": job })).await;
    assert_eq!(host.call("agents_wait", json!({ "job": job })).await["state"], "cancelled");
    host.call("agents_resume", json!({"job": job, "prompt": "ask Write a file"})).await;
    assert_eq!(host.call("agents_wait", json!({ "job": job })).await["state"], "done");
    assert!(host.call("approval_list", json!({})).await["items"].is_array());

    let listed = host.call("agents_list", json!({"limit": 1})).await;
    assert_eq!((&listed["jobs"][0]["id"], &listed["models"][0]["model"]), (&job, &json!("gpt")));
    host.call("session_delete", json!({ "session": job })).await;
    assert_eq!(host.call("agents_list", json!({})).await["jobs"], json!([]));
}

#[tokio::test]
async fn over_http_a_caller_needs_a_token_and_reaches_only_their_own_sessions() {
    let (server, project) = server_and_project().await;
    project.run(&["exec", "--", "true"]).await.success();
    let mut own = Host::over_http(&server, &project);
    let session = own.call("session_list", json!({})).await["items"][0]["id"].take();
    let mut other = Host::over_http(&server, &Project::new(&server, &server.add_user("bo").await));

    for (session, expected) in [
        (session, "notFound"),
        (json!(project.root()), "not a valid session id"),
        (Value::Null, "there is no local project"),
    ] {
        let refusal =
            other.refusal("agents_spawn", json!({"prompt": "Go", "session": session})).await;
        assert!(refusal.contains(expected), "{refusal}");
    }
    assert_eq!(server.call(server.api, "wrong", "POST", "/mcp", json!({})).await.0, 401);

    let tools = other.tools().await;
    let with = |hint| -> Vec<_> {
        let hinted = tools.iter().filter(|tool| tool["annotations"][hint] == true);
        hinted.map(|tool| tool["name"].as_str().unwrap()).collect()
    };
    assert_eq!((tools.len(), with("readOnlyHint").len()), (16, 10));
    assert_eq!(with("destructiveHint"), ["agents_apply", "agents_cancel", "session_delete"]);
}
