use std::collections::BTreeSet;
use std::time::Duration;

use remote_llm_tests::{AcpClient, eventually, processes_with};
use serde_json::json;

use super::{Cluster, Redis};

const LEASE: Duration = Duration::from_secs(10);

#[tokio::test]
async fn a_client_goes_on_when_its_gateway_is_killed_and_gets_the_history_when_that_returns() {
    let mut cluster = Cluster::start().await;
    let (project, token, _relay) = cluster.user("ann").await;
    project.run(&["--model", "scripted", "-p", "say The word is quince."]).await.success();
    let old = cluster.chats(&token).await[0]["id"].as_str().unwrap().to_owned();
    project.write("notes.txt", "mine\nand not committed\n");
    let client = project.spawn(&[
        "--model",
        "scripted",
        "-p",
        "append made.txt once\nsay working\nwait-for go",
    ]);
    client.wait_for("working").await;

    cluster.first.kill().await;
    project.write("later.txt", "written during the outage\n");
    let rebuilt =
        async || cluster.second.copies().into_iter().find(|it| it.join("made.txt").exists());
    std::fs::write(eventually("the other gateway's copy", rebuilt).await.join("go"), "").unwrap();
    let output = client.finish().await.success();
    assert!(output.stderr.contains("out of reach until"), "{}", output.stderr);
    let files = ["notes.txt", "later.txt", "made.txt"].map(|path| project.read(path));
    assert_eq!(files, ["mine\nand not committed\n", "written during the outage\n", "once\n"]);

    cluster.first.restart().await;
    let listed =
        async || cluster.chats(&token).await.iter().any(|it| it["id"] == old).then_some(());
    eventually("the old chat", listed).await;
    let output = project.run(&["--resume", &old, "-p", "recall"]).await;
    assert!(output.stdout.contains("quince"), "{}{}", output.stdout, output.stderr);
    assert_eq!(["notes.txt", "later.txt", "made.txt"].map(|path| project.read(path)), files);
}

#[tokio::test]
async fn while_a_gateway_is_down_its_job_stays_with_it_and_what_is_deleted_stays_deleted() {
    let mut cluster = Cluster::start().await;
    let (project, token, _relay) = cluster.user("ann").await;
    let second = &cluster.second;
    let sessions = async || {
        let page = second.get(&token, "/v1/sessions").await.1;
        let items = page["items"].as_array().unwrap().iter();
        items.map(|it| it["id"].as_str().unwrap().to_owned()).collect::<BTreeSet<_>>()
    };
    let source = sessions().await.pop_first().unwrap();
    let job = json!({"id": "job", "prompt": "say quince", "model": "scripted", "from": source});
    assert_eq!(second.call(second.gateway, &token, "POST", "/v1/jobs", job).await.0, 201);
    let answer = async || second.get(&token, "/v1/jobs/job?wait=50").await.1["answer"].take();
    assert_eq!(answer().await, "quince\n");
    let mut client = AcpClient::connect(&cluster.first, &token, "rebuilt").await;
    let chat = client.new_chat(json!({"model": "echo"})).await;
    client.prompt(&chat, "old").await.unwrap();
    let user = second.admin_call("GET", "/admin/v1/users", ().into()).await.1["items"][0].take();
    assert_eq!(cluster.first.get(&token, "/v1/sessions").await.1["items"][2]["id"], source);

    cluster.first.kill().await;
    // One is deleted before it moves, and one after.
    let path = format!("/admin/v1/users/{}/sessions/rebuilt", user["id"].as_str().unwrap());
    assert!(second.admin_call("DELETE", &path, ().into()).await.0 < 300);
    project.run(&["exec", "--", "true"]).await.success();
    project.run(&["sessions", "delete", &source]).await.success();
    let mut client = AcpClient::connect(second, &token, "rebuilt").await;
    let chat = client.new_chat(json!({"model": "echo"})).await;
    client.prompt(&chat, "new").await.unwrap();
    let refusal = AcpClient::connect_at(second, second.gateway, &token, "job").await.err();
    assert_eq!(refusal, Some(503));

    cluster.first.restart().await;
    assert_eq!(answer().await, "quince\n");
    assert_eq!(Vec::from_iter(sessions().await), ["job", "rebuilt"]);
    assert_eq!(cluster.first.copies().len(), 1);
}

