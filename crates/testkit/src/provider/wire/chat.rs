//! OpenAI chat completions.

use axum::http::HeaderMap;
use serde_json::{Value, json};

use super::{
    Checked, Rejection, Wire, check_pairs, declare_openai_function, list, openai_authorize,
    openai_error, parse_arguments, require, string, text_of,
};
use crate::provider::answer::{Answer, Block, Event, halves};
use crate::provider::{Item, Request};

pub struct Chat;

impl Wire for Chat {
    fn authorize(&self, headers: &HeaderMap, key: &str) -> Checked {
        openai_authorize(headers, key)
    }

    fn read(&self, body: &Value, request: &mut Request, _seal: &str) -> Checked {
        let fits = request.stream || body["stream_options"].is_null();
        require(fits, "'stream_options' is only allowed when 'stream' is enabled")?;
        if request.model.starts_with("gpt-5") {
            let takes = "Use 'max_completion_tokens' instead.";
            require(body["max_tokens"].is_null(), format!("Unsupported: 'max_tokens'. {takes}"))?;
            let reasons = body["reasoning_effort"].as_str().is_some_and(|effort| effort != "none");
            require(
                !reasons || list(&body["tools"]).is_empty(),
                "Function tools with reasoning_effort are not supported in /v1/chat/completions.",
            )?;
        }
        for tool in list(&body["tools"]) {
            declare_openai_function(request, &tool["function"])?;
        }
        list(&body["messages"]).iter().try_for_each(|message| read_message(message, request))
    }

    fn too_long(&self, tokens: u64, window: u64) -> String {
        format!("This model's maximum context length is {window} tokens, and you sent {tokens}.")
    }

    fn error(&self, rejection: &Rejection) -> Value {
        openai_error(rejection)
    }

    fn whole(&self, answer: &Answer) -> Value {
        let mut message = json!({"role": "assistant", "content": null});
        let mut calls = Vec::new();
        for block in &answer.blocks {
            match block {
                Block::Text(chunks) => {
                    message["content"] = (text_of(&message["content"]) + &chunks.concat()).into();
                }
                Block::Reasoning(chunks) => message["reasoning_content"] = chunks.concat().into(),
                Block::ToolCall { id, name, arguments } => calls.push(call(id, name, arguments)),
            }
        }
        if !calls.is_empty() {
            message["tool_calls"] = calls.into();
        }
        let choice = json!({"index": 0, "message": message, "finish_reason": finish(answer)});
        let completion = envelope(answer, "chat.completion", json!([choice]));
        answer.with_usage(completion, "usage", usage(answer))
    }

    fn events(&self, answer: &Answer) -> Vec<Event> {
        let chunk = |delta: Value, finish: Option<&str>| {
            let choices = json!([{"index": 0, "delta": delta, "finish_reason": finish}]);
            Event::data(envelope(answer, "chat.completion.chunk", choices))
        };
        let piece = |field: &str, text: &str| chunk(json!({field: text}), None).ending_part();
        let mut events = vec![chunk(json!({"role": "assistant", "content": ""}), None)];
        let mut calls = 0;
        for block in &answer.blocks {
            match block {
                Block::Text(chunks) => {
                    events.extend(chunks.iter().map(|text| piece("content", text)));
                }
                Block::Reasoning(chunks) => {
                    events.extend(chunks.iter().map(|text| piece("reasoning_content", text)));
                }
                Block::ToolCall { id, name, arguments } => {
                    let (start, rest) = halves(arguments);
                    let mut first = call(id, name, start);
                    first["index"] = calls.into();
                    let second = json!({"index": calls, "function": {"arguments": rest}});
                    events.push(chunk(json!({"tool_calls": [first]}), None));
                    events.push(chunk(json!({"tool_calls": [second]}), None).ending_part());
                    calls += 1;
                }
            }
        }
        events.push(chunk(json!({}), Some(finish(answer))));
        if answer.shows_usage && answer.request.body["stream_options"]["include_usage"] == true {
            let last = envelope(answer, "chat.completion.chunk", json!([]));
            events.push(Event::data(answer.with_usage(last, "usage", usage(answer))));
        }
        events.push(Event::data("[DONE]"));
        events
    }

    fn failure(&self, _answer: &Answer, code: &str, message: &str) -> Event {
        Event::data(json!({"error": {"message": message, "type": "server_error", "code": code}}))
    }
}

fn read_message(message: &Value, request: &mut Request) -> Checked {
    let (role, text) = (string(message, "role")?, text_of(&message["content"]));
    // The results of all calls come before any other message.
    if role != "tool" {
        check_pairs(&request.items)?;
    }
    match role {
        "system" | "developer" => request.system += &text,
        "user" => request.items.push(Item::User(text)),
        "tool" => {
            let id = string(message, "tool_call_id")?.to_owned();
            request.items.push(Item::ToolResult { id, output: text });
        }
        "assistant" => {
            request.items.extend((!text.is_empty()).then_some(Item::Assistant(text)));
            for call in list(&message["tool_calls"]) {
                request.items.push(Item::ToolCall {
                    id: string(call, "id")?.to_owned(),
                    name: string(&call["function"], "name")?.to_owned(),
                    arguments: parse_arguments(string(&call["function"], "arguments")?),
                });
            }
        }
        _ => return Err(Rejection::invalid(format!("Invalid role '{role}'"))),
    }
    Ok(())
}

fn envelope(answer: &Answer, object: &str, choices: Value) -> Value {
    json!({
        "id": format!("chatcmpl-{}", answer.number), "object": object, "created": 1_700_000_000,
        "model": answer.request.model, "choices": choices,
    })
}

fn call(id: &str, name: &str, arguments: &str) -> Value {
    json!({"id": id, "type": "function", "function": {"name": name, "arguments": arguments}})
}

fn finish(answer: &Answer) -> &'static str {
    match (answer.truncated, answer.calls_tools()) {
        (true, _) => "length",
        (false, true) => "tool_calls",
        (false, false) => "stop",
    }
}

fn usage(answer: &Answer) -> Value {
    json!({
        "prompt_tokens": answer.whole_input(),
        "prompt_tokens_details": {"cached_tokens": answer.usage.cache_read},
        "completion_tokens": answer.usage.output,
        "completion_tokens_details": {"reasoning_tokens": answer.reasoning_tokens},
        "total_tokens": answer.usage.total(),
    })
}
