//! `doctor --live`, always beside a running server.

use remote_llm_protocol::Usage;
use remote_llm_store::{CheckStatus, LiveCheckState, Store, StoreLocation};
use remote_llm_tests::{Hold, Item, Output, PROVIDER_KEY, Reply, Request, Server, eventually};
use serde_json::json;

use super::doctor::{bare, findings};

/// A model that does the doctor's task with whichever agent asks.
pub fn able_model(request: &Request) -> Reply {
    let read = "cat word.txt";
    let script = format!("text(await tools.exec_command({{cmd: {read:?}}}))");
    let calls = [
        ("run_command", json!({ "command": read })),
        ("Bash", json!({ "command": read })),
        ("run_terminal_command", json!({ "command": read, "description": "Read" })),
        ("exec", script.into()),
    ];
    let result = request.items.iter().find_map(|item| match item {
        Item::ToolResult { output, .. } => Some(output),
        _ => None,
    });
    match (result, calls.into_iter().find(|(name, _)| request.tools.iter().any(|it| it == name))) {
        (Some(output), _) => Reply::new().text(output),
        (None, Some((name, arguments))) => Reply::new().tool_call(name, arguments),
        (None, None) => Reply::new().text("OK"),
    }
}

async fn doctor(server: &Server) -> Output {
    Output::of(server.command(&["doctor", "--live", "--json"])).await
}

fn metered(output: &Output, name: &str) -> u64 {
    let found = findings(output, name);
    assert!(found.starts_with("ok: "), "{name}: {output:?}");
    let (before, _) = found.split_once(" tokens metered").unwrap();
    before.rsplit(' ').next().unwrap().parse().unwrap()
}

#[tokio::test]
async fn gpt_runs_a_tool_and_its_tokens_are_shown_and_the_servers_data_stays_as_it_was() {
    let server = bare().start().await;
    server.provider.respond_with(|request| Some(able_model(request)));

    let output = doctor(&server).await.success();

    let tokens = metered(&output, "live gpt") + metered(&output, "live gpt context");
    assert_eq!(tokens, server.provider.served().total());
    assert_eq!(findings(&output, "live claude"), "");
    let store = open_store(&server).await;
    assert!(store.users().await.unwrap().is_empty());
    assert!(store.ledger(None, None, 1).await.unwrap().items.is_empty());
    assert!(server.copies().is_empty());
}

#[tokio::test]
async fn the_providers_own_error_comes_with_a_fix() {
    let server = bare().start().await;
    for (status, message, fix) in [
        (401, "Missing scopes: api.responses.write", "OPENAI_API_KEY"),
        (404, "The model gpt-5.5 does not exist", "GPT_MODEL"),
        (429, "You exceeded your current quota", "add credit"),
        (503, "Upstream is down", "try again later"),
    ] {
        let error = Reply::error(status, &format!("{message} {PROVIDER_KEY}"));
        server.provider.respond_with(move |_| Some(error.clone().header("retry-after", "0")));

        let output = doctor(&server).await.exits(1);

        let found = findings(&output, "live gpt");
        assert!(found.starts_with("fault: "), "{found}");
        assert!(found.contains(message) && found.contains(fix), "{found}");
        assert!(!output.stdout.contains(PROVIDER_KEY) && !output.stderr.contains(PROVIDER_KEY));
    }
}

#[tokio::test]
async fn a_model_that_calls_no_tool_is_a_fault() {
    let server = bare().start().await;
    server.provider.push(Reply::new().text("The word is pear."));
    let found = findings(&doctor(&server).await.exits(1), "live gpt");
    assert!(found.contains("ran no tool") && found.contains("--tool-call-parser"), "{found}");
}

#[tokio::test]
async fn a_server_that_cuts_requests_at_4096_tokens_is_found_unless_gpt_stays_below_that() {
    let mut server = bare().start().await;
    server.provider.respond_with(|request| {
        let usage = Usage { input: request.tokens().min(4096), output: 1, ..Usage::default() };
        Some(able_model(request).usage(usage))
    });

    let found = findings(&doctor(&server).await.exits(1), "live gpt context");
    assert!(found.contains("silently") && found.contains("OLLAMA_CONTEXT_LENGTH"), "{found}");

    server.set_variable("GPT_CONTEXT_WINDOW", 4096);
    doctor(&server).await.success();
}

async fn open_store(server: &Server) -> Store {
    Store::open(&StoreLocation::File(server.directory().join("data/store.db"))).await.unwrap()
}

#[tokio::test]
async fn a_gateway_runs_the_check_on_request_and_does_not_repeat_one_that_a_crash_cut() {
    let mut server = bare().start().await;
    let store = open_store(&server).await;
    let node = store.nodes().await.unwrap().remove(0).node;
    let done = async || {
        let check = async || store.live_check(&node).await.unwrap();
        let done = async || check().await.filter(|check| check.state == LiveCheckState::Done);
        eventually("the check to end", done).await.checks
    };
    let hold = Hold::new();
    server.provider.push(Reply::new().hold(&hold));

    store.request_live_check(&node).await.unwrap();
    hold.reached().await;
    store.request_live_check(&node).await.unwrap();
    server.restart().await;
    assert_eq!(done().await[0].detail, "the check was interrupted");
    assert_eq!(server.provider.calls().len(), 1);

    server.provider.respond_with(|request| Some(able_model(request)));
    store.request_live_check(&node).await.unwrap();
    let first = done().await.remove(0);
    assert_eq!((first.name.as_str(), first.status), ("live gpt", CheckStatus::Ok));
    assert!(store.request_live_check("absent").await.is_err());
}

#[tokio::test]
#[ignore = "needs the agents that scripts/install-agents downloads"]
async fn each_real_agent_runs_a_tool_and_what_the_broker_removed_is_named() {
    let server = Server::builder().real_agents().start().await;
    server.provider.respond_with(|request| Some(able_model(request)));

    let output = doctor(&server).await.success();

    let names = ["gpt", "gpt context", "claude", "codex", "grok"];
    let tokens: u64 = names.iter().map(|name| metered(&output, &format!("live {name}"))).sum();
    assert!(tokens >= server.provider.served().total());
    let claude = findings(&output, "live claude");
    assert!(claude.contains("the broker removed") && claude.contains("x-stainless-"), "{claude}");
}

#[tokio::test]
#[ignore = "needs the agents that scripts/install-agents downloads"]
async fn the_providers_error_is_shown_whatever_each_real_agent_makes_of_it() {
    let server = Server::builder().real_agents().start().await;
    server.provider.respond_with(|_| Some(Reply::error(400, "Your credit balance is too low")));

    let output = doctor(&server).await.exits(1);

    for name in ["gpt", "claude", "codex", "grok"] {
        let found = findings(&output, &format!("live {name}"));
        assert!(found.starts_with("fault: the provider answered 400: Your credit"), "{found}");
        assert!(found.contains("add credit"), "{found}");
    }
}
