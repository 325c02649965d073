//! Asks about each change that waits. An answer takes effect at once, and the project is not locked
//! while the user thinks.

use std::collections::VecDeque;

use console::{Key, Term, style};
use remote_llm_protocol::Failure;
use remote_llm_sync::writeback::{
    ChangeKind, Decision, FileDiff, FileReport, GitReport, Reason, Resolution, Selection, Status,
};

use super::Context;
use crate::output;
use crate::view::figures;
use crate::view::patch;
use crate::view::summary::{self, Occasion};

const ACCEPT: Answer = Answer::Decide(Decision::Accept(Resolution::Report));
const REJECT: Answer = Answer::Decide(Decision::Reject);

#[derive(Clone, Copy, PartialEq, Eq)]
enum Answer {
    Decide(Decision),
    ByHunk,
    All,
    Skip,
    Quit,
}

/// Needs a terminal. Gives back whether something still waits.
pub fn review(context: &Context) -> Result<bool, Failure> {
    let turns = context.open()?.waiting_turns()?;
    let had_any = !turns.is_empty();
    for turn in turns {
        if review_turn(context, turn)? == Answer::Quit
            || review_commits(context, turn)? == Answer::Quit
        {
            break;
        }
    }
    let waiting = context.open()?.waiting_files()?;
    output::tell(&match waiting {
        0 if had_any => "All is decided.".to_owned(),
        0 => "No change waits.".to_owned(),
        _ => format!(
            "{} left undecided; `remote-llm apply --review` goes on.",
            figures::count(waiting, "change")
        ),
    });
    Ok(waiting > 0)
}

fn review_turn(context: &Context, turn: u32) -> Result<Answer, Failure> {
    let mut files = context.open()?.report(turn)?.files;
    files.retain(|file| file.status == Status::Waiting);
    // A deletion may clear the way for a new file.
    files.sort_by_key(|file| file.kind != ChangeKind::Deleted);
    let mut files = VecDeque::from(files);
    while let Some(file) = files.pop_front() {
        let selection = Selection { paths: [file.path.clone()].into(), ..Selection::whole(turn) };
        let Some(diff) = load(context, &selection)? else { continue };
        output::tell(&format!("\n{}", patch::file(&diff)));
        let is_plain = |file: &FileReport| file.reason == Some(Reason::Review);
        let mut outcome = match ask_about(&diff, files.iter().any(is_plain))? {
            Answer::Quit => return Ok(Answer::Quit),
            Answer::Skip => continue,
            Answer::Decide(decision) => decide(context, &selection, decision)?,
            Answer::ByHunk => match review_hunks(context, &diff, selection)? {
                Some(outcome) => outcome,
                None => return Ok(Answer::Quit),
            },
            Answer::All => {
                // What a guard holds is never accepted unseen.
                let mut selection = selection;
                selection.paths.extend(
                    files.iter().filter(|file| is_plain(file)).map(|file| file.path.clone()),
                );
                files.retain(|file| !is_plain(file));
                decide(context, &selection, Decision::Accept(Resolution::Report))?
            }
        };
        // Accepting may bring a conflict to light. One that the answer did not settle is put again.
        outcome.retain(|file| file.reason.as_ref().is_some_and(Reason::is_conflict));
        outcome.into_iter().rev().for_each(|file| files.push_front(file));
    }
    Ok(Answer::Skip)
}

fn review_commits(context: &Context, turn: u32) -> Result<Answer, Failure> {
    let write_back = context.open()?;
    let (report, held) = (write_back.report(turn)?, write_back.held_commits(turn)?);
    drop(write_back);
    if report.git.as_ref().is_none_or(|git| git.status != Status::Waiting) {
        return Ok(Answer::Skip);
    }
    output::tell(&format!("\n{}", patch::of_commits(&report, held.as_deref())));
    let answer = ask("Apply the commits?", vec![('y', "yes", ACCEPT), ('n', "no", REJECT)])?;
    if let Answer::Decide(decision) = answer {
        let report = context.open()?.decide_commits(turn, decision)?;
        if report.git.as_ref().is_some_and(GitReport::falls_short) {
            output::tell(&summary::describe(&report, Occasion::Decided));
        }
    }
    Ok(answer)
}

