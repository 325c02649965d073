//! Claude Code, through `claude-agent-acp`. Its tasks and its activity are read from the messages of
//! its SDK, which its profile asks for. The adapter's own form of them would end live output.

use remote_llm_protocol::conversation::TaskKind;
use remote_llm_protocol::methods::{REQUEST_PERMISSION, UPDATE};
use remote_llm_protocol::{Failure, Mode};
use remote_llm_sandbox::Command;
use serde_json::{Map, Value, json};

use super::Translator;
use super::command_output::{Terminals, drop_terminals};
use super::frames::{Frames, Kill, Plan, STOP_TASK, method, object, take, text};
use super::tasks::{self, Tasks};
use crate::Launch;

const PROJECT_SETTINGS: [&str; 2] = [".claude/settings.json", ".claude/settings.local.json"];
const MAX_SETTINGS_BYTES: &str = "1048576";
const NEED_A_USER: [&str; 2] = ["AskUserQuestion", "EnterPlanMode"];

pub struct Claude {
    mode: Mode,
    tasks: Tasks,
    terminals: Terminals,
    /// The request for its approval may lack it.
    last_plan: String,
}

impl Claude {
    pub fn new(mode: Mode) -> Self {
        let last_plan = String::new();
        Self { mode, tasks: Tasks::default(), terminals: Terminals::default(), last_plan }
    }

    fn take_sdk_message(&mut self, message: &Value, frames: &mut Frames) {
        let task = text(&message["task_id"]);
        match text(&message["subtype"]) {
            "session_state_changed" => frames.activity(message["state"] != "idle"),
            // The adapter announces subagents itself.
            _ if self.tasks.is_subagent(task) || message["task_type"] == "local_agent" => {}
            "task_started" if message["skip_transcript"] != true => {
                self.tasks.expect(task, TaskKind::Background, text(&message["description"]));
                if message["is_backgrounded"] != false {
                    self.tasks.begin(task, frames);
                }
            }
            "task_updated" if message["patch"]["is_backgrounded"] == true => {
                self.tasks.begin(task, frames);
            }
            "task_notification" => {
                self.tasks.end(task, tasks::state_of(&message["status"]), frames)
            }
            _ => {}
        }
    }

    /// Each of Claude's approvals switches to a mode, and only the one in force may be chosen.
    fn plan(&self, request: &Value) -> Value {
        let call = &request["params"]["toolCall"];
        let allow = if self.mode == Mode::Ask { "exit-plan-default" } else { "exit-plan-bypass" };
        let markdown = call["rawInput"]["plan"].as_str().unwrap_or(&self.last_plan);
        let tool_call = &call["toolCallId"];
        Plan { tool_call, markdown, options: [allow, "reject"], is_said: false }
            .request(&request["id"])
    }
}

impl Translator for Claude {
    fn agent_said(&mut self, mut frame: Value, frames: &mut Frames) {
        match method(&frame) {
            "_claude/sdkMessage" => self.take_sdk_message(&frame["params"]["message"], frames),
            UPDATE => {
                let mut update = take(&mut frame, "/params/update");
                if !self.tasks.take_subagent_update(&update, frames) {
                    update["rawInput"]["plan"].as_str().inspect(|it| self.last_plan = (*it).into());
                    self.terminals.translate(&mut update);
                    self.tasks.pass(text(&frame["params"]["sessionId"]), update, frames);
                }
            }
            REQUEST_PERMISSION if frame["params"]["toolCall"]["name"] == "ExitPlanMode" => {
                frames.to_gateway.push(self.plan(&frame));
            }
            _ => {
                // It asks before it enters its plan mode too, and that is no plan.
                if let Some(call) = frame.pointer_mut("/params/toolCall") {
                    drop_terminals(call);
                    object(call).retain(|key, value| key != "kind" || value != "switch_mode");
                }
                frames.to_gateway.push(frame);
            }
        }
    }

    fn gateway_said(&mut self, frame: Value, frames: &mut Frames) {
        if method(&frame) != STOP_TASK {
            return frames.to_agent.push(frame);
        }
        match self.tasks.stop(&frame, frames) {
            Some((TaskKind::Subagent, id)) => tasks::cancel_subagent(&frame, &id, frames),
            Some((TaskKind::Background, subject)) => {
                let test = r#"readlink "$p/fd/1" "$p/fd/2" | grep -qF "/tasks/$1.output""#;
                frames.kill = Some(Kill { request: frame["id"].clone(), test, subject });
            }
            None => {}
        }
    }
}

/// Outside `auto` Claude does not load the project's settings, since they can run programs. What
/// they forbid must hold all the same.
pub async fn restrict(meta: &mut Map<String, Value>, launch: &Launch) -> Result<(), Failure> {
    let mut denied = Vec::new();
    if launch.unattended {
        denied.extend(NEED_A_USER.map(str::to_owned));
    }
    for path in PROJECT_SETTINGS.into_iter().filter(|_| launch.mode != Mode::Auto) {
        let read = ["-c", r#"[ ! -f "$1" ] || head -c "$2" "$1""#, "sh", path, MAX_SETTINGS_BYTES];
        let settings = launch.sandbox.run(Command::new("/bin/sh", read)).await?.stdout;
        denied.extend(denied_by(&String::from_utf8_lossy(&settings)).map_err(|error| {
            Failure::invalid(format!("the project's {path} is not valid JSON: {error}"))
                .hint("mend it, since what it forbids would not hold")
        })?);
    }
    let claude = object(meta.entry("claudeCode").or_insert(Value::Null));
    let options = object(claude.entry("options").or_insert(Value::Null));
    if let Some(tools) = options.entry("disallowedTools").or_insert(json!([])).as_array_mut() {
        tools.extend(denied.into_iter().map(Value::from));
    }
    Ok(())
}

pub(super) fn denied_by(settings: &str) -> serde_json::Result<Vec<String>> {
    let settings = settings.trim_start_matches('\u{feff}').trim();
    let settings: Value = serde_json::from_str(if settings.is_empty() { "{}" } else { settings })?;
    let rules = settings["permissions"]["deny"].as_array().into_iter().flatten();
    Ok(rules.filter_map(Value::as_str).map(str::to_owned).collect())
}
