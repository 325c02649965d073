//! What the client itself has to say, in the same words in a chat and in a script.

use console::style;
use remote_llm_client::ChatEvent;
use remote_llm_protocol::acp::StopReason;
use remote_llm_protocol::conversation::Task;
use remote_llm_protocol::extension::Event;
use remote_llm_protocol::files::Skipped;
use remote_llm_protocol::http::Me;
use remote_llm_protocol::{Failure, Usage};

use super::figures;
use super::summary::{self, Occasion};
use crate::text::{one_line, summary_line, visible};

pub const ABANDONED: &str = "an earlier turn's changes may still be on the server; \
    any run or `remote-llm fetch` gets them";

pub const BY_AGENT: &str = "── The agent goes on by itself ──";

const NAMED_FILES: usize = 3;
const BAR_CELLS: u64 = 20;

/// The text for an event that needs no more than to be told.
pub fn of(event: &ChatEvent) -> Option<String> {
    Some(match event {
        ChatEvent::Log(Event::Notice { text }) => note(&visible(text)),
        ChatEvent::Log(Event::Rewound { text, .. }) => {
            style(format!("── {} ──", one_line(text))).dim().to_string()
        }
        ChatEvent::Skipped { files } if !files.is_empty() => {
            let heading = format!("{} not uploaded", count_skipped(files));
            file_list(&heading, files, "`remote-llm files --skipped` lists all that stays here")
        }
        ChatEvent::Withheld { files } => {
            let heading = format!("{} left on the server", count_skipped(files));
            file_list(&heading, files, "`remote-llm get PATH` fetches one")
        }
        ChatEvent::Changes { report, earlier } => {
            let files = summary::describe(report, Occasion::Received);
            match earlier {
                true => note(&format!("changes from before this turn have come back\n{files}")),
                false => files,
            }
        }
        ChatEvent::StillRunning { chat } => {
            note(&format!("an earlier turn still runs; `remote-llm --resume {chat}` follows it"))
        }
        ChatEvent::Warning(failure) => labelled(style("warning:").yellow().bold(), failure),
        _ => return None,
    })
}

pub fn error(failure: &Failure) -> String {
    labelled(style("error:").red().bold(), failure)
}

pub fn note(text: &str) -> String {
    format!("{} {text}", style("note:").yellow())
}

/// Hints name the shell's commands, of which some have a shorter form in a chat.
pub fn with_slash_commands(text: &str) -> String {
    let shorten =
        |text: String, name| text.replace(&format!("`remote-llm {name}"), &format!("`/{name}"));
    ["apply", "diff", "undo"].into_iter().fold(text.to_owned(), shorten)
}

/// Why a turn that did not fail stopped short, if it did.
pub fn stopped_short(reason: StopReason) -> Option<&'static str> {
    match reason {
        StopReason::Cancelled => Some("the turn was cancelled"),
        StopReason::MaxTokens => Some("the answer was cut at the model's output limit"),
        StopReason::MaxTurnRequests => Some("the agent stopped at its limit of steps for a turn"),
        StopReason::Refusal => Some("the model refused to go on"),
        _ => None,
    }
}

pub fn still_running(tasks: &[Task]) -> String {
    let titles: Vec<_> = tasks.iter().map(|task| summary_line(&task.title)).collect();
    format!("work still runs on the server: {}", one_line(&titles.join("; ")))
}

pub fn progress(doing: &str, done: u64, total: u64) -> String {
    let percent = figures::percent(done, total);
    let full = percent * BAR_CELLS / 100;
    let (full, empty) = ("━".repeat(full as usize), "─".repeat((BAR_CELLS - full) as usize));
    let (full, empty, total) = (style(full).cyan(), style(empty).dim(), figures::bytes(total));
    format!("{doing} {full}{empty} {percent}% of {total}")
}

pub fn usage(usage: &Usage) -> String {
    let about = if usage.estimated { "about " } else { "" };
    let cost = usage.cost.map(|cost| format!("{cost}, ")).unwrap_or_default();
    format!("{about}{cost}{} tokens", figures::tokens(usage.total()))
}

pub fn allowance(me: &Me) -> String {
    let (used, reset) = (figures::tokens(me.tokens_used), figures::local_time(me.reset_at));
    let cost = me.cost_limit.map(|limit| {
        let percent = figures::percent(me.cost_used.nanos(), limit.nanos());
        format!("{} of {limit} used ({percent}%)", me.cost_used)
    });
    let tokens = me.token_limit.map(|limit| {
        let (percent, limit) = (figures::percent(me.tokens_used, limit), figures::tokens(limit));
        format!("{used} of {limit} tokens used ({percent}%)")
    });
    match cost.into_iter().chain(tokens).reduce(|cost, tokens| format!("{cost}, and {tokens}")) {
        Some(limits) => format!("{limits}; resets {reset}"),
        None => format!(
            "{used} tokens used, no limit; they cost {}, and the count restarts {reset}",
            me.cost_used
        ),
    }
}

fn labelled(label: impl std::fmt::Display, failure: &Failure) -> String {
    let hint =
        failure.hint.iter().map(|hint| format!("\n{} {}", style("hint:").cyan(), visible(hint)));
    format!("{label} {}{}", visible(&failure.message), hint.collect::<String>())
}

fn count_skipped(skipped: &[Skipped]) -> String {
    let folders = skipped.iter().filter(|it| it.path.ends_with('/')).count();
    let counts = [(skipped.len() - folders, "file"), (folders, "folder")];
    let counts = counts.into_iter().filter(|(count, _)| *count > 0);
    Vec::from_iter(counts.map(|(count, noun)| figures::count(count, noun))).join(" and ")
}

fn file_list(heading: &str, files: &[Skipped], advice: &str) -> String {
    let mut lines = vec![note(&format!("{heading}; {advice}"))];
    let named = files.iter().take(NAMED_FILES);
    lines.extend(named.map(|file| format!("  {}: {}", one_line(&file.path), file.reason)));
    if files.len() > NAMED_FILES {
        lines.push(format!("  and {} more", files.len() - NAMED_FILES));
    }
    lines.join("\n")
}
