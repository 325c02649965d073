//! `compare`: one task, several models, side by side.

use console::style;
use remote_llm_client::Setup;
use remote_llm_delegation::Compared;
use remote_llm_protocol::jobs::{JobInfo, NewJob};
use remote_llm_protocol::{Failure, FailureKind, Mode};

use super::arguments::CompareArguments;
use super::{describe, round};
use crate::chat;
use crate::output::{self, Exit};
use crate::text::visible;
use crate::view::wrap::grid;
use crate::view::{figures, notices};

/// More would push the figures off the screen. `jobs result` has the whole answer.
const ANSWER_CHARACTERS: usize = 300;
const WIDEST: usize = 160;

pub async fn compare(setup: &Setup, arguments: CompareArguments) -> Result<Exit, Failure> {
    let CompareArguments { prompt, check, round } = arguments;
    let jobs = super::delegator(setup)?;
    let write = setup.options.mode != Some(Mode::ReadOnly);
    let task = NewJob { check, ..super::task(setup, super::read_prompt(prompt).await?, write)? };
    let started = jobs.start_round(task, &round.models(setup)).await?;
    let compared = jobs.compare(round.wait(&jobs, &started).await?).await;

    let failures: Vec<_> = compared.iter().flat_map(|it| &it.outcome.failure).collect();
    let is_spent = failures.iter().any(|failure| failure.kind == FailureKind::LimitSpent);
    let mut exit = Exit::Status(if is_spent { 4 } else { (!failures.is_empty()).into() });
    let with_changes: Vec<_> =
        compared.iter().filter(|it| it.changes.as_ref().is_some_and(|it| it.files > 0)).collect();
    if setup.options.json {
        output::json(&compared)?;
    } else {
        output::lines(grid(&rows(&compared), output::width().min(WIDEST)))?;
    }
    if !with_changes.is_empty() && chat::is_possible(setup) {
        let none = vec!["none of them for now".to_owned()];
        let choices = with_changes.iter().map(|it| vec![it.outcome.model.to_string(), size(it)]);
        output::lines([""])?;
        let picked =
            chat::pick("Apply", &std::iter::once(none).chain(choices).collect::<Vec<_>>()).await?;
        if let Some(job) =
            picked.and_then(|row| with_changes[row.checked_sub(1)?].outcome.job.as_ref())
        {
            exit = super::apply(&jobs, &job.id, None, false).await?;
        }
    } else if !with_changes.is_empty() && !setup.options.ephemeral {
        output::tell(
            "hint: `remote-llm jobs result --diff JOB` shows one's changes, and `jobs apply JOB` takes them",
        );
    }
    round::tidy(setup, &jobs, &started).await?;
    Ok(exit)
}

/// A column for each model. A row that is empty for all is left out.
fn rows(compared: &[Compared]) -> Vec<Vec<String>> {
    let row = |name: &str, cell: &dyn Fn(&Compared) -> String| -> Vec<String> {
        std::iter::once(style(name).dim().to_string()).chain(compared.iter().map(cell)).collect()
    };
    let of_job = |name, cell: fn(&JobInfo) -> String| {
        row(name, &|it| it.outcome.job.as_ref().map(cell).unwrap_or_default())
    };
    let mut rows = vec![
        row("", &|it| style(&it.outcome.model).bold().to_string()),
        of_job("Job", |job| job.id.to_string()),
        of_job("State", |job| describe::state(job.state)),
        row("Failure", &|it| it.outcome.failure.iter().map(|it| cell(&it.message)).collect()),
        row("Changes", &size),
        of_job("Check", |job| job.check.iter().map(describe::check).collect()),
        of_job("Used", |job| notices::usage(&job.usage)),
        of_job("Time", describe::time),
        of_job("Answer", |job| job.answer.iter().map(|answer| cell(answer)).collect()),
    ];
    rows.retain(|row| row[1..].iter().any(|cell| !cell.is_empty()));
    rows
}

fn size(compared: &Compared) -> String {
    match &compared.changes {
        None => String::new(),
        Some(changes) if changes.files == 0 => "none".to_owned(),
        Some(changes) => {
            let (added, removed) = (changes.added.unwrap_or(0), changes.removed.unwrap_or(0));
            format!("{}, +{added} -{removed}", figures::count(changes.files, "file"))
        }
    }
}

fn cell(text: &str) -> String {
    let text = text.split_whitespace().collect::<Vec<_>>().join(" ");
    let (start, more) =
        text.split_at(text.char_indices().nth(ANSWER_CHARACTERS).map_or(text.len(), |it| it.0));
    format!("{}{}", visible(start), if more.is_empty() { "" } else { "…" })
}
