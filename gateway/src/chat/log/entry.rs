//! Writes an event as its frame. What an agent sent is copied into the frame, not parsed again.

use remote_llm_protocol::ChatId;
use remote_llm_protocol::extension::{EVENT, META_KEY};
use serde_json::value::RawValue;

use super::Kind;
use super::lines::{FRAME_END, FRAME_START};

pub(super) enum Entry<'a> {
    /// A `session/update`.
    Update(Kind, &'a RawValue),
    /// An event of our extension.
    Event(Kind, &'a RawValue),
    Question {
        id: &'a str,
        method: &'a str,
        fields: &'a [(&'a str, &'a RawValue)],
    },
}

impl Entry<'_> {
    pub fn kind(&self) -> Kind {
        match *self {
            Self::Update(kind, _) | Self::Event(kind, _) => kind,
            Self::Question { .. } => Kind::Question,
        }
    }

    pub fn write_frame(&self, text: &mut String, chat: &ChatId, number: u64) {
        let (method, fields) = match *self {
            Self::Update(_, update) => ("session/update", &[("update", update)][..]),
            Self::Event(_, event) => (EVENT, &[("update", event)][..]),
            Self::Question { method, fields, .. } => (method, fields),
        };
        text.push_str(FRAME_START);
        if let Self::Question { id, .. } = self {
            text.extend([r#""id":""#, id, r#"","#]);
        }
        text.extend([r#""method":""#, method, r#"","params":{"sessionId":""#, chat.as_str(), "\""]);
        fields.iter().for_each(|(name, value)| write_field(text, name, value));
        text.extend([r#","_meta":{""#, META_KEY, r#"":{"event":"#]);
        text.extend([itoa::Buffer::new().format(number), FRAME_END]);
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
