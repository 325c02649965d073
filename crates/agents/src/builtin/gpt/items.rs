//! The items of a Responses conversation. They stay JSON, so that a provider gets back the fields
//! that we do not know.

use remote_llm_protocol::{Failure, acp};
use serde_json::{Value, json};

use crate::clip::clip;

pub const BYTES_PER_TOKEN: usize = 4;
const TOKENS_PER_IMAGE: usize = 1500;

pub fn user(prompt: &[acp::ContentBlock]) -> Result<Value, Failure> {
    let content: Vec<Value> = prompt.iter().map(prompt_part).collect::<Result<_, _>>()?;
    Ok(json!({ "type": "message", "role": "user", "content": content }))
}

pub fn assistant(text: &str) -> Value {
    let content = json!([{ "type": "output_text", "text": text }]);
    json!({ "type": "message", "role": "assistant", "content": content })
}

/// Words of ours, which the model must not take for the user's.
pub fn note(text: &str) -> Value {
    json!({ "type": "message", "role": "developer", "content": [text_part(text)] })
}

/// `output` is a string or a list of parts.
pub fn call_output(call: &Value, output: impl Into<Value>) -> Value {
    let kind = match call["type"].as_str() {
        Some("custom_tool_call" | "custom_tool_call_output") => "custom_tool_call_output",
        _ => "function_call_output",
    };
    json!({ "type": kind, "call_id": call["call_id"], "output": output.into() })
}

pub fn text_part(text: &str) -> Value {
    json!({ "type": "input_text", "text": text })
}

pub fn image_part(mime_type: &str, base64: &str) -> Value {
    let url = format!("data:{mime_type};base64,{base64}");
    json!({ "type": "input_image", "image_url": url, "detail": "auto" })
}

pub fn is_prompt(item: &Value) -> bool {
    item["role"] == "user"
}

pub fn is_reasoning(item: &Value) -> bool {
    item["type"] == "reasoning"
}

pub fn is_call(item: &Value) -> bool {
    item["type"] == "function_call" || item["type"] == "custom_tool_call"
}

pub fn is_call_output(item: &Value) -> bool {
    item["type"] == "function_call_output" || item["type"] == "custom_tool_call_output"
}

/// What a message says. Other items say nothing.
pub fn said(item: &Value) -> String {
    let parts = item["content"].as_array().filter(|_| item["type"] == "message");
    let texts =
        parts.into_iter().flatten().map(|part| part.get("text").unwrap_or(&part["refusal"]));
    texts.filter_map(Value::as_str).collect()
}

/// The output of a response as later calls may send it. The provider stores nothing, so reasoning
/// that only its id could bring back is of no use.
pub fn replayable(mut output: Vec<Value>) -> Vec<Value> {
    let has_text = |value: &Value| value.as_str().is_some_and(|text| !text.is_empty());
    let stands_alone = |reasoning: &Value| {
        has_text(&reasoning["encrypted_content"]) || has_text(&reasoning["content"][0]["text"])
    };
    if output.iter().any(|item| is_reasoning(item) && !stands_alone(item)) {
        output = without_reasoning(&output);
    }
    output.retain(|item| is_reasoning(item) || is_call(item) || item["type"] == "message");
    // Reasoning is refused unless what it led to follows.
    while output.pop_if(|item| is_reasoning(item)).is_some() {}
    for item in output.iter_mut().filter_map(Value::as_object_mut) {
        item.retain(|_, value| !value.is_null());
    }
    output
}

/// The ids go too, as OpenAI refuses an item whose id says that reasoning led to it.
pub fn without_reasoning(items: &[Value]) -> Vec<Value> {
    items.iter().filter(|item| !is_reasoning(item)).cloned().map(without_id).collect()
}

pub fn without_id(mut item: Value) -> Value {
    item.as_object_mut().map(|fields| fields.shift_remove("id"));
    item
}

