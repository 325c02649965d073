use remote_llm_tests::{Output, PROVIDER_KEY, Server, ServerBuilder};
use serde_json::Value;

/// A server on which no agent is installed, whatever this machine has.
pub fn bare() -> ServerBuilder {
    let absent = |builder: ServerBuilder, name| builder.variable(name, "{dir}/absent");
    ["CLAUDE_COMMAND", "CODEX_COMMAND", "GROK_COMMAND"].into_iter().fold(Server::builder(), absent)
}

/// The checks with this name, each as `status: detail; fix`.
pub fn findings(output: &Output, name: &str) -> String {
    let report: Value = serde_json::from_str(&output.stdout).unwrap();
    let checks = report["checks"].as_array().unwrap().iter().filter(|check| check["name"] == name);
    let line = |check: &Value| {
        let text = |key: &str| check[key].as_str().unwrap_or_default().to_owned();
        format!("{}: {}; {}\n", text("status"), text("detail"), text("fix"))
    };
    checks.map(line).collect()
}

#[tokio::test]
async fn a_sound_server_passes_and_a_personal_sign_in_is_explained() {
    let server =
        bare().without("XAI_API_KEY").file("home/.claude/.credentials.json", "{}").start().await;

    let json = Output::of(server.command(&["doctor", "--json"])).await.success();
    let text = Output::of(server.command(&["doctor"])).await.success();

    for name in ["store", "sandbox", "git", "proxy", "provider openai", "agent gpt"] {
        assert!(findings(&json, name).starts_with("ok: "), "{name}: {json:?}");
    }
    assert!(findings(&json, "provider xai").contains("XAI_API_KEY"));
    let claude = findings(&json, "agent claude");
    assert!(claude.contains("npm install") && claude.contains("personal sign-in"), "{claude}");
    assert!(text.stdout.contains("fix: ") && !text.stdout.contains(PROVIDER_KEY), "{text:?}");
    assert!(server.provider.calls().is_empty());
}

#[tokio::test]
async fn each_fault_comes_with_its_fix() {
    let mut server = bare().without("XAI_API_KEY").without("ANTHROPIC_API_KEY").start().await;
    let proxy =
        remote_llm_tests::Proxy::start(remote_llm_tests::ProxyKind::Http, "a", "right").await;
    server.set_variable("OUTBOUND_PROXY", format!("http://a:hunter2@{}", proxy.address()));
    server.set_variable("XAI_API_KEY_COMMAND", "exit 3");
    server.set_variable("CLAUDE_COMMAND", "/bin/true");
    server.set_variable("CODEX_COMMAND", "/bin/false");

    let output = Output::of(server.command(&["doctor", "--json"])).await.exits(1);

    for (name, fix) in [
        ("proxy", "proxy"),
        ("provider xai", "XAI_API_KEY_COMMAND"),
        ("agent claude", "ANTHROPIC_API_KEY"),
        ("agent codex", "install it again"),
    ] {
        let found = findings(&output, name);
        assert!(found.starts_with("fault: ") && found.contains(fix), "{name}: {found}");
    }
    assert!(!output.stdout.contains("hunter2"));

    server.set_variable("PATH", server.directory().display().to_string());
    let output = Output::of(server.command(&["doctor", "--json"])).await.exits(1);
    assert!(findings(&output, "sandbox").contains("install bubblewrap"), "{output:?}");
}
