//! What an editor that knows only ACP gets in place of our events and methods: lines in the chat,
//! and slash commands.

mod commands;
mod output;
mod tasks;
mod timeline;
mod unwrapping;

use remote_llm_client::streams::PortEvent;
use remote_llm_client::{ChatEvent, Project, Setup, SoFar};
use remote_llm_protocol::extension::Event;
use remote_llm_protocol::{Failure, random_hex};
use remote_llm_sync::writeback::Report;
use serde_json::{Value, json};

pub use self::commands::{Commands, slash_command};
use self::output::Outputs;
use self::tasks::Tasks;
pub use self::unwrapping::unwrap_prompt;
use crate::greeting::Abilities;

/// A smaller upload is over before a line about it has been read.
const NOTABLE_UPLOAD_BYTES: u64 = 1_000_000;

/// Content that grows is sent whole each time, so only its end is kept.
const GROWING_CONTENT_BYTES: usize = 4000;

/// The terminal's own texts, so that an editor tells things in the same words.
#[derive(Clone, Copy)]
pub struct Wording {
    /// For an event that needs no more than to be told.
    pub notice: fn(&ChatEvent) -> Option<String>,
    pub error: fn(&Failure) -> String,
    pub so_far: fn(&SoFar) -> String,
    pub undone: fn(&Report) -> String,
    pub applied: fn(&Report) -> String,
    /// Rewrites a hint that names a command of the shell.
    pub with_slash_commands: fn(&str) -> String,
    /// Runs a line such as `/undo --turn 3`, and gives what it has to say. Blocks.
    pub run_slash_command: fn(&Setup, &Project, &str) -> Result<String, Failure>,
}

pub struct StockUpdates {
    pub wording: Wording,
    pub outputs: Outputs,
    pub tasks: Tasks,
    agent_commands: Vec<Value>,
    has_told_of_upload: bool,
}

impl StockUpdates {
    pub fn new(wording: Wording, abilities: Abilities) -> Self {
        Self {
            wording,
            outputs: Outputs::new(abilities.terminal_output),
            tasks: Tasks::default(),
            agent_commands: Vec::new(),
            has_told_of_upload: false,
        }
    }

    /// The update for an event. The failure of the editor's `own` turn goes in its response.
    pub fn on(&mut self, event: &ChatEvent, in_turn: bool, own: bool) -> Option<Value> {
        let text = match event {
            ChatEvent::Log(Event::Task { task }) => return Some(self.tasks.changed(task)),
            ChatEvent::Log(Event::TaskUpdate { task, update }) => {
                return self.tasks.heard(task, update);
            }
            ChatEvent::Log(Event::TurnStarted { by_agent: true, .. }) => {
                "The agent goes on, since a task has ended".to_owned()
            }
            ChatEvent::Port(PortEvent::Offered { port }) => {
                format!("Port {port} is listening in the sandbox; /forward {port} opens it here")
            }
            ChatEvent::Port(PortEvent::Opened { port, url, .. }) => {
                return Some(message(format!("\n\nThe sandbox's port {port} is at <{url}>\n\n")));
            }
            ChatEvent::Log(Event::TurnEnded(_)) => {
                self.outputs.end_turn();
                return None;
            }
            ChatEvent::Upload { total, .. }
                if *total >= NOTABLE_UPLOAD_BYTES && !self.has_told_of_upload =>
            {
                self.has_told_of_upload = true;
                "Uploading the project".to_owned()
            }
            ChatEvent::Offline { reason } if in_turn => format!("Reconnecting: {reason}"),
            ChatEvent::Finished(finished) => {
                self.has_told_of_upload = false;
                (self.wording.error)(finished.failure.as_ref().filter(|_| !own)?)
            }
            ChatEvent::Failed(failure) => (self.wording.error)(failure),
            _ => (self.wording.notice)(event)?,
        };
        // Editors fold a tool call's text away, and a change that waits must be seen.
        if matches!(event, ChatEvent::Changes { report, .. } if report.waits()) {
            return Some(message(fenced(&self.wording.for_chat(&text), "")));
        }
        Some(remark(&self.wording.for_chat(&text)))
    }

    /// Our commands, and then the agent's as of its latest update.
    pub fn commands(&mut self, update: Option<&Value>) -> Value {
        if let Some(commands) = update.and_then(|update| update["availableCommands"].as_array()) {
            self.agent_commands.clone_from(commands);
        }
        commands::available(&self.agent_commands)
    }
}

/// A line of our own, with any further ones folded away below it.
pub fn remark(text: &str) -> Value {
    let (title, details) = text.split_once('\n').unwrap_or((text, ""));
    let details = (!details.is_empty()).then(|| content(fenced(details, "")));
    json!({
        "sessionUpdate": "tool_call", "toolCallId": format!("remote-llm-{}", random_hex::<6>()),
        "title": title, "kind": "other", "status": "completed", "content": Value::from_iter(details),
    })
}

pub fn message(markdown: String) -> Value {
    json!({ "sessionUpdate": "agent_message_chunk", "content": { "type": "text", "text": markdown } })
}

impl Wording {
    fn for_chat(&self, text: &str) -> String {
        let as_commands = |line: &str| match line.starts_with("hint: ") {
            true => (self.with_slash_commands)(line),
            false => line.to_owned(),
        };
        Vec::from_iter(text.lines().map(as_commands)).join("\n")
    }
}

/// In a fence that nothing in the text can close, so that names and lines are not read as Markdown.
pub fn fenced(text: &str, language: &str) -> String {
    let longest = text.split(|character| character != '`').map(str::len).max().unwrap_or_default();
    let fence = "`".repeat(longest.max(2) + 1);
    format!("\n\n{fence}{language}\n{}\n{fence}\n", text.trim_end_matches('\n'))
}

/// An item of a tool call's content.
pub fn content(markdown: String) -> Value {
    json!({ "type": "content", "content": { "type": "text", "text": markdown } })
}

fn tail(text: &str) -> &str {
    let mut starts = text.len().saturating_sub(GROWING_CONTENT_BYTES)..;
    starts.find_map(|start| text.get(start..)).unwrap_or_default()
}
