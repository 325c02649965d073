//! `env import`.

use std::fs::File;
use std::io::{IsTerminal, Read};
use std::path::Path;

use console::Term;
use remote_llm_client::{Http, Project};
use remote_llm_protocol::{Failure, Secret, variables};

use super::env_file::{self, Variables};
use crate::input;
use crate::output::{self, Exit};
use crate::text::one_line;
use crate::view::figures;

/// What the server keeps for a project.
const MOST_FILE_BYTES: u64 = 256 << 10;

/// No value is ever shown. Nothing is set unless the whole file can be read.
pub async fn run(http: &Http, project: &Project, file: &Path) -> Result<Exit, Failure> {
    let found = read(file).map_err(|failure| {
        let message = format!("{}: {}", one_line(&file.to_string_lossy()), failure.message);
        Failure { message, ..failure }
    })?;
    let known = http.variables(&project.key).await?;
    let mut chosen = Vec::new();
    for (name, value) in found {
        if let Some(reason) = why_left_out(&name) {
            output::lines([format!("{name} (left out: {reason})")])?;
        } else {
            let remark = if known.contains(&name) { " (replaces its value)" } else { "" };
            output::lines([format!("{name}{remark}")])?;
            chosen.push((name, Secret::new(value)));
        }
    }
    let count = figures::count(chosen.len(), "variable");
    if chosen.is_empty() || !confirm(&format!("Set {count}, which the agent can read?"))? {
        return output::lines(["Nothing was set."]).map(|_| Exit::Status(1));
    }
    for (name, value) in chosen {
        http.set_variable(&project.key, &name, Some(value)).await.map_err(|failure| {
            let message = format!("{name} and those after it were not set: {}", failure.message);
            Failure { message, ..failure }
        })?;
    }
    output::lines([format!("Set {count} for this project's commands. The agent can read them.")])
}

fn read(file: &Path) -> Result<Variables, Failure> {
    let mut bytes = Vec::new();
    File::open(file)
        .and_then(|file| file.take(MOST_FILE_BYTES + 1).read_to_end(&mut bytes))
        .map_err(|error| Failure::because("cannot be read", &error))?;
    if bytes.len() as u64 > MOST_FILE_BYTES {
        return Err(Failure::invalid(format!("it is over {} KiB", MOST_FILE_BYTES >> 10)));
    }
    env_file::parse(&input::decode(&bytes).map_err(|it| it.hint("save the file as UTF-8"))?)
}

fn why_left_out(name: &str) -> Option<&'static str> {
    match name {
        "GATEWAY_TOKEN" => Some("it would let the agent act as you"),
        _ if name == "PATH" || variables::is_reserved(name) => Some("the sandbox has its own"),
        _ => None,
    }
}

/// In a script, the command itself is the user's word.
fn confirm(question: &str) -> Result<bool, Failure> {
    if !std::io::stdin().is_terminal() || !Term::stderr().is_term() {
        return Ok(true);
    }
    output::write_error(format!("{question} [y/N] ").as_bytes());
    let mut answer = String::new();
    (std::io::stdin().read_line(&mut answer))
        .map_err(|error| Failure::because("cannot read from the terminal", &error))?;
    Ok(matches!(&*answer.trim().to_lowercase(), "y" | "yes"))
}
