//! The way to the gateway: proxies, certificates, and what the user reads when it fails.

use remote_llm_tests::{Output, Project, Proxy, ProxyKind, Relay, Server};
use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader};
use tokio::net::TcpListener;

use super::start;
use remote_llm_tests::terminal::Terminal;

/// One error and one hint, with these words in them.
#[track_caller]
fn assert_explained(output: &Output, error: &str, hint: &str) {
    let lines: Vec<_> = output.stderr.lines().collect();
    let says = |line: &str, label, words| line.starts_with(label) && line.contains(words);
    let explained = matches!(lines[..], [first, second]
        if says(first, "error: ", error) && says(second, "hint: ", hint));
    assert!(explained && output.stdout.is_empty(), "{output:?}");
}

/// Gives every request this response.
async fn impostor(response: &'static str) -> String {
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let url = format!("http://{}", listener.local_addr().unwrap());
    tokio::spawn(async move {
        while let Ok((stream, _)) = listener.accept().await {
            let mut lines = BufReader::new(stream).lines();
            while lines.next_line().await.is_ok_and(|line| line.is_some_and(|it| !it.is_empty())) {}
            let _ = lines.get_mut().write_all(response.as_bytes()).await;
        }
    });
    url
}

#[tokio::test]
async fn each_fault_gets_one_message_with_the_next_step() {
    let mut server = Server::builder().without("OPENAI_API_KEY").start().await;
    let project = Project::new(&server, &server.add_user("ann").await);
    let fails = async |flags: &[&str]| project.run(&[flags, &["-p", "hi"]].concat()).await.exits(1);

    assert_explained(&fails(&["--token", "wrong"]).await, "does not accept your token", "login");
    assert_explained(&fails(&["--model", "gpt"]).await, "", "OPENAI_API_KEY");
    let newer =
        impostor("HTTP/1.1 400 No\r\nremote-llm-protocol: 2\r\ncontent-length: 0\r\n\r\n").await;
    assert_explained(&fails(&["--gateway", &newer]).await, "speaks protocol 2", "upgrade");
    let other = impostor("HTTP/1.1 404 No\r\ncontent-length: 0\r\n\r\n").await;
    assert_explained(
        &fails(&["--gateway", &other]).await,
        "not as a remote-llm gateway",
        "address",
    );

    server.kill().await;
    assert_explained(&fails(&[]).await, "cannot reach", "remote-llm-server runs");
    assert_explained(&project.run(&["exec", "true"]).await.exits(125), "cannot reach", "");
    assert_explained(&Project::offline().run(&["status"]).await.exits(1), "not logged in", "login");
}

#[tokio::test]
async fn a_certificate_is_trusted_only_by_its_own_authority() {
    let (server, other) =
        tokio::join!(Server::builder().tls().start(), Server::builder().tls().start());
    let project = Project::new(&server, &server.add_user("ann").await);
    project.run(&["exec", "true"]).await.success();
    let wrong = other.certificate().unwrap();
    let output = project.run(&["--ca-cert", wrong.to_str().unwrap(), "models"]).await.exits(1);
    assert_explained(&output, "is not trusted", "--ca-cert");
    project.write("not.pem", "text");
    let output = project.run(&["--ca-cert", "not.pem", "models"]).await.exits(1);
    assert_explained(&output, "holds no PEM certificate", "BEGIN CERTIFICATE");
}

#[tokio::test]
async fn uploads_and_the_socket_take_the_same_route() {
    let server = Server::builder().tls().start().await;
    for (kind, user) in [(ProxyKind::Http, "ann"), (ProxyKind::Socks5, "bob")] {
        let proxy = Proxy::start(kind, "me", "hunter2").await;
        let relay = Relay::start(server.gateway).await;
        let mut project = Project::new(&server, &server.add_user(user).await);
        project.through(&relay);
        project.set_variable("HTTPS_PROXY", proxy.url());
        project.write("a.txt", "proxied");
        assert_eq!(project.run(&["exec", "cat", "a.txt"]).await.success().stdout, "proxied");
        let proxied = proxy.targets().len();
        assert!(proxied >= 2, "the socket and an upload");
        assert_eq!(relay.traffic().connections as usize, proxied, "nothing went round the proxy");

        project.set_variable("NO_PROXY", "127.0.0.1");
        project.write("a.txt", "direct");
        let output = project.run(&["--session", "cold", "exec", "cat", "a.txt"]).await.success();
        assert_eq!((&*output.stdout, proxy.targets().len()), ("direct", proxied));

        project.remove_variable("NO_PROXY");
        project.set_variable("HTTPS_PROXY", proxy.url().replace("hunter2", "hunter3"));
        let refused = project.run(&["models"]).await.exits(1);
        assert_explained(&refused, "cannot reach", "HTTPS_PROXY");
        assert!(!refused.stderr.contains("hunter"));
    }
}

#[tokio::test]
async fn a_token_in_clear_text_never_passes_a_proxy() {
    let (_server, mut project) = start().await;
    let proxy = Proxy::start(ProxyKind::Http, "me", "hunter2").await;
    project.set_variable("ALL_PROXY", proxy.url());
    project.run(&["exec", "true"]).await.success();
    assert_eq!(proxy.targets(), [""; 0]);
}

#[tokio::test]
async fn a_script_gives_up_on_a_link_that_stays_down() {
    let (server, mut project) = start().await;
    let relay = Relay::start(server.gateway).await;
    project.through(&relay);
    let running = project.spawn(&["--reconnect-for", "1", "-m", "scripted", "-p", "count 1\nwait"]);
    running.wait_for("chunk 1").await;
    relay.set_down(true);
    relay.cut();
    let output = running.finish().await.exits(1);
    assert!(output.stderr.contains("reconnecting\nerror: cannot reach"), "{output:?}");
}

#[tokio::test]
async fn an_open_chat_outlives_a_restart_and_ends_with_its_token() {
    let mut server = Server::builder().scripted_agent().start().await;
    let (id, token) = server.create_user(serde_json::json!({"name": "ann"})).await;
    let project = Project::new(&server, &token);
    let mut terminal = Terminal::chat(&project, &[]).await;
    terminal.enter("/model scripted");
    terminal.shows("scripted · auto").await;
    server.kill().await;
    terminal.shows("Reconnecting").await;
    terminal.enter("count 1");
    server.restart().await;
    terminal.ends_turn_with("chunk 1").await;

    server.admin_call("POST", &format!("/admin/v1/users/{id}/token"), serde_json::json!({})).await;
    assert_eq!(terminal.exit_status().await, 1);
    terminal.shows("does not accept your token").await;
}

#[tokio::test]
async fn plain_http_to_a_gateway_with_tls_is_explained() {
    let server = Server::builder().tls().start().await;
    let login = ["login", &server.gateway.to_string(), "--token", "any"];
    assert_explained(&Project::offline().run(&login).await.exits(1), "plain HTTP", "https://");
}
