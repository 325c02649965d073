//! OpenAI Responses. The mock stores nothing, so it knows no earlier response or item.

mod servers;

use axum::http::HeaderMap;
use serde_json::{Value, json};

use super::{
    Checked, Rejection, Wire, declare_openai_function, declare_tool, list, openai_authorize,
    openai_error, parse_arguments, require, string, text_of,
};
use crate::provider::answer::{Answer, Block, Event, halves};
use crate::provider::{Item, Request};
use servers::{AFTER_REASONING, Server};

pub struct Responses;

impl Wire for Responses {
    fn authorize(&self, headers: &HeaderMap, key: &str) -> Checked {
        openai_authorize(headers, key)
    }

    fn read(&self, body: &Value, request: &mut Request, seal: &str) -> Checked {
        require(body["previous_response_id"].is_null(), "Previous response not found")?;
        let most_output = body["max_output_tokens"].as_u64();
        require(most_output.is_none_or(|most| most >= 16), "max_output_tokens is below 16")?;
        request.system = text_of(&body["instructions"]);
        read_tools(&body["tools"], request)?;
        request.items.extend(body["input"].as_str().map(|text| Item::User(text.to_owned())));
        Server::of(&request.model).check(body)?;
        list(&body["input"]).iter().try_for_each(|item| read_item(item, request, seal))
    }

    fn too_long(&self, _tokens: u64, _window: u64) -> String {
        "Your input exceeds the context window of this model.".to_owned()
    }

    fn error(&self, rejection: &Rejection) -> Value {
        openai_error(rejection)
    }

    fn whole(&self, answer: &Answer) -> Value {
        let mut response = envelope(answer, "completed");
        response["output"] = (0..answer.blocks.len()).map(|index| item(answer, index)).collect();
        if answer.truncated {
            response["status"] = "incomplete".into();
            response["incomplete_details"] = json!({"reason": "max_output_tokens"});
        }
        let usage = json!({
            "input_tokens": answer.whole_input(),
            "input_tokens_details": {"cached_tokens": answer.usage.cache_read},
            "output_tokens": answer.usage.output,
            "output_tokens_details": {"reasoning_tokens": answer.reasoning_tokens},
            "total_tokens": answer.usage.total(),
        });
        answer.with_usage(response, "usage", usage)
    }

    fn events(&self, answer: &Answer) -> Vec<Event> {
        let mut stream = Stream { events: Vec::new(), place: json!({}) };
        for name in ["created", "in_progress"] {
            stream.push(name, json!({"response": envelope(answer, "in_progress")}));
        }
        for index in 0..answer.blocks.len() {
            stream.block(answer, index);
        }
        let last = if answer.truncated { "incomplete" } else { "completed" };
        stream.place = json!({});
        stream.push(last, json!({"response": self.whole(answer)}));
        stream.events
    }

    fn failure(&self, answer: &Answer, code: &str, message: &str) -> Event {
        let mut response = envelope(answer, "failed");
        response["error"] = json!({"code": code, "message": message});
        let number = self.events(answer).len();
        Event::typed("response.failed", json!({"sequence_number": number, "response": response}))
    }
}

fn read_tools(tools: &Value, request: &mut Request) -> Checked {
    for tool in list(tools) {
        match string(tool, "type")? {
            "function" => declare_openai_function(request, tool)?,
            "custom" => {
                let name = string(tool, "name")?;
                declare_tool(request, name, 64, "_-")?;
                request.freeform_tools.push(name.to_owned());
            }
            // A name in any other namespace is not callable on its own.
            "namespace" if tool["name"] == "functions" => read_tools(&tool["tools"], request)?,
            kind => request.tools.push(tool["name"].as_str().unwrap_or(kind).to_owned()),
        }
    }
    Ok(())
}

