//! `remote-llm acp`: the bridge, with the terminal's words for an editor that knows only ACP.

use remote_llm_bridge::Wording;
use remote_llm_client::{Logins, Setup};
use remote_llm_protocol::Failure;

use crate::changes;
use crate::commands::account;
use crate::output::{self, Exit};
use crate::view::summary::{self, Occasion};
use crate::view::{notices, patch};

pub async fn run(setup: &Setup) -> Result<Exit, Failure> {
    console::set_colors_enabled(false);
    let wording = Wording {
        notice: notices::of,
        error: notices::error,
        so_far: patch::so_far,
        undone: |report| summary::describe(report, Occasion::Undone),
        applied: |report| summary::describe(report, Occasion::Received),
        with_slash_commands: notices::with_slash_commands,
        run_slash_command: changes::run_line,
    };
    remote_llm_bridge::serve(setup.clone(), wording).await;
    Ok(Exit::Done)
}

/// An editor runs this in a terminal, and has no way to add the gateway's address.
pub async fn sign_in(setup: &Setup) -> Result<Exit, Failure> {
    if setup.options.gateway.is_some() {
        return account::login(setup, None).await;
    }
    let logins = Logins::load(&setup.state)?;
    let saved = logins.default_gateway().map(|url| format!(" [{url}]")).unwrap_or_default();
    output::write_error(format!("Gateway address{saved}: ").as_bytes());
    let mut line = String::new();
    let read = std::io::stdin().read_line(&mut line);
    read.map_err(|error| Failure::because("cannot read the address", &error))?;
    account::login(setup, Some(line.trim().to_owned()).filter(|url| !url.is_empty())).await
}
