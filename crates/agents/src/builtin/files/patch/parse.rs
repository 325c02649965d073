//! Reads the text of a patch. Pure.

use std::iter::Peekable;
use std::path::PathBuf;
use std::str::FromStr;

use remote_llm_protocol::Failure;

use super::hunks::{Hunk, Line};
use super::{Action, FilePatch, Patch};

const END_OF_FILE: &str = "*** End of File";

type Lines<'a> = Peekable<std::str::Lines<'a>>;

impl FromStr for Patch {
    type Err = Failure;

    fn from_str(text: &str) -> Result<Self, Failure> {
        let body = (text.trim().strip_prefix("*** Begin Patch"))
            .and_then(|rest| rest.strip_suffix("*** End Patch"))
            .filter(|body| body.ends_with('\n'))
            .ok_or_else(|| {
                Failure::invalid(
                    "a patch starts with the line `*** Begin Patch` and ends with `*** End Patch`",
                )
            })?;
        let mut lines = body.lines().peekable();
        let mut files: Vec<FilePatch> = Vec::new();
        while let Some(header) = lines.find(|line| !line.trim().is_empty()) {
            let mut file = file(header, &mut lines)?;
            // This is how models replace a whole file, and its mode and line endings should stay.
            if let Action::Add(content) = &mut file.action {
                let deletes = |last: &mut FilePatch| {
                    last.path == file.path && matches!(last.action, Action::Delete)
                };
                if files.pop_if(deletes).is_some() {
                    file.action = Action::Rewrite(std::mem::take(content));
                }
            }
            files.push(file);
        }
        match files.is_empty() {
            true => Err(Failure::invalid("the patch names no file")),
            false => Ok(Self { files }),
        }
    }
}

fn file(header: &str, lines: &mut Lines) -> Result<FilePatch, Failure> {
    let (path, action) = if let Some(path) = path_after("*** Add File:", header) {
        let added = std::iter::from_fn(|| lines.next_if(|line| line.starts_with('+')));
        (path, Action::Add(added.flat_map(|line| [&line[1..], "\n"]).collect()))
    } else if let Some(path) = path_after("*** Delete File:", header) {
        (path, Action::Delete)
    } else if let Some(path) = path_after("*** Update File:", header) {
        let move_to = lines.peek().and_then(|line| path_after("*** Move to:", line));
        lines.next_if(|_| move_to.is_some());
        let hunks = hunks(lines)?;
        if hunks.is_empty() && move_to.is_none() {
            return Err(Failure::invalid(format!(
                "the patch has no change for {}",
                path.display()
            )));
        }
        (path, Action::Update { move_to, hunks })
    } else {
        return Err(Failure::invalid(format!("the patch has a stray line: {header:.200}")).hint(
            "start each file with `*** Add File:`, `*** Update File:` or `*** Delete File:` and \
             its path, and each line of a new file with `+`",
        ));
    };
    Ok(FilePatch { path, action })
}

fn path_after(marker: &str, line: &str) -> Option<PathBuf> {
    Some(line.strip_prefix(marker)?.trim()).filter(|path| !path.is_empty()).map(PathBuf::from)
}

fn hunks(lines: &mut Lines) -> Result<Vec<Hunk>, Failure> {
    let (mut hunks, mut hunk) = (Vec::new(), Hunk::default());
    // An empty line inside a hunk is one that stays and has lost its space. At its end it is a gap.
    let mut empty_lines = 0;
    let in_file = |line: &&str| !line.starts_with("*** ") || line.trim_end() == END_OF_FILE;
    while let Some(line) = lines.next_if(in_file) {
        if line.is_empty() {
            empty_lines += 1;
            continue;
        }
        let empty_before = std::mem::take(&mut empty_lines);
        if line.trim_end() == END_OF_FILE {
            hunk.ends_file = true;
        } else if let Some(anchor) = line.strip_prefix("@@") {
            if !hunk.lines.is_empty() {
                hunks.push(std::mem::take(&mut hunk));
            }
            hunk.anchors.extend(Some(anchor.trim()).filter(|it| !it.is_empty()).map(Into::into));
        } else {
            if !hunk.lines.is_empty() {
                hunk.lines.extend(std::iter::repeat_n(Line::Kept(String::new()), empty_before));
            }
            hunk.lines.push(match line.split_at_checked(1) {
                Some((" ", text)) => Line::Kept(text.into()),
                Some(("-", text)) => Line::Removed(text.into()),
                Some(("+", text)) => Line::Added(text.into()),
                _ => {
                    return Err(Failure::invalid(format!(
                        "the patch has a stray line: {line:.200}"
                    ))
                    .hint("start each line of a change with a space, `-` or `+`"));
                }
            });
        }
    }
    hunks.extend(Some(hunk).filter(|hunk| !hunk.lines.is_empty()));
    Ok(hunks)
}