fn read_item(item: &Value, request: &mut Request, seal: &str) -> Checked {
    let read = match item["type"].as_str().unwrap_or("message") {
        "message" => return read_message(item, request),
        "reasoning" if Server::of(&request.model) == Server::Vllm => {
            Item::Reasoning(text_of(&item["content"]))
        }
        "reasoning" => {
            require(item["summary"].is_array(), "Missing required parameter: 'summary'")?;
            let id = &item["id"];
            let Some(content) = item["encrypted_content"].as_str() else {
                let message = format!(
                    "Item with id {id} not found. Items are not persisted when `store` is set to false."
                );
                return Err(Rejection::new(404, message));
            };
            if content != seal {
                let message = format!("The encrypted content for item {id} could not be verified.");
                return Err(Rejection::invalid(message).code("invalid_encrypted_content"));
            }
            Item::Reasoning(text_of(&item["summary"]))
        }
        kind @ ("function_call" | "custom_tool_call") => {
            let field = if kind == "function_call" { "arguments" } else { "input" };
            Item::ToolCall {
                id: string(item, "call_id")?.to_owned(),
                name: string(item, "name")?.to_owned(),
                arguments: parse_arguments(string(item, field)?),
            }
        }
        "function_call_output" | "custom_tool_call_output" => {
            let output = &item["output"];
            require(output.is_string() || output.is_array(), "Invalid type for 'output'")?;
            Item::ToolResult { id: string(item, "call_id")?.to_owned(), output: text_of(output) }
        }
        "additional_tools" => return read_tools(&item["tools"], request),
        "compaction" | "tool_search_call" | "tool_search_output" | "web_search_call" => {
            return Ok(());
        }
        kind => return Err(Rejection::invalid(format!("Invalid input item type '{kind}'"))),
    };
    request.items.push(read);
    Ok(())
}

fn read_message(message: &Value, request: &mut Request) -> Checked {
    let (role, content) = (string(message, "role")?, &message["content"]);
    require(content.is_string() || content.is_array(), "Missing required parameter: 'content'")?;
    for part in list(content) {
        let kind = string(part, "type")?;
        let fits = match role {
            "assistant" => matches!(kind, "output_text" | "refusal"),
            _ => matches!(kind, "input_text" | "input_image" | "input_file"),
        };
        require(fits, format!("Invalid value: '{kind}' in a message of the {role}"))?;
    }
    match role {
        "system" | "developer" => request.system += &text_of(content),
        "user" => request.items.push(Item::User(text_of(content))),
        "assistant" => request.items.push(Item::Assistant(text_of(content))),
        _ => return Err(Rejection::invalid(format!("Invalid role '{role}'"))),
    }
    Ok(())
}

fn envelope(answer: &Answer, status: &str) -> Value {
    json!({
        "id": format!("resp_{}", answer.number), "object": "response", "created_at": 1_700_000_000,
        "status": status, "model": answer.request.model, "output": [], "error": null,
        "incomplete_details": null, "parallel_tool_calls": true, "tool_choice": "auto", "tools": [],
    })
}

