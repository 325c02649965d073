use std::process::Stdio;

use remote_llm_tests::{Proxy, ProxyKind, Server, within};
use serde_json::json;
use tokio::io::{AsyncBufReadExt, BufReader};
use tokio::process::Command;

use super::{FIXTURE, SECRET, Setting};

#[tokio::test]
async fn an_http_server_gets_its_headers_by_the_outbound_proxy_of_the_moment() {
    let mut fixture = Command::new("/usr/bin/python3")
        .args(["-c", FIXTURE, "http", "search"])
        .env_clear()
        .envs([("LABEL", "web"), ("TOKEN", SECRET)])
        .stdout(Stdio::piped())
        .kill_on_drop(true)
        .spawn()
        .unwrap();
    let mut lines = BufReader::new(fixture.stdout.take().unwrap()).lines();
    let port = within("the port", lines.next_line()).await.unwrap().unwrap();
    let address = format!("127.0.0.1:{port}");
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
