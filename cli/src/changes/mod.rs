//! Shows a turn's changes and takes the user's decisions on them. None of this needs a server.

mod commands;
mod review;
mod target;

use std::path::PathBuf;

use clap::{CommandFactory, FromArgMatches, Parser};
use console::Term;
use remote_llm_client::{Project, Setup};
use remote_llm_protocol::Failure;
use remote_llm_sync::writeback::WriteBack;

pub use review::review;

use crate::output;
use commands::{ApplyArguments, CommandOutput, DiffArguments, UndoArguments};

pub struct Context {
    root: PathBuf,
    /// The project's state directory.
    state: PathBuf,
    json: bool,
}

impl Context {
    pub fn new(setup: &Setup, project: &Project) -> Result<Self, Failure> {
        let Project { root, state_directory: state, .. } = project.followed()?;
        Ok(Self { root, state, json: setup.options.json })
    }

    /// Takes the project's lock. Drop it before writing to a pager or asking a question.
    fn open(&self) -> Result<WriteBack, Failure> {
        WriteBack::open(&self.root, &self.state)
    }
}

#[derive(Parser)]
pub enum ChangesCommand {
    /// Show a turn's changes
    Diff(DiffArguments),
    /// Accept changes that wait, or resolve a conflict
    Apply(ApplyArguments),
    /// Revert a turn's changes
    Undo(UndoArguments),
}

impl ChangesCommand {
    /// Reads a line such as `/undo --turn 3`. The error is the usage to show.
    pub fn from_line(line: &str) -> Result<Self, String> {
        let words = shlex::split(line.trim_start_matches('/'))
            .ok_or("error: a quotation mark is not closed")?;
        let matches = Self::command().multicall(true).try_get_matches_from(words);
        matches.and_then(|matches| Self::from_arg_matches(&matches)).map_err(|it| it.to_string())
    }

    /// Gives back whether something is left for the user to decide.
    pub fn run(self, context: &Context) -> Result<bool, Failure> {
        if matches!(&self, Self::Apply(arguments) if arguments.review) && Term::stderr().is_term() {
            return review(context);
        }
        let CommandOutput { texts, nothing, waits } = self.carry_out(context)?;
        if texts.is_empty() {
            output::tell(nothing);
        }
        output::lines(texts).map(|_| waits)
    }

    fn carry_out(self, context: &Context) -> Result<CommandOutput, Failure> {
        match self {
            Self::Diff(arguments) => commands::diff(context, arguments),
            Self::Apply(arguments) => commands::apply(context, arguments),
            Self::Undo(arguments) => commands::undo(context, arguments),
        }
    }
}

/// Runs a line where there is no terminal, and gives what it has to say.
pub fn run_line(setup: &Setup, project: &Project, line: &str) -> Result<String, Failure> {
    let CommandOutput { texts, nothing, .. } = match ChangesCommand::from_line(line) {
        Ok(command) => command.carry_out(&Context::new(setup, project)?)?,
        Err(usage) => return Ok(usage),
    };
    Ok(if texts.is_empty() { nothing.to_owned() } else { texts.join("\n") })
}
