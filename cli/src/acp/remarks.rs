//! What an editor that knows only ACP gets in place of our events and methods: lines in the chat,
//! and slash commands.

use remote_llm_client::ChatEvent;
use remote_llm_protocol::random_hex;
use serde_json::{Value, json};

use crate::view::notices;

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

#[derive(Default)]
pub struct Remarks {
    agent_commands: Vec<Value>,
    has_told_of_upload: bool,
}

impl Remarks {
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
                notices::error(finished.failure.as_ref().filter(|_| !own)?)
            }
            ChatEvent::Failed(failure) => notices::error(failure),
            _ => notices::of(event)?,
        };
        // Editors fold a tool call's text away, and a change that waits must be seen.
        if matches!(event, ChatEvent::Changes { report, .. } if report.waits()) {
            return Some(message(&text, ""));
        }
        let (title, details) = text.split_once('\n').unwrap_or((&text, ""));
        let content = (!details.is_empty())
            .then(|| json!({ "type": "content", "content": fenced(details, "") }));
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

pub fn is_command(line: &str) -> bool {
    let word = line.strip_prefix('/').and_then(|rest| rest.split(char::is_whitespace).next());
    COMMANDS.iter().any(|(name, ..)| word == Some(name))
}

pub fn message(text: &str, language: &str) -> Value {
    json!({ "sessionUpdate": "agent_message_chunk", "content": fenced(text, language) })
}

/// In a fence that nothing in the text can close, so that names and lines are not read as Markdown.
fn fenced(text: &str, language: &str) -> Value {
    let longest = text.split(|character| character != '`').map(str::len).max().unwrap_or_default();
    let fence = "`".repeat(longest.max(2) + 1);
    let as_commands = |line: &str| match line.starts_with("hint: ") {
        true => notices::with_slash_commands(line),
        false => line.to_owned(),
    };
    let text = Vec::from_iter(text.lines().map(as_commands)).join("\n");
    json!({ "type": "text", "text": format!("\n\n{fence}{language}\n{text}\n{fence}\n") })
}
