//! Tests on real directories. They are inside the crate because they put kills, and filesystems
//! that fold names, in front of the disk.

#![allow(clippy::disallowed_methods, reason = "tests move files as users do")]

mod applying;
mod deciding;
mod disks;
mod guarding;
mod killing;
mod merging;
mod merging_code;
mod project;
mod random;
mod reconciling;

use super::{Content, Kind, Report};

/// `->target` is a link, `#!…` is executable, and anything else a plain file.
fn content(text: &str) -> Content {
    let (kind, text) = match text.strip_prefix("->") {
        Some(target) => (Kind::Link, target),
        None => text.strip_prefix("#!").map_or((Kind::File, text), |text| (Kind::Executable, text)),
    };
    Content { kind, bytes: text.into() }
}

/// Thirty numbered lines, with some of them replaced.
fn numbered(edits: &[(usize, &str)]) -> String {
    let line = |number| match edits.iter().find(|(edited, _)| *edited == number) {
        Some((_, text)) => format!("{text}\n"),
        None => format!("line {number}\n"),
    };
    (1..=30).map(line).collect()
}

/// Each file as `path Status`, and its reason.
fn outcome(report: &Report) -> Vec<String> {
    let line = |file: &super::FileReport| match &file.reason {
        Some(reason) => format!("{} {:?} {reason:?}", file.path, file.status),
        None => format!("{} {:?}", file.path, file.status),
    };
    report.files.iter().map(line).collect()
}
