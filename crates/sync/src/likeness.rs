//! Tells whether one text is an edit of another.

use std::collections::HashSet;

/// Whether most of the lines of each are in the other.
pub fn are_alike(one: &[u8], other: &[u8]) -> bool {
    share_within(one, other) >= 0.5 && share_within(other, one) >= 0.5
}

/// How much of `part`, from 0 to 1, is lines that `whole` has too. Indentation does not count.
pub fn share_within(part: &[u8], whole: &[u8]) -> f64 {
    let known: HashSet<_> = lines(whole).collect();
    let shared: usize = lines(part).filter(|line| known.contains(line)).map(<[u8]>::len).sum();
    shared as f64 / lines(part).map(<[u8]>::len).sum::<usize>().max(1) as f64
}

fn lines(text: &[u8]) -> impl Iterator<Item = &[u8]> {
    text.split(|byte| *byte == b'\n').map(<[u8]>::trim_ascii)
}
