//! Gives a command's output our form: pieces while it runs, and the whole as its last content.

use std::collections::HashMap;

use remote_llm_protocol::extension::{LiveOutput, META_KEY};
use serde_json::{Value, json};

use super::frames::{object, text, text_content};
use crate::clip::Clipped;

const KEPT_BYTES: usize = 64 << 10;
const MAX_RUNNING: usize = 256;

/// Reads Zed's `_meta` of a terminal that is only displayed, which Claude and Codex send.
#[derive(Default)]
pub struct Terminals(HashMap<String, Clipped>);

impl Terminals {
    /// Rewrites a tool call or an update of one.
    pub fn translate(&mut self, call: &mut Value) {
        let id = text(&call["toolCallId"]).to_owned();
        drop_terminals(call);
        let call = object(call);
        if let Some(meta) = call.get_mut("_meta").and_then(Value::as_object_mut) {
            if meta.remove("terminal_info").is_some() && self.0.len() < MAX_RUNNING {
                self.0.insert(id.clone(), Clipped::new(KEPT_BYTES));
            }
            meta.remove("terminal_exit");
            if let (Some(whole), Some(kept)) = (meta.remove("terminal_output"), self.0.get_mut(&id))
            {
                *kept = Clipped::new(KEPT_BYTES);
                kept.push(text(&whole["data"]).as_bytes());
            }
            if let Some(piece) = meta.remove("terminal_output_delta") {
                let output = text(&piece["data"]).to_owned();
                self.0.get_mut(&id).into_iter().for_each(|kept| kept.push(output.as_bytes()));
                meta.insert(META_KEY.to_owned(), json!(LiveOutput { output }));
            }
        }
        if call.get("status").is_some_and(is_final)
            && let Some(kept) = self.0.remove(&id)
            && call.get("content").and_then(Value::as_array).is_none_or(Vec::is_empty)
        {
            call.insert("content".to_owned(), text_content(&kept.into_text()));
        }
    }

    /// The ids of the commands that have not ended.
    pub fn running(&self) -> impl Iterator<Item = &str> {
        self.0.keys().map(String::as_str)
    }
}

pub fn is_final(status: &Value) -> bool {
    matches!(text(status), "completed" | "failed")
}

/// No client of ours could ask for a terminal by its id.
pub fn drop_terminals(call: &mut Value) {
    if let Some(content) = call.get_mut("content").and_then(Value::as_array_mut) {
        content.retain(|part| part["type"] != "terminal");
    }
}
