//! Grok Build, whose extensions are under `_x.ai/`.

use std::collections::HashMap;

use remote_llm_protocol::conversation::{Steering, TaskKind, TaskState};
use remote_llm_protocol::extension::{LiveOutput, to_meta};
use remote_llm_protocol::methods::{ASK_QUESTION, UPDATE};
use serde_json::{Map, Value, json};

use super::Translator;
use super::frames::{self, Frames, Plan, STEER, STOP_TASK, method, object, take, text};
use super::tasks::{self, Tasks};

const MAX_OPEN: usize = 256;
const APPROVED: &str = "approved";

pub struct Grok {
    /// Otherwise nobody could approve a plan. Grok has no setting that keeps it from planning.
    may_plan: bool,
    tasks: Tasks,
    /// The id of the prompt that it works on, if it gave itself that one.
    own_prompt: Option<Value>,
    /// How many bytes of each running command's output have been passed on.
    shown: HashMap<String, u64>,
    /// Grok's requests that wait for the gateway, by id.
    asked: HashMap<String, Asked>,
    steering: Option<Value>,
}

enum Asked {
    Plan,
    Questions(Vec<String>),
}

impl Grok {
    pub fn new(may_plan: bool) -> Self {
        let (shown, asked) = (HashMap::new(), HashMap::new());
        Self { may_plan, tasks: Tasks::default(), own_prompt: None, shown, asked, steering: None }
    }

    /// Grok does not show its queue again after every end of a prompt.
    fn take_queue(&mut self, queue: &Value, frames: &mut Frames) {
        let running = &queue["runningPromptId"];
        // It gives a client's prompt a UUID, and its own a name such as `task-completed-…`.
        let is_own = text(running).contains(|it: char| !it.is_ascii_hexdigit() && it != '-');
        self.own_prompt = is_own.then(|| running.clone());
        frames.activity(is_own);
    }

    fn take_news(&mut self, news: &Value, frames: &mut Frames) {
        let (task, child) = (&news["task_snapshot"], text(&news["child_session_id"]));
        match text(&news["sessionUpdate"]) {
            "turn_completed" if self.own_prompt.as_ref() == Some(&news["prompt_id"]) => {
                self.own_prompt = None;
                frames.activity(false);
            }
            "task_backgrounded" => {
                let title = news["description"].as_str().unwrap_or(text(&news["command"]));
                self.tasks.expect(text(&news["task_id"]), TaskKind::Background, title);
                self.tasks.begin(text(&news["task_id"]), frames);
            }
            "task_completed" => {
                let state = if task["exit_code"] == 0 {
                    TaskState::Done
                } else if task["explicitly_killed"] == true {
                    TaskState::Stopped
                } else {
                    TaskState::Failed
                };
                self.tasks.end(text(&task["task_id"]), state, frames);
            }
            "subagent_spawned" => {
                self.tasks.expect(child, TaskKind::Subagent, text(&news["description"]));
                self.tasks.begin(child, frames);
            }
            "subagent_finished" => self.tasks.end(child, tasks::state_of(&news["status"]), frames),
            _ => {}
        }
    }

    /// Grok sends all of a command's output each time, and again as a list of bytes. Before there
    /// is any, the command's description stands in its place.
    fn translate_output(&mut self, update: &mut Value) {
        let id = text(&update["toolCallId"]).to_owned();
        if update["rawInput"]["variant"] == "Bash" {
            object(update).remove("content");
        }
        if update["rawOutput"]["type"] != "Bash" {
            return;
        }
        let total = object(update).remove("rawOutput").and_then(|raw| raw["total_bytes"].as_u64());
        let shown = self.shown.remove(&id).unwrap_or_default();
        if update["status"] == "in_progress" {
            let content = object(update).remove("content").unwrap_or_default();
            let (all, total) = (text(&content[0]["content"]["text"]), total.unwrap_or(shown));
            let start = all.len().saturating_sub(total.saturating_sub(shown) as usize);
            let output = all[all.floor_char_boundary(start)..].to_owned();
            update["_meta"] = to_meta(&LiveOutput { output }).into();
            self.shown.extend((self.shown.len() < MAX_OPEN).then_some((id, total)));
        }
    }

    fn ask(&mut self, asked: Asked, request: Value, frames: &mut Frames) {
        if self.asked.len() < MAX_OPEN {
            self.asked.insert(request["id"].to_string(), asked);
            frames.to_gateway.push(request);
        }
    }
}

