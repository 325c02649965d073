use std::fmt;

use remote_llm_protocol::{ChatId, SessionId};

/// Names an object, or the group of all objects below it: `USER/sessions/ID/chats/CHAT/chat.json`.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Key(String);

impl Key {
    /// The group of all users.
    pub const ROOT: Self = Self(String::new());

    pub fn user(user: &impl fmt::Display) -> Self {
        Self::ROOT.child(&user.to_string())
    }

    /// Of a user.
    pub fn sessions(&self) -> Self {
        self.child("sessions")
    }

    pub fn session(&self, id: &SessionId) -> Self {
        self.sessions().child(id.as_str())
    }

    /// Of a session.
    pub fn chats(&self) -> Self {
        self.child("chats")
    }

    pub fn chat(&self, id: &ChatId) -> Self {
        self.chats().child(id.as_str())
    }

    /// Panics unless `name` is one plain name, as ids and listed names are.
    pub fn child(&self, name: &str) -> Self {
        assert!(!matches!(name, "" | "." | "..") && !name.contains('/'), "{name:?} is no name");
        Self(if self.0.is_empty() { name.to_owned() } else { format!("{}/{name}", self.0) })
    }

    pub fn as_str(&self) -> &str {
        &self.0
    }
}
