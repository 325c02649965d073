//! The protocol's own reference server from npm, with agents that we did not write.

use remote_llm_tests::{Item, Reply, Server};
use serde_json::json;

use super::{SECRET, Setting};

async fn reference_server() -> Setting {
    let script = concat!(env!("CARGO_MANIFEST_DIR"), "/../scripts/install-agents");
    let installed = std::process::Command::new(script).output().unwrap();
    assert!(installed.status.success(), "{}", String::from_utf8_lossy(&installed.stderr));
    let programs = String::from_utf8(installed.stdout).unwrap();
    let builder = Server::builder().variable("PATH", format!("{}:/usr/bin:/bin", programs.trim()));
    let entry = json!({"command": "mcp-server-everything", "env": {"API_KEY": "${DOCS_TOKEN}"}});
    Setting::new(builder, json!({ "demo": entry })).await
}

#[tokio::test]
#[ignore = "installs Node, the agents and an MCP server"]
async fn gpt_calls_a_real_server() {
    let setting = reference_server().await;
    let calls = [
        ("demo--get-sum", json!({"a": 40, "b": 2})),
        ("demo--get-env", json!({})),
        ("demo--get-tiny-image", json!({})),
    ];

    let (results, _) = setting.call(&[], &calls).await;

    assert!(results[0].contains("42"), "{results:?}");
    assert!(results[1].contains("\"API_KEY\": \"[secret]\"") && !results[1].contains(SECRET));
    assert!(setting.server.provider.requests()[1].mentions("data:image/png;base64,"));
}

#[tokio::test]
#[ignore = "installs Node, the agents and an MCP server"]
async fn outside_agents_call_a_real_server() {
    let setting = reference_server().await;
    // Each of them shows its model an MCP tool only once the model has searched for it.
    setting.server.provider.respond_with(|request| {
        let offers = |tool: &str| request.tools.contains(&tool.into());
        let (sum, call) =
            (json!({"a": 40, "b": 2}), |name, input| Reply::new().tool_call(name, input));
        let results = request.items.iter().filter_map(|item| match item {
            Item::ToolResult { output, .. } => Some(output.as_str()),
            _ => None,
        });
        Some(match results.collect::<Vec<_>>()[..] {
            [] if offers("ToolSearch") => {
                call("ToolSearch", json!({"query": "select:mcp__team__demo--get-sum"}))
            }
            [_] if offers("ToolSearch") => call("mcp__team__demo--get-sum", sum),
            [] if offers("search_tool") => call("search_tool", json!({"query": "sum"})),
            [_] if offers("search_tool") => {
                call("use_tool", json!({"tool_name": "team__demo--get-sum", "tool_input": sum}))
            }
            [] if offers("exec") => {
                call("exec", json!(format!("text(await tools.mcp__team__demo__get_sum({sum}))")))
            }
            ref results => Reply::new().text(results.join("\n")),
        })
    });

    for agent in ["claude", "codex", "grok"] {
        let output = setting.project.run(&["--model", agent, "-p", "Add"]).await.success();
        assert!(output.stdout.contains("40 and 2 is 42"), "{agent}: {}", output.stdout);
    }
}
