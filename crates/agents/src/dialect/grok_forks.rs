//! Gives Grok the cursors and the `session/fork` of ACP. A cursor is the number of a prompt.
//!
//! Grok's own fork at a prompt keeps a summary that was made later, and so what it should drop.
//! The whole chat is therefore copied, and the copy is rewound.

use serde_json::{Value, json};

use super::Translator;
use super::frames::{self, Frames, method, take, text};
use super::grok::Grok;

/// The ids of our own requests. A fork takes the last four, in this order.
const CURSOR: &str = "fork-cursor";
const COPY: &str = "fork-copy";
const OPEN: &str = "fork-open";
const COUNT: &str = "fork-count";
const CUT: &str = "fork-cut";
const POINTS: &str = "_x.ai/rewind/points";
const MAX_HELD: usize = 256;

pub struct Forking {
    grok: Grok,
    /// The id of the last prompt, and its chat.
    prompt: Option<(Value, Value)>,
    /// The end of a turn and what follows it. They wait, so that the cursor comes within the turn.
    held: Option<Vec<Value>>,
    fork: Option<Fork>,
}

struct Fork {
    /// Of the gateway's request.
    id: Value,
    /// They come to name the new chat.
    params: Value,
    last_prompt: Option<u64>,
    opened: Value,
}

impl Forking {
    pub fn new(grok: Grok) -> Self {
        Self { grok, prompt: None, held: None, fork: None }
    }

    fn pass(&mut self, frame: Value, frames: &mut Frames) {
        if let (None, Some((prompt, chat))) = (&self.held, &self.prompt) {
            let is_response = frame["id"] == *prompt && method(&frame).is_empty();
            if is_response || frame["params"]["update"]["busy"] == false {
                ask(frames, CURSOR, POINTS, json!({ "sessionId": chat }));
                self.held = Some(Vec::new());
            }
        }
        self.held.as_mut().unwrap_or(&mut frames.to_gateway).push(frame);
        if self.held.as_ref().is_some_and(|held| held.len() > MAX_HELD) {
            self.release(frames);
        }
    }

    fn release(&mut self, frames: &mut Frames) {
        frames.to_gateway.extend(self.held.take().unwrap_or_default());
    }
}

impl Fork {
    /// Takes the result of one step. Gives itself back unless the gateway has been answered.
    fn go_on(mut self, step: &str, result: &Value, frames: &mut Frames) -> Option<Self> {
        let (chat, last) = (self.params["sessionId"].clone(), self.last_prompt);
        match (step, last) {
            (COPY, Some(_)) if result["newSessionId"].is_string() => {
                self.params["sessionId"] = result["newSessionId"].clone();
                ask(frames, OPEN, "session/resume", self.params.clone());
            }
            (OPEN, _) if result.is_object() => {
                self.opened = result.clone();
                self.opened["sessionId"] = chat.clone();
                ask(frames, COUNT, POINTS, json!({ "sessionId": chat }));
            }
            (COUNT, Some(kept)) if last_prompt(result) > last => {
                let (first, mode) = (kept + 1, "conversation_only");
                let params = json!({"sessionId": chat, "targetPromptIndex": first, "mode": mode, "force": true});
                ask(frames, CUT, "_x.ai/rewind/execute", params);
            }
            _ => {
                let is_done = step == COUNT && last_prompt(result) == last
                    || step == CUT && result["success"] == true;
                let error = json!({"code": -32603, "message": "the chat was not forked"});
                frames.to_gateway.push(match is_done {
                    true => frames::response(&self.id, self.opened),
                    false => json!({"jsonrpc": "2.0", "id": self.id, "error": error}),
                });
                return None;
            }
        }
        Some(self)
    }
}

impl Translator for Forking {
    fn agent_said(&mut self, frame: Value, frames: &mut Frames) {
        match if method(&frame).is_empty() { text(&frame["id"]) } else { "" } {
            CURSOR => {
                if let Some(last) = last_prompt(&frame["result"]) {
                    frames.to_gateway.push(frames::update(json!({
                        "sessionUpdate": "cursor_update",
                        "cursorId": last.to_string(),
                        "capabilities": {"fork": {}},
                    })));
                }
                self.release(frames);
            }
            step @ (COPY | OPEN | COUNT | CUT) => {
                self.fork =
                    self.fork.take().and_then(|it| it.go_on(step, &frame["result"], frames));
            }
            _ => {
                self.grok.agent_said(frame, frames);
                for frame in std::mem::take(&mut frames.to_gateway) {
                    self.pass(frame, frames);
                }
            }
        }
    }

    fn gateway_said(&mut self, mut frame: Value, frames: &mut Frames) {
        if method(&frame) == "session/prompt" {
            self.prompt = Some((frame["id"].clone(), frame["params"]["sessionId"].clone()));
        }
        if method(&frame) != "session/fork" {
            return self.grok.gateway_said(frame, frames);
        }
        let (id, params) = (take(&mut frame, "/id"), take(&mut frame, "/params"));
        let (chat, cwd) = (&params["sessionId"], &params["cwd"]);
        let copy = json!({"sourceSessionId": chat, "sourceCwd": cwd, "newCwd": cwd});
        ask(frames, COPY, "_x.ai/session/fork", copy);
        let last_prompt = text(&params["cursorId"]).parse().ok();
        self.fork = Some(Fork { id, params, last_prompt, opened: Value::Null });
    }
}

fn ask(frames: &mut Frames, id: &str, method: &str, params: Value) {
    frames.to_agent.push(frames::request(&id.into(), method, params));
}

fn last_prompt(points: &Value) -> Option<u64> {
    points["rewind_points"].as_array()?.iter().filter_map(|it| it["prompt_index"].as_u64()).max()
}
