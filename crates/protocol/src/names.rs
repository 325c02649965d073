use std::fmt;
use std::str::FromStr;

use serde::{Deserialize, Serialize};
use ts_rs::TS;
use utoipa::openapi::{ObjectBuilder, RefOr, Schema, Type};
use utoipa::{PartialSchema, ToSchema};

use crate::Failure;

/// A name that does not have the form that its kind needs.
#[derive(Debug, thiserror::Error)]
#[error("{value:?} is not a valid {kind}: expected {expected}")]
pub struct InvalidName {
    kind: &'static str,
    value: String,
    expected: &'static str,
}

impl InvalidName {
    fn new(kind: &'static str, value: &str, expected: &'static str) -> Self {
        let value = value.chars().take(80).collect();
        Self { kind, value, expected }
    }
}

impl From<InvalidName> for Failure {
    fn from(error: InvalidName) -> Self {
        Self::invalid(error.to_string())
    }
}

macro_rules! identifier {
    ($(#[$documentation:meta])* $name:ident, $kind:literal) => {
        crate::checked_id!(
            $(#[$documentation])*
            ///
            /// It matches `[A-Za-z0-9_-]{1,64}`, so it is safe in a file name and in a URL.
            #[derive(TS)]
            #[schema(pattern = "^[A-Za-z0-9_-]{1,64}$")]
            $name,
            is_identifier,
            InvalidName,
            |value| InvalidName::new($kind, value, "1 to 64 letters, digits, `_` or `-`")
        );
    };
}

identifier!(
    /// Names one user's server-side place for a project.
    SessionId, "session id"
);
identifier!(
    /// Names a conversation in a session. ACP calls this a session id.
    ChatId, "chat id"
);
identifier!(
    /// Names a prompt or command. The client chooses it, so that a re-sent prompt is recognised.
    TurnId, "turn id"
);
identifier!(
    /// What the sibling sessions of one project have in common.
    ProjectKey, "project key"
);

/// What an agent may do without the user's consent.
#[derive(
    Clone,
    Copy,
    Debug,
    Default,
    PartialEq,
    Eq,
    PartialOrd,
    Ord,
    Serialize,
    Deserialize,
    ToSchema,
    TS,
)]
#[serde(rename_all = "kebab-case")]
pub enum Mode {
    ReadOnly,
    Plan,
    Ask,
    #[default]
    Auto,
}

impl Mode {
    pub const ALL: [Self; 4] = [Self::ReadOnly, Self::Plan, Self::Ask, Self::Auto];

    /// Whether the copy is mounted so that nothing can write to it.
    pub fn is_read_only(self) -> bool {
        matches!(self, Self::ReadOnly | Self::Plan)
    }

    pub fn as_str(self) -> &'static str {
        match self {
            Self::ReadOnly => "read-only",
            Self::Plan => "plan",
            Self::Ask => "ask",
            Self::Auto => "auto",
        }
    }

    pub fn description(self) -> &'static str {
        match self {
            Self::ReadOnly => "The project cannot be written",
            Self::Plan => "The project cannot be written until you approve a plan",
            Self::Ask => "Edits and commands wait for your consent",
            Self::Auto => "Edits and commands run unasked, inside the sandbox",
        }
    }
}

impl FromStr for Mode {
    type Err = InvalidName;

    fn from_str(value: &str) -> Result<Self, InvalidName> {
        Self::ALL
            .into_iter()
            .find(|mode| mode.as_str().eq_ignore_ascii_case(value))
            .ok_or_else(|| InvalidName::new("mode", value, "read-only, plan, ask or auto"))
    }
}

impl fmt::Display for Mode {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.pad(self.as_str())
    }
}

/// `agent` or `agent/model-id`. Without an id, the agent's own default is meant.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize, TS)]
#[serde(try_from = "String", into = "String")]
#[ts(type = "string")]
pub struct Model {
    agent: String,
    id: Option<String>,
}

impl Model {
    pub fn agent(&self) -> &str {
        &self.agent
    }

    pub fn id(&self) -> Option<&str> {
        self.id.as_deref()
    }
}

impl FromStr for Model {
    type Err = InvalidName;

    fn from_str(value: &str) -> Result<Self, InvalidName> {
        let (agent, id) = match value.trim().split_once('/') {
            Some((agent, id)) => (agent, Some(id)),
            None => (value.trim(), None),
        };
        // An id goes into URLs, command lines and agents' settings files.
        let plain = |id: &str| {
            id.len() <= 128
                && id.starts_with(|first: char| first.is_ascii_alphanumeric())
                && !id.contains("..")
                && id
                    .bytes()
                    .all(|byte| byte.is_ascii_alphanumeric() || b"._-:/@+[]".contains(&byte))
        };
        if !is_identifier(agent) || !id.is_none_or(plain) {
            let expected = "`agent` or `agent/model-id`, such as gpt or gpt/gpt-5.5";
            return Err(InvalidName::new("model", value, expected));
        }
        Ok(Self { agent: agent.to_ascii_lowercase(), id: id.map(str::to_owned) })
    }
}

impl TryFrom<String> for Model {
    type Error = InvalidName;

    fn try_from(value: String) -> Result<Self, InvalidName> {
        value.parse()
    }
}

impl From<Model> for String {
    fn from(model: Model) -> Self {
        model.to_string()
    }
}

impl fmt::Display for Model {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.id {
            Some(id) => formatter.pad(&format!("{}/{id}", self.agent)),
            None => formatter.pad(&self.agent),
        }
    }
}

impl PartialSchema for Model {
    fn schema() -> RefOr<Schema> {
        let text = ObjectBuilder::new().schema_type(Type::String).examples(["gpt", "gpt/gpt-5.5"]);
        text.description(Some("`agent` or `agent/model-id`")).into()
    }
}

impl ToSchema for Model {}

fn is_identifier(value: &str) -> bool {
    (1..=64).contains(&value.len())
        && value.bytes().all(|byte| byte.is_ascii_alphanumeric() || matches!(byte, b'_' | b'-'))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_id_cannot_leave_its_directory() {
        for bad in ["", "..", "a/b", "a b", "é", &"x".repeat(65)] {
            assert!(bad.parse::<SessionId>().is_err(), "{bad}");
        }
        assert!(serde_json::from_str::<ChatId>(r#""../x""#).is_err());
        assert_eq!("a_B-1".parse::<SessionId>().unwrap().as_str(), "a_B-1");
    }

    #[test]
    fn a_model_splits_at_its_first_slash() {
        let model: Model = " GPT/org/Model-5.5".parse().unwrap();
        assert_eq!((model.agent(), model.id()), ("gpt", Some("org/Model-5.5")));
        assert_eq!(model.to_string(), "gpt/org/Model-5.5");
        for bad in ["", "/x", "gpt/", "gpt/--flag", "gpt/a\"b", "gpt/a/../b"] {
            assert!(bad.parse::<Model>().is_err(), "{bad}");
        }
    }
}
