//! Gives Grok the cursors and the `session/fork` of ACP. Its own forks end at a prompt's number.

use serde_json::{Value, json};

use super::Translator;
use super::frames::{self, Frames, method, take, text};
use super::grok::Grok;

const POINTS: &str = "fork-points";
const COPY: &str = "fork-copy";
const OPEN: &str = "fork-open";
const MAX_HELD: usize = 256;

pub struct Forking {
    grok: Grok,
    /// The id of the last prompt, and its chat.
    prompt: Option<(Value, Value)>,
    /// The end of a turn and what follows it. They wait, so that the cursor comes within the turn.
    held: Option<Vec<Value>>,
    /// The gateway's request, whose parameters come to name the new chat.
    fork: Value,
}

impl Forking {
    pub fn new(grok: Grok) -> Self {
        Self { grok, prompt: None, held: None, fork: Value::Null }
    }

    fn pass(&mut self, frame: Value, frames: &mut Frames) {
        if let (None, Some((prompt, chat))) = (&self.held, &self.prompt) {
            let is_response = frame["id"] == *prompt && method(&frame).is_empty();
            if is_response || frame["params"]["update"]["busy"] == false {
                let params = json!({ "sessionId": chat });
                frames.to_agent.push(frames::request(
                    &POINTS.into(),
                    "_x.ai/rewind/points",
                    params,
                ));
                self.held = Some(Vec::new());
            }
        }
        let held = self.held.as_mut().unwrap_or(&mut frames.to_gateway);
        held.push(frame);
        if held.len() > MAX_HELD {
            self.release(frames);
        }
    }

    fn release(&mut self, frames: &mut Frames) {
        frames.to_gateway.extend(self.held.take().unwrap_or_default());
    }
}

impl Translator for Forking {
    fn agent_said(&mut self, mut frame: Value, frames: &mut Frames) {
        let answers = if method(&frame).is_empty() { text(&frame["id"]) } else { "" };
        match (answers, &frame["result"]) {
            (POINTS, result) => {
                let points = result["rewind_points"].as_array().into_iter().flatten();
                if let Some(last) = points.filter_map(|it| it["prompt_index"].as_u64()).max() {
                    frames.to_gateway.push(frames::update(json!({
                        "sessionUpdate": "cursor_update",
                        "cursorId": last.to_string(),
                        "capabilities": {"fork": {}},
                    })));
                }
                self.release(frames);
            }
            (COPY, result) if result["newSessionId"].is_string() => {
                self.fork["params"]["sessionId"] = result["newSessionId"].clone();
                let params = self.fork["params"].clone();
                frames.to_agent.push(frames::request(&OPEN.into(), "session/resume", params));
            }
            (COPY, _) => {
                let error = json!({"code": -32603, "message": "the chat was not forked"});
                let id = take(&mut self.fork, "/id");
                frames.to_gateway.push(json!({"jsonrpc": "2.0", "id": id, "error": error}));
            }
            (OPEN, _) => {
                let mut fork = self.fork.take();
                if let Some(result) = frame.get_mut("result").and_then(Value::as_object_mut) {
                    result.insert("sessionId".into(), take(&mut fork, "/params/sessionId"));
                }
                frame["id"] = take(&mut fork, "/id");
                frames.to_gateway.push(frame);
            }
            _ => {
                self.grok.agent_said(frame, frames);
                for frame in std::mem::take(&mut frames.to_gateway) {
                    self.pass(frame, frames);
                }
            }
        }
    }

    fn gateway_said(&mut self, frame: Value, frames: &mut Frames) {
        let params = &frame["params"];
        match method(&frame) {
            "session/fork" => {
                let copy = json!({
                    "sourceSessionId": params["sessionId"],
                    "sourceCwd": params["cwd"],
                    "newCwd": params["cwd"],
                    "targetPromptIndex": text(&params["cursorId"]).parse::<u64>().unwrap_or_default(),
                });
                frames.to_agent.push(frames::request(&COPY.into(), "_x.ai/session/fork", copy));
                self.fork = frame;
                return;
            }
            "session/prompt" => {
                self.prompt = Some((frame["id"].clone(), params["sessionId"].clone()))
            }
            _ => {}
        }
        self.grok.gateway_said(frame, frames);
    }
}
