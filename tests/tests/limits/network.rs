use remote_llm_tests::{AcpClient, Project, Server};
use serde_json::json;

use super::registry::{Registry, set_network};

/// The server takes `localhost` for an unlisted name with an address that may be reached. It is the
/// mock's, which answers this path with 404.
async fn start() -> (Server, String, String) {
    let server = Server::builder().variable("GATEWAY_ECHO", 1).start().await;
    let site = server.provider.address();
    set_network(&server, "ask", &[site.to_string()]).await;
    let token = server.add_user("ann").await;
    (server, token, status_of(&format!("localhost:{}", site.port())))
}

fn status_of(host: &str) -> String {
    format!("curl --silent --noproxy '' -o /dev/null -w 'status=%{{http_code}}' http://{host}/none")
}

#[tokio::test]
async fn unattended_means_no_unless_the_host_is_given() {
    let (server, token, fetch) = start().await;
    let project = Project::new(&server, &token);
    let refused = project.run(&["exec", "--", "sh", "-c", &fetch]).await;
    assert_eq!(refused.stdout, "status=403");
    assert!(refused.stderr.contains("--allow-host localhost"), "{refused:?}");
    let allowed =
        project.run(&["--allow-host", "localhost", "exec", "--", "sh", "-c", &fetch]).await;
    assert_eq!(allowed.stdout, "status=404");
}

#[tokio::test]
async fn the_user_is_asked_once_for_a_project() {
    let (mut server, token, fetch) = start().await;
    for asked in [true, false] {
        let mut client = AcpClient::connect(&server, &token, "session").await;
        let hello = json!({"remote-llm": {"project": "one", "label": "one"}});
        client.request("initialize", json!({"protocolVersion": 1, "_meta": hello})).await.unwrap();
        let chat = client.new_chat(json!({})).await;
        let prompt = client.start_prompt(&chat, &format!("!{fetch} & {fetch}; wait")).await;
        if asked {
            let question = client.permission_request().await;
            assert!(question.to_string().contains("localhost"), "{question}");
            client.choose(&question, "allow_always").await;
        }
        client.response(prompt).await.unwrap();
        assert!(json!(client.frames).to_string().contains("status=404status=404"));
        server.restart().await;
    }
}

#[tokio::test]
async fn a_remembered_answer_is_listed_and_can_be_withdrawn() {
    let (server, token, fetch) = start().await;
    let project = Project::new(&server, &token);
    let status = async || project.run(&["exec", "--", "sh", "-c", &fetch]).await.stdout;
    assert_eq!(status().await, "status=403");
    let session = server.get(&token, "/v1/sessions").await.1["items"][0]["id"].take();
    let mut client = AcpClient::connect(&server, &token, session.as_str().unwrap()).await;
    let chat = client.new_chat(json!({})).await;
    let prompt = client.start_prompt(&chat, &format!("!{fetch}")).await;
    let question = client.permission_request().await;
    client.choose(&question, "allow_always").await;
    client.response(prompt).await.unwrap();
    assert_eq!(status().await, "status=404");
    let listed = project.run(&["hosts"]).await.success().stdout;
    assert!(listed.contains("localhost") && listed.contains("allowed"), "{listed}");

    project.run(&["hosts", "forget", "LocalHost."]).await.success();

    assert_eq!(status().await, "status=403");
    assert_eq!(project.run(&["hosts", "--json"]).await.success().stdout.trim(), "[]");
    for (host, fault) in [("localhost", "no answer for localhost"), ("../a", "is not a host")] {
        let output = project.run(&["hosts", "forget", host]).await.exits(1);
        assert!(output.stderr.contains(fault), "{output:?}");
    }
}

#[tokio::test]
async fn open_does_not_lead_to_the_servers_own_ports() {
    let (server, token, _) = start().await;
    set_network(&server, "open", &[]).await;
    let project = Project::new(&server, &token);
    for own in [server.admin.to_string(), format!("localhost:{}", server.gateway.port())] {
        let output = project.run(&["exec", "--", "sh", "-c", &status_of(&own)]).await;
        assert_eq!(output.stdout, "status=403", "{output:?}");
    }
}

#[tokio::test]
async fn a_process_left_running_still_reaches_listed_hosts_between_turns() {
    let ((server, token, _), registry) = (start().await, Registry::start().await);
    set_network(&server, "off", &[registry.address.to_string()]).await;
    let project = Project::new(&server, &token);
    let fetch = status_of(&registry.address.to_string());
    let script = format!("(until [ -e go ]; do sleep 0.05; done; {fetch}) >/dev/null 2>&1 &");
    project.run(&["exec", "--", "sh", "-c", &script]).await.success();
    std::fs::write(server.copies()[0].join("go"), "").unwrap();
    remote_llm_tests::eventually("its request", async || registry.take_requests().pop()).await;
}
