//! Runs git in the user's project. It is never run on a copy from here.

use std::io;
use std::path::Path;

use remote_llm_git::Runner;
use remote_llm_protocol::Failure;

pub const STAND_IN_START: &str = "remote-llm: this content stays on the developer's machine, as ";
/// A few stand-ins between conflict markers take less.
pub const MOST_STAND_IN_BYTES: usize = 2048;

/// What the copy's repository has in place of a withheld blob. Each differs, so that git sees a
/// conflict where two versions do.
pub fn stand_in(id: &str) -> String {
    format!("{STAND_IN_START}{id}\n")
}

pub fn holds_stand_in(content: &[u8]) -> bool {
    let mut lines = content.split(|byte| *byte == b'\n');
    content.len() <= MOST_STAND_IN_BYTES
        && lines.any(|it| it.starts_with(STAND_IN_START.as_bytes()))
}

/// With the user's own settings and filters, so that the answers are those which the user gets.
pub fn run(directory: &Path, arguments: &[&str], input: &[u8]) -> io::Result<Vec<u8>> {
    Runner::new(directory).run(arguments, input)
}

/// Runs a command whose output is lines of text.
pub fn text(directory: &Path, arguments: &[&str]) -> io::Result<String> {
    Runner::new(directory).text(arguments, &[])
}

/// The records of `-z` output. One that is not UTF-8 names a path that cannot travel.
pub fn records(output: &[u8]) -> impl Iterator<Item = &str> {
    output.split(|byte| *byte == 0).filter_map(|record| str::from_utf8(record).ok())
}

pub fn failure(directory: &Path, error: &io::Error) -> Failure {
    Failure::because(format!("git cannot read {}", directory.display()), error)
        .hint("make `git status` work there, or name another directory with --workspace")
}