impl Translator for Grok {
    fn agent_said(&mut self, mut frame: Value, frames: &mut Frames) {
        let (id, params) = (&frame["id"], &frame["params"]);
        match method(&frame) {
            UPDATE => {
                let mut update = take(&mut frame, "/params/update");
                let session = text(&frame["params"]["sessionId"]);
                if update["currentModeId"] == "plan" && !self.may_plan {
                    let params = json!({"sessionId": session, "modeId": "default"});
                    frames.to_agent.push(frames::request(
                        &"mode".into(),
                        "session/set_mode",
                        params,
                    ));
                }
                self.translate_output(&mut update);
                self.tasks.pass(session, update, frames);
            }
            "_x.ai/queue/changed" if !self.tasks.is_subagent(text(&params["sessionId"])) => {
                self.take_queue(params, frames);
            }
            "_x.ai/session_notification" | "_x.ai/task_backgrounded" | "_x.ai/task_completed" => {
                self.take_news(&params["update"], frames);
            }
            "_x.ai/exit_plan_mode" => {
                let (tool_call, markdown) = (&params["toolCallId"], text(&params["planContent"]));
                let plan =
                    Plan { tool_call, markdown, options: [APPROVED, "cancelled"], is_said: false };
                self.ask(Asked::Plan, plan.request(id), frames);
            }
            "_x.ai/ask_user_question" => {
                let questions = params["questions"].as_array().map_or(&[][..], Vec::as_slice);
                let texts = questions.iter().map(|it| text(&it["question"]).to_owned()).collect();
                let request = frames::request(id, ASK_QUESTION, form(params, questions));
                self.ask(Asked::Questions(texts), request, frames);
            }
            "" if frame["result"].is_object() && self.steering.as_ref() == Some(id) => {
                frames.to_gateway.push(frames::response(id, json!(Steering::Injected)));
            }
            _ => frames.to_gateway.push(frame),
        }
    }

    fn gateway_said(&mut self, frame: Value, frames: &mut Frames) {
        let (id, params) = (&frame["id"], &frame["params"]);
        let translated = match method(&frame) {
            STEER => {
                self.steering = Some(id.clone());
                frames::request(id, "_x.ai/interject", interjection(params))
            }
            STOP_TASK => match self.tasks.stop(&frame, frames) {
                Some((TaskKind::Subagent, task)) => {
                    frames::request(id, "_x.ai/subagent/cancel", json!({ "subagentId": task }))
                }
                Some((TaskKind::Background, task)) => {
                    let params = json!({"sessionId": params["sessionId"], "taskId": task});
                    frames::request(id, "_x.ai/task/kill", params)
                }
                None => return,
            },
            "" => match (self.asked.remove(&id.to_string()), &frame["result"]) {
                (Some(Asked::Plan), result) if result["outcome"]["optionId"] == APPROVED => {
                    frames::response(id, json!({ "outcome": APPROVED }))
                }
                // Any outcome would be told to the model as the user's word.
                (Some(Asked::Plan), _) => {
                    let error = json!({"code": -32800, "message": "the turn has ended"});
                    json!({"jsonrpc": "2.0", "id": id, "error": error})
                }
                (Some(Asked::Questions(texts)), result) if result.is_object() => {
                    frames::response(id, answers(result, texts))
                }
                _ => frame,
            },
            _ => frame,
        };
        frames.to_agent.push(translated);
    }
}

fn form(params: &Value, questions: &[Value]) -> Value {
    let mut properties = Map::new();
    for (index, question) in questions.iter().enumerate() {
        let choice = |it: &Value| json!({"const": it["label"], "title": it["label"], "description": it["description"]});
        let choices =
            Vec::from_iter(question["options"].as_array().into_iter().flatten().map(choice));
        let mut field = match question["multiSelect"] == true {
            true => json!({"type": "array", "items": {"anyOf": choices}}),
            false => json!({"type": "string", "oneOf": choices}),
        };
        field["title"] = question["question"].clone();
        properties.insert(format!("question_{index}"), field);
        let other = json!({"type": "string", "title": "Other"});
        properties.insert(format!("question_{index}_custom"), other);
    }
    json!({
        "mode": "form",
        "sessionId": params["sessionId"],
        "toolCallId": params["toolCallId"],
        "message": "Grok asks",
        "requestedSchema": {"type": "object", "properties": properties},
    })
}

fn answers(result: &Value, questions: Vec<String>) -> Value {
    if result["action"] != "accept" {
        return json!({"outcome": "cancelled"});
    }
    let (mut answers, mut annotations) = (Map::new(), Map::new());
    for (index, question) in questions.into_iter().enumerate() {
        let note = result["content"][format!("question_{index}_custom")].as_str();
        annotations.extend(note.map(|note| (question.clone(), json!({ "notes": note }))));
        let labels = match &result["content"][format!("question_{index}")] {
            Value::String(label) => json!([label]),
            Value::Array(labels) if !labels.is_empty() => json!(labels),
            _ if note.is_some() => json!(["Other"]),
            _ => continue,
        };
        answers.insert(question, labels);
    }
    json!({"outcome": "accepted", "answers": answers, "annotations": annotations})
}

/// Beside its text, Grok takes only images.
fn interjection(steer: &Value) -> Value {
    let blocks = steer["prompt"].as_array().into_iter().flatten();
    let (images, others): (Vec<_>, Vec<_>) = blocks.partition(|block| block["type"] == "image");
    let words = |block: &Value| match (&block["resource"], &block["uri"]) {
        (Value::Null, Value::Null) => text(&block["text"]).to_owned(),
        (Value::Null, link) => text(link).to_owned(),
        (file, _) => format!("<context ref={}>\n{}\n</context>", file["uri"], text(&file["text"])),
    };
    let words = Vec::from_iter(others.into_iter().map(words)).join("\n");
    json!({"sessionId": steer["sessionId"], "text": words, "content": images})
}