/// Clips what a message says, or what a call was given, to about `bytes`.
pub fn abridged(mut item: Value, bytes: usize) -> Value {
    let is_long = |text: &&str| text.len() > bytes;
    if let Some(arguments) = item["arguments"].as_str().filter(is_long) {
        item["arguments"] = json!({ "abridged": clip(arguments, bytes) }).to_string().into();
    } else if let Some(input) = item["input"].as_str().filter(is_long) {
        item["input"] = clip(input, bytes).into();
    }
    for part in item.get_mut("content").and_then(Value::as_array_mut).into_iter().flatten() {
        if let Some(text) = part["text"].as_str().filter(is_long) {
            part["text"] = clip(text, bytes).into();
        }
    }
    item
}

/// Puts a note in the place of each image.
pub fn without_images(mut item: Value) -> Value {
    let field = if is_call_output(&item) { "output" } else { "content" };
    let parts = item.get_mut(field).and_then(Value::as_array_mut).into_iter().flatten();
    for part in parts.filter(|part| part["type"] == "input_image") {
        *part = text_part("[an image that the provider did not accept]");
    }
    item
}

/// A guess, which the provider's own count corrects after each call.
pub fn tokens(value: &Value) -> usize {
    match value {
        Value::String(text) => text.len().div_ceil(BYTES_PER_TOKEN),
        Value::Array(values) => total_tokens(values),
        Value::Object(_) if value["type"] == "input_image" => TOKENS_PER_IMAGE,
        Value::Object(fields) => fields.values().map(|field| 3 + tokens(field)).sum(),
        _ => 1,
    }
}

pub fn total_tokens(values: &[Value]) -> usize {
    values.iter().map(tokens).sum()
}

fn prompt_part(block: &acp::ContentBlock) -> Result<Value, Failure> {
    use acp::EmbeddedResourceResource::{BlobResourceContents, TextResourceContents};

    let part = match block {
        acp::ContentBlock::Text(block) => Some(text_part(&block.text)),
        acp::ContentBlock::Image(image) => Some(image_part(&image.mime_type, &image.data)),
        acp::ContentBlock::ResourceLink(link) => {
            Some(text_part(&format!("[{}]({})", link.name, link.uri)))
        }
        acp::ContentBlock::Resource(embedded) => match &embedded.resource {
            TextResourceContents(file) => {
                Some(text_part(&format!("<file uri={:?}>\n{}\n</file>", file.uri, file.text)))
            }
            BlobResourceContents(file) => (file.mime_type.as_deref())
                .filter(|mime_type| mime_type.starts_with("image/"))
                .map(|mime_type| image_part(mime_type, &file.blob)),
            _ => None,
        },
        _ => None,
    };
    part.ok_or_else(|| Failure::invalid("gpt takes only text and images in a prompt"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_what_stands_without_the_providers_store_is_replayed() {
        let sealed = json!({"type": "reasoning", "id": "r1", "encrypted_content": "e"});
        let plain = json!({"type": "reasoning", "id": "r2", "content": [{"text": "Hm."}]});
        let message = json!({"type": "message", "id": "m", "status": "completed"});
        let output = vec![
            json!({"type": "reasoning", "id": "r1", "encrypted_content": "e", "status": null}),
            plain.clone(),
            message.clone(),
            json!({"type": "web_search_call", "id": "w"}),
            sealed.clone(),
        ];
        assert_eq!(replayable(output), [sealed, plain, message.clone()]);

        let stored = json!({"type": "reasoning", "id": "r3", "summary": []});
        let detached = json!({"type": "message", "status": "completed"});
        assert_eq!(replayable(vec![stored, message]), [detached]);
    }

    #[test]
    fn an_image_counts_the_same_whatever_its_bytes() {
        assert_eq!(tokens(&image_part("image/png", &"A".repeat(1 << 20))), TOKENS_PER_IMAGE);
    }
}
