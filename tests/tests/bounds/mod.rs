//! Neither a session, a user nor a stranger can exhaust the host or the server's own process. Each
//! test sets small limits, so that none takes much of the machine that runs it.

mod connections;
mod content;
mod disk;
mod frames;
mod memory;
mod shares;

use std::path::Path;

use remote_llm_tests::{Output, Project, Server};

const MIB: u64 = 1 << 20;

async fn shell(project: &Project, script: &str) -> Output {
    project.run(&["exec", "--", "sh", "-c", script]).await
}

#[track_caller]
fn names(output: &Output, text: &str) {
    assert!(output.stderr.contains(text), "{output:?}");
}

/// The most memory that the server's process has had so far.
fn peak_memory(server: &Server) -> u64 {
    let status = std::fs::read_to_string(format!("/proc/{}/status", server.pid())).unwrap();
    let line = status.lines().find_map(|line| line.strip_prefix("VmHWM:")).unwrap();
    line.trim_end_matches("kB").trim().parse::<u64>().unwrap() << 10
}

/// Of the files below `path` whose names have this ending.
fn bytes_of(path: &Path, ending: &str) -> u64 {
    match std::fs::read_dir(path) {
        Ok(entries) => entries.flatten().map(|entry| bytes_of(&entry.path(), ending)).sum(),
        Err(_) if path.to_string_lossy().ends_with(ending) => {
            path.metadata().map_or(0, |file| file.len())
        }
        Err(_) => 0,
    }
}
