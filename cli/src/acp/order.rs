//! What the editor asks of an open chat. `id` is that of the request to answer.

use remote_llm_protocol::extension::{META_KEY, from_meta};
use remote_llm_protocol::{Failure, TurnId, acp};
use serde::Deserialize;
use serde_json::Value;

pub enum Order {
    Prompt {
        id: Value,
        blocks: Value,
        terms: Terms,
    },
    Cancel,
    Answer {
        request: String,
        option: Option<acp::PermissionOptionId>,
    },
    SetOption {
        id: Value,
        option: String,
        value: String,
    },
    /// With `detach`, a turn that runs goes on.
    Close {
        id: Option<Value>,
        detach: bool,
    },
}

/// Our fields on a prompt.
#[derive(Default, Deserialize)]
pub struct Terms {
    pub turn: Option<TurnId>,
    pub review: Option<bool>,
}

impl Order {
    pub fn prompt(id: Value, mut params: Value) -> Result<Self, Failure> {
        let blocks = params.get_mut("prompt").ok_or_else(|| lacks("prompt"))?.take();
        let terms = from_meta(params["_meta"].as_object())?.unwrap_or_default();
        Ok(Self::Prompt { id, blocks, terms })
    }

    pub fn set_mode(id: Value, params: Value) -> Result<Self, Failure> {
        Ok(Self::SetOption { id, option: "mode".into(), value: text(&params, "modeId")? })
    }

    pub fn set_option(id: Value, params: Value) -> Result<Self, Failure> {
        Ok(Self::SetOption {
            id,
            option: text(&params, "configId")?,
            value: text(&params, "value")?,
        })
    }

    pub fn close(id: Value, params: Value) -> Result<Self, Failure> {
        Ok(Self::Close { id: Some(id), detach: params["_meta"][META_KEY]["detach"] == true })
    }
}

fn text(params: &Value, name: &str) -> Result<String, Failure> {
    params[name].as_str().map(str::to_owned).ok_or_else(|| lacks(&format!("{name} as a string")))
}

fn lacks(what: &str) -> Failure {
    Failure::invalid(format!("the request has no {what}"))
}
