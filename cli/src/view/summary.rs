//! A turn's files and commits, one a line, with where each stands and what to do next.

use console::{Alignment, measure_text_width, pad_str, style};
use remote_llm_sync::writeback::{ChangeKind, FileReport, Reason, Report, Resolution, Status};

use super::{commits, figures};
use crate::text::one_line;

/// Files that need the user come first, so this cuts off the others.
const MOST_FILES: usize = 30;
const MOST_PADDING: usize = 48;

/// What has just happened to the files.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Occasion {
    Received,
    Listed,
    Decided,
    Redone,
    Undone,
    Reopened,
}

pub fn describe(report: &Report, occasion: Occasion) -> String {
    let mut files: Vec<&FileReport> = report.files.iter().collect();
    files.sort_by_key(|file| match &file.reason {
        Some(Reason::Review) => 1,
        Some(_) => 0,
        None => 2,
    });
    let more = files.split_off(files.len().min(MOST_FILES)).len();
    let rows: Vec<_> = files
        .iter()
        .map(|file| (name(file), counts(file.added, file.removed), standing(file, occasion)))
        .collect();
    let name_width = rows
        .iter()
        .map(|row| measure_text_width(&row.0))
        .max()
        .unwrap_or_default()
        .min(MOST_PADDING);
    let count_width = rows.iter().map(|row| measure_text_width(&row.1)).max().unwrap_or_default();
    let mut lines = vec![heading(report, occasion)];
    for (name, counts, standing) in &rows {
        let name = pad_str(name, name_width, Alignment::Left, None);
        let counts = pad_str(counts, count_width, Alignment::Left, None);
        lines.push(format!("  {name}  {counts}  {standing}").trim_end().to_owned());
    }
    if more > 0 {
        lines.push(format!("  and {more} more"));
    }
    let is_decided = matches!(occasion, Occasion::Decided | Occasion::Redone);
    lines.extend(commits::lines(report, is_decided).iter().map(|line| format!("  {line}")));
    if occasion != Occasion::Listed {
        lines.extend(
            hints(report, occasion).map(|hint| format!("{} {hint}", style("hint:").cyan())),
        );
    }
    lines.join("\n")
}

pub fn heading(report: &Report, occasion: Occasion) -> String {
    let mut title = format!("Turn {}", report.number);
    if report.turn.is_none() {
        title.push_str(" (written in the background)");
    }
    if occasion == Occasion::Listed {
        title = format!("{title}, {}", figures::age(report.at));
    }
    let sum = |lines: fn(&FileReport) -> usize| report.files.iter().map(lines).sum();
    let counts = counts(sum(|file| file.added), sum(|file| file.removed));
    let verb = if occasion == Occasion::Received && !report.waits() { " changed" } else { "" };
    let files = format!("{}{verb}", figures::count(report.files.len(), "file"));
    let contents = match commits::count(report) {
        Some(commits) if report.files.is_empty() => commits,
        Some(commits) if !report.commits.is_empty() => format!("{files}, {commits}"),
        _ => files,
    };
    format!("{} {contents}  {counts}", style(title + ":").bold()).trim_end().to_owned()
}

/// The path after a letter for the kind of change, as git has them.
pub fn name(file: &FileReport) -> String {
    let letter = match file.kind {
        ChangeKind::Added => style("A").green(),
        ChangeKind::Modified => style("M").cyan(),
        ChangeKind::Deleted => style("D").red(),
        ChangeKind::Unchanged => style("=").dim(),
    };
    format!("{letter} {}{}", one_line(file.path.as_str()), if file.directory { "/" } else { "" })
}

/// Empty where there is nothing to remark.
pub fn standing(file: &FileReport, occasion: Occasion) -> String {
    if let Some(reason) = &file.reason {
        let label = match file.status {
            _ if *reason == Reason::Review => return style(reason).yellow().to_string(),
            Status::Waiting if reason.is_conflict() => style("conflict").red(),
            Status::Waiting if reason.needs_consent() => style("held").yellow(),
            Status::Waiting => style("waits").yellow(),
            Status::Applied => style("not undone").red(),
            Status::Partial => style("left partly applied").red(),
            Status::Rejected | Status::Undone => style("not applied").red(),
        };
        return format!("{}: {}", label.bold(), one_line(&reason.to_string()));
    }
    let words = match file.status {
        Status::Waiting => "partly waits",
        Status::Partial if file.resolution == Some(Resolution::Mine) => "applied around your lines",
        Status::Partial => "partly applied",
        Status::Rejected => "rejected",
        Status::Undone => "undone",
        Status::Applied if file.kind == ChangeKind::Unchanged => "already so here",
        Status::Applied if matches!(occasion, Occasion::Decided | Occasion::Redone) => "applied",
        Status::Applied if file.merged => "on top of your edits",
        Status::Applied => return String::new(),
    };
    style(words).dim().to_string()
}

fn counts(added: usize, removed: usize) -> String {
    let added = (added > 0).then(|| style(format!("+{added}")).green().to_string());
    let removed = (removed > 0).then(|| style(format!("-{removed}")).red().to_string());
    Vec::from_iter(added.into_iter().chain(removed)).join(" ")
}

fn hints(report: &Report, occasion: Occasion) -> impl Iterator<Item = String> {
    let any = |test: fn(&Reason) -> bool| report.reasons().any(test);
    let command = match occasion {
        Occasion::Undone => format!("remote-llm undo --turn {}", report.number),
        Occasion::Redone => format!("remote-llm apply --redo --turn {}", report.number),
        _ => "remote-llm apply".to_owned(),
    };
    let (held, conflict) = match occasion {
        Occasion::Undone => (
            format!("`{command} --force` reverts those too"),
            format!("edit by hand, or have both versions written with `{command} --markers`"),
        ),
        Occasion::Reopened if report.files.iter().any(|file| file.resolution.is_some()) => {
            (String::new(), "those lines have changed since, so edit them by hand".to_owned())
        }
        Occasion::Redone => {
            (String::new(), format!("choose with `{command} --theirs` or `--markers`"))
        }
        _ => (
            format!(
                "`remote-llm diff` shows what is held; `{command}` accepts it, and `--reject` drops it"
            ),
            format!(
                "your file is as it was; choose with `{command} --mine`, `--theirs` or `--markers`"
            ),
        ),
    };
    let is_blocked = |reason: &Reason| {
        !(reason.is_conflict() || reason.needs_consent() || matches!(reason, Reason::Forbidden(_)))
    };
    let blocked = format!("once nothing is in the way, run `{command}`");
    let hints = [
        (any(Reason::is_conflict), conflict),
        (any(Reason::needs_consent), held),
        (any(is_blocked), blocked),
    ];
    hints
        .into_iter()
        .filter_map(|(applies, hint)| applies.then_some(hint))
        .chain(commits::hints(report))
}
