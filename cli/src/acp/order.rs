//! What the editor asks of an open chat. `id` is that of the request to answer.

use remote_llm_protocol::{TurnId, acp};
use serde::Deserialize;
use serde_json::Value;

pub enum Order {
    Prompt {
        id: Value,
        blocks: Vec<acp::ContentBlock>,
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
