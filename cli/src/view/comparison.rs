//! A prompt's first result and its retry, side by side.

use console::style;
use remote_llm_client::{Attempt, Comparison};

use super::wrap::{clip, grid};
use super::{commits, figures, markdown, notices};
use crate::text::{one_line, summary_line};

/// More would push the figures off the screen.
const ANSWER_WIDTH: usize = 300;

pub fn table(comparison: &Comparison, width: usize) -> String {
    let attempts = [&comparison.original, &comparison.retried];
    let row = |name: &str, cell: fn(&Attempt) -> String| -> Vec<String> {
        [style(name).dim().to_string()].into_iter().chain(attempts.map(cell)).collect()
    };
    let mut rows = vec![
        [String::new()].into_iter().chain(headings(comparison)).collect(),
        row("Failure", |it| it.failure.iter().map(|failure| cell(&failure.message)).collect()),
        row("Changes", |it| match it.files {
            0 => "none".to_owned(),
            files => format!("{}, +{} -{}", figures::count(files, "file"), it.added, it.removed),
        }),
        row("Used", |it| notices::usage(&it.usage)),
        row("Time", |it| figures::duration(it.seconds.round() as u64)),
        row("Answer", |it| cell(&it.answer)),
    ];
    rows.retain(|row| row[1..].iter().any(|cell| !cell.is_empty()));
    grid(&rows, width).join("\n")
}

/// Each answer with its diff.
pub fn in_full(comparison: &Comparison, width: usize) -> String {
    let attempts = [&comparison.original, &comparison.retried];
    let parts = attempts.into_iter().zip(headings(comparison)).flat_map(|(attempt, heading)| {
        let patch = attempt.patch.as_deref().map(commits::patch);
        let patch = patch.unwrap_or(notices::note("its changes are not kept on this machine"));
        [format!("── {heading} ──"), markdown::render(&attempt.answer, width).join("\n"), patch]
    });
    parts.filter(|part| !part.is_empty()).collect::<Vec<_>>().join("\n\n")
}

fn headings(comparison: &Comparison) -> [String; 2] {
    [("Original", &comparison.original), ("Retry", &comparison.retried)]
        .map(|(label, it)| style(cell(&format!("{label}: {}", it.model))).bold().to_string())
}

fn cell(text: &str) -> String {
    clip(&one_line(&summary_line(text)), ANSWER_WIDTH)
}
