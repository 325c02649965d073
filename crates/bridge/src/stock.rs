//! What an editor that knows only ACP gets in place of our events and methods: lines in the chat,
//! and slash commands.

use remote_llm_client::{ChatEvent, Project, Setup};
use remote_llm_protocol::acp::ContentBlock;
use remote_llm_protocol::{Failure, random_hex};
use serde_json::{Value, json};

/// Each with what it does and what may follow it.
const COMMANDS: [(&str, &str, &str); 3] = [
    ("diff", "Show the last turn's changes, and those that wait", "paths, --turn N or --list"),
    (
        "apply",
        "Accept changes that wait, or settle a conflict",
        "paths, --reject, --mine, --theirs or --markers",
    ),
    ("undo", "Revert the last turn's changes", "paths, --turn N or --force"),
];

/// A smaller upload is over before a line about it has been read.
const NOTABLE_UPLOAD_BYTES: u64 = 1_000_000;

/// The terminal's own texts, so that an editor tells things in the same words.
#[derive(Clone, Copy)]
pub struct Wording {
    /// For an event that needs no more than to be told.
    pub notice: fn(&ChatEvent) -> Option<String>,
    pub error: fn(&Failure) -> String,
    /// Rewrites a hint that names a command of the shell.
    pub with_slash_commands: fn(&str) -> String,
    /// Runs a line such as `/undo --turn 3`, and gives what it has to say. Blocks.
    pub run_slash_command: fn(&Setup, &Project, &str) -> Result<String, Failure>,
}

pub struct StockUpdates {
    pub wording: Wording,
    agent_commands: Vec<Value>,
    has_told_of_upload: bool,
}

impl StockUpdates {
    pub fn new(wording: Wording) -> Self {
        Self { wording, agent_commands: Vec::new(), has_told_of_upload: false }
    }

    /// The update for an event. The failure of the editor's `own` turn goes in its response.
    pub fn on(&mut self, event: &ChatEvent, in_turn: bool, own: bool) -> Option<Value> {
        let text = match event {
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
            return Some(self.wording.message(&text, ""));
        }
        let (title, details) = text.split_once('\n').unwrap_or((&text, ""));
        let content = (!details.is_empty())
            .then(|| json!({ "type": "content", "content": self.wording.fenced(details, "") }));
        Some(json!({
            "sessionUpdate": "tool_call", "toolCallId": format!("remote-llm-{}", random_hex::<6>()),
            "title": title, "kind": "other", "status": "completed", "content": Value::from_iter(content),
        }))
    }

    /// Our commands, and then the agent's as of its latest update.
    pub fn commands(&mut self, update: Option<&Value>) -> Value {
        if let Some(commands) = update.and_then(|update| update["availableCommands"].as_array()) {
            let is_free =
                |command: &&Value| COMMANDS.iter().all(|(name, ..)| command["name"] != *name);
            self.agent_commands = commands.iter().filter(is_free).cloned().collect();
        }
        let ours = COMMANDS.map(|(name, description, hint)| {
            json!({ "name": name, "description": description, "input": { "hint": hint } })
        });
        let all = Value::from_iter(ours.into_iter().chain(self.agent_commands.iter().cloned()));
        json!({ "sessionUpdate": "available_commands_update", "availableCommands": all })
    }
}

/// The prompt's line, if it is one of our commands.
pub fn slash_command(prompt: &[ContentBlock]) -> Option<String> {
    let ContentBlock::Text(first) = prompt.first()? else { return None };
    let word = first.text.strip_prefix('/').and_then(|rest| rest.split(char::is_whitespace).next());
    COMMANDS.iter().any(|(name, ..)| word == Some(name)).then(|| first.text.clone())
}

impl Wording {
    pub fn message(&self, text: &str, language: &str) -> Value {
        json!({ "sessionUpdate": "agent_message_chunk", "content": self.fenced(text, language) })
    }

    /// In a fence that nothing in the text can close, so that names and lines are not read as Markdown.
    fn fenced(&self, text: &str, language: &str) -> Value {
        let longest =
            text.split(|character| character != '`').map(str::len).max().unwrap_or_default();
        let fence = "`".repeat(longest.max(2) + 1);
        let as_commands = |line: &str| match line.starts_with("hint: ") {
            true => (self.with_slash_commands)(line),
            false => line.to_owned(),
        };
        let text = Vec::from_iter(text.lines().map(as_commands)).join("\n");
        json!({ "type": "text", "text": format!("\n\n{fence}{language}\n{text}\n{fence}\n") })
    }
}
