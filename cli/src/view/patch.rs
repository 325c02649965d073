//! Unified diffs. Whatever a terminal would obey in a name or a line is shown instead.

use console::style;
use remote_llm_client::SoFar;
use remote_llm_protocol::Failure;
use remote_llm_sync::writeback::{
    Content, Counts, DiffLine, FileDiff, HunkText, Kind, Report, Side, Status, text_hunks,
};

use super::summary::{self, Occasion};
use super::{commits, figures};
use crate::text::{one_line, visible};

pub const NOTHING_NEW: &str = "This turn has no changes that have not come here.";

/// The hunks of an agent's edit. Its texts are often fragments, which start at any line and end in
/// the middle of one, so only the agent can say at which `line` they are.
pub fn render_diff(old: &str, new: &str, line: Option<u32>) -> String {
    let hunks = text_hunks(old.as_bytes(), new.as_bytes());
    let place = line.map(|line| format!(" near line {line}")).unwrap_or_default();
    let places = [&*place].into_iter().chain(std::iter::repeat(""));
    let lines = hunks.iter().zip(places);
    let lines = lines.flat_map(|(hunk, place)| hunk_lines(hunk, format!("@@{place}"), false));
    Vec::from_iter(lines).join("\n")
}

pub fn text(
    report: &Report,
    files: impl Iterator<Item = Result<FileDiff, Failure>>,
    held_commits: Option<&str>,
) -> Result<String, Failure> {
    let mut parts = vec![summary::heading(report, Occasion::Listed)];
    for diff in files {
        parts.push(file(&diff?));
    }
    parts.extend(report.git.is_some().then(|| of_commits(report, held_commits)));
    Ok(parts.join("\n\n"))
}

/// `held` is what they change. The files show only that of the commit which is checked out.
pub fn of_commits(report: &Report, held: Option<&str>) -> String {
    let list = commits::lines(report, false).join("\n");
    held.map_or(list.clone(), |text| format!("{}\n\n{list}", commits::patch(text)))
}

pub fn file(diff: &FileDiff) -> String {
    file_with(diff, &summary::standing(&diff.file, Occasion::Listed))
}

pub fn so_far(changes: &SoFar) -> String {
    if changes.files.is_empty() {
        return NOTHING_NEW.to_owned();
    }
    let count = figures::count(changes.files.len() + changes.left_out, "file");
    let heading = format!("{count} changed on the server so far; /apply brings that here now");
    let files = changes.files.iter().map(|diff| file_with(diff, ""));
    let rest = (changes.left_out > 0).then(|| format!("and {} more", changes.left_out));
    [heading].into_iter().chain(files).chain(rest).collect::<Vec<_>>().join("\n\n")
}

fn file_with(diff: &FileDiff, standing: &str) -> String {
    let mut lines =
        vec![format!("{}  {standing}", summary::name(&diff.file)).trim_end().to_owned()];
    let kinds = [&diff.before, &diff.after].map(|side| side.as_ref().map(|side| side.kind));
    let plain = kinds.iter().flatten().all(|kind| *kind == Kind::File) || kinds[0] == kinds[1];
    if diff.before != diff.after && (diff.hunks.is_empty() || !plain) {
        lines.push(format!("{} → {}", outline(diff.before.as_ref()), outline(diff.after.as_ref())));
    }
    if !diff.hunks.is_empty() {
        for (marker, side) in [("--- a", &diff.before), ("+++ b", &diff.after)] {
            let line = match side {
                Some(_) => format!("{marker}/{}", one_line(diff.file.path.as_str())),
                None => format!("{}/dev/null", &marker[..4]),
            };
            lines.push(style(line).bold().to_string());
        }
    }
    lines.extend((0..diff.hunks.len()).map(|index| hunk(diff, index)));
    lines.join("\n")
}

pub fn hunk(diff: &FileDiff, index: usize) -> String {
    let hunk = &diff.hunks[index];
    let status = match hunk.status {
        _ if diff.hunks.iter().all(|other| other.status == hunk.status) => "",
        Status::Waiting => ", waits",
        Status::Applied | Status::Partial => ", applied",
        Status::Rejected => ", rejected",
        Status::Undone => ", undone",
    };
    let label = match diff.hunks.len() {
        1 => String::new(),
        count => format!(" hunk {} of {count}{status}", index + 1),
    };
    hunk_lines(&hunk.text, hunk.text.header(Counts::Always) + &label, true).join("\n")
}

fn hunk_lines(hunk: &HunkText, header: String, is_whole_file: bool) -> Vec<String> {
    let mut lines = vec![style(header).cyan().to_string()];
    // A carriage return is worth showing only where some lines have one and others do not.
    let all_crlf =
        hunk.lines.iter().all(|line| line.text.ends_with("\r\n") || !line.text.ends_with('\n'));
    for DiffLine { side, text } in &hunk.lines {
        let bare = text.strip_suffix(if all_crlf { "\r\n" } else { "\n" });
        let shown = visible(bare.unwrap_or(text));
        lines.push(match side {
            Side::Both => format!(" {shown}"),
            Side::Removed => style(format!("-{shown}")).red().to_string(),
            Side::Added => style(format!("+{shown}")).green().to_string(),
        });
        if bare.is_none() && is_whole_file {
            lines.push(style("\\ No newline at end of file").dim().to_string());
        }
    }
    lines
}

/// A version in a few words, for what lines cannot show.
fn outline(content: Option<&Content>) -> String {
    let Some(content) = content else { return "nothing".to_owned() };
    let size = figures::bytes(content.bytes.len() as u64);
    let binary = if content.is_text() { "" } else { "binary " };
    match content.kind {
        Kind::Link => format!("link to {}", one_line(&String::from_utf8_lossy(&content.bytes))),
        Kind::Directory => "empty folder".to_owned(),
        Kind::File => format!("{binary}file of {size}"),
        Kind::Executable => format!("executable {binary}file of {size}"),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn plain(old: &str, new: &str) -> String {
        console::strip_ansi_codes(&render_diff(old, new, None)).into_owned()
    }

    #[test]
    fn escape_sequences_are_shown() {
        assert_eq!(plain("a\n", "a\n\x1b[2J\x07\n"), "@@\n a\n+^[[2J^G");
    }

    #[test]
    fn carriage_returns_show_only_where_endings_differ() {
        assert_eq!(plain("a\r\nb\r\n", "a\r\nB\r\n"), "@@\n a\n-b\n+B");
        assert_eq!(plain("a\r\n", "a\n"), "@@\n-a^M\n+a");
    }

    #[test]
    fn a_new_text_is_all_added_and_the_same_text_has_no_hunk() {
        assert_eq!(plain("", "a"), "@@\n+a");
        assert_eq!(plain("same\n", "same\n"), "");
    }
}
