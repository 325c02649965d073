use remote_llm_protocol::Usage;
use remote_llm_testkit::fuzz;
use serde_json::Value;

use super::request_tests::route;
use super::{CallEnding, Inference, PassThrough, RenderOptions, UsageReader, Wire};

const WIRES: [Wire; 4] = [Wire::Anthropic, Wire::Responses, Wire::Chat, Wire::Gemini];

const REQUESTS: [&str; 6] = [
    r#"{"model":"m","stream":true,"store":true,"max_output_tokens":99,"input":[{"role":"user","content":[{"type":"input_image","image_url":"data:image/png;base64,AA"}]},{"type":"reasoning","id":"rs_1","summary":[]},{"type":"additional_tools","tools":[{"type":"web_search"},{"type":"namespace","tools":[{"type":"custom"}]}]}],"tools":[{"type":"function","name":"f"},{"type":"web_search"}]}"#,
    r#"{"model":"m","max_tokens":99,"system":[{"type":"text","text":"s"}],"messages":[{"role":"user","content":[{"type":"image","source":{"type":"base64","media_type":"image/png","data":"AA"}}]}],"tools":[{"name":"f"},{"type":"web_search_20250305"}]}"#,
    r#"{"model":"m","stream":true,"n":1,"stream_options":{"include_usage":false},"messages":[{"role":"user","content":"hi"}],"search_parameters":{"mode":"off"},"tool_choice":"auto"}"#,
    r#"{"contents":[{"role":"user","parts":[{"text":"hi"},{"inlineData":{"mimeType":"image/png","data":"AA"}}]}],"generationConfig":{"maxOutputTokens":99},"tools":[{"functionDeclarations":[],"googleSearch":{}}]}"#,
    r#"{"model":"m","web_search_options":{},"background":true,"previous_response_id":"r","cachedContent":"c","container":"c"}"#,
    r#"{"model":"m","input":[{"type":"item_reference","id":"i"},{"content":[{"file_id":"f"}]}]}"#,
];

const EVENTS: [&str; 8] = [
    r#"{"type":"message_start","message":{"usage":{"input_tokens":100,"cache_read_input_tokens":900,"output_tokens":1}}}"#,
    r#"{"type":"message_delta","delta":{"text":"a"},"usage":{"output_tokens":50,"iterations":[{"input_tokens":9,"output_tokens":4}]}}"#,
    r#"{"type":"response.completed","response":{"usage":{"input_tokens":1000,"input_tokens_details":{"cached_tokens":900,"cache_write_tokens":5},"output_tokens":50,"total_tokens":1050}}}"#,
    r#"{"choices":[{"delta":{"content":"a","tool_calls":[{"function":{"arguments":"{}"}}]},"finish_reason":"stop"}],"usage":{"prompt_tokens":9,"completion_tokens":1}}"#,
    r#"{"candidates":[{"content":{"parts":[{"text":"a"}]},"finishReason":"STOP"}],"usageMetadata":{"promptTokenCount":9,"thoughtsTokenCount":3,"toolUsePromptTokenCount":2,"totalTokenCount":20}}"#,
    r#"{"type":"error","error":{"message":"overloaded"}}"#,
    r#"{"type":"response.output_text.delta","delta":"a"}"#,
    "[DONE]",
];

#[test]
fn fuzzed_requests_pass_only_with_the_pin_and_without_what_is_barred() {
    for wire in WIRES {
        let passes = &PassThrough::default();
        let terms =
            RenderOptions { model: "pinned", provider_tools: false, passes, vertex_version: None };
        let pass = |bytes: &[u8]| Inference::screen(&route(wire), bytes)?.render(&terms);
        fuzz(&REQUESTS, 2000, |bytes| {
            let Ok(sent) = pass(bytes).map(|it| it.body) else { return false };
            assert!(pass(&sent).is_ok(), "what was sent would not pass");
            // What is passed on unread may hold a number or an escape that `Value` cannot.
            if let Ok(sent) = serde_json::from_slice(&sent) {
                check_sent(wire, &sent);
            }
            true
        });
    }
}

#[test]
fn fuzzed_streams_cost_something_unless_they_failed() {
    let estimate = Usage { input: 5000, estimated: true, ..Usage::default() };
    for wire in WIRES {
        let (mut tally, mut events, mut failed) = (UsageReader::new(wire), 0, false);
        fuzz(&EVENTS, 5000, |bytes| {
            events += 1;
            if events % 5 == 0 {
                tally = UsageReader::new(wire);
                failed = events % 10 == 0 && tally.read_whole(bytes);
            }
            failed |= tally.read_event(bytes);
            let ending = tally.ending(estimate);
            assert!(ending.usage().map_or(failed, |usage| usage.total() > 0), "{ending:?}");
            matches!(ending, CallEnding::Metered(_))
        });
    }
}

/// Reads the request with another parser, as a provider that ignores case would.
fn check_sent(wire: Wire, sent: &Value) {
    let all = |object: &Value, name: &str| -> Vec<Value> {
        let fields = object.as_object().into_iter().flatten();
        fields.filter(|(key, _)| key.eq_ignore_ascii_case(name)).map(|it| it.1.clone()).collect()
    };
    let pinned: &[&str] = if wire == Wire::Gemini { &[] } else { &["pinned"] };
    assert_eq!(all(sent, "model"), pinned);
    assert!(all(sent, "store").iter().all(|store| *store == false));
    for name in ["background", "previous_response_id", "cachedContent", "web_search_options"] {
        assert!(all(sent, name).is_empty(), "{name} was sent");
    }
    let items = all(sent, "input").into_iter().flat_map(as_list);
    let declared = items.chain([sent.clone()]).flat_map(|holder| all(&holder, "tools"));
    for tool in declared.flat_map(as_list) {
        let searches = match wire {
            Wire::Gemini => !all(&tool, "googleSearch").iter().all(Value::is_null),
            _ => all(&tool, "type").iter().any(|kind| kind.to_string().starts_with("\"web_search")),
        };
        assert!(!searches, "{tool} was sent");
    }
}

/// A lenient server takes one object for a list of one.
fn as_list(value: Value) -> Vec<Value> {
    match value {
        Value::Array(items) => items,
        value => vec![value],
    }
}
