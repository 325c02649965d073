//! What a translated frame becomes, and the pieces of the gateway's form.

use remote_llm_protocol::extension::{EVENT, META_KEY};
use remote_llm_protocol::methods::{REQUEST_PERMISSION, UPDATE};
use serde::Serialize;
use serde_json::{Value, json};

pub const STEER: &str = "_session/steering";
pub const STOP_TASK: &str = "_remote-llm/stop_task";

#[derive(Default)]
pub struct Frames {
    pub to_gateway: Vec<Value>,
    pub to_agent: Vec<Value>,
    pub kill: Option<Kill>,
}

/// Ends the processes of a task that its agent has no method to stop, and then answers `request`.
pub struct Kill {
    pub request: Value,
    /// A shell's test of the process whose directory is `$p`, with `subject` as `$1`.
    pub test: &'static str,
    pub subject: String,
}

impl Frames {
    pub fn event(&mut self, event: &impl Serialize) {
        self.to_gateway.push(notification(EVENT, json!({ "update": event })));
    }

    /// Says whether the agent is at work, with or without a prompt.
    pub fn activity(&mut self, busy: bool) {
        self.event(&json!({"kind": "activity", "busy": busy}));
    }
}

pub fn method(frame: &Value) -> &str {
    text(&frame["method"])
}

pub fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

/// An object that can be written to. An agent may send any JSON where one belongs.
pub fn object(value: &mut Value) -> &mut serde_json::Map<String, Value> {
    if !value.is_object() {
        *value = json!({});
    }
    value.as_object_mut().expect("it is one now")
}

pub fn take(frame: &mut Value, pointer: &str) -> Value {
    frame.pointer_mut(pointer).map(Value::take).unwrap_or_default()
}

pub fn notification(method: &str, params: Value) -> Value {
    json!({"jsonrpc": "2.0", "method": method, "params": params})
}

pub fn update(update: Value) -> Value {
    notification(UPDATE, json!({ "update": update }))
}

pub fn request(id: &Value, method: &str, params: Value) -> Value {
    json!({"jsonrpc": "2.0", "id": id, "method": method, "params": params})
}

pub fn response(id: &Value, result: Value) -> Value {
    json!({"jsonrpc": "2.0", "id": id, "result": result})
}

pub fn text_content(text: &str) -> Value {
    json!([{"type": "content", "content": {"type": "text", "text": text}}])
}

pub struct Plan<'a> {
    pub tool_call: &'a Value,
    pub markdown: &'a str,
    /// The agent's ids of the two answers.
    pub options: [&'a str; 2],
    /// The agent has also put the plan into its answer.
    pub is_said: bool,
}

impl Plan<'_> {
    pub fn request(&self, id: &Value) -> Value {
        let [allow, reject] = self.options;
        let params = json!({
            "toolCall": {
                "toolCallId": self.tool_call,
                "kind": "switch_mode",
                "content": text_content(self.markdown),
                "_meta": { META_KEY: { "isSaid": self.is_said } },
            },
            "options": [
                {"optionId": allow, "name": "Approve", "kind": "allow_once"},
                {"optionId": reject, "name": "Reject", "kind": "reject_once"},
            ],
        });
        request(id, REQUEST_PERMISSION, params)
    }
}
