use remote_llm_protocol::Usage;
use remote_llm_testkit::{Hold, MockProvider, PROVIDER_KEY, Reply};
use serde_json::{Value, json};

const RESPONSES: &str = "/v1/responses";
const MESSAGES: &str = "/v1/messages";
const CHAT: &str = "/v1/chat/completions";
const GEMINI: &str = "/v1beta/models/m:streamGenerateContent?alt=sse";

#[tokio::test]
async fn every_format_pauses_at_a_hold_and_counts_only_a_finished_call() {
    for path in [RESPONSES, MESSAGES, CHAT, GEMINI] {
        let (provider, hold) = (MockProvider::start().await, Hold::new());
        let usage = Usage { input: 100, cache_read: 900, output: 50, ..Usage::default() };
        let reply = Reply::new().reasoning("hm").tool_call("look", json!({"at": "é"}));
        provider.push(reply.text("before").hold(&hold).text("after").usage(usage));

        let mut response = post(&provider, path, json!({})).await;
        let mut early = String::new();
        while !early.contains("before") {
            early += &String::from_utf8_lossy(&response.chunk().await.unwrap().unwrap());
        }
        hold.reached().await;
        assert!(early.contains("look") && !early.contains("after"), "{early}");
        assert_eq!(provider.served(), Usage::default());

        hold.release();
        let rest = response.text().await.unwrap();
        assert!(rest.contains("after") && rest.contains(":900"), "{rest}");
        assert_eq!(provider.served(), usage);
        assert_eq!(provider.requests()[0].prompt(), "hello");
    }
}

#[tokio::test]
async fn a_cut_breaks_the_body_after_what_came_before_it() {
    let provider = MockProvider::start().await;
    provider.push(Reply::new().text("before").cut().text("after"));
    let mut response = post(&provider, RESPONSES, json!({})).await;
    let mut received = String::new();
    while let Ok(chunk) = response.chunk().await {
        received += &String::from_utf8_lossy(&chunk.expect("the body must not end cleanly"));
    }
    assert!(received.contains("before") && !received.contains("after"), "{received}");
    assert!(!provider.calls()[0].completed);
}

#[tokio::test]
async fn what_a_provider_rejects_is_rejected() {
    let call = json!({"type": "function_call", "call_id": "c", "name": "f", "arguments": "{}"});
    let output = json!({"type": "function_call_output", "call_id": "c", "output": ""});
    let reasoning = |content: Value| json!({"input": [{"type": "reasoning", "id": "r", "summary": [], "encrypted_content": content}]});
    let tool = |name: &str, schema: Value| json!({"tools": [{"type": "function", "name": name, "strict": true, "parameters": schema}]});
    let said = |role: &str, block: Value| json!({"messages": [{"role": role, "content": [block]}]});
    let cases = [
        (RESPONSES, json!({"model": null}), "'model'"),
        (RESPONSES, json!({"input": [call]}), "No tool output"),
        (RESPONSES, json!({"input": [output]}), "No tool call"),
        (RESPONSES, reasoning(Value::Null), "not persisted"),
        (RESPONSES, reasoning("made up".into()), "invalid_encrypted_content"),
        (RESPONSES, tool("docs.find", Value::Null), "Invalid tool name"),
        (RESPONSES, tool("f", json!({"type": "string"})), "plain object"),
        (RESPONSES, tool("f", json!({"type": "object"})), "additionalProperties"),
        (RESPONSES, json!({"input": "x".repeat(500)}), "context_length_exceeded"),
        (MESSAGES, json!({"max_tokens": null}), "max_tokens"),
        (MESSAGES, said("assistant", json!({"type": "thinking", "thinking": "x"})), "signature"),
        (
            MESSAGES,
            said("user", json!({"type": "tool_result", "tool_use_id": "c"})),
            "No tool call",
        ),
        (MESSAGES, json!({"model": "claude-haiku-4-5", "max_tokens": 128_000}), "> 64000"),
        (
            MESSAGES,
            json!({"model": "claude-haiku-4-5", "thinking": {"type": "adaptive"}}),
            "adaptive",
        ),
        (MESSAGES, json!({"anthropic_version": "vertex-2023-10-16"}), "Extra inputs"),
        ("/bedrock/anthropic/v1/messages", json!({"model": "claude-sonnet-5"}), "does not exist"),
        (CHAT, json!({"stream": false}), "stream_options"),
        (CHAT, json!({"model": "gpt-5.5", "max_tokens": 9}), "max_completion_tokens"),
        (
            CHAT,
            json!({"model": "gpt-5.5", "reasoning_effort": "low", "tools": [{}]}),
            "reasoning_effort",
        ),
        (GEMINI, json!({"contents": [{"role": "assistant", "parts": []}]}), "valid role"),
    ];
    let provider = MockProvider::start().await;
    provider.set_context_window(100);
    provider.respond_with(|_| Some(Reply::new().text("fine")));
    for (path, change, reason) in cases {
        let response = post(&provider, path, change.clone()).await;
        assert!(response.status().is_client_error(), "{change}");
        let body = response.text().await.unwrap();
        assert!(body.contains(reason), "{change}: {body}");
    }
    provider.set_key("another");
    assert_eq!(post(&provider, RESPONSES, json!({})).await.status(), 401);
}

#[tokio::test]
async fn reasoning_can_be_replayed_until_it_is_invalidated() {
    let provider = MockProvider::start().await;
    provider.respond_with(|_| Some(Reply::new().reasoning("hm").text("fine")));
    let first = json!({"stream": false, "include": ["reasoning.encrypted_content"]});
    let first: Value = post(&provider, RESPONSES, first).await.json().await.unwrap();
    let replay = json!({"input": first["output"]});
    assert_eq!(post(&provider, RESPONSES, replay.clone()).await.status(), 200);
    provider.invalidate_reasoning();
    assert_eq!(post(&provider, RESPONSES, replay).await.status(), 400);
}

/// Sends a sound streaming request, with the fields of `change` put over it.
async fn post(provider: &MockProvider, path: &str, change: Value) -> reqwest::Response {
    let messages = json!([{"role": "user", "content": "hello"}]);
    let mut body = match path {
        RESPONSES => json!({"model": "m", "stream": true, "input": messages}),
        MESSAGES => json!({"model": "m", "stream": true, "messages": messages, "max_tokens": 99}),
        CHAT => json!({
            "model": "m", "stream": true, "messages": messages,
            "stream_options": {"include_usage": true},
        }),
        _ => json!({"contents": [{"parts": [{"text": "hello"}]}]}),
    };
    body.as_object_mut().unwrap().extend(change.as_object().unwrap().clone());
    let request = crate::http().build().unwrap().post(provider.url() + path).json(&body);
    let request = match path {
        GEMINI => request.header("x-goog-api-key", PROVIDER_KEY),
        _ => request.bearer_auth(PROVIDER_KEY),
    };
    request.header("anthropic-version", "2023-06-01").send().await.unwrap()
}
