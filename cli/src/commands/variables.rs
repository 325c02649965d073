//! `env`.

use std::path::PathBuf;

use clap::Subcommand;
use remote_llm_client::Setup;
use remote_llm_protocol::{Failure, variables};

use super::env_import;
use crate::input;
use crate::output::{self, Exit};
use crate::text::one_line;

#[derive(Subcommand)]
pub enum EnvAction {
    /// List the names (the default)
    List,
    /// Set a variable; its value is asked for, or read from standard input
    Set {
        /// The variable's name, without a value
        name: String,
    },
    /// Set the variables of a file such as .env, after showing their names
    Import {
        /// A file with a NAME=value on each line
        file: PathBuf,
    },
    /// Remove a variable
    Unset {
        /// The variable's name
        name: String,
    },
}

pub async fn run(setup: &Setup, action: Option<EnvAction>) -> Result<Exit, Failure> {
    let (http, project) = (setup.http()?, setup.project()?);
    match action.unwrap_or(EnvAction::List) {
        EnvAction::List => {
            let names = http.variables(&project.key).await?;
            if setup.options.json {
                return output::json(&names);
            }
            if names.is_empty() {
                output::tell("This project has no variables; `remote-llm env set NAME` adds one.");
            }
            output::lines(names.iter().map(|name| one_line(name)))
        }
        EnvAction::Set { name } => {
            check(&name)?;
            let value = input::secret(&format!("Value of {name}")).await?;
            http.set_variable(&project.key, &name, Some(value)).await?;
            if name == "PATH" {
                output::tell(
                    "note: this replaces the sandbox's own PATH, so it must name /usr/bin too",
                );
            }
            output::lines([format!(
                "Set {name} for this project's commands. The agent can read it."
            )])
        }
        EnvAction::Import { file } => env_import::run(&http, &project, &file).await,
        EnvAction::Unset { name } => {
            check(&name)?;
            http.set_variable(&project.key, &name, None).await?;
            output::lines([format!("Removed {name}.")])
        }
    }
}

fn check(name: &str) -> Result<(), Failure> {
    variables::check_name(name).map_err(|failure| {
        failure.hint("give the name alone; the value is asked for, or read from standard input")
    })
}
