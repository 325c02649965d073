//! Subagents and background tasks, each as one tool call that holds what it has said and done.

use remote_llm_protocol::conversation::{Task, TaskKind, TaskState};
use remote_llm_protocol::{Failure, random_hex};
use serde_json::{Value, json};

use super::{content, tail};

/// Those that run, oldest first.
#[derive(Default)]
pub struct Tasks {
    running: Vec<Running>,
    begun: usize,
}

struct Running {
    id: String,
    /// What the user calls it.
    number: usize,
    call: String,
    story: String,
}

impl Tasks {
    pub fn changed(&mut self, task: &Task) -> Value {
        let known = self.running.iter().position(|running| running.id == task.id);
        let place = known.unwrap_or_else(|| {
            self.begun += 1;
            let call = format!("remote-llm-{}", random_hex::<6>());
            let (id, story) = (task.id.clone(), String::new());
            self.running.push(Running { id, number: self.begun, call, story });
            self.running.len() - 1
        });
        let mut update = self.running[place].update();
        let kind = match task.kind {
            TaskKind::Background => "Background task",
            TaskKind::Subagent => "Subagent",
        };
        let (status, remark) = match task.state {
            TaskState::Running => ("in_progress", ""),
            TaskState::Done => ("completed", ""),
            TaskState::Failed => ("failed", ""),
            TaskState::Stopped => ("failed", " (stopped)"),
        };
        let number = self.running[place].number;
        update["title"] = format!("{kind} {number}{remark}: {}", task.title).into();
        update["status"] = status.into();
        if known.is_none() {
            update["sessionUpdate"] = "tool_call".into();
        }
        if task.state != TaskState::Running {
            self.running.remove(place);
        }
        update
    }

    pub fn heard(&mut self, task: &str, update: &Value) -> Option<Value> {
        let running = self.running.iter_mut().find(|running| running.id == task)?;
        let more = match update["sessionUpdate"].as_str()? {
            "agent_message_chunk" => update["content"]["text"].as_str()?.to_owned(),
            "tool_call" => format!("\n\n- {}\n\n", update["title"].as_str()?),
            _ => return None,
        };
        running.story = tail(&(running.story.clone() + &more)).to_owned();
        Some(running.update())
    }

    /// The ids of the task with this number, or without one of all.
    pub fn named(&self, number: &str) -> Result<Vec<String>, Failure> {
        let is_named = |it: &&Running| number.is_empty() || number.parse() == Ok(it.number);
        let ids = Vec::from_iter(self.running.iter().filter(is_named).map(|it| it.id.clone()));
        if ids.is_empty() {
            return Err(Failure::invalid("no such task runs")
                .hint("give the number in a task's heading, or none to stop all"));
        }
        Ok(ids)
    }
}

impl Running {
    fn update(&self) -> Value {
        let story = (!self.story.is_empty()).then(|| content(self.story.clone()));
        json!({
            "sessionUpdate": "tool_call_update", "toolCallId": self.call, "kind": "other",
            "content": Value::from_iter(story),
        })
    }
}
