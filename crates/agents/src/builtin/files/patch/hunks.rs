//! Finds where a file's hunks belong, and applies them. Pure.

use std::ops::Range;

use remote_llm_protocol::Failure;
use serde::{Deserialize, Serialize};

use crate::builtin::files::text::Text;

#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Hunk {
    /// Lines that come before it in the file, such as the start of its class and its function.
    pub anchors: Vec<String>,
    pub lines: Vec<Line>,
    pub ends_file: bool,
}

#[derive(Clone, Serialize, Deserialize)]
pub enum Line {
    Kept(String),
    Removed(String),
    Added(String),
}

/// Lines of the file, by number from 0, and the whole lines that take their place.
type Splice = (Range<usize>, String);

/// Lines that stay keep the file's own bytes, even where the patch has other white space.
pub fn apply(text: &Text, hunks: &[Hunk]) -> Result<Vec<u8>, Failure> {
    let view = text.view();
    let lines: Vec<&str> = view.split_terminator('\n').collect();
    let (mut splices, mut next) = (Vec::<Splice>::new(), 0);
    let mut last_anchors: &[String] = &[];
    for hunk in hunks {
        next = hunk.locate(&lines, next, last_anchors)?;
        last_anchors = &hunk.anchors;
        for line in &hunk.lines {
            let (removed, added) = match line {
                Line::Kept(_) => {
                    next += 1;
                    continue;
                }
                Line::Removed(_) => (1, String::new()),
                Line::Added(text) => (0, format!("{text}\n")),
            };
            match splices.last_mut().filter(|(range, _)| range.end == next) {
                Some((range, new)) => {
                    range.end += removed;
                    *new += &added;
                }
                None => splices.push((next..next + removed, added)),
            }
            next += removed;
        }
    }
    // A file that ends without a line break goes on doing so.
    if let Some((range, new)) = splices.last_mut()
        && range.end == lines.len()
        && !view.is_empty()
        && !view.ends_with('\n')
        && new.pop().is_some()
        && range.start == range.end
    {
        new.insert(0, '\n');
    }
    let ends = view.match_indices('\n').map(|(at, _)| at + 1);
    let starts: Vec<usize> = [0].into_iter().chain(ends).chain([view.len()]).collect();
    text.replace(
        splices.iter().map(|(range, new)| (starts[range.start]..starts[range.end], &**new)),
    )
}

impl Hunk {
    /// The first line at or after `from` where it fits.
    fn locate(
        &self,
        lines: &[&str],
        from: usize,
        last_anchors: &[String],
    ) -> Result<usize, Failure> {
        let mut anchored = None;
        for anchor in &self.anchors {
            let start = anchored.map_or(from, |at| at + 1);
            match find(lines, &[anchor], start) {
                Some(at) => anchored = Some(at),
                // Models name a function again for a second hunk in it.
                None if last_anchors.contains(anchor) => {}
                None => return Err(missing(&[anchor])),
            }
        }
        let old: Vec<&str> = (self.lines.iter())
            .filter_map(|line| match line {
                Line::Kept(text) | Line::Removed(text) => Some(text.as_str()),
                Line::Added(_) => None,
            })
            .collect();
        let last_place = lines.len().saturating_sub(old.len());
        let start = match anchored {
            _ if self.ends_file => last_place,
            // The hunk may start with the line that it names.
            Some(at) if old.first().is_some_and(|first| first.trim() == lines[at].trim()) => at,
            Some(at) => at + 1,
            None if old.is_empty() => last_place,
            None => from,
        };
        find(lines, &old, start.max(from)).ok_or_else(|| missing(&old))
    }
}

/// An exact place wins over an earlier one that differs in white space.
fn find(lines: &[&str], sought: &[&str], from: usize) -> Option<usize> {
    let last = lines.len().checked_sub(sought.len())?;
    let readings: [fn(&str) -> &str; 3] = [|line| line, str::trim_end, str::trim];
    readings.into_iter().find_map(|read| {
        (from..=last).find(|at| lines[*at..].iter().zip(sought).all(|(a, b)| read(a) == read(b)))
    })
}

fn missing(lines: &[&str]) -> Failure {
    Failure::invalid(format!(
        "these lines are not where the patch has them:\n{:.2000}",
        lines.join("\n")
    ))
    .hint("read the file again, copy its lines exactly, and give the changes in order")
}
