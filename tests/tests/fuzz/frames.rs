use remote_llm_protocol::Failure;
use remote_llm_protocol::extension::{Base64, META_KEY};
use remote_llm_protocol::files::{Caps, Confirmed, Manifest, SyncRequest};
use remote_llm_protocol::rpc::{self, Frame};
use remote_llm_sync::tree::Tree;
use remote_llm_tests::{AcpClient, Server, fuzz, mutants};
use serde_json::{Value, json};

#[test]
fn fuzzed_frames_mean_the_same_when_they_are_passed_on() {
    fuzz(&frames(), 10_000, |bytes| {
        let Some(text) = rewritten(&String::from_utf8_lossy(bytes)) else { return false };
        assert_eq!(rewritten(&text), Some(text.clone()));
        true
    });
}

#[tokio::test]
async fn fuzzed_frames_leave_the_gateway_and_the_session_working() {
    let server = Server::builder().variable("GATEWAY_ECHO", 1).start().await;
    let token = server.add_user("ann").await;
    let frames = frames();
    let mut mutants = mutants(&frames, 1500).enumerate().peekable();
    while let Some((first, _)) = mutants.peek() {
        let mut client = AcpClient::connect(&server, &token, &format!("session-{first}")).await;
        for frame in &frames[..2] {
            client.send(frame.clone()).await;
        }
        for (number, mutant) in mutants.by_ref().take(100) {
            // A turn that has run is only joined, so each prompt gets its own.
            let text = String::from_utf8_lossy(&mutant).replace("TURN", &number.to_string());
            client.send(text).await;
            client.request("session/list", json!({})).await.ok();
        }

        let chat = client.new_chat(json!({})).await;
        client.notify("session/cancel", json!({"sessionId": "talk"})).await;
        let reply = client.prompt(&chat, "!true").await;
        assert!(reply.is_ok(), "{reply:?}");
        let log = server.log();
        assert!(!log.contains("panicked") && !log.contains(" ERROR "));
    }
}

fn rewritten(text: &str) -> Option<String> {
    Some(match Frame::parse(text).ok()? {
        Frame::Request { id, method, params } => rpc::request(&id, &method, &params),
        Frame::Notification { method, params } => rpc::notification(&method, &params),
        Frame::Response { id, result: Ok(result) } => rpc::response(&id, &result),
        Frame::Response { id, result: Err(error) } => {
            rpc::error_response(&id, &Failure::from(error).into())
        }
    })
}

/// One of each that a client sends. The first two open the chat that the others name.
fn frames() -> Vec<String> {
    let request = |method, mut params: Value, ours: Value| {
        params["_meta"] = json!({META_KEY: ours});
        rpc::request(&"fuzzed", method, &params)
    };
    let sync = SyncRequest {
        gives_up: false,
        confirmed: Confirmed::default(),
        caps: Caps::default(),
        manifest: Manifest::Inline {
            base: Tree::default().id(),
            edits: super::sync::edits(),
            chunk: Some(Base64(super::sync::chunk())),
        },
        head: None,
        rules: Default::default(),
        ages: Base64(remote_llm_sync::ages::pack(&[(0, 1)])),
        review: false,
    };
    let place = json!({"sessionId": "talk", "cwd": "/", "mcpServers": []});
    let prompt = json!({"sessionId": "talk", "prompt": [
        {"type": "text", "text": "hello"},
        {"type": "image", "mimeType": "image/png", "data": "AAAA"},
        {"type": "resource_link", "name": "a", "uri": "file:///project/a"},
    ]});
    let option = json!({"sessionId": "talk", "configId": "effort", "value": "low"});
    vec![
        request("initialize", json!({"protocolVersion": 1}), json!({"project": "p", "label": "l"})),
        request("session/new", place.clone(), json!({"chat": "talk", "mode": "auto"})),
        request("session/load", place.clone(), json!({"after": 3, "model": "echo"})),
        request("session/prompt", prompt.clone(), json!({"turn": "TURN", "sync": sync})),
        request(
            "session/prompt",
            prompt,
            json!({"turn": "TURN", "subfolder": "b", "notes": ["n"]}),
        ),
        request("session/set_config_option", option, json!({})),
        request("session/set_mode", json!({"sessionId": "talk", "modeId": "ask"}), json!({})),
        request("session/list", json!({"cursor": "1"}), json!({})),
        rpc::request(
            &"fuzzed",
            "_remote-llm/confirm",
            &json!({"confirmed": {"copy": "c", "number": 1}}),
        ),
        rpc::notification("session/cancel", &place),
        rpc::response(&"q".into(), &json!({"outcome": {"outcome": "selected", "optionId": "o"}})),
        rpc::error_response(&"q".into(), &Failure::invalid("no").hint("stop").into()),
    ]
}
