//! Anthropic Messages.

use axum::http::HeaderMap;
use serde_json::{Value, json};

use super::{
    Checked, Rejection, Wire, bearer, check_pairs, check_root_schema, declare_tool, header, list,
    parse_arguments, require, string, text_of,
};
use crate::provider::answer::{Answer, Block, Event, halves};
use crate::provider::{Item, Request};

pub struct Anthropic;

impl Wire for Anthropic {
    fn authorize(&self, headers: &HeaderMap, key: &str) -> Checked {
        if header(headers, "x-api-key").or(bearer(headers)) != Some(key) {
            return Err(Rejection::new(401, "invalid x-api-key"));
        }
        require(headers.contains_key("anthropic-version"), "anthropic-version: header is required")
    }

    fn read(&self, body: &Value, request: &mut Request, seal: &str) -> Checked {
        let most_output = body["max_tokens"].as_u64();
        require(most_output.is_some(), "max_tokens: Field required")?;
        let fits = body["thinking"]["budget_tokens"].as_u64() < most_output;
        require(fits, "max_tokens must be greater than thinking.budget_tokens")?;
        if request.model.contains("haiku-4-5") {
            check_haiku(body, &request.model)?;
        }
        request.system = text_of(&body["system"]);
        for tool in list(&body["tools"]) {
            let name = string(tool, "name")?;
            declare_tool(request, name, 128, "_-")?;
            if tool["type"].as_str().is_none_or(|kind| kind == "custom") {
                check_root_schema(name, &tool["input_schema"])?;
            }
        }
        for message in list(&body["messages"]) {
            read_message(message, request, seal)?;
        }
        Ok(())
    }

    fn too_long(&self, tokens: u64, window: u64) -> String {
        format!("prompt is too long: {tokens} tokens > {window} maximum")
    }

    fn error(&self, rejection: &Rejection) -> Value {
        let kind = match rejection.status {
            401 => "authentication_error",
            402 => "billing_error",
            403 => "permission_error",
            404 => "not_found_error",
            429 => "rate_limit_error",
            529 => "overloaded_error",
            500.. => "api_error",
            _ => "invalid_request_error",
        };
        json!({"type": "error", "error": {"type": kind, "message": rejection.message}})
    }

    fn whole(&self, answer: &Answer) -> Value {
        let mut message = opening(answer, answer.usage.output);
        message["content"] = answer.blocks.iter().map(|block| content(answer, block)).collect();
        message["stop_reason"] = stop_reason(answer).into();
        message
    }

    fn events(&self, answer: &Answer) -> Vec<Event> {
        let mut events = vec![
            Event::typed("message_start", json!({"message": opening(answer, 1)})),
            Event::typed("ping", json!({})),
        ];
        for (index, block) in answer.blocks.iter().enumerate() {
            events.extend(block_events(answer, index, block));
        }
        let delta = json!({"delta": {"stop_reason": stop_reason(answer), "stop_sequence": null}});
        let delta = answer.with_usage(delta, "usage", usage(answer, answer.usage.output));
        events.push(Event::typed("message_delta", delta));
        events.push(Event::typed("message_stop", json!({})));
        events
    }

    fn failure(&self, _answer: &Answer, code: &str, message: &str) -> Event {
        Event::typed("error", json!({"error": {"type": code, "message": message}}))
    }
}

/// It takes less than the larger models do.
fn check_haiku(body: &Value, model: &str) -> Checked {
    let most_output = &body["max_tokens"];
    require(
        most_output.as_u64() <= Some(64_000),
        format!("max_tokens: {most_output} > 64000, which is the maximum allowed for {model}"),
    )?;
    let is_adaptive = body["thinking"]["type"] == "adaptive";
    require(!is_adaptive, "adaptive thinking is not supported on this model")?;
    require(body["output_config"]["effort"].is_null(), "This model does not support effort.")
}

