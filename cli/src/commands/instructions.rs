//! `instructions`: the user's own text for every agent, kept on the server.

use std::io::IsTerminal;

use clap::Subcommand;
use remote_llm_client::{Http, Setup};
use remote_llm_protocol::jobs::{Instructions, NewInstructions};
use remote_llm_protocol::{Failure, FailureKind};

use crate::output::{self, Exit};
use crate::text::{one_line, visible};
use crate::view::{figures, wrap};
use crate::{external_editor, input};

#[derive(Subcommand)]
pub enum InstructionsAction {
    /// Print your instructions (the default)
    Show {
        /// The number of an earlier version, as `history` lists it
        version: Option<u64>,
    },
    /// Open them in $VISUAL or $EDITOR, or replace them with piped input
    Edit,
    /// List the versions
    History,
    /// Save an earlier version as the newest
    Rollback {
        /// The version's number; 0 is empty [default: the one before the last]
        version: Option<u64>,
    },
}

pub async fn run(setup: &Setup, action: Option<InstructionsAction>) -> Result<Exit, Failure> {
    let http = &setup.http()?;
    let current = http.instructions().await?;
    match action.unwrap_or(InstructionsAction::Show { version: None }) {
        InstructionsAction::Show { version } => {
            let shown = match version {
                Some(version) => earlier(http, version).await?,
                None => current,
            };
            if setup.options.json {
                output::json(&shown)
            } else {
                if shown.text.is_empty() {
                    output::tell("They are empty; `remote-llm instructions edit` changes that.");
                }
                output::lines(shown.text.lines().map(visible))
            }
        }
        InstructionsAction::Edit if std::io::stdin().is_terminal() => {
            let (text, file) = external_editor::edit(&current.text, "instructions-")?;
            save(http, &current, text).await.map_err(|failure| match file.keep() {
                Ok(path) => failure.hint(format!("what you wrote is in {}", path.display())),
                Err(_) => failure,
            })
        }
        InstructionsAction::Edit => match input::piped().await? {
            // Where there is no terminal, no input is more often a mistake than a wish.
            text if text.is_empty() => {
                Err(Failure::invalid("there is no terminal for an editor, and no piped text")
                    .hint("`remote-llm instructions rollback 0` empties them"))
            }
            text => save(http, &current, text).await,
        },
        InstructionsAction::History => {
            let row = |it: &Instructions| {
                let start = wrap::clip(&one_line(it.text.lines().next().unwrap_or_default()), 60);
                vec![it.version.to_string(), figures::local_time(it.saved_at), start]
            };
            let heading = ["VERSION", "SAVED", "FIRST LINE"];
            output::list(
                setup.options.json,
                &http.instructions_history().await?,
                &heading,
                row,
                "You have none yet.",
            )
        }
        InstructionsAction::Rollback { version } => {
            let text = match version.unwrap_or(current.version.saturating_sub(1)) {
                0 => String::new(),
                version => earlier(http, version).await?.text,
            };
            save(http, &current, text).await
        }
    }
}

async fn earlier(http: &Http, version: u64) -> Result<Instructions, Failure> {
    let found = http.instructions_history().await?.into_iter().find(|it| it.version == version);
    found.ok_or_else(|| {
        Failure::new(FailureKind::NotFound, format!("there is no version {version}"))
            .hint("`remote-llm instructions history` lists them")
    })
}

async fn save(http: &Http, current: &Instructions, text: String) -> Result<Exit, Failure> {
    let text = text.replace("\r\n", "\n");
    if text == current.text {
        return output::lines(["Nothing has changed."]);
    }
    let saved =
        http.set_instructions(&NewInstructions { text, replaces: Some(current.version) }).await?;
    output::lines([format!("Saved as version {}.", saved.version)])
}
