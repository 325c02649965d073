use std::process::Stdio;

use remote_llm_tests::{Proxy, ProxyKind, Server, within};
use serde_json::json;
use tokio::io::{AsyncBufReadExt, BufReader};
use tokio::process::{Child, Command};

use super::{FIXTURE, SECRET, Setting};

/// With the tool `search`, and its address.
pub async fn http_fixture(variables: &[(&str, &str)]) -> (Child, String) {
    let mut fixture = Command::new("/usr/bin/python3")
        .args(["-c", FIXTURE, "http", "search"])
        .env_clear()
        .envs(variables.iter().copied())
        .stdout(Stdio::piped())
        .kill_on_drop(true)
        .spawn()
        .unwrap();
    let mut lines = BufReader::new(fixture.stdout.take().unwrap()).lines();
    let port = within("the port", lines.next_line()).await.unwrap().unwrap();
    (fixture, format!("127.0.0.1:{port}"))
}

#[tokio::test]
async fn servers_of_the_newest_protocol_work_and_their_instructions_reach_the_agent() {
    let (_fixture, address) =
        http_fixture(&[("LABEL", "web"), ("TOKEN", SECRET), ("MODERN", "1")]).await;
    let headers = json!({"Authorization": "Bearer ${DOCS_TOKEN}"});
    let servers = json!({
        "web": {"url": format!("http://{address}/mcp"), "headers": headers},
        "near": {
            "command": "/usr/bin/python3",
            "args": ["-c", FIXTURE, "stdio", "find"],
            "env": {"LABEL": "near", "MODERN": "1"},
        },
    });
    let setting = Setting::new(Server::builder(), servers).await;

    let (results, _) =
        setting.call(&[], &[("web--search", json!({})), ("near--find", json!({}))]).await;

    assert_eq!(results, ["web ran search", "near ran find"]);
    let told = &setting.server.provider.requests()[0].system;
    assert!(told.contains("Ask web first.") && told.contains("Ask near first."), "{told}");
}

#[tokio::test]
async fn an_http_server_gets_its_headers_by_the_outbound_proxy_of_the_moment() {
    let (_fixture, address) = http_fixture(&[("LABEL", "web"), ("TOKEN", SECRET)]).await;
    let url = format!("http://{address}/mcp");
    let servers = json!({
        "web": {"type": "http", "url": url, "headers": {"Authorization": "Bearer ${DOCS_TOKEN}"}},
        "keyless": {"url": url},
    });
    let setting = Setting::new(Server::builder(), servers).await;
    let calls = [("web--search", json!({}))];

    let (results, output) = setting.call(&[], &calls).await;
    assert_eq!(results, ["web ran search"]);
    assert!(output.stderr.contains("\"keyless\" did not start"), "{}", output.stderr);

    let proxy = Proxy::start(ProxyKind::Socks5, "user", "password").await;
    setting.server.admin_call("PUT", "/admin/v1/proxy", json!({"url": proxy.url()})).await;
    let (results, _) = setting.call(&["--continue"], &calls).await;
    assert_eq!(results, ["web ran search"]);
    assert!(proxy.targets().contains(&address), "{:?}", proxy.targets());
}
