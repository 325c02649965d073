//! Runs git in the user's project. It is never run on a copy from here.

use std::io::{self, Write};
use std::path::Path;
use std::process::{Command, Stdio};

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

/// Git in this directory, with no arguments of its own yet.
pub fn command(directory: &Path) -> Command {
    let mut command = Command::new("git");
    // Files that an agent wrote could pass for a bare repository, whose settings can run programs.
    command.args(["-c", "safe.bareRepository=explicit", "-c", "core.fsmonitor=false"]);
    command.arg("--no-optional-locks").arg("-C").arg(directory);
    // Inside a hook these name the outer repository, also for a nested one.
    for variable in ["GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE", "GIT_COMMON_DIR"] {
        command.env_remove(variable);
    }
    command
}

/// Gives git's output. Status 1 with no message is how git says "none", and gives empty output.
pub fn run(directory: &Path, arguments: &[&str], input: &[u8]) -> io::Result<Vec<u8>> {
    let mut command = command(directory);
    command.args(arguments);
    let mut child =
        command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn()?;
    let mut stdin = child.stdin.take().expect("it is piped");
    let output = std::thread::scope(|scope| {
        scope.spawn(move || stdin.write_all(input));
        child.wait_with_output()
    })?;
    if output.status.success() || output.status.code() == Some(1) && output.stderr.is_empty() {
        return Ok(output.stdout);
    }
    Err(io::Error::other(String::from_utf8_lossy(&output.stderr).trim().to_owned()))
}

/// Runs a command whose output is lines of text.
pub fn text(directory: &Path, arguments: &[&str]) -> io::Result<String> {
    let output = run(directory, arguments, &[])?;
    Ok(String::from_utf8_lossy(output.strip_suffix(b"\n").unwrap_or(&output)).into_owned())
}

/// The records of `-z` output. One that is not UTF-8 names a path that cannot travel.
pub fn records(output: &[u8]) -> impl Iterator<Item = &str> {
    output.split(|byte| *byte == 0).filter_map(|record| str::from_utf8(record).ok())
}

pub fn failure(directory: &Path, error: &io::Error) -> Failure {
    Failure::because(format!("git cannot read {}", directory.display()), error)
        .hint("make `git status` work there, or name another directory with --workspace")
}
