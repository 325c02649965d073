//! Three gateways behind nginx, with Redis and SeaweedFS. One is lost for good.

use std::fs;

use remote_llm_tests::{Hold, Output, Reply, eventually};
use serde_json::{Value, json};

use super::stack::{GATEWAYS, Stack, in_own_network_with_downloads};

const AGENTS: [&str; 3] = ["claude", "codex", "grok"];

#[tokio::test]
#[ignore = "needs SeaweedFS and the agents, which scripts/test --all downloads"]
async fn chats_a_job_and_waiting_edits_outlive_a_gateway_and_its_disk() {
    if !in_own_network_with_downloads().await {
        return;
    }
    let mut stack = Stack::start_whole().await;
    let mut doctor = stack.server("doctor", "gateway", 0);
    doctor.env("GATEWAY_ADDR", "127.0.0.1:0").arg("doctor");
    let findings = Output::of(doctor).await.stdout;
    assert!(findings.contains("takes writes"), "{findings}");
    let (project, token) = stack.new_project("ann").await;
    project.write(".gitignore", "go\n");
    project.commit();
    let hold = Hold::new();
    let held = hold.clone();
    stack.provider.respond_with(move |request| {
        let write = json!({"command": "echo done >by-job"});
        Some(match (request.prompt(), request.tool_results().len()) {
            (prompt, 0) if prompt.contains("Go on with") => {
                Reply::new().tool_call("run_command", write)
            }
            (prompt, 0) if prompt.contains("Do the job") => Reply::new().text("Well.").hold(&held),
            (prompt, _) if prompt.contains("Think of a fruit") => {
                Reply::new().text("I chose quince.")
            }
            _ => Reply::new().text("Fine."),
        })
    });
    let mut chats = Vec::new();
    for agent in AGENTS {
        project.run(&["--model", agent, "-p", "Think of a fruit."]).await.success();
        chats.push(stack.call("GET", "/v1/chats", &token, Value::Null).await.1["items"][0].take());
    }
    let session = chats[0]["session"].as_str().unwrap();
    let job = json!({"id": "job", "prompt": "Do the job.", "model": "gpt", "write": true, "from": session});
    assert_eq!(stack.call("POST", "/v1/jobs", &token, job).await.0, 201);
    hold.reached().await;
    let owner = stack.gateways_with_users()[0];
    let steps = "echo working; until [ -e go ]; do sleep 0.05; done; echo edit >waiting";
    let client = project.spawn(&["exec", "--", "sh", "-c", steps]);
    client.wait_for("working\n").await;
    client.kill().await;
    stack.sessions_at(owner).iter().for_each(|it| fs::write(it.join("project/go"), "").unwrap());
    eventually("the edit to wait", async || {
        let sessions = stack.call("GET", "/v1/sessions", &token, Value::Null).await.1;
        sessions["items"].as_array()?.iter().any(|it| it["waiting"].is_object()).then_some(())
    })
    .await;

    stack.lose(owner).await;

    // No request of the user's is needed for this.
    let has_run =
        |name| stack.sessions_at(name).iter().any(|it| it.join("project/by-job").exists());
    eventually("the job to go on", async || GATEWAYS.into_iter().find(|name| has_run(name))).await;
    for (agent, chat) in AGENTS.iter().zip(&chats) {
        let question = format!("Which one, {agent}?");
        let resume = ["--resume", chat["id"].as_str().unwrap(), "-p", &question];
        let output = project.run(&resume).await.success();
        let mut requests = stack.provider.requests().into_iter();
        let asked = requests.rfind(|it| it.tools.len() > 2 && it.mentions(&question)).unwrap();
        // An agent that had lost its own chat would be given a recap with the prompt.
        let knows = asked.mentions("I chose quince.") && !asked.prompt().contains("quince");
        assert!(knows, "{agent}: {output:?}");
    }
    assert_eq!(project.read("waiting"), "edit\n");
    let job = stack.call("GET", "/v1/jobs/job?wait=50", &token, Value::Null).await.1;
    assert_eq!(job["state"], "done", "{job}");
    project.run(&["jobs", "apply", "job"]).await.success();
    assert_eq!(project.read("by-job"), "done\n");

    a_turn_waits_while_the_object_store_is_down(&mut stack, &project).await;

    let users = stack.call("GET", "/admin/v1/users", &stack.admin_token, Value::Null).await.1;
    let path = format!("/admin/v1/users/{}", users["items"][0]["id"].as_str().unwrap());
    assert!(stack.object_names().await.unwrap().contains("<Key>"));
    assert!(stack.call("DELETE", &path, &stack.admin_token, Value::Null).await.0 < 300);
    let is_empty = async || stack.object_names().await.filter(|names| !names.contains("<Key>"));
    eventually("the user's objects to go", is_empty).await;
}

async fn a_turn_waits_while_the_object_store_is_down(
    stack: &mut Stack,
    project: &remote_llm_tests::Project,
) {
    stack.kill("objects").await;
    let client = project.spawn(&["--model", "gpt", "-p", "!echo once >>patient"]);
    client.wait_for("object store").await;
    let sessions = GATEWAYS.iter().flat_map(|name| stack.sessions_at(name));
    assert!(!Vec::from_iter(sessions).iter().any(|it| it.join("project/patient").exists()));
    stack.run("objects").await;
    client.finish().await.success();
    assert_eq!(project.read("patient"), "once\n");
}
