//! `approvals`.

use clap::Subcommand;
use remote_llm_client::Setup;
use remote_llm_protocol::Failure;

use crate::output::{self, Exit};
use crate::text::one_line;

#[derive(Subcommand)]
pub enum ApprovalsAction {
    /// List the commands (the default)
    List,
    /// Forget the approval of one command, so that you are asked again
    Forget {
        /// The whole command, in quotation marks
        command: String,
    },
    /// Forget them all
    Clear,
}

pub async fn run(setup: &Setup, action: Option<ApprovalsAction>) -> Result<Exit, Failure> {
    let (http, project) = (setup.http()?, setup.project()?);
    let forgotten = match action {
        Some(ApprovalsAction::Forget { command }) => vec![command],
        Some(ApprovalsAction::Clear) => http.approvals(&project.key).await?,
        Some(ApprovalsAction::List) | None => {
            let commands = http.approvals(&project.key).await?;
            let row = |command: &String| vec![one_line(command).into()];
            let if_none = "No command is always allowed in this project.";
            return output::list(setup.options.json, &commands, &["COMMAND"], row, if_none);
        }
    };
    for command in &forgotten {
        http.forget_approval(&project.key, command).await?;
    }
    output::lines(forgotten.iter().map(|it| format!("Forgot your approval of: {}", one_line(it))))
}