/// A finished output item.
fn item(answer: &Answer, index: usize) -> Value {
    let follows_reasoning = matches!(answer.blocks[..index].last(), Some(Block::Reasoning(_)));
    let mark = if follows_reasoning { AFTER_REASONING } else { "" };
    let own_id = |prefix| format!("{prefix}_{}_{index}{mark}", answer.number);
    match &answer.blocks[index] {
        Block::Text(chunks) => json!({
            "type": "message", "id": own_id("msg"), "role": "assistant", "status": "completed",
            "content": [{"type": "output_text", "text": chunks.concat(), "annotations": []}],
        }),
        Block::Reasoning(chunks) if Server::of(&answer.request.model) == Server::Vllm => json!({
            "type": "reasoning", "id": own_id("rs"), "summary": [], "encrypted_content": null,
            "content": [{"type": "reasoning_text", "text": chunks.concat()}], "status": null,
        }),
        Block::Reasoning(chunks) => {
            let summary = json!([{"type": "summary_text", "text": chunks.concat()}]);
            let mut item = json!({"type": "reasoning", "id": own_id("rs"), "summary": summary});
            if list(&answer.request.body["include"]).contains(&"reasoning.encrypted_content".into())
            {
                item["encrypted_content"] = answer.seal.as_str().into();
            }
            item
        }
        Block::ToolCall { id, name, arguments } if answer.request.freeform_tools.contains(name) => {
            json!({
                "type": "custom_tool_call", "id": own_id("ctc"), "status": "completed",
                "call_id": id, "name": name, "input": arguments,
            })
        }
        Block::ToolCall { id, name, arguments } => {
            let mut item = json!({
                "type": "function_call", "id": own_id("fc"), "status": "completed",
                "call_id": id, "name": name, "arguments": arguments,
            });
            // No tool has a dot in its own name.
            if let Some((namespace, name)) = name.split_once('.') {
                (item["namespace"], item["name"]) = (namespace.into(), name.into());
            }
            item
        }
    }
}

struct Stream {
    events: Vec<Event>,
    /// The fields that say which item and part the next events belong to.
    place: Value,
}

impl Stream {
    fn push(&mut self, name: &str, mut fields: Value) -> &mut Event {
        fields["sequence_number"] = self.events.len().into();
        for (key, value) in self.place.as_object().into_iter().flatten() {
            fields[key] = value.clone();
        }
        self.events.push_mut(Event::typed(&format!("response.{name}"), fields))
    }

    fn block(&mut self, answer: &Answer, index: usize) {
        let done = item(answer, index);
        let mut added = done.clone();
        for (field, empty) in [
            ("content", json!([])),
            ("summary", json!([])),
            ("arguments", json!("")),
            ("input", json!("")),
            ("status", json!("in_progress")),
        ] {
            if let Some(value) = added.get_mut(field) {
                *value = empty;
            }
        }
        self.place = json!({"output_index": index});
        self.push("output_item.added", json!({"item": added}));
        self.place["item_id"] = done["id"].clone();
        match &answer.blocks[index] {
            Block::Text(chunks) => {
                self.place["content_index"] = 0.into();
                self.text("content_part", "output_text", &done["content"][0], chunks);
            }
            Block::Reasoning(chunks) if done["content"].is_array() => {
                self.place["content_index"] = 0.into();
                self.text("reasoning_part", "reasoning_text", &done["content"][0], chunks);
            }
            Block::Reasoning(chunks) => {
                self.place["summary_index"] = 0.into();
                let part = &done["summary"][0];
                self.text("reasoning_summary_part", "reasoning_summary_text", part, chunks);
            }
            Block::ToolCall { name, arguments, .. } => {
                let (event, field) = match done.get("input") {
                    Some(_) => ("custom_tool_call_input", "input"),
                    None => ("function_call_arguments", "arguments"),
                };
                for half in <[_; 2]>::from(halves(arguments)) {
                    self.push(&format!("{event}.delta"), json!({"delta": half}));
                }
                self.push(&format!("{event}.done"), json!({"name": name, field: arguments}));
            }
        }
        self.place = json!({"output_index": index});
        let is_call = matches!(answer.blocks[index], Block::ToolCall { .. });
        self.push("output_item.done", json!({"item": done})).ends_part = is_call;
    }

    fn text(&mut self, part_event: &str, text_event: &str, part: &Value, chunks: &[String]) {
        let mut empty = part.clone();
        empty["text"] = "".into();
        self.push(&format!("{part_event}.added"), json!({"part": empty}));
        for chunk in chunks {
            self.push(&format!("{text_event}.delta"), json!({"delta": chunk})).ends_part = true;
        }
        self.push(&format!("{text_event}.done"), json!({"text": part["text"]}));
        self.push(&format!("{part_event}.done"), json!({"part": part}));
    }
}
