use remote_llm_tests::{Server, World};
use serde_json::json;

use super::{MIB, peak_memory};

/// Two megabytes, which would take 125 as a tree.
fn small_objects() -> String {
    format!("[{}0]", r#"{"a":1},"#.repeat(250_000))
}

#[tokio::test]
async fn a_clients_frame_costs_a_small_multiple_of_its_size() {
    let world = World::start().await;
    let (mut client, chat) = world.chat("one", json!({"model": "echo"})).await;
    client.prompt(&chat, "warm up").await.unwrap();
    let (before, many) = (peak_memory(&world.server), small_objects());

    for frame in [
        format!(r#"{{"id":{many},"method":"initialize"}}"#),
        format!(r#"{{"id":"x","error":{{"code":1,"message":"","data":{many}}}}}"#),
        format!(r#"{{"method":"session/cancel","params":{{"_meta":{{"a":{many}}}}}}}"#),
        format!(r#"{{"id":99,"method":"initialize","params":{{"_meta":{{"a":{many}}}}}}}"#),
    ] {
        client.send(frame).await;
    }

    let refusal = client.response(99).await.unwrap_err();
    assert!(refusal["message"].as_str().unwrap().contains("JSON values"), "{refusal}");
    assert!(peak_memory(&world.server) - before < 20 * MIB);
    client.prompt(&chat, &"[1,2,3],".repeat(100_000)).await.unwrap();
}

#[tokio::test]
async fn an_agents_dense_update_loses_its_details_and_the_turn_goes_on() {
    let world = World::start().await;
    let (mut client, chat) = world.chat("one", json!({"model": "scripted"})).await;
    client.prompt(&chat, "say warm").await.unwrap();
    let (before, many) = (peak_memory(&world.server), small_objects());
    let steps = [
        format!(r#"update {{"sessionUpdate":"session_info_update","_meta":{{"a":{many}}}}}"#),
        format!(
            r#"update {{"sessionUpdate":"tool_call","toolCallId":"t","title":"Query","rawOutput":{many}}}"#
        ),
    ];

    for step in steps {
        client.prompt(&chat, &format!("{step}\nsay done")).await.unwrap();
    }

    let call = client.wait_for(|frame| frame["params"]["update"]["title"] == "Query").await;
    assert!(call.to_string().contains("The details are left out"), "{call}");
    assert_eq!(client.text(), "warm\ndone\ndone\n");
    // The prompts that carry the steps are as long again.
    assert!(peak_memory(&world.server) - before < 60 * MIB);
}

#[tokio::test]
async fn a_dense_mcp_request_is_refused() {
    let server = Server::start().await;
    let token = server.add_user("ann").await;
    let params = json!({"name": "x", "arguments": {"a": vec![json!({"a": 1}); 100_000]}});
    let request = json!({"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": params});
    let (status, problem) = server.call(server.api, &token, "POST", "/mcp", request).await;
    assert_eq!(status, 400);
    assert!(problem["detail"].as_str().unwrap().contains("JSON values"), "{problem}");
}

#[tokio::test]
async fn a_users_waiting_prompts_take_only_so_much_memory() {
    let world = World::start().await;
    let (mut client, chat) = world.chat("one", json!({"model": "scripted"})).await;
    client.start_prompt(&chat, "wait").await;
    let (prompt, padding) = (json!([{"type": "text", "text": "wait"}]), " ".repeat(30 << 20));
    for id in 101..=105 {
        let params = format!(r#"{{"sessionId":"{chat}",{padding}"prompt":{prompt}}}"#);
        client.send(format!(r#"{{"id":{id},"method":"session/prompt","params":{params}}}"#)).await;
    }
    let refusal = client.wait_for(|frame| frame["error"].is_object()).await;
    assert!(refusal["id"] == 105 && refusal.to_string().contains("128 MiB"), "{refusal}");
}
