//! Sessions change gateways without a failure, and leave the object store when they are deleted.

use remote_llm_protocol::random_hex;
use remote_llm_tests::{AcpClient, Project, Server, eventually};
use serde_json::json;

use super::{Cluster, bytes_below, lose_for_good, url_of};

#[tokio::test]
async fn a_gateway_that_stops_hands_idle_users_over_at_once_and_lets_a_turn_finish() {
    let mut cluster = Cluster::start().await;
    let (ann, _, _relay) = cluster.user("ann").await;
    let (bob, _, _relay) = cluster.user("bob").await;
    ann.run(&["--model", "scripted", "-p", "say The word is quince."]).await.success();
    let long = bob.spawn(&["--model", "scripted", "-p", "say working\nwait-for go\nwrite made it"]);
    long.wait_for("working").await;

    cluster.first.signal("TERM");
    eventually("the drain", async || cluster.first.log().contains("draining").then_some(())).await;
    let output = ann.run(&["--continue", "-p", "recall"]).await.success();
    assert!(output.stdout.contains("quince"), "{output:?}");
    assert_eq!(cluster.second.copies().len(), 1);

    cluster.first.copies().iter().for_each(|copy| std::fs::write(copy.join("go"), "").unwrap());
    long.finish().await.success();
    cluster.first.exited().await;
    std::fs::remove_dir_all(cluster.first.workspaces()).unwrap();
    let output = bob.run(&["--continue", "-p", "recall\nrun cat made"]).await.success();
    assert!(output.stdout.contains("wait-for go") && bob.read("made") == "it\n", "{output:?}");
}

#[tokio::test]
async fn a_full_gateway_sends_new_and_idle_users_to_one_with_room() {
    let mut cluster = Cluster::start().await;
    let (mut ann, _, _relay) = cluster.user("ann").await;
    ann.run(&["--model", "scripted", "-p", "say The word is quince."]).await.success();
    cluster.first.set_variable("HOST_MEMORY_RESERVE", "1000T");
    cluster.first.restart().await;

    ann.set_variable("GATEWAY_URL", cluster.first.url());
    let output = ann.run(&["--continue", "-p", "recall"]).await.success();
    assert!(output.stdout.contains("quince"), "{output:?}");
    let _bob = cluster.user("bob").await;
    assert_eq!(cluster.second.copies().len(), 2);
}

#[tokio::test]
async fn disks_from_before_the_object_store_are_taken_over_whole() {
    let mut cluster = Cluster::with(|server| server.without("OBJECT_STORE_URL")).await;
    let (user, token) = cluster.first.create_user(json!({"name": "ann"})).await;
    let mut project = Project::new(&cluster.first, &token);
    project.write(".gitignore", "go\n");
    project.commit();
    let steps = "say The word is quince.\nwait-for go\nwrite stranded edit";
    let client = project.spawn(&["--model", "scripted", "-p", steps]);
    client.wait_for("quince").await;
    client.kill().await;
    std::fs::write(cluster.first.copies()[0].join("go"), "").unwrap();
    let old = cluster.chats(&token).await[0]["id"].as_str().unwrap().to_owned();
    cluster.first.terminate().await;
    cluster.second.terminate().await;
    // As after a failover of the last release: the session is on both disks, with other chats.
    let [from, to] = [&cluster.first, &cluster.second].map(|it| it.workspaces().join(&user));
    std::fs::rename(from, &to).unwrap();
    cluster.first.restart().await;
    project.run(&["--model", "scripted", "-p", "say The word is medlar."]).await.success();

    for gateway in [&mut cluster.first, &mut cluster.second] {
        gateway.set_variable("OBJECT_STORE_URL", url_of(&cluster.objects));
        gateway.restart().await;
    }
    eventually("both disks' chats", async || {
        (cluster.chats(&token).await.len() == 2).then_some(())
    })
    .await;
    let is_saved = |gateway: &Server| gateway.log().contains("has every session of this disk");
    let both = async || (is_saved(&cluster.first) && is_saved(&cluster.second)).then_some(());
    eventually("both disks to be saved", both).await;
    assert!(!to.exists());
    lose_for_good(&mut cluster.first).await;

    project.set_variable("GATEWAY_URL", cluster.second.url());
    let newer = project.run(&["--continue", "-p", "recall"]).await.success();
    assert!(newer.stdout.contains("medlar"), "{newer:?}");
    assert_eq!(project.read("stranded"), "edit\n");
    let older = project.run(&["--resume", &old, "-p", "recall"]).await.success();
    assert!(older.stdout.contains("quince"), "{older:?}");
}

#[tokio::test]
async fn what_is_deleted_leaves_the_object_store() {
    let cluster = Cluster::start().await;
    let (server, stored) = (&cluster.first, || bytes_below(cluster.objects.path()));
    let (user, token) = server.create_user(json!({"name": "ann"})).await;
    for (session, text) in [("kept", "short".into()), ("large", random_hex::<250_000>())] {
        let mut client = AcpClient::connect(server, &token, session).await;
        let chat = client.new_chat(json!({"model": "echo"})).await;
        client.prompt(&chat, &text).await.unwrap();
    }
    assert!(stored() > 250_000);

    let deletion = server.call(server.gateway, &token, "DELETE", "/v1/sessions/large", ().into());
    assert_eq!(deletion.await.0, 204);
    eventually("the session's objects to go", async || (stored() < 50_000).then_some(())).await;
    assert!(stored() > 0);

    let path = format!("/admin/v1/users/{user}");
    assert!(server.admin_call("DELETE", &path, ().into()).await.0 < 300);
    eventually("the user's objects to go", async || (stored() == 0).then_some(())).await;
}