/// Gives back where the file stands then, or `None` if the user quits.
fn review_hunks(
    context: &Context,
    diff: &FileDiff,
    mut selection: Selection,
) -> Result<Option<Vec<FileReport>>, Failure> {
    let mut outcome = Vec::new();
    for index in (0..diff.hunks.len()).filter(|index| diff.hunks[*index].status == Status::Waiting)
    {
        output::tell(&format!("\n{}", patch::hunk(diff, index)));
        selection.hunks = vec![index];
        match ask("Apply this hunk?", vec![('y', "yes", ACCEPT), ('n', "no", REJECT)])? {
            Answer::Decide(decision) => outcome = decide(context, &selection, decision)?,
            Answer::Quit => return Ok(None),
            _ => {}
        }
    }
    Ok(Some(outcome))
}

/// `None` if it has been decided from another terminal meanwhile.
fn load(context: &Context, selection: &Selection) -> Result<Option<FileDiff>, Failure> {
    context.open()?.diff(selection, |status| status == Status::Waiting)?.next().transpose()
}

fn decide(
    context: &Context,
    selection: &Selection,
    decision: Decision,
) -> Result<Vec<FileReport>, Failure> {
    let files = context.open()?.decide(selection, decision)?.files;
    let is_news = |file: &&FileReport| {
        file.reason.as_ref().is_some_and(|reason| !reason.needs_consent() && !reason.is_conflict())
    };
    for file in files.iter().filter(is_news) {
        output::tell(&format!(
            "{}  {}",
            summary::name(file),
            summary::standing(file, Occasion::Decided)
        ));
    }
    Ok(files)
}

fn ask_about(diff: &FileDiff, more_follow: bool) -> Result<Answer, Failure> {
    let accept = |resolution| Answer::Decide(Decision::Accept(resolution));
    let conflict = diff.file.reason.as_ref().filter(|reason| reason.is_conflict());
    let (question, mut choices) = match conflict {
        Some(_) => (
            "Which version?",
            vec![
                ('m', "mine", accept(Resolution::Mine)),
                ('t', "theirs", accept(Resolution::Theirs)),
            ],
        ),
        None => ("Apply?", vec![('y', "yes", ACCEPT), ('n', "no", REJECT)]),
    };
    if conflict == Some(&Reason::Overlap) {
        choices.push(('b', "both, with markers", accept(Resolution::Markers)));
    }
    if diff.hunks.len() > 1 {
        choices.push(('h', "by hunk", Answer::ByHunk));
    }
    if conflict.is_none() && more_follow {
        choices.push(('a', "all", Answer::All));
    }
    ask(question, choices)
}

fn ask(question: &str, mut choices: Vec<(char, &str, Answer)>) -> Result<Answer, Failure> {
    choices.extend([('s', "skip", Answer::Skip), ('q', "quit", Answer::Quit)]);
    let labels =
        choices.iter().map(|(key, label, _)| format!("[{}] {label}", style(key).cyan().bold()));
    let prompt = format!("{} {} ", style(question).bold(), Vec::from_iter(labels).join("  "));
    output::write_error(prompt.as_bytes());
    loop {
        let pressed = match Term::stderr().read_key_raw() {
            Ok(Key::Char('\x04') | Key::CtrlC | Key::Escape) => 'q',
            Ok(Key::Char(key)) => key.to_ascii_lowercase(),
            Ok(_) => continue,
            Err(error) => return Err(Failure::because("cannot read from the terminal", &error)),
        };
        if let Some((_, label, answer)) = choices.iter().find(|(key, ..)| *key == pressed) {
            output::tell(&format!("› {label}"));
            return Ok(*answer);
        }
    }
}
