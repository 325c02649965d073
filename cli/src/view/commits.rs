//! A turn's commits, and what else it did to the repository, one a line.

use console::style;
use remote_llm_sync::writeback::{CommitReport, GitReport, Reason, RefReport, Report, Status};

use super::figures;
use crate::text::{one_line, visible};

const MOST_LINES: usize = 20;

/// For a turn's heading. `None` if the repository did not change.
pub fn count(report: &Report) -> Option<String> {
    match report.commits.len() {
        0 => report.git.as_ref().map(|_| "git changes".to_owned()),
        commits => Some(figures::count(commits, "commit")),
    }
}

/// With `is_decided`, it is worth saying that they are applied.
pub fn lines(report: &Report, is_decided: bool) -> Vec<String> {
    let Some(git) = &report.git else { return Vec::new() };
    let earlier = report.commits.len().saturating_sub(MOST_LINES);
    let mut lines = Vec::from_iter((earlier > 0).then(|| format!("{earlier} earlier commits")));
    lines.extend(report.commits[earlier..].iter().map(commit));
    let mut refs = Vec::from_iter(&git.refs);
    refs.sort_by_key(|change| change.left.is_none());
    let more = refs.split_off(refs.len().min(MOST_LINES)).len();
    lines.extend(refs.into_iter().map(ref_line));
    lines.extend((more > 0).then(|| format!("and {more} more branches and tags")));
    let stays = git.refs.iter().any(|change| change.name == "HEAD" && change.left.is_some());
    lines.extend(git.switch.iter().filter(|_| !stays).map(|switch| {
        let name = |branch: &Option<String>| {
            one_line(branch.as_deref().unwrap_or("a detached HEAD")).into_owned()
        };
        format!("switch from {} to {}", name(&switch.from), name(&switch.to))
    }));
    lines.extend(
        git.stashes.iter().take(MOST_LINES).map(|stash| format!("stash {}", commit(stash))),
    );
    lines.extend(
        (git.staged > 0)
            .then(|| format!("{} staged or unstaged", figures::count(git.staged, "file"))),
    );
    lines.extend(git.outdated.iter().take(MOST_LINES).map(|path| {
        let label = style("not updated").yellow().bold();
        format!("{}  {label}: the copy lacks its content in the new commit", one_line(path))
    }));
    lines.extend(standing(git, is_decided));
    lines
}

/// What `git log --patch` has printed.
pub fn patch(text: &str) -> String {
    let line = |line: &str| match style(visible(line).into_owned()) {
        shown if line.starts_with("commit ") => shown.yellow(),
        shown if line.starts_with("+++") || line.starts_with("---") => shown.bold(),
        shown if line.starts_with("@@") => shown.cyan(),
        shown if line.starts_with('+') => shown.green(),
        shown if line.starts_with('-') => shown.red(),
        shown => shown,
    };
    Vec::from_iter(text.lines().map(|it| line(it).to_string())).join("\n")
}

pub fn hints(report: &Report) -> Vec<String> {
    let Some(git) = &report.git else { return Vec::new() };
    let kept = git.refs.iter().find_map(|change| change.kept_as.as_ref());
    let kept = kept.filter(|_| git.status == Status::Partial).map(|name| {
        format!("`git log {}` shows the agent's commits, to merge or cherry-pick", one_line(name))
    });
    let outdated =
        git.outdated.first().map(|_| "`git restore PATH` updates such a file".to_owned());
    kept.into_iter().chain(outdated).collect()
}

fn commit(CommitReport { id, subject, .. }: &CommitReport) -> String {
    format!("{} {}", style(format!("{id:.7}")).yellow(), one_line(subject))
}

fn ref_line(RefReport { name, before, after, left, .. }: &RefReport) -> String {
    let name = match (name.strip_prefix("refs/heads/"), name.strip_prefix("refs/tags/")) {
        (Some(branch), _) => format!("branch {}", one_line(branch)),
        (_, Some(tag)) => format!("tag {}", one_line(tag)),
        _ => one_line(name).to_string(),
    };
    match (left, before, after) {
        (Some(why), ..) => format!("{name} {}: {why}", style("stays").yellow().bold()),
        (_, None, _) => format!("new {name}"),
        (.., None) => format!("deleted {name}"),
        (_, Some(before), Some(after)) => format!("{name} {before:.7} → {after:.7}"),
    }
}

fn standing(git: &GitReport, is_decided: bool) -> Option<String> {
    if let Some(reason) = &git.reason {
        let label = match git.status {
            _ if *reason == Reason::Review => {
                return Some(style(format!("commits {reason}")).yellow().to_string());
            }
            Status::Waiting if reason.needs_consent() => style("commits held").yellow(),
            Status::Waiting => style("commits wait").yellow(),
            Status::Applied | Status::Partial => style("commits not undone").red(),
            Status::Rejected | Status::Undone => style("commits not applied").red(),
        };
        return Some(format!("{}: {}", label.bold(), one_line(&reason.to_string())));
    }
    let words = match git.status {
        Status::Undone if git.falls_short() => "commits undone where nothing has moved since",
        Status::Undone => "commits undone",
        Status::Rejected => "commits rejected",
        Status::Waiting => "commits wait",
        _ if git.signed => "commits signed with your key",
        Status::Applied if is_decided => "commits applied",
        Status::Applied | Status::Partial => return None,
    };
    Some(style(words).dim().to_string())
}
