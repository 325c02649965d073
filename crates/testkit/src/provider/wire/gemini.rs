//! Gemini's `generateContent`. The model, and whether to stream, are in the path.

use std::collections::VecDeque;

use axum::http::HeaderMap;
use serde_json::{Value, json};

use super::{
    Checked, Rejection, Wire, bearer, declare_tool, header, list, parse_arguments, require, string,
    text_of,
};
use crate::provider::answer::{Answer, Block, Event};
use crate::provider::{Item, Request};

pub struct Gemini;

impl Wire for Gemini {
    fn authorize(&self, headers: &HeaderMap, key: &str) -> Checked {
        let offered = header(headers, "x-goog-api-key").or(bearer(headers));
        require(offered == Some(key), "API key not valid. Please pass a valid API key.")
    }

    fn read(&self, body: &Value, request: &mut Request, _seal: &str) -> Checked {
        let (path, query) = request.path.split_once('?').unwrap_or((&request.path, ""));
        let action = path.split_once("/models/").and_then(|(_, call)| call.rsplit_once(':'));
        let Some((model, action @ ("generateContent" | "streamGenerateContent"))) = action else {
            return Err(Rejection::new(404, "no such method"));
        };
        request.model = model.to_owned();
        request.stream = action == "streamGenerateContent";
        require(
            !request.stream || query.contains("alt=sse"),
            "the mock streams only with alt=sse",
        )?;
        for field in ["stream", "stream_options", "max_tokens"] {
            require(body[field].is_null(), format!("Unknown name {field:?}: Cannot find field."))?;
        }
        request.system = text_of(&body["systemInstruction"]["parts"]);
        for (kind, tool) in list(&body["tools"]).iter().filter_map(Value::as_object).flatten() {
            if kind != "functionDeclarations" {
                request.tools.push(kind.clone());
            }
            for function in list(tool) {
                declare_tool(request, string(function, "name")?, 128, "_-.:")?;
            }
        }
        read_contents(list(&body["contents"]), &mut request.items)
    }

    fn too_long(&self, tokens: u64, window: u64) -> String {
        format!(
            "The input token count ({tokens}) exceeds the maximum number of tokens allowed ({window})."
        )
    }

    fn error(&self, rejection: &Rejection) -> Value {
        let status = match rejection.status {
            401 => "UNAUTHENTICATED",
            403 => "PERMISSION_DENIED",
            404 => "NOT_FOUND",
            429 => "RESOURCE_EXHAUSTED",
            503 => "UNAVAILABLE",
            500.. => "INTERNAL",
            _ => "INVALID_ARGUMENT",
        };
        json!({"error": {"code": rejection.status, "message": rejection.message, "status": status}})
    }

    fn whole(&self, answer: &Answer) -> Value {
        last(answer, parts(answer))
    }

    fn events(&self, answer: &Answer) -> Vec<Event> {
        let early = |part| {
            let input = answer.whole_input();
            let usage = json!({"promptTokenCount": input, "totalTokenCount": input});
            Event::data(response(answer, vec![part], usage)).ending_part()
        };
        let end = Event::data(last(answer, vec![json!({"text": ""})]));
        parts(answer).into_iter().map(early).chain([end]).collect()
    }

    fn failure(&self, _answer: &Answer, code: &str, message: &str) -> Event {
        Event::data(json!({"error": {"code": 500, "message": message, "status": code}}))
    }
}

/// Calls need no ids here: responses answer them in order.
fn read_contents(contents: &[Value], items: &mut Vec<Item>) -> Checked {
    let mut open = VecDeque::new();
    for content in contents {
        let said = match content["role"].as_str().unwrap_or("user") {
            "user" => Item::User,
            "model" => Item::Assistant,
            _ => return Err(Rejection::invalid("Please use a valid role: user, model.")),
        };
        require(!list(&content["parts"]).is_empty(), "contents.parts must not be empty")?;
        for part in list(&content["parts"]) {
            if let Some(call) = part.get("functionCall") {
                let (id, name) =
                    (format!("call_{}", items.len()), string(call, "name")?.to_owned());
                open.push_back(id.clone());
                items.push(Item::ToolCall { id, name, arguments: call["args"].clone() });
            } else if let Some(result) = part.get("functionResponse") {
                let id = open.pop_front().unwrap_or(string(result, "name")?.to_owned());
                items.push(Item::ToolResult { id, output: result["response"].to_string() });
            } else if let Some(text) = part["text"].as_str() {
                let item = if part["thought"] == true { Item::Reasoning } else { said };
                items.push(item(text.to_owned()));
            }
        }
    }
    Ok(())
}

fn parts(answer: &Answer) -> Vec<Value> {
    let parts = answer.blocks.iter().flat_map(|block| match block {
        Block::Text(chunks) => chunks.iter().map(|text| json!({"text": text})).collect(),
        Block::Reasoning(chunks) => {
            chunks.iter().map(|text| json!({"text": text, "thought": true})).collect()
        }
        Block::ToolCall { name, arguments, .. } => vec![json!({
            "functionCall": {"name": name, "args": parse_arguments(arguments)},
            "thoughtSignature": answer.seal,
        })],
    });
    parts.collect()
}

fn response(answer: &Answer, parts: Vec<Value>, usage: Value) -> Value {
    let response = json!({
        "candidates": [{"index": 0, "content": {"role": "model", "parts": parts}}],
        "modelVersion": answer.request.model, "responseId": format!("response-{}", answer.number),
    });
    answer.with_usage(response, "usageMetadata", usage)
}

fn last(answer: &Answer, parts: Vec<Value>) -> Value {
    let usage = json!({
        "promptTokenCount": answer.whole_input(),
        "cachedContentTokenCount": answer.usage.cache_read,
        "candidatesTokenCount": answer.usage.output - answer.reasoning_tokens,
        "thoughtsTokenCount": answer.reasoning_tokens,
        "totalTokenCount": answer.usage.total(),
    });
    let mut response = response(answer, parts, usage);
    let reason = if answer.truncated { "MAX_TOKENS" } else { "STOP" };
    response["candidates"][0]["finishReason"] = reason.into();
    response
}
