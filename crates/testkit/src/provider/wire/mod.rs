//! The four wire formats, and the checks that they share.

mod anthropic;
mod chat;
mod gemini;
mod responses;

use std::collections::BTreeSet;

use axum::http::HeaderMap;
use serde_json::Value;

use super::answer::{Answer, Event};
use super::{Format, Item, Request};

pub trait Wire {
    fn authorize(&self, headers: &HeaderMap, key: &str) -> Checked;
    /// Fills the format-neutral fields of `request` from `body`. Replayed reasoning must carry `seal`.
    fn read(&self, body: &Value, request: &mut Request, seal: &str) -> Checked;
    /// The provider's words for a request that is over the context window.
    fn too_long(&self, tokens: u64, window: u64) -> String;
    fn error(&self, rejection: &Rejection) -> Value;
    fn whole(&self, answer: &Answer) -> Value;
    fn events(&self, answer: &Answer) -> Vec<Event>;
    /// The event that ends a stream which has gone wrong.
    fn failure(&self, answer: &Answer, code: &str, message: &str) -> Event;
}

pub type Checked<T = ()> = Result<T, Rejection>;

pub struct Rejection {
    pub status: u16,
    pub code: Option<&'static str>,
    pub message: String,
}

impl Rejection {
    pub fn new(status: u16, message: impl Into<String>) -> Self {
        Self { status, code: None, message: message.into() }
    }

    pub fn invalid(message: impl Into<String>) -> Self {
        Self::new(400, message)
    }

    pub fn code(self, code: &'static str) -> Self {
        Self { code: Some(code), ..self }
    }
}

pub fn of(format: Format) -> &'static dyn Wire {
    match format {
        Format::Responses => &responses::Responses,
        Format::Anthropic => &anthropic::Anthropic,
        Format::ChatCompletions => &chat::Chat,
        Format::Gemini => &gemini::Gemini,
    }
}

/// Reads and checks a request in its format.
pub fn read(request: &mut Request, seal: &str) -> Checked {
    let body = request.body.clone();
    require(body.is_object(), "the body is not a JSON object")?;
    if request.format != Format::Gemini {
        if request.model.is_empty() {
            request.model = string(&body, "model")?.to_owned();
        }
        request.stream = body["stream"] == true;
        let content_type = header(&request.headers, "content-type").unwrap_or_default();
        require(content_type.starts_with("application/json"), "the content type is not JSON")?;
    }
    of(request.format).read(&body, request, seal)?;
    require(!request.items.is_empty(), "the conversation is empty")?;
    check_pairs(&request.items)
}

/// Every tool call has one result after it, and every result a call.
fn check_pairs(items: &[Item]) -> Checked {
    let mut open = BTreeSet::new();
    for item in items {
        match item {
            Item::ToolCall { id, .. } => {
                require(open.insert(id), format!("Duplicate tool call {id}"))?;
            }
            Item::ToolResult { id, .. } => {
                require(open.remove(id), format!("No tool call found for the output of {id}"))?;
            }
            _ => {}
        }
    }
    open.first().map_or(Ok(()), |id| {
        Err(Rejection::invalid(format!("No tool output found for function call {id}")))
    })
}

/// Notes a tool whose name has up to `longest` letters, digits or characters of `punctuation`.
fn declare_tool(request: &mut Request, name: &str, longest: usize, punctuation: &str) -> Checked {
    let allowed = |letter: char| letter.is_ascii_alphanumeric() || punctuation.contains(letter);
    let fits = (1..=longest).contains(&name.len()) && name.chars().all(allowed);
    require(fits, format!("Invalid tool name {name:?}"))?;
    require(!request.tools.iter().any(|tool| tool == name), format!("Duplicate tool {name}"))?;
    request.tools.push(name.to_owned());
    Ok(())
}

/// The parameters of a tool are an object at their root, with no choice of shapes there.
fn check_root_schema(name: &str, schema: &Value) -> Checked {
    let combined =
        ["anyOf", "oneOf", "allOf", "enum", "not"].iter().any(|key| schema.get(key).is_some());
    require(
        schema["type"] == "object" && !combined,
        format!("Invalid schema for function '{name}': the root must be a plain object"),
    )
}

/// A function as both of OpenAI's formats declare it.
fn declare_openai_function(request: &mut Request, function: &Value) -> Checked {
    let name = string(function, "name")?;
    declare_tool(request, name, 64, "_-")?;
    let schema = &function["parameters"];
    // xAI speaks these formats too, and takes schemas that OpenAI does not.
    if schema.is_null() || request.model.starts_with("grok") {
        return Ok(());
    }
    let fault = openai_schema_fault(schema, function["strict"] == true);
    let nested = fault.map(|fault| format!("Invalid schema for function '{name}': {fault}"));
    check_root_schema(name, schema)
        .and(nested.map_or(Ok(()), |message| Err(Rejection::invalid(message))))
        .map_err(|rejection| rejection.code("invalid_function_parameters"))
}

fn openai_schema_fault(schema: &Value, strict: bool) -> Option<&'static str> {
    let properties = || schema["properties"].as_object().into_iter().flatten();
    if schema["type"] == "array" && schema["items"].is_null() {
        return Some("array schema missing items");
    }
    if strict && schema["type"] == "object" {
        if schema["additionalProperties"] != false {
            return Some("in strict mode, additionalProperties must be false");
        }
        let required = list(&schema["required"]);
        if properties().any(|(name, _)| !required.iter().any(|required| required == name)) {
            return Some("in strict mode, every property must be required");
        }
    }
    let nested = properties().map(|(_, property)| property);
    let mut nested = nested.chain(schema.get("items")).chain(list(&schema["anyOf"]));
    nested.find_map(|schema| openai_schema_fault(schema, strict))
}

fn openai_authorize(headers: &HeaderMap, key: &str) -> Checked {
    let wrong = || Rejection::new(401, "Incorrect API key provided").code("invalid_api_key");
    (bearer(headers) == Some(key)).then_some(()).ok_or_else(wrong)
}

fn openai_error(rejection: &Rejection) -> Value {
    let kind = if rejection.status >= 500 { "server_error" } else { "invalid_request_error" };
    let code = rejection.code.or((rejection.status == 429).then_some("rate_limit_exceeded"));
    serde_json::json!({
        "error": {"message": rejection.message, "type": kind, "param": null, "code": code},
    })
}

pub fn require(holds: bool, otherwise: impl Into<String>) -> Checked {
    if holds { Ok(()) } else { Err(Rejection::invalid(otherwise)) }
}

fn string<'a>(object: &'a Value, field: &str) -> Checked<&'a str> {
    let missing = || Rejection::invalid(format!("Missing required parameter: '{field}'"));
    object[field].as_str().ok_or_else(missing)
}

fn list(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}

/// The text of content that is a string or a list of parts.
fn text_of(content: &Value) -> String {
    let parts = list(content).iter().filter_map(|part| part["text"].as_str());
    content.as_str().into_iter().chain(parts).collect::<Vec<_>>().join("\n")
}

fn parse_arguments(arguments: &str) -> Value {
    serde_json::from_str(arguments).unwrap_or_else(|_| arguments.into())
}

pub fn header<'a>(headers: &'a HeaderMap, name: &str) -> Option<&'a str> {
    headers.get(name)?.to_str().ok()
}

pub fn bearer(headers: &HeaderMap) -> Option<&str> {
    header(headers, "authorization")?.strip_prefix("Bearer ")
}
