//! `diff`, `apply` and `undo`.

use std::num::NonZeroUsize;

use clap::Args;
use remote_llm_protocol::Failure;
use remote_llm_sync::writeback::{
    Decision, FileReport, GitReport, Reason, Report, Resolution, Selection, Status, WriteBack,
};

use super::Context;
use super::target::TypedSelection;
use crate::view::patch;
use crate::view::summary::{self, Occasion};

#[derive(Args)]
#[command(
    after_help = "Without --turn, this shows the latest turn and all changes that still wait."
)]
pub struct DiffArguments {
    #[command(flatten)]
    target: TypedSelection,
    /// List the turns that are kept, with their files
    #[arg(long)]
    list: bool,
}

#[derive(Args)]
#[command(after_help = "Without a path or --turn, this applies every change that waits.")]
pub struct ApplyArguments {
    #[command(flatten)]
    target: TypedSelection,
    #[command(flatten)]
    hunks: Hunks,
    /// Where lines conflict, keep yours
    #[arg(long, group = "choice")]
    mine: bool,
    /// Where lines conflict, take the agent's
    #[arg(long, group = "choice")]
    theirs: bool,
    /// In a conflict, write both versions between markers
    #[arg(long, group = "choice")]
    markers: bool,
    /// Drop the changes and do not apply them
    #[arg(long, group = "choice")]
    reject: bool,
    /// Take back how a conflict was settled, to choose again
    #[arg(long, group = "choice", conflicts_with_all = ["redo", "numbers"])]
    reopen: bool,
    /// Apply again what was undone or rejected
    #[arg(long, conflicts_with_all = ["mine", "reject"])]
    redo: bool,
    /// Ask about each file or hunk that waits
    #[arg(long, conflicts_with_all = ["choice", "redo", "paths", "turn"])]
    pub review: bool,
}

#[derive(Args)]
#[command(
    after_help = "Without --turn, this reverts the latest turn that stands. Your own edits stay."
)]
pub struct UndoArguments {
    #[command(flatten)]
    target: TypedSelection,
    #[command(flatten)]
    hunks: Hunks,
    /// Also revert changes that need your consent, such as those to editor settings
    #[arg(long)]
    force: bool,
    /// Where you have edited the same lines since, write both versions between markers
    #[arg(long)]
    markers: bool,
}

#[derive(Args)]
struct Hunks {
    /// Only these hunks of the file, as `diff` numbers them
    #[arg(long = "hunk", value_name = "NUMBER", value_delimiter = ',', requires = "paths")]
    numbers: Vec<NonZeroUsize>,
}

impl Hunks {
    /// Each part of a turn numbers its own hunks, and those of the last are meant.
    fn narrow(&self, mut parts: Vec<Selection>) -> Vec<Selection> {
        if self.numbers.is_empty() { parts } else { Vec::from_iter(parts.pop()) }
    }
}

pub struct CommandOutput {
    pub texts: Vec<String>,
    /// What to say if there are none.
    pub nothing: &'static str,
    /// Something is left for the user to decide.
    pub waits: bool,
}

pub fn diff(context: &Context, arguments: DiffArguments) -> Result<CommandOutput, Failure> {
    let DiffArguments { target, list } = arguments;
    let write_back = context.open()?;
    let selections = target.select(
        &write_back,
        &context.root,
        write_back.turns()?,
        |_| true,
        "in the history",
    )?;
    let waiting = write_back.waiting_turns()?;
    let latest = write_back.latest_turn(selections.clone())?;
    let mut texts = Vec::new();
    for selection in &selections {
        let whole = list || latest.iter().any(|part| part.turn == selection.turn);
        if !whole && !waiting.contains(&selection.turn) {
            continue;
        }
        let wanted = |status| whole || status == Status::Waiting;
        let mut report = write_back.report(selection.turn)?;
        report.files.retain(|file| selection.includes(&file.path) && wanted(file.status));
        if !report.git.as_ref().is_some_and(|git| selection.is_whole() && wanted(git.status)) {
            (report.commits, report.git) = Default::default();
        }
        texts.push(match (list, context.json) {
            _ if report.is_empty() => continue,
            (true, true) => serde_json::json!(report).to_string(),
            (true, false) => summary::describe(&report, Occasion::Listed),
            (false, true) => report.with_diffs(write_back.diff(selection, wanted)?)?.to_string(),
            (false, false) => {
                let held = report.git.as_ref().and(write_back.held_commits(selection.turn)?);
                patch::text(&report, write_back.diff(selection, wanted)?, held.as_deref())?
            }
        });
    }
    Ok(CommandOutput { texts, nothing: "No turn has changed this project yet.", waits: false })
}

