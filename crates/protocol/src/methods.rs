//! The ACP methods that we call and serve, as types over the frames of [`rpc`].
//!
//! A server reads a [`ClientMessage`] and a client an [`AgentMessage`]. Parameters have only the
//! fields that we use, so a peer may leave out or add others.

use std::borrow::Cow;
use std::path::PathBuf;

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;
use serde_json::{Value, json};

use crate::conversation::{Steer, StopTask};
use crate::extension::{self, Confirm, Numbered};
use crate::rpc::{self, Frame, RpcError};
use crate::{Failure, acp};

pub const CANCEL: &str = "session/cancel";
pub const UPDATE: &str = "session/update";
pub const REQUEST_PERMISSION: &str = "session/request_permission";
pub const ASK_QUESTION: &str = "elicitation/create";

/// Declares an enum of requests, each with its method's name and the type of its parameters.
#[macro_export]
macro_rules! requests {
    ($(#[$attribute:meta])* pub enum $name:ident {
        $($(#[$documentation:meta])* $variant:ident($params:ty) = $method:literal,)*
    }) => {
        $(#[$attribute])*
        pub enum $name {
            $($(#[$documentation])* $variant($params),)*
        }

        impl $name {
            /// Fails with the error that answers an unknown method or wrong parameters.
            pub fn read(
                method: &str,
                params: &serde_json::value::RawValue,
            ) -> Result<Self, $crate::rpc::RpcError> {
                match method {
                    $($method => Ok(Self::$variant($crate::methods::parameters(params)?)),)*
                    _ => Err($crate::rpc::RpcError::unknown_method(method)),
                }
            }

            pub fn method(&self) -> &'static str {
                match self {
                    $(Self::$variant(_) => $method,)*
                }
            }
        }
    };
}

requests! {
    /// What a client asks of an agent, or of a gateway or a bridge in its place.
    #[derive(Clone, Debug, Serialize)]
    #[serde(untagged)]
    pub enum Request {
        Initialize(Initialize) = "initialize",
        New(Open) = "session/new",
        Load(Open) = "session/load",
        Resume(Open) = "session/resume",
        /// We only send it.
        Fork(Fork) = "session/fork",
        Prompt(acp::PromptRequest) = "session/prompt",
        SetOption(SetOption) = "session/set_config_option",
        SetMode(SetMode) = "session/set_mode",
        /// What ACP had before options. We only send it.
        SetModel(SetModel) = "session/set_model",
        List(acp::ListSessionsRequest) = "session/list",
        Close(InChat) = "session/close",
        Delete(InChat) = "session/delete",
        /// The result is an [`extension::AddressedOffer`] of what is left.
        Confirm(Confirm) = "_remote-llm/confirm",
        /// The result is a [`Steering`](crate::conversation::Steering).
        Steer(Steer) = "_session/steering",
        StopTask(StopTask) = "_remote-llm/stop_task",
    }
}

impl Request {
    pub fn frame(&self, id: &impl Serialize) -> String {
        rpc::request(id, self.method(), self)
    }

    /// The answer of a server that does not have this method.
    pub fn unsupported(&self) -> RpcError {
        RpcError::unknown_method(self.method())
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Initialize {
    #[serde(skip_deserializing)]
    protocol_version: u16,
    #[serde(default)]
    pub client_capabilities: Value,
    #[serde(skip_deserializing)]
    client_info: Value,
    #[serde(rename = "_meta", skip_serializing_if = "Option::is_none")]
    pub meta: Option<acp::Meta>,
}

impl Initialize {
    /// It claims no capabilities, so an agent reads and writes its files itself.
    pub fn new(meta: Option<acp::Meta>) -> Self {
        Self { protocol_version: 1, client_capabilities: json!({}), client_info: program(), meta }
    }

    pub fn takes_forms(&self) -> bool {
        self.client_capabilities["elicitation"]["form"].is_object()
    }
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct Open {
    /// Missing for a new chat.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub session_id: Option<String>,
    pub cwd: PathBuf,
    /// Never read: a client must not name programs for a server to start.
    #[serde(skip_deserializing)]
    pub mcp_servers: Vec<acp::McpServer>,
    #[serde(rename = "_meta", skip_serializing_if = "Option::is_none")]
    pub meta: Option<acp::Meta>,
}

impl Open {
    /// The chat to load or resume.
    pub fn chat(&self) -> Result<&str, Failure> {
        self.session_id.as_deref().ok_or_else(|| Failure::invalid("sessionId is missing"))
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Fork {
    #[serde(flatten)]
    pub open: Open,
    /// Where the new chat ends.
    pub cursor_id: Option<String>,
}

/// The parameters of a method that only names a chat.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct InChat {
    pub session_id: String,
    #[serde(rename = "_meta", skip_serializing_if = "Option::is_none")]
    pub meta: Option<acp::Meta>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct SetOption {
    pub session_id: String,
    pub config_id: String,
    pub value: Value,
    #[serde(skip_deserializing, skip_serializing_if = "Option::is_none")]
    r#type: Option<&'static str>,
}

impl SetOption {
    pub fn new(session_id: String, config_id: String, value: Value) -> Self {
        Self { session_id, config_id, r#type: value.is_boolean().then_some("boolean"), value }
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct SetMode {
    pub session_id: String,
    pub mode_id: Value,
}

impl From<SetMode> for SetOption {
    fn from(SetMode { session_id, mode_id }: SetMode) -> Self {
        Self::new(session_id, "mode".into(), mode_id)
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct SetModel {
    pub session_id: String,
    pub model_id: Value,
}

/// What a server reads. One with methods of its own looks at the [`Frame`] first.
#[derive(Debug)]
pub enum ClientMessage {
    /// An error is the answer to send.
    Request {
        id: Value,
        request: Result<Request, RpcError>,
    },
    Cancel(InChat),
    /// To a permission request or a question.
    Answer {
        id: String,
        outcome: Result<Value, RpcError>,
    },
    /// An unknown or damaged notification, which has no answer.
    Ignored,
}

impl From<Frame<'_>> for ClientMessage {
    fn from(frame: Frame) -> Self {
        match frame {
            Frame::Request { id, method, params } => {
                Self::Request { id, request: Request::read(&method, params) }
            }
            Frame::Notification { method, params } if method == CANCEL => {
                rpc::decode(params).map_or(Self::Ignored, Self::Cancel)
            }
            Frame::Response { id: Value::String(id), result } => {
                Self::Answer { id, outcome: result.and_then(|result| Ok(rpc::decode(result)?)) }
            }
            Frame::Notification { .. } | Frame::Response { .. } => Self::Ignored,
        }
    }
}

/// What a client reads. Updates and questions stay raw, so that a relay passes on all their fields.
#[derive(Debug)]
pub enum AgentMessage<'a> {
    Update(Notified<'a>),
    /// Its `update` is an [`extension::Event`].
    Event(Notified<'a>),
    HistoryWanted,
    Permission {
        id: Value,
        params: &'a RawValue,
    },
    Question {
        id: Value,
        params: &'a RawValue,
    },
    Response {
        id: Value,
        result: Result<&'a RawValue, RpcError>,
    },
    /// A request that we do not serve, as the frame that says so.
    Unsupported {
        refusal: String,
    },
    Ignored,
}

impl<'a> AgentMessage<'a> {
    pub fn parse(text: &'a str) -> Result<Self, Failure> {
        Ok(match Frame::parse(text)? {
            Frame::Notification { method, params } => match &*method {
                UPDATE => Self::Update(rpc::decode(params)?),
                extension::EVENT => Self::Event(rpc::decode(params)?),
                extension::HISTORY_WANTED => Self::HistoryWanted,
                _ => Self::Ignored,
            },
            Frame::Request { id, method, params } if method == REQUEST_PERMISSION => {
                Self::Permission { id, params }
            }
            Frame::Request { id, method, params } if method == ASK_QUESTION => {
                Self::Question { id, params }
            }
            Frame::Request { id, method, .. } => Self::Unsupported {
                refusal: rpc::error_response(&id, &RpcError::unknown_method(&method)),
            },
            Frame::Response { id, result } => Self::Response { id, result },
        })
    }
}

/// The parameters of an update or of an event.
#[derive(Debug, Deserialize)]
pub struct Notified<'a> {
    #[serde(borrow)]
    pub update: &'a RawValue,
    #[serde(borrow, rename = "_meta")]
    meta: Option<&'a RawValue>,
}

impl<'a> Notified<'a> {
    /// The `sessionUpdate` of an update, such as `agent_message_chunk`.
    pub fn kind(&self) -> Option<Cow<'a, str>> {
        #[derive(Deserialize)]
        struct Tagged<'a> {
            #[serde(borrow, rename = "sessionUpdate")]
            kind: Cow<'a, str>,
        }
        rpc::decode(self.update).ok().map(|Tagged { kind }| kind)
    }

    /// Its place in the chat's log, if a gateway sent it from there.
    pub fn number(&self) -> Option<u64> {
        #[derive(Deserialize)]
        struct Meta {
            #[serde(rename = "remote-llm")]
            ours: Numbered,
        }
        rpc::decode(self.meta?).ok().map(|Meta { ours }| ours.event)
    }
}

/// Reads parameters. A request may leave them out if all of them are optional.
pub fn parameters<T: DeserializeOwned>(params: &RawValue) -> Result<T, Failure> {
    let none = || RawValue::from_string("{}".into()).expect("that is JSON");
    if params.get() == "null" { rpc::decode(&none()) } else { rpc::decode(params) }
}

/// The result of `initialize` from the gateway and from the bridge.
pub fn initialized() -> Value {
    json!({
        "protocolVersion": 1,
        "agentInfo": program(),
        "agentCapabilities": {
            "loadSession": true,
            "promptCapabilities": { "image": true, "embeddedContext": true },
            "sessionCapabilities": { "list": {}, "resume": {}, "close": {}, "delete": {} },
        },
        "authMethods": [],
    })
}

pub fn cancel(chat: &InChat) -> String {
    rpc::notification(CANCEL, chat)
}

pub fn update(chat: &str, update: &impl Serialize) -> String {
    #[derive(Serialize)]
    #[serde(rename_all = "camelCase")]
    struct Params<'a, T> {
        session_id: &'a str,
        update: T,
    }
    rpc::notification(UPDATE, &Params { session_id: chat, update })
}

/// Answers a permission request. Without an option, it is cancelled.
pub fn answer(id: &Value, option: Option<&acp::PermissionOptionId>) -> String {
    rpc::response(id, &choice(option))
}

/// The result in such an answer.
pub fn choice(option: Option<&acp::PermissionOptionId>) -> Value {
    let outcome = match option {
        Some(option) => json!({ "outcome": "selected", "optionId": option }),
        None => json!({ "outcome": "cancelled" }),
    };
    json!({ "outcome": outcome })
}

/// The option that an answer chose. Any other answer allows nothing.
pub fn chosen(outcome: Result<Value, RpcError>) -> Option<acp::PermissionOptionId> {
    match acp::RequestPermissionResponse::deserialize(outcome.ok()?).ok()?.outcome {
        acp::RequestPermissionOutcome::Selected(selected) => Some(selected.option_id),
        _ => None,
    }
}

fn program() -> Value {
    json!({ "name": "remote-llm", "version": env!("CARGO_PKG_VERSION") })
}

#[cfg(test)]
mod tests;
