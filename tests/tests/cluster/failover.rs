use std::collections::BTreeSet;
use std::time::Duration;

use remote_llm_tests::{AcpClient, eventually, processes_with};
use serde_json::json;

use super::{Cluster, Redis, lose_for_good};

const LEASE: Duration = Duration::from_secs(10);

#[tokio::test]
async fn a_prompt_that_loses_its_gateway_brings_its_saved_edits_and_does_not_run_again() {
    let mut cluster = Cluster::start().await;
    let (project, _, _relay) = cluster.user("ann").await;
    let commit = "say The word is quince.\nrun echo 1 >one; git add one; git commit -qm One";
    project.run(&["--model", "scripted", "-p", commit]).await.success();
    project.write("notes.txt", "mine\nand not committed\n");
    let client = project.spawn(&["--continue", "-p", "append made once\nsay working\nwait"]);
    client.wait_for("working").await;
    // The turn notes its edits anew only when it has saved the last ones.
    let copy = cluster.first.copies().remove(0);
    let noted = || std::fs::read(copy.with_file_name("sync/unfinished")).ok();
    for name in ["saved", "perhaps"] {
        let before = noted();
        std::fs::write(copy.join(name), name).unwrap();
        eventually(name, async || (noted() != before).then_some(())).await;
    }

    lose_for_good(&mut cluster.first).await;
    project.write("later.txt", "written during the outage\n");
    let output = client.finish().await.exits(1);

    assert!(output.stderr.contains("its server was lost"), "{output:?}");
    assert_eq!(output.stdout.matches("working").count(), 1);
    let files = ["notes.txt", "later.txt", "made"].map(|path| project.read(path));
    assert_eq!(files, ["mine\nand not committed\n", "written during the outage\n", "once\n"]);
    let steps = "recall\nrun cat later.txt; git log --format=%s; git status --short";
    let output = project.run(&["--continue", "-p", steps]).await.success();
    for expected in ["quince", "during the outage", "One\n", " M notes.txt"] {
        assert!(output.stdout.contains(expected), "{expected}: {output:?}");
    }
    assert!(output.stderr.contains("restored on the server"), "{output:?}");
}

/// A turn's end is saved beside its log, which has it only in a later save.
#[tokio::test]
async fn a_turn_has_its_end_if_only_the_next_chats_turn_was_saved_after_it() {
    let mut cluster = Cluster::start().await;
    let (_project, token, _relay) = cluster.user("ann").await;
    let mut client = AcpClient::connect(&cluster.first, &token, "quick").await;
    let echo = || json!({"model": "echo"});
    let chats = [client.new_chat(echo()).await, client.new_chat(echo()).await];
    for chat in &chats {
        client.prompt(chat, "quince").await.unwrap();
    }
    lose_for_good(&mut cluster.first).await;

    for chat in chats {
        let path = format!("/v1/sessions/quick/chats/{chat}/events");
        let (status, events) = cluster.second.get(&token, &path).await;
        assert_eq!((status, events.to_string().matches("turnEnded").count()), (200, 1), "{events}");
    }
}

#[tokio::test]
async fn a_request_waits_for_the_old_lease_of_a_gateway_that_is_back_without_its_disk() {
    let mut cluster = Cluster::start().await;
    let (project, _, _relay) = cluster.user("ann").await;
    lose_for_good(&mut cluster.first).await;
    cluster.first.restart().await;
    let output = project.run(&["exec", "--", "cat", "notes.txt"]).await;
    assert_eq!(output.success().stdout, "mine\n");
}

#[tokio::test]
async fn a_job_goes_on_unasked_and_what_was_deleted_meanwhile_stays_deleted() {
    let mut cluster = Cluster::start().await;
    let (_project, token, _relay) = cluster.user("ann").await;
    let second = &cluster.second;
    let sessions = async || {
        let page = second.get(&token, "/v1/sessions").await.1;
        let items = page["items"].as_array().unwrap().iter();
        items.map(|it| it["id"].as_str().unwrap().to_owned()).collect::<BTreeSet<_>>()
    };
    let source = sessions().await.pop_first().unwrap();
    let prompt = "wait-for go\nrun cat notes.txt";
    let job = json!({"id": "job", "prompt": prompt, "model": "scripted", "from": source});
    assert_eq!(second.call(second.gateway, &token, "POST", "/v1/jobs", job).await.0, 201);
    let mut client = AcpClient::connect(second, &token, "doomed").await;
    let chat = client.new_chat(json!({"model": "echo"})).await;
    client.prompt(&chat, "old").await.unwrap();
    let user = second.admin_call("GET", "/admin/v1/users", ().into()).await.1["items"][0].take();
    assert_eq!(sessions().await.len(), 3);

    cluster.first.kill().await;
    let path = format!("/admin/v1/users/{}/sessions/doomed", user["id"].as_str().unwrap());
    assert!(second.admin_call("DELETE", &path, ().into()).await.0 < 300);

    let is_rebuilt = |copy: &std::path::PathBuf| {
        copy.ends_with("job/project") && copy.join("notes.txt").exists()
    };
    let copy = eventually("the job to move", async || second.copies().into_iter().find(is_rebuilt));
    std::fs::write(copy.await.join("go"), "").unwrap();
    let job = second.get(&token, "/v1/jobs/job?wait=50").await.1;
    assert!(job["answer"].as_str().unwrap().contains("mine"), "{job}");
    cluster.first.restart().await;
    eventually("the old disk to be cleared", async || {
        cluster.first.copies().is_empty().then_some(())
    })
    .await;
    assert_eq!(sessions().await, [source, "job".into()].into());
}

#[tokio::test]
async fn a_gateway_that_wakes_stops_its_sessions_and_overwrites_nothing_of_its_successor() {
    let mut cluster = Cluster::start().await;
    let (mut project, token, _relay) = cluster.user("ann").await;
    let marker = format!("600.{}", cluster.first.pid());
    let steps = format!("detach sleep {marker}\nsay working\nwait-for go\nwrite stale text");
    let client = project.spawn(&["--model", "scripted", "-p", &steps]);
    client.wait_for("working").await;

    cluster.first.signal("STOP");
    std::fs::write(cluster.first.copies()[0].join("go"), "").unwrap();
    client.finish().await.exits(1);
    project.run(&["--continue", "-p", "say The word is quince."]).await.success();
    cluster.first.signal("CONT");
    let is_over = || processes_with(&marker).is_empty() && cluster.first.copies().is_empty();
    eventually("the old session to go", async || is_over().then_some(())).await;

    assert_eq!(cluster.chats(&token).await.len(), 1);
    cluster.second.terminate().await;
    project.set_variable("GATEWAY_URL", cluster.first.url());
    let output = project.run(&["--continue", "-p", "recall"]).await.success();
    assert!(output.stdout.contains("quince") && !project.exists("stale"), "{output:?}");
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
