use remote_llm_protocol::Usage;
use remote_llm_tests::{
    Hold, PROVIDER_KEY, Project, Reply, Server, World, binary, eventually, processes_with,
};
use serde_json::json;

async fn with_limit(tokens: u64) -> World {
    let world = World::start().await;
    world.change_user(json!({"tokenLimit": tokens})).await;
    world
}

async fn used(world: &World) -> u64 {
    world.server.tokens_used(&world.token).await
}

fn costing(tokens: u64) -> Reply {
    Reply::new().usage(Usage { input: tokens - 1, output: 1, ..Usage::default() })
}

#[tokio::test]
async fn a_spent_limit_ends_the_turn_and_its_edits_still_come_back() {
    let world = with_limit(1000).await;
    let World { server, project, .. } = &world;
    server.provider.push(costing(850).text("first"));
    let warned = project.run(&["-p", "one"]).await.success();
    assert!(warned.stderr.contains("85% of your token limit"), "{warned:?}");

    let edit = json!({"path": "made.txt", "content": "kept\n"});
    server.provider.push(costing(400).tool_call("write_file", edit));
    let stopped = project.run(&["--continue", "-p", "two"]).await.exits(4);
    assert!(stopped.stderr.contains("your token limit is spent; it resets on 2"), "{stopped:?}");
    assert_eq!(project.read("made.txt"), "kept\n");
    assert_eq!((used(&world).await, server.provider.calls().len()), (1250, 2));
    project.run(&["exec", "--", "true"]).await.success();

    world.change_user(json!({"tokenLimit": 5000})).await;
    server.provider.push(costing(10).text("again"));
    assert!(project.run(&["--continue", "-p", "three"]).await.success().stdout.contains("again"));
}

/// The agent neither answers its prompt nor heeds a cancel, so only the gateway can end the turn.
#[tokio::test]
async fn a_spent_limit_ends_the_turn_of_an_agent_that_would_retry_for_ever() {
    let profile = format!(
        r#"[agents.stubborn]
        command = {:?}
        provider = "openai"
        variables = {{ URL = "${{base_url}}", KEY = "${{key}}" }}"#,
        binary("scripted-agent")
    );
    let builder = Server::builder().file("agents.toml", &profile);
    let server = builder.variable("AGENTS_CONFIG", "{dir}/agents.toml").start().await;
    let (_, token) = server.create_user(json!({"name": "ann", "tokenLimit": 1000})).await;
    let project = Project::new(&server, &token);
    server.provider.respond_with(|_| Some(costing(1000).text("all of it")));
    let marker = format!("retrying-{}", server.pid());
    let request = json!({"model": "gpt-5.5", "input": marker});
    let call = format!(r#"curl -s -H "Authorization: Bearer $KEY" -d '{request}' $URL/responses"#);
    let steps = format!("write made.txt kept\nrun while :; do {call}; done");

    let stopped = project.run(&["--model", "stubborn", "-p", &steps]).await.exits(4);

    assert!(stopped.stderr.contains("your token limit is spent"), "{stopped:?}");
    assert_eq!(project.read("made.txt"), "kept\n");
    assert_eq!(server.provider.calls().len(), 1);
    assert!(processes_with(&marker).is_empty());
}

#[tokio::test]
async fn sessions_in_parallel_overshoot_by_less_than_one_call() {
    let world = with_limit(1000).await;
    world.server.provider.respond_with(|_| Some(costing(400).text("done")));
    let names = ["a", "b", "c", "d", "e", "f"];
    let clients = names.map(|name| world.project.spawn(&["--session", name, "-p", "hi"]));
    let mut codes = Vec::new();
    for client in clients {
        codes.push(client.finish().await.code);
    }
    codes.sort_unstable();
    assert_eq!((codes, used(&world).await), (vec![0, 0, 0, 4, 4, 4], 1200));
}

#[tokio::test]
async fn a_cancel_and_a_killed_server_are_charged_and_leave_nothing_reserved() {
    let mut world = with_limit(100_000).await;
    let mut charged = 0;
    for kill in [false, true] {
        world.server.provider.push(Reply::new().text("begun\n\n").hold(&Hold::new()));
        let client = world.project.spawn(&["-p", "hi"]);
        client.wait_for("begun").await;
        match kill {
            true => world.server.restart().await,
            false => client.signal("INT"),
        }
        assert_ne!(client.finish().await.code, 0);
        charged =
            eventually("a charge", async || Some(used(&world).await).filter(|it| *it > charged))
                .await;
    }
    // Either call's reservation would cover the whole limit.
    world.server.provider.push(costing(10).text("done"));
    world.project.run(&["-p", "hi"]).await.success();
    assert_eq!(used(&world).await, charged + 10);
}

#[tokio::test]
async fn a_pin_reaches_a_turn_that_is_already_running() {
    let world = with_limit(1000).await;
    let (provider, hold) = (&world.server.provider, Hold::new());
    provider.push(costing(10).hold(&hold).tool_call("list_dir", json!({})));
    provider.push(costing(10).text("done"));
    let client = world.project.spawn(&["--model", "gpt/gpt-large", "-p", "hi"]);
    hold.reached().await;
    world.change_user(json!({"pinnedModel": "gpt/gpt-small"})).await;
    hold.release();
    client.finish().await.success();
    let models: Vec<_> = provider.requests().into_iter().map(|request| request.model).collect();
    assert_eq!(models, ["gpt-large", "gpt-small"]);
}

#[tokio::test]
async fn a_helpers_token_that_expires_mid_chat_is_renewed_and_never_logged() {
    let builder = Server::builder().without("OPENAI_API_KEY").file("token", PROVIDER_KEY);
    let builder = builder.variable("RUST_LOG", "debug");
    let server = builder.variable("OPENAI_API_KEY_COMMAND", "cat {dir}/token").start().await;
    let project = Project::new(&server, &server.add_user("ann").await);
    server.provider.respond_with(|_| Some(Reply::new().text("answer")));
    project.run(&["--model", "gpt", "-p", "one"]).await.success();
    std::fs::write(server.directory().join("token"), "renewed-token-0c4d").unwrap();
    server.provider.set_key("renewed-token-0c4d");
    project.run(&["--continue", "-p", "two"]).await.success();
    let statuses: Vec<_> = server.provider.calls().iter().map(|call| call.status).collect();
    assert_eq!(statuses, [200, 401, 200]);
    assert!(![PROVIDER_KEY, "renewed-token"].iter().any(|key| server.log().contains(key)));
}
