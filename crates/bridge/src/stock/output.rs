//! A command's live output, for which ACP has no update. It goes to a terminal that only displays,
//! if the editor has such, and else becomes the tool call's content.

use std::collections::HashMap;

use remote_llm_protocol::extension::META_KEY;
use remote_llm_protocol::random_hex;
use serde_json::{Value, json};

use super::{content, fenced, tail};
use crate::paths::PathMap;

pub struct Outputs {
    has_terminals: bool,
    /// The commands that run, by the ids of their tool calls.
    commands: HashMap<String, Command>,
}

#[derive(Default)]
struct Command {
    terminal: Option<String>,
    /// The end of what has been shown.
    shown: String,
    /// What has come and may be the start of a path.
    held: String,
}

impl Outputs {
    pub fn new(has_terminals: bool) -> Self {
        Self { has_terminals, commands: HashMap::new() }
    }

    /// Agents count their ids anew after a restart.
    pub fn end_turn(&mut self) {
        self.commands.clear();
    }

    /// The updates to send for one of the agent's.
    pub fn convert(&mut self, mut update: Value, paths: &PathMap) -> Vec<Value> {
        let Some(id) = update["toolCallId"].as_str().map(str::to_owned) else {
            return vec![update];
        };
        let is_over = matches!(update["status"].as_str(), Some("completed" | "failed"));
        let live = update["_meta"][META_KEY]["output"].as_str().map(str::to_owned);
        if update["sessionUpdate"] == "tool_call" && update["kind"] == "execute" {
            let terminal = self.has_terminals.then(random_hex::<8>);
            self.commands.insert(id.clone(), Command { terminal, ..Command::default() });
        } else if live.is_some() {
            self.commands.entry(id.clone()).or_default();
        }
        let Some(command) = self.commands.get_mut(&id) else { return vec![update] };

        command.held += &live.unwrap_or_default();
        let whole = texts(&mut update).map(|text| unfenced(text)).collect::<String>();
        if is_over && command.terminal.is_some() && command.shown.is_empty() && !whole.is_empty() {
            command.held = whole;
        }
        let more = paths.take_output(&mut command.held, is_over);
        command.shown = tail(&(command.shown.clone() + &more)).to_owned();
        let updates = match &command.terminal {
            Some(terminal) => in_terminal(update, terminal, &more, is_over),
            None => {
                texts(&mut update).for_each(|text| *text = paths.take_output(text, true));
                if !more.is_empty() && texts(&mut update).next().is_none() {
                    update["content"] = json!([content(fenced(&command.shown, ""))]);
                }
                vec![update]
            }
        };
        if is_over {
            self.commands.remove(&id);
        }
        updates
    }
}

/// Zed makes the terminal for a `tool_call`, and reads output and the end only from later updates.
fn in_terminal(mut update: Value, terminal: &str, output: &str, is_over: bool) -> Vec<Value> {
    let mut meta = json!({});
    if !output.is_empty() {
        meta["terminal_output"] = json!({ "terminal_id": terminal, "data": output });
    }
    if is_over {
        let known = update["rawOutput"]["exit_code"].as_u64();
        let code = known.or((update["status"] == "completed").then_some(0));
        meta["terminal_exit"] = json!({ "terminal_id": terminal, "exit_code": code });
    }
    update["content"] = json!([{ "type": "terminal", "terminalId": terminal }]);
    if update["sessionUpdate"] != "tool_call" {
        update["_meta"] = meta;
        return vec![update];
    }
    update["_meta"] = json!({ "terminal_info": { "terminal_id": terminal } });
    let rest = (meta != json!({})).then(|| {
        json!({ "sessionUpdate": "tool_call_update", "toolCallId": update["toolCallId"], "_meta": meta })
    });
    [update].into_iter().chain(rest).collect()
}

fn texts(update: &mut Value) -> impl Iterator<Item = &mut String> {
    let items = update.get_mut("content").and_then(Value::as_array_mut).into_iter().flatten();
    items.filter_map(|item| match item.pointer_mut("/content/text")? {
        Value::String(text) => Some(text),
        _ => None,
    })
}

/// Some agents put a command's output in a Markdown fence.
fn unfenced(text: &str) -> String {
    let inside = text.trim().strip_prefix("```").and_then(|rest| rest.split_once('\n'));
    let inside = inside.filter(|(_, lines)| lines.ends_with("```"));
    inside.map_or(text, |(_, lines)| lines.trim_end_matches('`')).to_owned()
}
