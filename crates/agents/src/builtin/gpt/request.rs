//! Turns a chat into the body of a call, in a form that OpenAI, vLLM, Ollama and llama.cpp all
//! take. The history stays as it was stored, so a chat can move between them. Pure.

use std::borrow::Cow;

use remote_llm_protocol::ChatId;
use serde::Serialize;
use serde::de::IgnoredAny;
use serde_json::{Value, json};

use super::items;
use super::tools::{self, PatchForm};

/// Some models do not reason at all unless an effort is named.
const DEFAULT_EFFORT: &str = "medium";
const NO_ANSWER: &str = "(No answer was given here.)";

/// What every call of a turn starts with.
#[derive(Serialize)]
pub struct Preamble {
    pub instructions: String,
    /// All as functions.
    pub tools: Vec<Value>,
}

/// What a call asks of the model.
#[derive(Clone, Copy)]
pub struct ModelInput<'a> {
    pub preamble: &'a Preamble,
    pub input: &'a [Value],
    /// The tools stay in the request, for the provider's cache, but may not be called.
    pub words_only: bool,
}

/// What is the same for all calls of a chat.
pub struct CallOptions {
    pub model: String,
    /// The user's choice.
    pub effort: Option<String>,
    pub chat: ChatId,
    /// What the provider has refused so far.
    pub omitted: Vec<OptionalPart>,
}

/// What a request may have, and can do without.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum OptionalPart {
    /// The default. One that the user chose is never left out.
    Effort,
    ReasoningSummary,
    EncryptedReasoning,
    FreeformTools,
    /// Two messages of the user's with no answer between them.
    UnansweredMessages,
}

#[derive(Serialize)]
pub struct Request<'a> {
    #[serde(flatten)]
    options: Value,
    instructions: &'a str,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    tools: Vec<Cow<'a, Value>>,
    input: Vec<Cow<'a, Value>>,
}

impl CallOptions {
    /// `unfinished` follows the question's input.
    pub fn request<'a>(&self, question: ModelInput<'a>, unfinished: &'a [Value]) -> Request<'a> {
        let ModelInput { preamble, input, words_only } = question;
        let freeform = self.allows(OptionalPart::FreeformTools)
            && PatchForm::for_model(&self.model) == Some(PatchForm::Freeform);
        let tools = preamble.tools.iter().map(|tool| match freeform {
            true => tools::as_freeform(tool),
            false => Cow::Borrowed(tool),
        });
        let input = input.iter().chain(unfinished).map(|item| portable(item, freeform));
        let input = match self.allows(OptionalPart::UnansweredMessages) {
            true => input.collect(),
            false => alternating(input),
        };
        let mut options = self.options();
        if words_only && !preamble.tools.is_empty() {
            options["tool_choice"] = json!("none");
        }
        Request { options, instructions: &preamble.instructions, tools: tools.collect(), input }
    }

    /// False if that changes nothing.
    pub fn omit(&mut self, extra: OptionalPart) -> bool {
        let changes =
            self.allows(extra) && (extra != OptionalPart::Effort || self.effort.is_none());
        self.omitted.extend(changes.then_some(extra));
        changes
    }

    fn allows(&self, extra: OptionalPart) -> bool {
        !self.omitted.contains(&extra)
    }

    fn options(&self) -> Value {
        let mut options = json!({
            "model": self.model,
            "stream": true,
            "store": false,
            "prompt_cache_key": self.chat,
        });
        if self.allows(OptionalPart::Effort) {
            options["reasoning"]["effort"] =
                json!(self.effort.as_deref().unwrap_or(DEFAULT_EFFORT));
        }
        if self.allows(OptionalPart::ReasoningSummary) {
            options["reasoning"]["summary"] = json!("auto");
        }
        if self.allows(OptionalPart::EncryptedReasoning) {
            options["include"] = json!(["reasoning.encrypted_content"]);
        }
        options
    }
}

fn portable(item: &Value, freeform: bool) -> Cow<'_, Value> {
    let with = |field: &str, value: Value| {
        let mut item = item.clone();
        item[field] = value;
        item
    };
    Cow::Owned(match item["type"].as_str().unwrap_or_default() {
        // Many chat templates take a system message only at the start.
        "message" if item["role"] == "developer" => {
            let text = format!("<agent_note>\n{}\n</agent_note>", items::said(item));
            json!({ "type": "message", "role": "user", "content": [items::text_part(&text)] })
        }
        // A list of parts makes it an output message, which must have the provider's id.
        "message" if item["role"] == "assistant" && !is_whole_output(item) => {
            let mut plain = items::without_id(with("content", items::said(item).into()));
            plain.as_object_mut().map(|fields| fields.shift_remove("status"));
            plain
        }
        // Servers with chat templates parse old arguments, and would refuse every later call.
        "function_call" if !is_json_object(&item["arguments"]) => with("arguments", "{}".into()),
        "custom_tool_call" if !freeform => json!({
            "type": "function_call", "call_id": item["call_id"], "name": item["name"],
            "arguments": json!({ "input": item["input"] }).to_string(),
        }),
        "custom_tool_call_output" if !freeform => with("type", "function_call_output".into()),
        _ => return Cow::Borrowed(item),
    })
}

fn is_whole_output(message: &Value) -> bool {
    message["id"].is_string() && message["status"].is_string() && message["content"][0].is_object()
}

fn is_json_object(arguments: &Value) -> bool {
    arguments.as_str().is_some_and(|text| {
        text.trim_start().starts_with('{') && serde_json::from_str::<IgnoredAny>(text).is_ok()
    })
}

/// Gemma's and Mistral's templates want the user to speak first, and then only after an answer.
fn alternating<'a>(input: impl Iterator<Item = Cow<'a, Value>>) -> Vec<Cow<'a, Value>> {
    let message =
        |role, text| Cow::Owned(json!({ "type": "message", "role": role, "content": text }));
    let mut result: Vec<Cow<Value>> = Vec::new();
    for item in input {
        match (result.last(), items::is_prompt(&item)) {
            (None, false) => result.push(message("user", "Go on.")),
            (Some(last), true) if last["role"] != "assistant" => {
                result.push(message("assistant", NO_ANSWER));
            }
            _ => {}
        }
        result.push(item);
    }
    result
}
