//! Differences by line. Bytes are never decoded, so any encoding and line ending stays.

use std::ops::Range;

use imara_diff::{Algorithm, Diff, InternedInput};
use serde::{Deserialize, Serialize};
use ts_rs::TS;

/// Unchanged lines shown on each side of a hunk. Changes whose context would touch are one hunk.
const CONTEXT_LINES: usize = 3;

/// A hunk as it is shown, with its context.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, TS)]
#[serde(rename_all = "camelCase")]
pub struct HunkText {
    /// Line numbers from 0, in each version.
    pub before: Range<usize>,
    pub after: Range<usize>,
    pub lines: Vec<DiffLine>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, TS)]
pub struct DiffLine {
    pub side: Side,
    /// With its line ending, if it has one. Bytes that are not UTF-8 are replaced.
    pub text: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, TS)]
#[serde(rename_all = "camelCase")]
pub enum Side {
    Both,
    Removed,
    Added,
}

/// When a hunk's header says how many lines a side has.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Counts {
    Always,
    /// As git has it.
    UnlessOne,
}

impl Side {
    pub fn sign(self) -> char {
        match self {
            Self::Both => ' ',
            Self::Removed => '-',
            Self::Added => '+',
        }
    }
}

impl HunkText {
    pub fn header(&self, counts: Counts) -> String {
        let range = |lines: &Range<usize>| match lines.len() {
            0 => format!("{},0", lines.start),
            1 if counts == Counts::UnlessOne => lines.end.to_string(),
            count => format!("{},{count}", lines.start + 1),
        };
        format!("@@ -{} +{} @@", range(&self.before), range(&self.after))
    }
}

/// The hunks between two texts.
pub fn text_hunks(before: &[u8], after: &[u8]) -> Vec<HunkText> {
    show(before, after, &compare(before, after).hunks)
}

/// Lines of one version that become lines of the other.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(super) struct Span {
    before: Range<usize>,
    after: Range<usize>,
}

#[derive(Default)]
pub(super) struct Comparison {
    pub hunks: Vec<Span>,
    pub added: usize,
    pub removed: usize,
}

pub(super) fn compare(before: &[u8], after: &[u8]) -> Comparison {
    let mut comparison = Comparison::default();
    for change in changes(before, after) {
        comparison.added += change.after.len();
        comparison.removed += change.before.len();
        match comparison.hunks.last_mut() {
            Some(last) if change.before.start - last.before.end <= 2 * CONTEXT_LINES => {
                last.before.end = change.before.end;
                last.after.end = change.after.end;
            }
            _ => comparison.hunks.push(change),
        }
    }
    comparison
}

/// `before` with only these hunks made.
pub(super) fn with_hunks<'a>(
    before: &[u8],
    after: &[u8],
    hunks: impl Iterator<Item = &'a Span>,
) -> Vec<u8> {
    let (before, after) = (split(before), split(after));
    let mut lines = Vec::new();
    let mut next = 0;
    for hunk in hunks {
        lines.extend_from_slice(&before[next..hunk.before.start]);
        lines.extend_from_slice(&after[hunk.after.clone()]);
        next = hunk.before.end;
    }
    lines.extend_from_slice(&before[next..]);
    lines.concat()
}

pub(super) fn show(before: &[u8], after: &[u8], hunks: &[Span]) -> Vec<HunkText> {
    let (before, after) = (split(before), split(after));
    hunks.iter().map(|hunk| show_hunk(&before, &after, hunk)).collect()
}

fn show_hunk(before: &[&[u8]], after: &[&[u8]], hunk: &Span) -> HunkText {
    let leading = hunk.before.start.min(CONTEXT_LINES);
    let trailing = (before.len() - hunk.before.end).min(CONTEXT_LINES);
    let (old, new) = (&before[hunk.before.clone()], &after[hunk.after.clone()]);
    let mut lines = Vec::new();
    let mut push = |side, texts: &[&[u8]]| {
        let line = |text: &&[u8]| DiffLine { side, text: String::from_utf8_lossy(text).into() };
        lines.extend(texts.iter().map(line));
    };
    push(Side::Both, &before[hunk.before.start - leading..hunk.before.start]);
    let mut next = 0;
    for change in changes(&old.concat(), &new.concat()) {
        push(Side::Both, &old[next..change.before.start]);
        next = change.before.end;
        push(Side::Removed, &old[change.before]);
        push(Side::Added, &new[change.after]);
    }
    push(Side::Both, &before[hunk.before.start + next..hunk.before.end + trailing]);
    let widen = |range: &Range<usize>| range.start - leading..range.end + trailing;
    HunkText { before: widen(&hunk.before), after: widen(&hunk.after), lines }
}

fn changes(before: &[u8], after: &[u8]) -> Vec<Span> {
    let input = InternedInput::new(before, after);
    let mut diff = Diff::compute(Algorithm::Myers, &input);
    diff.postprocess_lines(&input);
    let widen = |range: Range<u32>| range.start as usize..range.end as usize;
    diff.hunks().map(|hunk| Span { before: widen(hunk.before), after: widen(hunk.after) }).collect()
}

fn split(text: &[u8]) -> Vec<&[u8]> {
    text.split_inclusive(|byte| *byte == b'\n').collect()
}
