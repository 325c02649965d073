//! An ACP client that this project did not write. Its side of the scenario is
//! `tests/node/stock-client.js`.

use remote_llm_tests::{Hold, Output, Reply, Request, Server, node_script};
use serde_json::json;

#[tokio::test]
async fn the_official_sdk_works_over_wss_and_every_frame_fits_its_schema() {
    let server = Server::builder().tls().start().await;
    server.provider.respond_with(|request| Some(model(request)));
    let mut node = node_script("stock-client.js");
    node.env("GATEWAY_URL", format!("wss://{}", server.gateway))
        .env("GATEWAY_TOKEN", server.add_user("ann").await)
        .env("NODE_EXTRA_CA_CERTS", server.certificate().unwrap());

    let checked = Output::of(node).await.success().stdout;

    for kind in [
        "_remote-llm/event",
        "session/request_permission",
        "session/update agent_message_chunk",
        "session/update agent_thought_chunk",
        "session/update plan",
        "session/update tool_call",
        "session/update tool_call_update",
        "session/update user_message_chunk",
    ] {
        assert!(checked.lines().any(|line| line == kind), "no {kind} among:\n{checked}");
    }
}

fn model(request: &Request) -> Reply {
    let run = |command| Reply::new().tool_call("run_command", json!({"command": command}));
    match (request.prompt(), &request.tool_results()[..]) {
        ("work", []) => Reply::new()
            .reasoning("A file first.")
            .tool_call("update_plan", json!({"steps": [{"step": "Edit", "status": "pending"}]}))
            .tool_call("write_file", json!({"path": "a.txt", "content": "first\n"})),
        ("work", [_, _]) => {
            let edit = json!({"path": "a.txt", "old_text": "first", "new_text": "second"});
            Reply::new().tool_call("edit_file", edit)
        }
        ("work", [_, _, _]) => run("cat a.txt"),
        ("ask", []) => run("echo consented"),
        (_, [.., output]) => Reply::new().text("the command printed: ").text(*output),
        (prompt, []) if prompt.ends_with("hang") => Reply::new().text("hanging").hold(&Hold::new()),
        _ if request.mentions("consented") => Reply::new().text("I remember"),
        _ => Reply::new().text("I forgot"),
    }
}
