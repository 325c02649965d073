//! A job in words.

use std::io::IsTerminal;

use console::style;
use remote_llm_protocol::Failure;
use remote_llm_protocol::jobs::{CheckResult, JobInfo, JobState};

use crate::output::{self, Exit};
use crate::text::{one_line, visible};
use crate::view::{figures, notices, wrap};

pub const HEADING: [&str; 5] = ["JOB", "TITLE", "MODEL", "STATE", "STARTED"];
const TITLE_WIDTH: usize = 40;

pub fn row(job: &JobInfo) -> Vec<String> {
    let title = wrap::clip(&one_line(&job.title), TITLE_WIDTH);
    let state = format!("{}{}", state(job.state), if job.unapplied { ", not applied" } else { "" });
    vec![job.id.to_string(), title, job.model.to_string(), state, figures::age(job.created_at)]
}

pub fn status(job: &JobInfo) -> Vec<String> {
    let id = &job.id;
    let mut rows = vec![
        ("Job", format!("{id}: {}", one_line(&job.title))),
        ("Model", format!("{}, {}", job.model, job.mode)),
        ("State", state(job.state)),
        ("Used", format!("{} in {}", notices::usage(&job.usage), time(job))),
    ];
    rows.extend(job.failure.iter().map(|failure| ("Failure", one_line(&failure.message).into())));
    rows.extend(
        job.check.iter().map(|it| ("Check", format!("{}: {}", one_line(&it.command), check(it)))),
    );
    if job.unapplied {
        rows.push((
            "Changes",
            format!("not applied; see `remote-llm jobs result --diff {id}` and `jobs apply`"),
        ));
    }
    wrap::labelled(rows)
}

pub fn state(state: JobState) -> String {
    match state {
        JobState::Queued => style("queued").dim(),
        JobState::Running => style("running").cyan(),
        JobState::Done => style("done").green(),
        JobState::Failed => style("failed").red(),
        JobState::Cancelled => style("cancelled").yellow(),
    }
    .to_string()
}

pub fn check(check: &CheckResult) -> String {
    match check.exit_code {
        Some(0) => style("passed".to_owned()).green(),
        Some(status) => style(format!("failed with status {status}")).red(),
        None => style("did not finish".to_owned()).red(),
    }
    .to_string()
}

pub fn time(job: &JobInfo) -> String {
    figures::duration(job.seconds.ceil() as u64)
}

/// Coloured and made safe for a terminal; exact for anything else, so that `git apply` takes it.
pub fn patch(patch: &str) -> Result<Exit, Failure> {
    if !std::io::stdout().is_terminal() {
        return output::write(patch.as_bytes()).map(|()| Exit::Done);
    }
    output::lines(patch.lines().map(|line| {
        let shown = style(visible(line));
        match line.as_bytes() {
            [b'+', b'+', b'+', ..] | [b'-', b'-', b'-', ..] => shown.bold(),
            [b'+', ..] => shown.green(),
            [b'-', ..] => shown.red(),
            [b'@', ..] => shown.cyan(),
            _ => shown,
        }
        .to_string()
    }))
}