fn read_message(message: &Value, request: &mut Request, seal: &str) -> Checked {
    let (role, content) = (string(message, "role")?, &message["content"]);
    let said = match role {
        "user" => Item::User,
        "assistant" => Item::Assistant,
        "system" => {
            request.system += &text_of(content);
            return Ok(());
        }
        _ => return Err(Rejection::invalid(format!("messages: Unexpected role {role:?}"))),
    };
    for block in list(content) {
        match string(block, "type")? {
            "text" => {
                require(block["text"] != "", "text content blocks must be non-empty")?;
            }
            "thinking" => {
                require(block["signature"] == seal, "Invalid `signature` in `thinking` block")?;
                request.items.push(Item::Reasoning(text_of(&block["thinking"])));
            }
            "tool_result" => request.items.push(Item::ToolResult {
                id: string(block, "tool_use_id")?.to_owned(),
                output: text_of(&block["content"]),
            }),
            _ => {}
        }
    }
    let text = text_of(content);
    if !text.is_empty() {
        // The results of all calls come before the user's next words.
        if role == "user" {
            check_pairs(&request.items)?;
        }
        request.items.push(said(text));
    }
    for block in list(content).iter().filter(|block| block["type"] == "tool_use") {
        require(block["input"].is_object(), "tool_use.input: Input should be an object")?;
        request.items.push(Item::ToolCall {
            id: string(block, "id")?.to_owned(),
            name: string(block, "name")?.to_owned(),
            arguments: block["input"].clone(),
        });
    }
    Ok(())
}

fn opening(answer: &Answer, output_tokens: u64) -> Value {
    let message = json!({
        "id": format!("msg_{}", answer.number), "type": "message", "role": "assistant",
        "model": answer.request.model, "content": [], "stop_reason": null, "stop_sequence": null,
    });
    answer.with_usage(message, "usage", usage(answer, output_tokens))
}

/// Running totals: the input is given at the start of a stream, and again at its end.
fn usage(answer: &Answer, output_tokens: u64) -> Value {
    json!({
        "input_tokens": answer.usage.input,
        "cache_creation_input_tokens": answer.usage.cache_write,
        "cache_read_input_tokens": answer.usage.cache_read,
        "output_tokens": output_tokens,
    })
}

fn stop_reason(answer: &Answer) -> &'static str {
    match (answer.truncated, answer.calls_tools()) {
        (true, _) => "max_tokens",
        (false, true) => "tool_use",
        (false, false) => "end_turn",
    }
}

fn content(answer: &Answer, block: &Block) -> Value {
    match block {
        Block::Text(chunks) => json!({"type": "text", "text": chunks.concat()}),
        Block::Reasoning(chunks) => {
            json!({"type": "thinking", "thinking": chunks.concat(), "signature": answer.seal})
        }
        Block::ToolCall { id, name, arguments } => {
            json!({"type": "tool_use", "id": id, "name": name, "input": parse_arguments(arguments)})
        }
    }
}

fn block_events(answer: &Answer, index: usize, block: &Block) -> Vec<Event> {
    let start = |block: Value| {
        Event::typed("content_block_start", json!({"index": index, "content_block": block}))
    };
    let delta = |kind: &str, field: &str, piece: &str| {
        let delta = json!({"type": kind, field: piece});
        Event::typed("content_block_delta", json!({"index": index, "delta": delta}))
    };
    let stop = Event::typed("content_block_stop", json!({"index": index}));
    let mut events = Vec::new();
    match block {
        Block::Text(chunks) => {
            events.push(start(json!({"type": "text", "text": ""})));
            events
                .extend(chunks.iter().map(|text| delta("text_delta", "text", text).ending_part()));
            events.push(stop);
        }
        Block::Reasoning(chunks) => {
            events.push(start(json!({"type": "thinking", "thinking": "", "signature": ""})));
            let thought = |text: &String| delta("thinking_delta", "thinking", text).ending_part();
            events.extend(chunks.iter().map(thought));
            events.extend([delta("signature_delta", "signature", &answer.seal), stop]);
        }
        Block::ToolCall { id, name, arguments } => {
            events.push(start(json!({"type": "tool_use", "id": id, "name": name, "input": {}})));
            let pieces = <[_; 2]>::from(halves(arguments));
            events.extend(pieces.map(|piece| delta("input_json_delta", "partial_json", piece)));
            events.push(stop.ending_part());
        }
    }
    events
}