pub fn apply(context: &Context, arguments: ApplyArguments) -> Result<CommandOutput, Failure> {
    let ApplyArguments { target, hunks, mine, theirs, markers, reject, reopen, redo, review } =
        arguments;
    if review {
        return Err(Failure::invalid("a review needs a terminal")
            .hint("`diff` shows the changes, and `apply PATH` accepts one"));
    }
    if reopen {
        return reopen_conflicts(context, &target);
    }
    let resolution = match (mine, theirs, markers) {
        (true, ..) => Resolution::Mine,
        (_, true, _) => Resolution::Theirs,
        (.., true) => Resolution::Markers,
        _ => Resolution::Report,
    };
    let mut write_back = context.open()?;
    let (decision, selections) = if redo {
        let latest = latest(
            &write_back,
            context,
            &target,
            is_declined,
            GitReport::can_be_redone,
            "to redo",
        )?;
        (Decision::Redo(resolution), hunks.narrow(latest))
    } else {
        let waits = |file: &FileReport| file.status == Status::Waiting;
        let turns = write_back.waiting_turns()?;
        let mut selections =
            target.select(&write_back, &context.root, turns, waits, "that waits")?;
        // A word on conflicts must not also decide what is held, unless the user names that.
        if (mine || theirs || markers) && target.paths.is_empty() {
            selections = conflicts(&write_back, selections)?;
        }
        (if reject { Decision::Reject } else { Decision::Accept(resolution) }, selections)
    };
    let reports = decide(&mut write_back, selections, &hunks, decision)?;
    let waits = write_back.waiting_files()? > 0 || reports.iter().any(falls_short);
    let occasion = if redo { Occasion::Redone } else { Occasion::Decided };
    let nothing = match (redo, waits) {
        (true, _) => "Nothing is undone or rejected.",
        (_, true) => {
            "None of the changes that wait is meant by this; `remote-llm diff` shows them."
        }
        _ => "No change waits.",
    };
    Ok(CommandOutput { texts: describe(context, &reports, occasion), nothing, waits })
}

pub fn undo(context: &Context, arguments: UndoArguments) -> Result<CommandOutput, Failure> {
    let UndoArguments { target, hunks, force, markers } = arguments;
    let mut write_back = context.open()?;
    let turns =
        if target.paths.is_empty() { write_back.undoable_turns() } else { write_back.turns() }?;
    let stands = |file: &FileReport| !matches!(file.status, Status::Undone | Status::Rejected);
    let selections = target.select(&write_back, &context.root, turns, stands, "to undo")?;
    let mut latest = hunks.narrow(write_back.latest_turn(selections)?);
    latest.reverse();
    let decision = Decision::Undo { consent: force, markers };
    let reports = decide(&mut write_back, latest, &hunks, decision)?;
    let texts = describe(context, &reports, Occasion::Undone);
    Ok(CommandOutput { texts, nothing: "Nothing to undo.", waits: reports.iter().any(falls_short) })
}

fn reopen_conflicts(context: &Context, target: &TypedSelection) -> Result<CommandOutput, Failure> {
    let mut write_back = context.open()?;
    let settled = |file: &FileReport| file.resolution.is_some();
    let latest =
        latest(&write_back, context, target, settled, |_| false, "with a settled conflict")?.pop();
    let reports = Vec::from_iter(latest.map(|it| write_back.reopen(&it)).transpose()?);
    let waits = write_back.waiting_files()? > 0 || reports.iter().any(falls_short);
    let texts = describe(context, &reports, Occasion::Reopened);
    Ok(CommandOutput { texts, nothing: "No conflict has been settled.", waits })
}

fn is_declined(file: &FileReport) -> bool {
    let is_declined = match file.status {
        Status::Undone | Status::Rejected => true,
        Status::Partial => file.resolution != Some(Resolution::Mine),
        Status::Waiting | Status::Applied => false,
    };
    is_declined && !matches!(file.reason, Some(Reason::Forbidden(_)))
}

/// The parts of the last turn that have a file, or commits, that the decision concerns.
fn latest(
    write_back: &WriteBack,
    context: &Context,
    target: &TypedSelection,
    concerns: fn(&FileReport) -> bool,
    concerns_commits: fn(&GitReport) -> bool,
    what: &str,
) -> Result<Vec<Selection>, Failure> {
    let selections =
        target.select(write_back, &context.root, write_back.turns()?, concerns, what)?;
    let mut concerned = Vec::new();
    for selection in selections {
        let Report { files, git, .. } = write_back.report(selection.turn)?;
        if files.iter().any(concerns) || git.as_ref().is_some_and(concerns_commits) {
            concerned.push(selection);
        }
    }
    write_back.latest_turn(concerned)
}

fn conflicts(write_back: &WriteBack, turns: Vec<Selection>) -> Result<Vec<Selection>, Failure> {
    let mut selections = Vec::new();
    for mut selection in turns {
        let files = write_back.report(selection.turn)?.files.into_iter();
        let conflicts = files.filter(|file| file.reason.as_ref().is_some_and(Reason::is_conflict));
        selection.paths = conflicts.map(|file| file.path).collect();
        selections.extend((!selection.paths.is_empty()).then_some(selection));
    }
    Ok(selections)
}

fn decide(
    write_back: &mut WriteBack,
    selections: Vec<Selection>,
    hunks: &Hunks,
    decision: Decision,
) -> Result<Vec<Report>, Failure> {
    let hunks: Vec<usize> = hunks.numbers.iter().map(|number| number.get() - 1).collect();
    if !hunks.is_empty()
        && selections.iter().map(|selection| selection.paths.len()).sum::<usize>() > 1
    {
        return Err(Failure::invalid("--hunk is for one file in one turn, and this names more")
            .hint("give the file's path, and the turn with --turn"));
    }
    let mut reports = Vec::new();
    for selection in selections {
        let report =
            write_back.decide(&Selection { hunks: hunks.clone(), ..selection }, decision)?;
        reports.extend((!report.is_empty()).then_some(report));
    }
    Ok(reports)
}

fn falls_short(report: &Report) -> bool {
    report.files.iter().any(|file| file.reason.is_some())
        || report.git.as_ref().is_some_and(GitReport::falls_short)
}

fn describe(context: &Context, reports: &[Report], occasion: Occasion) -> Vec<String> {
    let line = |report| match context.json {
        true => serde_json::json!(report).to_string(),
        false => summary::describe(report, occasion),
    };
    reports.iter().map(line).collect()
}
