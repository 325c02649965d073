//! `local-servers`.

use clap::Subcommand;
use remote_llm_client::{ServerDecision, ServerDecisions, Setup};
use remote_llm_protocol::{Failure, FailureKind};

use crate::output::{self, Exit};
use crate::text::one_line;

#[derive(Subcommand)]
pub enum LocalServersAction {
    /// List the answers (the default)
    List,
    /// Forget an answer, so that the next chat asks again
    Forget {
        /// The MCP server's name
        name: String,
    },
}

pub fn run(setup: &Setup, action: Option<LocalServersAction>) -> Result<Exit, Failure> {
    let decisions = ServerDecisions::of(&setup.project()?, &setup.http()?);
    if let Some(LocalServersAction::Forget { name }) = action {
        if !decisions.forget(&name)? {
            let message = format!("you have not answered for an MCP server {name:?} here");
            return Err(Failure::new(FailureKind::NotFound, message)
                .hint("`remote-llm local-servers` lists your answers"));
        }
        return output::lines([format!("Forgot your answer for {}.", one_line(&name))]);
    }
    let row = |decision: &ServerDecision| {
        let word = if decision.allowed { "allowed" } else { "left out" };
        vec![one_line(&decision.name).into(), word.to_owned()]
    };
    let if_none = "You have answered for none of your MCP servers in this project.";
    output::list(setup.options.json, &decisions.list()?, &["SERVER", "ANSWER"], row, if_none)
}
