//! Where the servers that speak Responses differ. The model's name says which one the mock plays.

use serde_json::Value;

use crate::provider::wire::{Checked, Rejection, list, require};

/// Ends the id of an item that follows reasoning. OpenAI knows that from the id too.
pub const AFTER_REASONING: &str = "r";

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Server {
    OpenAi,
    Xai,
    /// With a model whose reasoning is plain text, and Qwen's chat template.
    Vllm,
    /// With a model that does not reason, and Gemma's chat template.
    Ollama,
}

impl Server {
    pub fn of(model: &str) -> Self {
        let named = [("grok", Self::Xai), ("qwen", Self::Vllm), ("gemma", Self::Ollama)];
        named.into_iter().find(|(name, _)| model.starts_with(name)).map_or(Self::OpenAi, |it| it.1)
    }

    pub fn check(self, body: &Value) -> Checked {
        match self {
            Self::OpenAi => check_openai(body),
            Self::Xai => Ok(()),
            Self::Vllm => check_template(body).and_then(|()| check_vllm(body)),
            Self::Ollama => check_template(body).and_then(|()| check_ollama(body)),
        }
    }
}

fn check_openai(body: &Value) -> Checked {
    if body["model"].as_str().is_some_and(|model| model.starts_with("gpt-4")) {
        let unsupported = "Unsupported parameter: 'reasoning.effort' is not supported.";
        require(body["reasoning"]["effort"].is_null(), unsupported)?;
        let has_custom = list(&body["tools"]).iter().any(|tool| tool["type"] == "custom");
        require(!has_custom, "Invalid value: 'custom'.")?;
    }
    let input = list(&body["input"]);
    for (index, item) in input.iter().enumerate() {
        if item["type"] == "reasoning" {
            let unknown = format!("Unknown parameter: 'input[{index}].status'.");
            require(item.get("status") != Some(&Value::Null), unknown)?;
            let too_long = format!("Invalid 'input[{index}].content': array too long.");
            require(list(&item["content"]).is_empty(), too_long)?;
        }
        let id = item["id"].as_str().unwrap_or_default();
        let is_mocks_id = id.split('_').count() == 3 && !id.contains('-');
        if is_mocks_id && id.ends_with(AFTER_REASONING) {
            let orphan = format!("Item '{id}' was provided without its required 'reasoning' item.");
            require(input[..index].last().is_some_and(|it| it["type"] == "reasoning"), orphan)?;
        }
        if let Some(kind) = item["type"].as_str().and_then(|kind| kind.strip_suffix("_output")) {
            let call = input.iter().find(|it| it["call_id"] == item["call_id"]);
            let same_kind = call.is_none_or(|call| call["type"] == kind || call == item);
            require(same_kind, format!("No {kind} found for the output of {}", item["call_id"]))?;
        }
    }
    Ok(())
}

/// The request becomes chat messages, which a template renders.
fn check_template(body: &Value) -> Checked {
    for (index, item) in list(&body["input"]).iter().enumerate() {
        let is_first = index == 0 && body["instructions"].is_null();
        let is_system = item["role"] == "system" || item["role"] == "developer";
        require(is_first || !is_system, "System message must be at the beginning.")?;
        let kind = item["type"].as_str().unwrap_or_default();
        require(!kind.starts_with("custom"), format!("unknown input item type: {kind:?}"))?;
        if let Some(Err(error)) = item["arguments"].as_str().map(serde_json::from_str::<Value>) {
            let message = format!("failed to parse function call arguments: {error}");
            return Err(Rejection::invalid(message));
        }
    }
    Ok(())
}

fn check_vllm(body: &Value) -> Checked {
    for item in list(&body["input"]) {
        let needed: &[&str] = match item["type"].as_str() {
            Some("reasoning") => &["id"],
            _ if item["role"] == "assistant" && item["content"].is_array() => &["id", "status"],
            _ => &[],
        };
        require(item["encrypted_content"].is_null(), "Encrypted content is not supported.")?;
        for field in needed {
            require(item[field].is_string(), format!("validation error: Field required: {field}"))?;
        }
    }
    Ok(())
}

fn check_ollama(body: &Value) -> Checked {
    let thinks = body["reasoning"]["effort"].as_str().is_some_and(|effort| effort != "none");
    require(!thinks, format!("{} does not support thinking", body["model"]))?;
    let roles = list(&body["input"]).iter().filter_map(|item| item["role"].as_str());
    let alternate = roles.zip(["user", "assistant"].iter().cycle()).all(|(role, due)| role == *due);
    require(alternate, "Conversation roles must alternate user/assistant/user/assistant/...")
}
