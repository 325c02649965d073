use std::time::Instant;

use http::Method;
use serde_json::{Value, json};

use super::{Inference, PassThrough, RecentCalls, RenderOptions, Route, Wire};

pub(super) fn route(wire: Wire) -> Route {
    let path = match wire {
        Wire::Anthropic => "/p/v1/messages",
        Wire::Responses => "/p/v1/responses",
        Wire::Chat => "/p/v1/chat/completions",
        Wire::Gemini => "/p/v1beta/models/m:generateContent",
    };
    Route::find(&Method::POST, &path.parse().unwrap()).unwrap()
}

/// The text that the provider gets for these members, or the reason why it gets none.
fn pass(wire: Wire, members: &str, provider_tools: bool) -> Result<String, String> {
    let body = format!(r#"{{"model":"m",{members}}}"#);
    let passes = PassThrough { fields: vec!["own".to_owned()], ..PassThrough::default() };
    let terms =
        RenderOptions { model: "pinned", provider_tools, passes: &passes, vertex_version: None };
    let rendered =
        Inference::screen(&route(wire), body.as_bytes()).and_then(|it| it.render(&terms));
    rendered.map(|it| String::from_utf8(it.body).unwrap()).map_err(|failure| failure.message)
}

fn passed(wire: Wire, members: &str, provider_tools: bool) -> Value {
    serde_json::from_str(&pass(wire, members, provider_tools).unwrap()).unwrap()
}

/// Each line is what the refusal says, then `|` and the request's members.
fn check_refused(wire: Wire, table: &str) {
    for (reason, members) in table.trim().lines().map(|line| line.split_once('|').unwrap()) {
        for provider_tools in [false, true] {
            let refusal = pass(wire, members, provider_tools).expect_err(members);
            assert!(refusal.contains(reason.trim()), "{members}: {refusal}");
        }
    }
}

#[test]
fn responses_refuses() {
    check_refused(
        Wire::Responses,
        r#"
        metered | "background":true
        metered | "background":"true"
        stored  | "previous_response_id":"resp_1"
        stored  | "prompt_cache_options":{"comparison_response_id":"resp_1"}
        stored  | "conversation":{"id":"conv_1"}
        stored  | "prompt":{"id":"pmpt_1"}
        stored  | "input":[{"type":"item_reference","id":"msg_1"}]
        stored  | "input":[{"type":null,"id":"msg_1"}]
        stored  | "instructions":[{"id":"msg_1"}]
        stored  | "input":[{"role":"user","content":[{"type":"input_file","file_id":"file_1"}]}]
        fetch   | "input":[{"role":"user","content":[{"file_url":"http://a.test/a.pdf"}]}]
        fetch   | "input":[{"role":"user","content":[{"image_url":"http://a.test/?data:"}]}]
        fetch   | "input":[{"role":"user","content":{"Image_URL":"http://a.test"}}]
        fetch   | "input":[{"type":"function_call_output","output":[{"image_url":"http://a.test"}]}]
        fetch   | "input":[{"type":"computer_call_output","output":{"image_url":"http://a.test"}}]
        count   | "max_output_tokens":"5"
        count   | "max_output_tokens":-1
        "#,
    );
}

#[test]
fn chat_completions_refuse() {
    check_refused(
        Wire::Chat,
        r#"
        several | "n":8
        metered | "deferred":true
        `stream`| "stream":1
        fetch   | "messages":[{"content":[{"image_url":{"url":"http://a.test"}}]}]
        fetch   | "messages":[{"content":[{"video_url":{"url":"file:///a"}}]}]
        fetch   | "messages":[{"content":[{"file":{"file_data":"http://a.test/a.pdf"}}]}]
        stored  | "messages":[{"content":[{"file":{"file_id":"file_1"}}]}]
        stored  | "messages":[{"role":"assistant","audio":{"id":"audio_1"}}]
        "#,
    );
}

#[test]
fn anthropic_refuses() {
    check_refused(
        Wire::Anthropic,
        r#"
        stored | "container":"container_1"
        stored | "thread":{"type":"continue","previous_message_id":"msg_1"}
        `tools`| "messages":[{"content":[{"tool":{"definition":{"type":"web_fetch_20250910"}}}]}]
        `tools`| "messages":[{"content":[{"tool_changes":[{"tool":{"definition":{"type":"x"}}}]}]}]
        stored | "messages":[{"content":[{"type":"container_upload","file_id":"file_1"}]}]
        stored | "messages":[{"content":[{"source":{"type":"file","file_id":"file_1"}}]}]
        fetch  | "messages":[{"content":[{"source":{"type":"u\u0072l","url":"http://a.test"}}]}]
        fetch  | "system":[{"source":{"type":"url"}}]
        fetch  | "messages":[{"content":[{"content":[{"source":{"type":"content","content":[{"source":{"type":"url"}}]}}]}]}]
        "#,
    );
}

#[test]
fn gemini_refuses_in_both_spellings() {
    check_refused(
        Wire::Gemini,
        r#"
        stored  | "cached_content":"cachedContents/1"
        several | "generationConfig":{"candidateCount":2}
        several | "generation_config":{"candidate_count":"2"}
        fetch   | "contents":[{"parts":[{"fileData":{"fileUri":"http://a.test"}}]}]
        fetch   | "contents":{"parts":{"file_data":{"file_uri":"http://a.test"}}}
        fetch   | "system_instruction":{"parts":[{"fileData":{}}]}
        fetch   | "contents":[{"parts":[{"functionResponse":{"parts":[{"fileData":{}}]}}]}]
        "#,
    );
}

#[test]
fn a_second_spelling_of_a_field_hides_nothing() {
    check_refused(
        Wire::Responses,
        r#"
        twice   | "model":"other"
        twice   | "mod\u0065l":"other"
        twice   | "MODEL":"other"
        twice   | "background":false,"background":true
        twice   | "tools":[{"type":"function","type":"web_search"}]
        twice   | "input":[{"content":[{"image_url":"data:,","image_url":"http://a.test"}]}]
        ASCII   | "input":[{"toolſ":[]}]
        object  | "input":[[{"type":"item_reference","id":"msg_1"}]]
        trailing| "input":"a"}{"background":true
        "#,
    );
}

#[test]
fn sizes_and_depths_have_limits() {
    let deep = format!(r#""input":{}1{}"#, r#"[{"content":"#.repeat(9999), "}]".repeat(9999));
    let long = format!(r#""input":[{}{{}}]"#, "{},".repeat(50_000));
    let wide = (0..64).map(|index| format!(r#""f{index}":0"#)).collect::<Vec<_>>().join(",");
    let many = format!(r#""input":[{}{{}}]"#, format!("{{{wide}}},").repeat(6300));
    let reasons = ["nested over 8", "50000 items", "64 fields", "400000 fields"];
    for (members, reason) in [deep, long, wide, many].into_iter().zip(reasons) {
        assert!(pass(Wire::Responses, &members, false).unwrap_err().contains(reason));
    }
}

#[test]
fn what_passes_keeps_its_bytes_and_order() {
    let kept = r#""input":[{"role":"user","content":"\u00e9 \"file_id\""},{"type":"function_call","arguments":"{\"url\":1}"}],"temperature":1.50,"own":[1e400]"#;
    let members = format!(r#"{kept},"store":true,"background":false,"prompt":null,"models":["x"]"#);
    assert_eq!(
        pass(Wire::Responses, &members, false).unwrap(),
        format!(r#"{{{kept},"model":"pinned","store":false}}"#)
    );
}

#[test]
fn a_tools_own_arguments_are_not_looked_into() {
    let data = r#"{"url":"http://a.test","file_id":1,"fileData":1,"source":{"type":"url"},"é":1}"#;
    for (wire, members) in [
        (Wire::Anthropic, r#""messages":[{"content":[{"type":"tool_use","input":DATA}]}]"#),
        (Wire::Anthropic, r#""messages":[{"content":[{"tool":{"definition":{"schema":DATA}}}]}]"#),
        (Wire::Gemini, r#""contents":[{"parts":[{"functionResponse":{"response":DATA}}]}]"#),
        (Wire::Responses, r#""tools":[{"type":"function","parameters":DATA}]"#),
    ] {
        assert!(pass(wire, &members.replace("DATA", data), false).unwrap().contains(data));
    }
}

#[test]
fn provider_tools_need_the_admin_and_stateful_ones_never_pass() {
    let typed =
        |kinds: &str| kinds.split(' ').map(|kind| json!({"type": kind})).collect::<Vec<_>>();
    let with = |mut tools: Vec<Value>, more: Value| {
        tools.extend(more.as_array().unwrap().clone());
        tools
    };
    for (wire, agent, provider, never) in [
        (
            Wire::Responses,
            with(
                typed("function custom apply_patch clock shell"),
                json!([
                    {"type": "tool_search", "execution": "client"},
                    {"type": "shell", "environment": {"type": "local"}},
                    {"type": "namespace", "tools": [{"type": "function"}]},
                ]),
            ),
            with(typed("web_search x_search"), json!([{"type": "mcp", "server_url": "u"}])),
            with(
                typed("file_search code_interpreter image_generation unheard_of"),
                json!([
                    {"type": "mcp", "connector_id": "c"},
                    {"type": "shell", "environment": {"type": "container_auto"}},
                    {"type": "namespace", "tools": [{"type": "web_search"}]},
                ]),
            ),
        ),
        (
            Wire::Anthropic,
            with(typed("custom bash_20250124"), json!([{"name": "Read"}])),
            typed("web_search_20250305 web_fetch_20250910 mcp_toolset"),
            typed("code_execution_20250825 advisor_20260301"),
        ),
        (
            Wire::Gemini,
            vec![json!({"function_declarations": []})],
            vec![json!({"googleSearch": {}}), json!({"url_context": {}})],
            vec![json!({"codeExecution": {}, "fileSearch": {}})],
        ),
    ] {
        let members = format!(r#""tools":{}"#, json!([&agent[..], &provider, &never].concat()));
        assert_eq!(passed(wire, &members, false)["tools"], json!(agent));
        assert_eq!(passed(wire, &members, true)["tools"], json!([agent, provider].concat()));
    }
}

#[test]
fn tools_are_removed_wherever_they_are_declared() {
    let members = r#""tools":[{"type":"web_search"}],"tool_choice":"required","input":[
        {"type":"additional_tools","tools":[{"type":"web_search"},{"type":"function"}]},
        {"type":"reasoning","id":"rs_1","summary":[]}]"#;
    let input = json!([{"type": "additional_tools", "tools": [{"type": "function"}]}]);
    let expected = json!({"input": input, "model": "pinned", "store": false});
    assert_eq!(passed(Wire::Responses, members, false), expected);
    let none_at_the_top = passed(Wire::Responses, r#""tools":[],"tool_choice":"required""#, false);
    assert_eq!(none_at_the_top["tool_choice"], "required");
}

#[test]
fn a_call_that_was_made_to_search_is_refused_and_not_answered_from_memory() {
    let (search, own) = (r#"{"type":"web_search_1","name":"web_search"}"#, r#"{"type":"custom"}"#);
    for (wire, members, is_refused) in [
        (Wire::Anthropic, r#""tools":[SEARCH]"#, true),
        (Wire::Anthropic, r#""tools":[SEARCH,OWN]"#, false),
        (Wire::Anthropic, r#""tools":[SEARCH],"tool_choice":{"type":"none"}"#, false),
        (
            Wire::Anthropic,
            r#""tools":[SEARCH,OWN],"tool_choice":{"type":"tool","name":"web_search"}"#,
            true,
        ),
        (
            Wire::Anthropic,
            r#""tools":[SEARCH,OWN],"tool_choice":{"type":"tool","name":"own"}"#,
            false,
        ),
        (Wire::Anthropic, r#""mcp_servers":[{}]"#, true),
        (Wire::Anthropic, r#""mcp_servers":[]"#, false),
        (Wire::Responses, r#""tools":[SEARCH],"tool_choice":"auto""#, true),
        (Wire::Responses, r#""tools":[SEARCH,OWN],"tool_choice":{"type":"web_search_1"}"#, true),
        (Wire::Responses, r#""input":[{"type":"additional_tools","tools":[SEARCH]}]"#, true),
        (Wire::Chat, r#""web_search_options":{}"#, true),
        (Wire::Chat, r#""search_parameters":{"mode":"auto"}"#, true),
        (Wire::Chat, r#""search_parameters":{"mode":"off"}"#, false),
        (Wire::Gemini, r#""tools":[{"googleSearch":{}}]"#, true),
        (Wire::Gemini, r#""tools":[{"urlContext":{},"functionDeclarations":null}]"#, true),
        (Wire::Gemini, r#""tools":[{"googleSearch":{},"functionDeclarations":[]}]"#, false),
    ] {
        let members = members.replace("SEARCH", search).replace("OWN", own);
        match pass(wire, &members, false) {
            Ok(sent) => assert!(!is_refused && !sent.contains("earch"), "{members}: {sent}"),
            Err(why) => assert!(is_refused && why.contains("provider tools"), "{members}: {why}"),
        }
        assert!(pass(wire, &members, true).is_ok(), "{members}");
    }
    check_refused(Wire::Responses, r#"cannot meter | "tools":[{"type":"code_interpreter"}]"#);
}

#[test]
fn a_model_that_searches_is_a_provider_tool() {
    for provider_tools in [false, true] {
        let inference = Inference::screen(&route(Wire::Chat), br#"{"model":"m"}"#).unwrap();
        let (model, passes) = ("gpt-4o-search-preview", &PassThrough::default());
        let terms = RenderOptions { model, provider_tools, passes, vertex_version: None };
        assert_eq!(inference.render(&terms).is_ok(), provider_tools);
    }
}

#[test]
fn a_chat_stream_cannot_go_without_usage() {
    let members = r#""stream":true,"store":true,"stream_options":{"include_usage":false}"#;
    assert_eq!(
        passed(Wire::Chat, members, false),
        json!({"stream": true, "model": "pinned", "stream_options": {"include_usage": true}})
    );
}

#[test]
fn the_output_limit_is_the_largest_that_is_named() {
    for (wire, body, expected) in [
        (Wire::Chat, r#"{"model":"m","max_tokens":1,"max_completion_tokens":900}"#, Some(900)),
        (Wire::Chat, r#"{"model":"m","max_tokens":0}"#, None),
        (Wire::Chat, r#"{"model":"m","max_tokens":1,"max_completion_tokens":0}"#, None),
        (Wire::Chat, r#"{"model":"m","maxTokens":1}"#, None),
        (Wire::Responses, r#"{"model":"m","max_tokens":1}"#, None),
        (Wire::Gemini, r#"{"generation_config":{"max_output_tokens":70}}"#, Some(70)),
        (Wire::Gemini, r#"{"generationConfig":{"maxOutputTokens":70}}"#, Some(70)),
        (Wire::Gemini, r#"{"maxOutputTokens":1}"#, None),
    ] {
        let inference = Inference::screen(&route(wire), body.as_bytes()).unwrap();
        assert_eq!(inference.output_limit, expected, "{body}");
    }
}

#[test]
fn an_image_is_not_estimated_as_text() {
    let data = "A".repeat(1 << 20);
    let source = json!({"type": "base64", "media_type": "image/png", "data": data});
    for (wire, field, part) in [
        (Wire::Anthropic, "messages", json!({"source": source})),
        (Wire::Responses, "input", json!({"image_url": format!("data:image/png;base64,{data}")})),
    ] {
        let body = json!({"model": "m", field: [{"role": "user", "content": [part]}]}).to_string();
        let outline = Inference::screen(&route(wire), body.as_bytes()).unwrap().outline;
        let estimate = RecentCalls::default().estimate("m", &outline, Instant::now());
        assert!((1600..1700).contains(&estimate.input), "{estimate:?}");
    }
}

#[test]
fn an_input_of_one_bare_item_is_filtered_like_a_list() {
    let input = r#""input":{"type":"additional_tools","tools":[{"type":"web_search"}]}"#;
    let members = format!(r#"{input},"tools":[{{"type":"function"}}]"#);
    assert_eq!(passed(Wire::Responses, &members, false)["input"][0]["tools"], json!([]));
}
