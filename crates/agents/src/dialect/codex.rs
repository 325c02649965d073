//! Codex, through `codex-acp`. A command that still runs when its prompt ends is a background task.

use std::collections::HashMap;

use remote_llm_protocol::conversation::TaskKind;
use remote_llm_protocol::methods::{ASK_QUESTION, REQUEST_PERMISSION, UPDATE};
use serde_json::{Map, Value, json};

use super::Translator;
use super::command_output::{Terminals, is_final};
use super::frames::{self, Frames, Kill, Plan, STOP_TASK, method, object, take, text};
use super::tasks::{self, Tasks};

/// The choice that stands for the text beside it.
const OTHER: &str = "None of the above";
const MAX_FORMS: usize = 64;

#[derive(Default)]
pub struct Codex {
    tasks: Tasks,
    terminals: Terminals,
    /// The id of the prompt that runs.
    prompt: Option<Value>,
    /// Codex's names of each open form's questions, by the request's id.
    forms: HashMap<String, Vec<String>>,
}

impl Codex {
    fn take_update(&mut self, session: &str, mut update: Value, frames: &mut Frames) {
        if self.tasks.take_subagent_update(&update, frames) {
            return;
        }
        let call = text(&update["toolCallId"]);
        if update["_meta"]["terminal_info"].is_object() {
            self.tasks.expect(call, TaskKind::Background, text(&update["title"]));
        }
        if is_final(&update["status"]) {
            self.tasks.end(call, tasks::state_of(&update["status"]), frames);
        }
        self.terminals.translate(&mut update);
        self.tasks.pass(session, update, frames);
    }

    /// Numbers the questions, so that they keep their order, and makes each note their "Other".
    fn ask(&mut self, mut request: Value, frames: &mut Frames) {
        let fields = &request["params"]["requestedSchema"]["properties"];
        let is_question =
            |(_, field): &(&String, &Value)| field["_meta"]["codex"]["isOther"].is_boolean();
        let questions =
            Vec::from_iter(fields.as_object().into_iter().flatten().filter(is_question));
        // Another form is an MCP server's, which Codex only passes on.
        if !questions.is_empty() && self.forms.len() < MAX_FORMS {
            let mut properties = Map::new();
            for (index, (name, field)) in questions.iter().enumerate() {
                let mut field = (*field).clone();
                if let Some(choices) = field.get_mut("oneOf").and_then(Value::as_array_mut) {
                    choices.retain(|choice| choice["const"] != OTHER);
                }
                properties.insert(format!("question_{index}"), field);
                if fields[format!("{name}_note")].is_object() {
                    let other = json!({"type": "string", "title": "Other"});
                    properties.insert(format!("question_{index}_custom"), other);
                }
            }
            let names = questions.into_iter().map(|(name, _)| name.clone()).collect();
            self.forms.insert(request["id"].to_string(), names);
            request["params"]["requestedSchema"] =
                json!({"type": "object", "properties": properties});
        }
        frames.to_gateway.push(request);
    }
}

impl Translator for Codex {
    fn agent_said(&mut self, mut frame: Value, frames: &mut Frames) {
        let call = &frame["params"]["toolCall"];
        match method(&frame) {
            UPDATE => {
                let update = take(&mut frame, "/params/update");
                self.take_update(text(&frame["params"]["sessionId"]), update, frames);
            }
            ASK_QUESTION => self.ask(frame, frames),
            REQUEST_PERMISSION if call["kind"] == "switch_mode" => {
                let (tool_call, markdown) = (&call["toolCallId"], text(&call["rawInput"]["plan"]));
                let options = ["implement_plan", "revise_plan"];
                let plan = Plan { tool_call, markdown, options, is_said: true };
                frames.to_gateway.push(plan.request(&frame["id"]));
            }
            "" if self.prompt.take_if(|id| *id == frame["id"]).is_some() => {
                self.terminals.running().for_each(|call| self.tasks.begin(call, frames));
                frames.to_gateway.push(frame);
            }
            _ => frames.to_gateway.push(frame),
        }
    }

    fn gateway_said(&mut self, mut frame: Value, frames: &mut Frames) {
        match method(&frame) {
            "session/prompt" => self.prompt = Some(frame["id"].clone()),
            STOP_TASK => {
                match self.tasks.stop(&frame, frames) {
                    Some((TaskKind::Subagent, id)) => tasks::cancel_subagent(&frame, &id, frames),
                    Some((TaskKind::Background, subject)) => {
                        let test = r#"grep -qzxF "CODEX_TOOL_CALL_ID=$1" "$p/environ""#;
                        frames.kill = Some(Kill { request: frame["id"].clone(), test, subject });
                    }
                    None => {}
                }
                return;
            }
            "" => {
                if let Some(names) = self.forms.remove(&frame["id"].to_string()) {
                    frame = answer(frame, &names);
                }
            }
            _ => {}
        }
        frames.to_agent.push(frame);
    }
}

/// Codex drops an error and tells its model that the user answered nothing, so the error's words
/// stand in each answer's place.
fn answer(mut reply: Value, names: &[String]) -> Value {
    if let Some(error) = reply["error"]["message"].as_str() {
        let words = json!(format!("[The user has not answered: {error}]"));
        let content = Map::from_iter(names.iter().map(|name| (name.clone(), words.clone())));
        return frames::response(&reply["id"], json!({"action": "accept", "content": content}));
    }
    if let Some(content) = reply.pointer_mut("/result/content") {
        let mut given = std::mem::take(object(content));
        for (index, name) in names.iter().enumerate() {
            let note = given.remove(&format!("question_{index}_custom"));
            let choice = given.remove(&format!("question_{index}"));
            let choice = choice.or_else(|| note.as_ref().map(|_| json!(OTHER)));
            object(content).extend(choice.map(|choice| (name.clone(), choice)));
            object(content).extend(note.map(|note| (format!("{name}_note"), note)));
        }
    }
    reply
}
