//! Who can start the server, and who is turned away.

use std::fs;
use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use remote_llm_tests::{Output, PROVIDER_KEY, Project, Reply, Server, binary, in_own_namespaces};
use serde_json::json;
use tokio::process::Command;

use super::host::Host;

#[tokio::test]
async fn without_a_login_the_tools_are_listed_and_each_says_what_is_missing() {
    let project = Project::offline();
    let mut host = Host::over_stdio(&project);
    assert!(host.tools().await.iter().any(|tool| tool["name"] == "agents_spawn"));
    let said = host.refusal("agents_spawn", json!({"prompt": "Go"})).await;
    assert!(said.contains("remote-llm login URL") && said.contains("env_vars"), "{said}");
}

#[tokio::test]
async fn a_web_page_is_refused_even_with_a_token() {
    let server = Server::start().await;
    let (token, api) = (server.add_user("ann").await, server.url_of(server.api));
    for (origin, status) in [(None, 200), (Some(&*api), 403), (Some("null"), 403)] {
        let request = server.http().post(format!("{api}/mcp")).bearer_auth(&token);
        let request = request.header("accept", "application/json, text/event-stream");
        let request = origin.into_iter().fold(request, |it, origin| it.header("origin", origin));
        let ping = json!({"jsonrpc": "2.0", "id": 1, "method": "ping"});
        assert_eq!(request.json(&ping).send().await.unwrap().status(), status, "{origin:?}");
    }
}

#[tokio::test]
#[ignore = "needs the agents that scripts/install-agents downloads"]
async fn codex_starts_the_server_with_the_settings_in_the_docs() {
    const AGENTS: &str = "/tmp/agents";
    static INSTALLED: LazyLock<PathBuf> = LazyLock::new(|| {
        let script = concat!(env!("CARGO_MANIFEST_DIR"), "/../scripts/install-agents");
        let output = std::process::Command::new(script).output().unwrap();
        Path::new(str::from_utf8(&output.stdout).unwrap().trim()).with_file_name("")
    });
    // Inside there is no network, and so nothing is installed there.
    let agents = if Path::new(AGENTS).exists() { Path::new(AGENTS) } else { &INSTALLED };
    if !in_own_namespaces(&["--ro-bind", agents.to_str().unwrap(), AGENTS]).await {
        return;
    }
    let server = Server::builder().scripted_agent().start().await;
    let project = Project::new(&server, &server.add_user("ann").await);
    let documented = include_str!("../../../docs/mcp.md").split("```").nth(1).unwrap();
    let settings = format!(
        "model_provider = 'mock'\n\
         model_providers.mock = {{ name = 'mock', base_url = '{}/v1', env_key = 'MOCK_KEY' }}\n{}",
        server.provider.url(),
        documented.strip_prefix("toml").unwrap()
    );
    fs::create_dir(project.home().join(".codex")).unwrap();
    fs::write(project.home().join(".codex/config.toml"), settings).unwrap();
    server.provider.respond_with(|request| {
        let list = "text(await tools.mcp__remote_llm__agents_list({}))";
        Some(match request.tool_results()[..] {
            [] => Reply::new().tool_call("exec", list.into()),
            ref results => Reply::new().text(results.join("\n")),
        })
    });

    let packages = format!("{AGENTS}/lib/node_modules/@agentclientprotocol/codex-acp/node_modules");
    let client = binary("remote-llm").with_file_name("");
    let mut codex = Command::new(format!("{packages}/.bin/codex"));
    codex.args(["exec", "List the models."]).current_dir(project.root());
    codex.env_clear().envs(project.variables()).env("MOCK_KEY", PROVIDER_KEY);
    codex.env("PATH", format!("{}:{AGENTS}/bin:/usr/bin:/bin", client.display()));
    let output = Output::of(codex).await.success();
    assert!(output.stdout.contains("scripted"), "{output:?}");
}
