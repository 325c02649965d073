use remote_llm_protocol::Usage;

use super::{CallEnding, UsageReader, Wire};

const REQUEST: Usage = usage([5000, 0, 0, 0], true);

const fn usage([input, cache_read, cache_write, output]: [u64; 4], estimated: bool) -> Usage {
    Usage {
        input,
        cache_read,
        cache_write,
        output,
        estimated,
        cache_write_hour: 0,
        searches: 0,
        cost: None,
    }
}

fn metered(figures: [u64; 4]) -> CallEnding {
    CallEnding::Metered(usage(figures, false))
}

fn estimated(figures: [u64; 4]) -> CallEnding {
    CallEnding::Estimated(usage(figures, true))
}

/// Each line is the data of one event.
#[track_caller]
fn check(wire: Wire, events: &str, expected: CallEnding) {
    let mut tally = UsageReader::new(wire);
    for event in events.lines() {
        tally.read_event(event.as_bytes());
    }
    assert_eq!(tally.ending(REQUEST), expected, "{events}");
}

const START: &str = r#"{"type":"message_start","message":{"usage":{"input_tokens":100,"cache_read_input_tokens":900,"cache_creation_input_tokens":7,"output_tokens":1}}}"#;

#[test]
fn anthropics_later_figures_replace_earlier_ones() {
    for (figures, expected) in [
        (r#""output_tokens":50,"input_tokens":null"#, [100, 900, 7, 50]),
        (
            r#""output_tokens":50,"input_tokens":100,"cache_read_input_tokens":900"#,
            [100, 900, 7, 50],
        ),
        (
            r#""output_tokens":50,"iterations":[{"input_tokens":9000,"output_tokens":400},{"input_tokens":100,"output_tokens":50}]"#,
            [9100, 0, 0, 450],
        ),
    ] {
        let end = format!(r#"{{"type":"message_delta","delta":{{}},"usage":{{{figures}}}}}"#);
        check(Wire::Anthropic, &format!("{START}\n{end}"), metered(expected));
    }
}

#[test]
fn a_cut_stream_keeps_the_figures_that_it_gave() {
    let delta = r#"{"type":"content_block_delta","delta":{"type":"text_delta","text":"12345678"}}"#;
    check(Wire::Anthropic, &format!("{START}\n{delta}\n{delta}"), estimated([100, 900, 7, 4]));
    check(
        Wire::Gemini,
        r#"{"candidates":[{"content":{"parts":[{"text":"1234"}]}}],"usageMetadata":{"promptTokenCount":80,"thoughtsTokenCount":30}}"#,
        estimated([80, 0, 0, 30]),
    );
}

#[test]
fn a_stream_without_figures_is_estimated_from_its_text() {
    for (wire, events) in [
        (
            Wire::Responses,
            r#"{"type":"response.function_call_arguments.delta","delta":"12345678"}"#,
        ),
        (Wire::Anthropic, r#"{"delta":{"partial_json":"12345678"}}"#),
        (Wire::Chat, r#"{"choices":[{"delta":{"content":"1234","reasoning_content":"5678"}}]}"#),
        (
            Wire::Chat,
            r#"{"choices":[{"delta":{"tool_calls":[{"function":{"arguments":"12345678"}}]}}]}"#,
        ),
        (
            Wire::Gemini,
            r#"{"candidates":[{"content":{"parts":[{"functionCall":{"args":{"ab":123}}}]}}]}"#,
        ),
        (Wire::Chat, "not JSON\n[DONE]"),
    ] {
        check(wire, events, estimated([5000, 0, 0, 2]));
    }
    check(Wire::Chat, "", estimated([5000, 0, 0, 1]));
    check(Wire::Chat, r#"{"choices":[],"usage":{"prompt_tokens":0}}"#, estimated([5000, 0, 0, 1]));
}

#[test]
fn a_chats_figures_are_final_once_it_is_done() {
    let last =
        r#"{"choices":[{"finish_reason":null}],"usage":{"prompt_tokens":9,"completion_tokens":5}}"#;
    check(Wire::Chat, last, estimated([9, 0, 0, 5]));
    check(Wire::Chat, &format!("{last}\n [DONE]"), metered([9, 0, 0, 5]));
}

#[test]
fn input_that_includes_the_cache_is_split() {
    check(
        Wire::Responses,
        r#"{"type":"response.completed","response":{"usage":{"input_tokens":1000,"input_tokens_details":{"cached_tokens":900,"cache_write_tokens":60},"output_tokens":50}}}"#,
        metered([40, 900, 60, 50]),
    );
    check(
        Wire::Chat,
        r#"{"usage":{"prompt_tokens":10,"prompt_tokens_details":{"cached_tokens":99},"completion_tokens":5}}"#,
        metered([0, 10, 0, 5]),
    );
}

#[test]
fn reasoning_counts_once_however_it_is_reported() {
    check(
        Wire::Chat,
        r#"{"choices":[],"usage":{"prompt_tokens":10,"completion_tokens":5,"total_tokens":45}}"#,
        metered([10, 0, 0, 35]),
    );
    check(
        Wire::Gemini,
        r#"{"candidates":[{"finishReason":"STOP"}],"usageMetadata":{"promptTokenCount":10,"toolUsePromptTokenCount":3,"candidatesTokenCount":5,"thoughtsTokenCount":30,"totalTokenCount":48}}"#,
        metered([13, 0, 0, 35]),
    );
}

#[test]
fn the_models_text_cannot_pose_as_figures() {
    check(
        Wire::Responses,
        r#"{"type":"response.output_item.done","item":{"usage":{"input_tokens":1}}}"#,
        estimated([5000, 0, 0, 1]),
    );
}

#[test]
fn an_error_costs_nothing_unless_work_was_done() {
    let failed = r#"{"type":"response.failed","response":{"usage":null,"error":{"code":"c"}}}"#;
    check(Wire::Responses, failed, CallEnding::Rejected);
    check(
        Wire::Responses,
        &format!("{{\"delta\":\"1234\"}}\n{failed}"),
        estimated([5000, 0, 0, 1]),
    );
}

#[test]
fn hour_long_cache_writes_and_searches_are_counted() {
    let start = r#"{"type":"message_start","message":{"usage":{"input_tokens":1,"cache_creation_input_tokens":70,"cache_creation":{"ephemeral_5m_input_tokens":20,"ephemeral_1h_input_tokens":50}}}}"#;
    let end = r#"{"type":"message_delta","usage":{"output_tokens":5,"server_tool_use":{"web_search_requests":2,"web_fetch_requests":9}}}"#;
    let expected = Usage { cache_write_hour: 50, searches: 2, ..usage([1, 0, 70, 5], false) };
    check(Wire::Anthropic, &format!("{start}\n{end}"), CallEnding::Metered(expected));

    let searched = |searches| CallEnding::Metered(Usage { searches, ..usage([1, 0, 0, 5], false) });
    let items = ["search", "open_page"]
        .map(|action| format!(r#"{{"type":"web_search_call","action":{{"type":"{action}"}}}}"#));
    let figures = r#""input_tokens":1,"output_tokens":5"#;
    let of_xai = r#","server_side_tool_usage_details":{"web_search_calls":1,"x_search_calls":2}"#;
    for (more, searches) in [("", 1), (of_xai, 3)] {
        let whole = format!(r#"{{"output":[{}],"usage":{{{figures}{more}}}}}"#, items.join(","));
        let done = |item| format!(r#"{{"type":"response.output_item.done","item":{item}}}"#);
        let events = items.each_ref().map(done).join("\n");
        let end = format!(r#"{{"type":"response.completed","response":{whole}}}"#);
        check(Wire::Responses, &format!("{events}\n{end}"), searched(searches));
        let mut tally = UsageReader::new(Wire::Responses);
        tally.read_whole(whole.as_bytes());
        assert_eq!(tally.ending(REQUEST), searched(searches));
    }
    check(
        Wire::Gemini,
        r#"{"candidates":[{"finishReason":"STOP","groundingMetadata":{"webSearchQueries":["a","b"]}}],"usageMetadata":{"promptTokenCount":1,"candidatesTokenCount":5}}"#,
        searched(2),
    );
}
