//! An agent's question, in the same words in a chat and in a script.

use console::style;

use super::wrap::{expand_tabs, wrap};
use crate::form::{Choice, Field};
use crate::text::{one_line, summary_line, visible};

pub const NOT_NEEDED: &str = "no answer is needed any more";

pub fn message(text: &str, width: usize) -> String {
    let mark = format!("{} ", style("?").yellow().bold());
    let mut rows = Vec::new();
    for line in expand_tabs(&visible(&text.trim().replace("\r\n", "\n"))).lines() {
        let line = style(line).bold().to_string();
        rows.extend(wrap(&line, width, if rows.is_empty() { &mark } else { "  " }, "  "));
    }
    rows.join("\n")
}

pub fn field_lines(field: &Field, index: usize, count: usize, width: usize) -> Vec<String> {
    let place = if count > 1 { format!(" ({} of {count})", index + 1) } else { String::new() };
    let title = format!("{}{}", style(flat(&field.title)).bold(), style(place).dim());
    let lines = (!field.title.is_empty())
        .then_some(title)
        .into_iter()
        .chain(field.description.as_deref().map(flat));
    lines.flat_map(|line| wrap(&line, width, "", "")).collect()
}

pub fn choice_cells(choice: &Choice, index: usize, tick: &str) -> Vec<String> {
    let about = style(flat(choice.description.as_deref().unwrap_or_default())).dim();
    vec![format!("{}. {tick}{}", index + 1, flat(&choice.title)), about.to_string()]
}

/// What stays in the transcript of an answer.
pub fn answered(text: &str) -> String {
    style(format!("  → {}", flat(text))).dim().to_string()
}

fn flat(text: &str) -> String {
    one_line(&summary_line(text)).into_owned()
}
