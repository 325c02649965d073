//! What the mock was asked, in no format's terms.

use axum::body::Bytes;
use axum::http::HeaderMap;
use serde_json::Value;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Format {
    Responses,
    Anthropic,
    ChatCompletions,
    Gemini,
}

#[derive(Clone, Debug)]
pub struct Request {
    pub format: Format,
    /// With the query.
    pub path: String,
    pub headers: HeaderMap,
    pub body: Value,
    /// The body as it came, which a signature covers.
    pub(super) bytes: Bytes,
    pub model: String,
    pub stream: bool,
    /// The system and developer messages, joined.
    pub system: String,
    /// The conversation. For a rejected request, as far as it was read.
    pub items: Vec<Item>,
    /// The names of the tools that the caller runs, and the types of those that a provider would.
    pub tools: Vec<String>,
    /// Those of them that take plain text in place of JSON.
    pub freeform_tools: Vec<String>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Item {
    User(String),
    Assistant(String),
    Reasoning(String),
    ToolCall { id: String, name: String, arguments: Value },
    ToolResult { id: String, output: String },
}

impl Request {
    /// The last thing that the user said.
    pub fn prompt(&self) -> &str {
        let said = self.items.iter().rev().find_map(|item| match item {
            Item::User(text) => Some(text.as_str()),
            _ => None,
        });
        said.unwrap_or_default()
    }

    /// The outputs of the tools that ran after the prompt, oldest first.
    pub fn tool_results(&self) -> Vec<&str> {
        let since_prompt = self.items.rsplit(|item| matches!(item, Item::User(_))).next();
        let outputs = since_prompt.into_iter().flatten().filter_map(|item| match item {
            Item::ToolResult { output, .. } => Some(output.as_str()),
            _ => None,
        });
        outputs.collect()
    }

    /// Whether any string in the body holds `text`.
    pub fn mentions(&self, text: &str) -> bool {
        let quoted = Value::from(text).to_string();
        self.body.to_string().contains(&quoted[1..quoted.len() - 1])
    }

    /// The size of the input: a token for every four bytes of text, and 1,000 for an image.
    pub fn tokens(&self) -> u64 {
        fn bytes(key: &str, value: &Value) -> usize {
            match value {
                Value::String(text) if key == "data" || text.starts_with("data:") => 4000,
                Value::String(text) => text.len(),
                Value::Array(values) => values.iter().map(|value| bytes(key, value)).sum(),
                Value::Object(fields) => fields.iter().map(|(key, value)| bytes(key, value)).sum(),
                _ => 0,
            }
        }
        bytes("", &self.body).div_ceil(4) as u64
    }
}
