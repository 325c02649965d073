//! What an agent asks of this machine, and what then runs here.

use console::style;
use remote_llm_client::LocalEvent;
use remote_llm_protocol::acp::{
    SessionUpdate, ToolCall, ToolCallStatus, ToolCallUpdate, ToolCallUpdateFields, ToolKind,
};
use remote_llm_protocol::extension::{LiveOutput, to_meta};

use super::wrap::{break_anywhere, expand_tabs};
use super::{figures, notices};
use crate::request::LocalRequest;
use crate::text::{one_line, visible};

/// Nothing if the event asks nothing.
pub fn request(event: &LocalEvent, width: usize) -> Option<LocalRequest> {
    let heading = |text: String| format!("{} {}", style("?").yellow().bold(), style(text).bold());
    let fact = |name, value: &str| format!("  {} {}", style(name).dim(), one_line(value));
    let mut lines = Vec::new();
    let (id, question, is_server) = match event {
        LocalEvent::CommandAsked { id, command, shell, directory, size, waiting_changes } => {
            lines.push(heading("The agent asks to run a command on this machine, as you".into()));
            lines.extend(verbatim(command, width));
            lines.extend([fact("in", directory), fact("with", shell)]);
            if *waiting_changes > 0 {
                let count = figures::count(*waiting_changes, "change");
                lines.push(notices::note(&format!(
                    "it will not see {count} on which you have yet to decide"
                )));
            }
            (id, format!("Run this on your machine? ({})", one_line(size)), false)
        }
        LocalEvent::ServerAsked { id, name, source, target, directory, variables } => {
            let name = one_line(name);
            lines.push(heading(format!(
                "Agents in this project can use your MCP server {name}, from this machine"
            )));
            lines.extend(verbatim(target, width));
            lines.push(fact("from", source));
            lines.extend(directory.iter().map(|directory| fact("in", directory)));
            lines.extend((!variables.is_empty()).then(|| fact("given", &variables.join(", "))));
            (id, "Use this MCP server?".to_owned(), true)
        }
        _ => return None,
    };
    Some(LocalRequest { id: id.clone(), text: lines.join("\n"), question, is_server })
}

/// What runs here is drawn as a command of the agent's is.
pub fn as_tool(event: &LocalEvent) -> Option<SessionUpdate> {
    let update = |id, fields, output: String| {
        let update = ToolCallUpdate::new(format!("local:{id}"), fields);
        SessionUpdate::ToolCallUpdate(update.meta(to_meta(&LiveOutput { output })))
    };
    Some(match event {
        LocalEvent::Started { id, title } => {
            let call = ToolCall::new(format!("local:{id}"), format!("On this machine: {title}"));
            SessionUpdate::ToolCall(call.kind(ToolKind::Execute))
        }
        LocalEvent::Output { id, text } => update(id, ToolCallUpdateFields::new(), text.clone()),
        LocalEvent::Ended { id, ok: true, .. } => {
            update(id, ToolCallUpdateFields::new().status(ToolCallStatus::Completed), String::new())
        }
        LocalEvent::Ended { id, outcome, .. } => {
            let fields = ToolCallUpdateFields::new().status(ToolCallStatus::Failed);
            update(id, fields, format!("\n{outcome}"))
        }
        _ => return None,
    })
}

/// Every character, behind a bar that tells a new line from a wrapped one, and from our own words.
fn verbatim(text: &str, width: usize) -> Vec<String> {
    let mut rows = Vec::new();
    for line in visible(text).split('\n') {
        let parts = break_anywhere(&expand_tabs(line), width.saturating_sub(4)).into_iter();
        let bars = ["┃"].into_iter().chain(std::iter::repeat("↪"));
        rows.extend(parts.zip(bars).map(|(part, bar)| format!("  {} {part}", style(bar).yellow())));
    }
    rows
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_command_is_shown_whole_and_its_lines_cannot_pass_for_ours() {
        let rows = verbatim("cat /project/a.txt;  **rm** b\n  in /tmp", 24).join("\n");
        let expected = "  ┃ cat /project/a.txt; \n  ↪  **rm** b\n  ┃   in /tmp";
        assert_eq!(console::strip_ansi_codes(&rows), expected);
    }
}
