//! Our slash commands, for an editor that has no buttons of ours.

use std::num::NonZeroU16;
use std::sync::Arc;

use remote_llm_client::{Chat, Project, Setup, Timeline};
use remote_llm_protocol::Failure;
use remote_llm_protocol::acp::ContentBlock;
use serde_json::{Value, json};
use tokio::sync::Notify;

use super::{Wording, fenced};
use crate::personal::{Listed, PersonalEntry};
use crate::project::blocking;

/// Each with what it does and what may follow it.
const COMMANDS: [(&str, &str, &str); 10] = [
    ("diff", "Show the last turn's changes, and those that wait", "paths, --turn N or --list"),
    (
        "apply",
        "Accept changes that wait, or settle a conflict",
        "paths, --reject, --mine, --theirs or --markers",
    ),
    ("undo", "Revert the last turn's changes", "paths, --turn N or --force"),
    ("stop", "Stop a subagent or a background task", "its number, or nothing for all"),
    ("rewind", "List the prompts, or go back to before one", "N, then chat or files; or undo"),
    ("fork", "Copy the chat, or what came before a prompt", "the prompt's number"),
    ("retry", "Try a prompt again with another model", "MODEL, then the prompt's number"),
    ("keep", "Choose between a retry's two results", "original or retry"),
    ("forward", "Open a port of the sandbox on this machine", "its number"),
    ("personal", "List your own instructions, skills and hooks, to send them", "sync or no"),
];

/// What a command works on. It runs beside the chat, whose events go on.
pub struct Commands {
    pub setup: Setup,
    pub project: Project,
    pub chat: Chat,
    pub timeline: Timeline,
    pub personal: Listed,
    pub wording: Wording,
    pub is_in_turn: bool,
    /// Ends a wait, but no work that is half done.
    pub cancelled: Arc<Notify>,
}

/// The name and the rest of the line, if the prompt is one of our commands.
pub fn slash_command(prompt: &[ContentBlock]) -> Option<(&str, &str)> {
    let ContentBlock::Text(first) = prompt.first()? else { return None };
    let line = first.text.strip_prefix('/')?;
    let (word, rest) = line.split_once(char::is_whitespace).unwrap_or((line, ""));
    COMMANDS.iter().any(|(name, ..)| word == *name).then_some((word, rest.trim()))
}

/// Ours, and then those of the agent's that have other names.
pub fn available(agents: &[Value]) -> Value {
    let ours = COMMANDS.map(|(name, description, hint)| {
        json!({ "name": name, "description": description, "input": { "hint": hint } })
    });
    let is_free = |command: &&Value| COMMANDS.iter().all(|(name, ..)| command["name"] != *name);
    let all = Value::from_iter(ours.into_iter().chain(agents.iter().filter(is_free).cloned()));
    json!({ "sessionUpdate": "available_commands_update", "availableCommands": all })
}

impl Commands {
    /// Gives what it has to say, in Markdown.
    pub async fn run(self, name: &str, rest: &str) -> Result<String, Failure> {
        let mut words = Vec::from_iter(rest.split_whitespace());
        let force = words.pop_if(|word| *word == "--force").is_some();
        let text = match (name, &words[..]) {
            ("diff", []) if self.is_in_turn => {
                (self.wording.so_far)(&self.chat.changes_so_far().await?)
            }
            ("apply", []) if self.is_in_turn => match self.chat.fetch_so_far().await? {
                true => return Ok(String::new()),
                false => "The turn has changed nothing new.".to_owned(),
            },
            ("diff" | "apply" | "undo", _) => {
                let (setup, project) = (self.setup.clone(), self.project.clone());
                let (run, line) = (self.wording.run_slash_command, format!("/{name} {rest}"));
                blocking(move || run(&setup, &project, &line)).await?
            }
            ("rewind", words) => self.rewind(words, force).await?,
            ("fork", [] | [_]) => self.fork(words.pop()).await?,
            ("retry", [model, number @ ..]) if number.len() <= 1 => {
                return self.retry(model, number.first().copied(), force).await;
            }
            ("keep", [side @ ("original" | "retry")]) => self.keep(*side == "retry", force).await?,
            ("forward", [port]) => {
                let port = port.parse::<NonZeroU16>().map_err(|_| usage(name))?.get();
                self.chat.forward(port, port);
                return Ok(String::new());
            }
            ("personal", []) => self.list_personal().await?,
            ("personal", ["sync"]) => self.personal.answer(true).await.map(|()| "Sent.".into())?,
            ("personal", ["no"]) => {
                self.personal.answer(false).await.map(|()| "Not sent.".into())?
            }
            _ => return Err(usage(name)),
        };
        let language = if name == "diff" { "diff" } else { "" };
        Ok(fenced(&self.wording.for_chat(&text), language))
    }

    async fn list_personal(&self) -> Result<String, Failure> {
        let Some(offer) = self.personal.offer(&self.setup, true).await? else {
            return Ok("This machine has no personal setup to send.".to_owned());
        };
        let line = |it: &PersonalEntry| format!("~/{}: {}\n", it.path, it.remark);
        let left_out = offer.left_out.iter().map(|it| format!("left out: {}", line(it)));
        Ok(format!(
            "{}hint: `/personal sync` sends this to {} and keeps it current; `/personal no` does not",
            String::from_iter(offer.items.iter().map(line).chain(left_out)),
            offer.gateway
        ))
    }
}

pub(super) fn usage(name: &str) -> Failure {
    let hint = COMMANDS.iter().find(|(each, ..)| *each == name).map_or("", |(.., hint)| hint);
    Failure::invalid(format!("/{name} does not take that")).hint(format!("it takes {hint}"))
}