#[tokio::test]
async fn a_gateway_that_hangs_loses_its_sessions_and_stops_them_when_it_wakes() {
    let cluster = Cluster::start().await;
    let (project, token, _relay) = cluster.user("ann").await;
    let marker = format!("600.{}", cluster.first.pid());
    project.run(&["--model", "scripted", "-p", &format!("detach sleep {marker}")]).await.success();

    cluster.first.signal("STOP");
    assert_eq!(project.run(&["exec", "--", "cat", "notes.txt"]).await.success().stdout, "mine\n");
    assert_eq!(cluster.second.copies().len(), 1);
    cluster.first.signal("CONT");
    eventually("the old sandbox to stop", async || {
        processes_with(&marker).is_empty().then_some(())
    })
    .await;
    let listed =
        async || cluster.second.get(&token, "/v1/sessions").await.1["items"].get(1).cloned();
    eventually("what it kept to be listed", listed).await;
    project.run(&["exec", "--", "touch", "after"]).await.success();
    assert!(cluster.second.copies()[0].join("after").exists());
}

#[tokio::test]
async fn running_and_queued_jobs_go_on_after_redis_was_down() {
    let mut cluster = Cluster::start().await;
    let server = &cluster.first;
    let (_, token) = server.create_user(json!({"name": "ann", "sessionCap": 1})).await;
    let project = remote_llm_tests::Project::new(server, &token);
    project.write("notes.txt", "mine\n");
    project.run(&["exec", "--", "true"]).await.success();
    let source = server.get(&token, "/v1/sessions").await.1["items"][0]["id"].take();
    let reaches = async |id: &str, state: &str| {
        let path = format!("/v1/jobs/{id}");
        eventually(state, async || {
            (server.get(&token, &path).await.1["state"] == state).then_some(())
        })
        .await;
    };
    for (id, state) in [("first", "running"), ("second", "queued")] {
        let job = json!({"id": id, "prompt": "wait-for go", "model": "scripted", "from": source});
        assert_eq!(server.call(server.gateway, &token, "POST", "/v1/jobs", job).await.0, 201);
        reaches(id, state).await;
    }
    let mut witness = AcpClient::connect(server, &token, "first").await;

    cluster.redis.child.kill().await.unwrap();
    assert_eq!(witness.closed().await, Some(1012));
    let _redis = Redis::start(cluster.redis.directory).await;
    server.copies().iter().for_each(|copy| std::fs::write(copy.join("go"), "").unwrap());
    reaches("first", "done").await;
    reaches("second", "done").await;
}

#[tokio::test]
async fn the_first_gateway_to_reach_redis_again_leaves_the_others_their_sessions() {
    let mut cluster = Cluster::start().await;
    let (_, token) = cluster.first.create_user(json!({"name": "ann"})).await;
    let mut client = AcpClient::connect(&cluster.first, &token, "one").await;
    let chat = client.new_chat(json!({"model": "echo"})).await;
    client.prompt(&chat, "quince").await.unwrap();

    cluster.first.signal("STOP");
    cluster.redis.child.kill().await.unwrap();
    tokio::time::sleep(LEASE).await;
    let _redis = Redis::start(cluster.redis.directory).await;
    let answers = async || (cluster.second.get(&token, "/v1/me").await.0 == 200).then_some(());
    eventually("the second gateway to reach Redis", answers).await;
    let wake_late = async {
        tokio::time::sleep(LEASE / 10).await;
        cluster.first.signal("CONT");
    };
    let (mut client, ()) =
        tokio::join!(AcpClient::connect(&cluster.second, &token, "one"), wake_late);
    let load = json!({"sessionId": chat, "cwd": "/", "mcpServers": []});
    client.request("session/load", load).await.unwrap();
    assert!(client.text().contains("quince"));
}
