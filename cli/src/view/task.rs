//! A subagent or a background command: a heading, and below it what the task says and does.

use console::style;
use remote_llm_protocol::conversation::{Task, TaskKind, TaskState};

use super::wrap::clip;
use crate::text::one_line;

/// How far a task's own lines are set in.
pub const INDENT: &str = "  ┆ ";

pub fn name(task: &Task) -> String {
    let kind = match task.kind {
        TaskKind::Background => "Background",
        TaskKind::Subagent => "Subagent",
    };
    format!("{} {}", style(format!("{kind}:")).bold(), one_line(first_line(&task.title)))
}

pub fn heading(task: &Task, spinner: &str, width: usize) -> String {
    let (mark, state) = match task.state {
        TaskState::Running => (style(spinner).cyan(), ""),
        TaskState::Done => (style("✓").green(), ""),
        TaskState::Failed => (style("✗").red(), " (failed)"),
        TaskState::Stopped => (style("–").dim(), " (stopped)"),
    };
    clip(&format!("{mark} {}", name(task)), width.saturating_sub(state.len())) + state
}

pub fn indented(line: &str) -> String {
    format!("{}{line}", style(INDENT).dim())
}

fn first_line(text: &str) -> &str {
    text.trim().lines().next().unwrap_or_default()
}
