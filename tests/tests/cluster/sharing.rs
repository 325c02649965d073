use futures_util::future::join_all;
use remote_llm_protocol::Usage;
use remote_llm_tests::{AcpClient, Hold, Output, Reply, Server, eventually};
use serde_json::json;

use super::{Cluster, Redis};

#[tokio::test]
async fn any_gateway_serves_a_session_that_only_one_has() {
    let cluster = Cluster::start().await;
    let (project, token, _relay) = cluster.user("ann").await;
    for number in 0..300 {
        project.write(&format!("many/{number}"), remote_llm_protocol::random_hex::<20_000>());
    }
    project.run(&["--model", "echo", "-p", "!cat many/* > all"]).await.success();
    assert_eq!(project.read("all").len(), 300 * 40_000);
    assert_eq!((cluster.first.copies().len(), cluster.second.copies().len()), (1, 0));

    let [chat] = &cluster.chats(&token).await[..] else { panic!("not one chat") };
    let job = json!({"prompt": "say done", "model": "scripted", "from": chat["session"]});
    let (status, job) =
        cluster.second.call(cluster.second.api, &token, "POST", "/v1/jobs", job).await;
    assert_eq!(status, 201, "{job}");
    let path = format!("/v1/jobs/{}?wait=50", job["id"].as_str().unwrap());
    assert_eq!(cluster.second.get(&token, &path).await.1["state"], "done");
    assert_eq!(cluster.second.get(&token, "/v1/jobs").await.1["items"][0]["id"], job["id"]);
}

#[tokio::test]
async fn a_token_revoked_at_one_gateway_closes_its_socket_at_the_other() {
    let cluster = Cluster::start().await;
    let (id, token) = cluster.first.create_user(json!({"name": "ann"})).await;
    let mut client = AcpClient::connect(&cluster.second, &token, "one").await;
    client.initialize().await;
    cluster.first.admin_call("POST", &format!("/admin/v1/users/{id}/token"), ().into()).await;
    assert_eq!(client.closed().await, Some(4401));
}

#[tokio::test]
async fn a_users_cap_on_sessions_holds_over_both_gateways() {
    let cluster = Cluster::start().await;
    let (_, token) = cluster.first.create_user(json!({"name": "ann", "sessionCap": 1})).await;
    let mut busy = AcpClient::connect(&cluster.first, &token, "one").await;
    let chat = busy.new_chat(json!({"model": "scripted"})).await;
    busy.start_prompt(&chat, "say working\nwait").await;
    busy.wait_for(|frame| frame["params"]["update"]["content"]["text"] == "working\n").await;

    let mut other = AcpClient::connect(&cluster.second, &token, "two").await;
    let chat = other.new_chat(json!({"model": "echo"})).await;
    let refusal = other.prompt(&chat, "hi").await.unwrap_err();
    assert!(refusal["message"].as_str().unwrap().contains("cap of 1"), "{refusal}");
}

#[tokio::test]
async fn fifty_calls_over_both_gateways_overshoot_a_limit_by_at_most_one() {
    let cluster = Cluster::start().await;
    let (_, token) = cluster
        .first
        .create_user(json!({"name": "ann", "tokenLimit": 1000, "sessionCap": 50}))
        .await;
    let usage = Usage { input: 300, output: 100, ..Usage::default() };
    cluster.first.provider.respond_with(move |_| Some(Reply::new().text("ok").usage(usage)));
    let mut chats = Vec::new();
    for number in 0..50 {
        let server = [&cluster.first, &cluster.second][number % 2];
        let mut client = AcpClient::connect(server, &token, &format!("s{number}")).await;
        let chat = client.new_chat(json!({"model": "gpt"})).await;
        chats.push((client, chat));
    }
    let answers = join_all(chats.iter_mut().map(|(client, chat)| client.prompt(chat, "hi"))).await;

    assert_eq!((cluster.first.copies().len(), cluster.second.copies().len()), (50, 0));
    let refused = answers.iter().filter_map(|answer| answer.as_ref().err());
    assert_eq!(refused.filter(|it| it["data"]["failure"]["kind"] == "limitSpent").count(), 47);
    assert_eq!(cluster.first.provider.served().total(), 1200);
    assert_eq!(cluster.second.get(&token, "/v1/me").await.1["tokensUsed"], 1200);
}

#[tokio::test]
async fn fifty_calls_of_a_group_on_redis() {
    let Cluster { first, second, .. } = &Cluster::start().await;
    crate::company::budgets::fifty_calls_overshoot_a_groups_budget_by_at_most_one(first, second)
        .await;
}

#[tokio::test]
async fn while_redis_is_down_calls_are_refused_and_no_usage_is_lost() {
    let mut cluster = Cluster::start().await;
    let (server, hold) = (&cluster.first, Hold::new());
    let token = server.add_user("ann").await;
    let usage = Usage { input: 70, output: 7, ..Usage::default() };
    server.provider.push(Reply::new().hold(&hold).tool_call("list_dir", json!({})).usage(usage));
    let mut client = AcpClient::connect(server, &token, "one").await;
    let chat = client.new_chat(json!({"model": "gpt"})).await;
    let turn = client.start_prompt(&chat, "look").await;
    hold.reached().await;

    cluster.redis.child.kill().await.unwrap();
    hold.release();
    client.wait_for(|frame| frame["params"]["update"]["sessionUpdate"] == "tool_call").await;
    let (status, problem) = server.get(&token, "/v1/me").await;
    assert_eq!(status, 503, "{problem}");
    client.closed().await;
    assert!(!client.frames.iter().any(|frame| frame["id"] == turn && frame["result"].is_object()));
    assert_eq!(server.provider.calls().len(), 1);

    let _redis = Redis::start(cluster.redis.directory).await;
    let used = async || (server.get(&token, "/v1/me").await.1["tokensUsed"] == 77).then_some(());
    eventually("the call to be charged", used).await;
}

#[tokio::test]
async fn a_backup_of_a_running_server_moves_it_from_sqlite_to_redis() {
    let mut server = Server::start().await;
    let (_, token) = server.create_user(json!({"name": "ann", "tokenLimit": 5000})).await;
    let project = remote_llm_tests::Project::new(&server, &token);
    server.provider.push(Reply::new().text("The word is quince."));
    project.run(&["--model", "gpt", "-p", "a word"]).await.success();
    let before = server.get(&token, "/v1/me").await;
    Output::of(server.command(&["store", "export", "backup"])).await.success();

    let redis = Redis::start(tempfile::tempdir().unwrap()).await;
    server.terminate().await;
    server.set_variable("REDIS_URL", redis.url());
    Output::of(server.command(&["store", "import", "backup"])).await.success();
    server.restart().await;
    assert_eq!(server.get(&token, "/v1/me").await, before);
    server.provider.push(Reply::new().text("quince"));
    project.run(&["--continue", "-p", "which word?"]).await.success();
    assert!(server.provider.requests()[1].mentions("quince"));
}
