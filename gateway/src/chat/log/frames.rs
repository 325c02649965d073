//! Writes an event as its line. What an agent sent is copied into the frame, not parsed again.

use std::fmt::Write;

use remote_llm_protocol::ChatId;
use remote_llm_protocol::extension::{EVENT, META_KEY};
use serde_json::value::RawValue;

use super::Kind;

pub(super) enum Entry<'a> {
    /// A `session/update`.
    Update(Kind, &'a RawValue),
    /// An event of our extension.
    Event(Kind, &'a RawValue),
    Question {
        id: &'a str,
        tool_call: &'a RawValue,
        options: &'a RawValue,
    },
}

impl Entry<'_> {
    pub fn write_line(&self, text: &mut String, chat: &ChatId, number: u64) {
        let (kind, method, field, json) = match *self {
            Self::Update(kind, update) => (kind, "session/update", "update", update),
            Self::Event(kind, event) => (kind, EVENT, "update", event),
            Self::Question { tool_call, .. } => {
                (Kind::Question, "session/request_permission", "toolCall", tool_call)
            }
        };
        text.push(char::from(kind as u8));
        text.push_str(r#"{"jsonrpc":"2.0","#);
        if let Self::Question { id, .. } = self {
            text.extend([r#""id":""#, id, r#"","#]);
        }
        text.extend([r#""method":""#, method, r#"","params":{"sessionId":""#, chat.as_str(), "\""]);
        if let Self::Question { options, .. } = self {
            write_field(text, "options", options);
        }
        write_field(text, field, json);
        let _ = writeln!(text, r#","_meta":{{"{META_KEY}":{{"event":{number}}}}}}}}}"#);
    }
}

fn write_field(text: &mut String, name: &str, value: &RawValue) {
    text.extend([",\"", name, "\":"]);
    // In valid JSON a line break can only be white space.
    match memchr::memchr(b'\n', value.get().as_bytes()) {
        Some(_) => text.push_str(&value.get().replace('\n', " ")),
        None => text.push_str(value.get()),
    }
}
