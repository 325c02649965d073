//! `hosts`.

use clap::Subcommand;
use remote_llm_client::Setup;
use remote_llm_protocol::Failure;
use remote_llm_protocol::http::HostAnswer;

use crate::output::{self, Exit};
use crate::text::one_line;

#[derive(Subcommand)]
pub enum HostsAction {
    /// List the answers (the default)
    List,
    /// Forget an answer, so that you are asked again
    Forget {
        /// The host, as the list shows it
        host: String,
    },
}

pub async fn run(setup: &Setup, action: Option<HostsAction>) -> Result<Exit, Failure> {
    let (http, project) = (setup.http()?, setup.project()?);
    if let Some(HostsAction::Forget { host }) = action {
        check(&host)?;
        http.forget_host(&project.key, &host).await?;
        return output::lines([format!("Forgot your answer for {host}.")]);
    }
    let row = |answer: &HostAnswer| {
        let word = if answer.allowed { "allowed" } else { "denied" };
        vec![one_line(&answer.host).into(), word.to_owned()]
    };
    let if_none = "You have answered for no host in this project.";
    output::list(
        setup.options.json,
        &http.hosts(&project.key).await?,
        &["HOST", "ANSWER"],
        row,
        if_none,
    )
}

fn check(host: &str) -> Result<(), Failure> {
    let plain = |byte: u8| byte.is_ascii_alphanumeric() || b"-_.[:]".contains(&byte);
    if !host.trim_matches('.').is_empty() && host.bytes().all(plain) {
        return Ok(());
    }
    Err(Failure::invalid(format!("{host:?} is not a host"))
        .hint("give it as `remote-llm hosts` lists it"))
}
