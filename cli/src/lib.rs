//! The remote-llm client. This crate is presentation; `remote-llm-client` does the work.

mod acp;
mod arguments;
mod attachments;
mod changes;
mod chat;
mod commands;
mod external_editor;
mod form;
mod input;
mod jobs;
mod mcp;
mod output;
mod ports;
mod progress;
mod request;
mod script;
mod text;
mod view;

use clap::CommandFactory;
use remote_llm_client::{Setup, reopen};
use remote_llm_protocol::{Failure, FailureKind};

use crate::arguments::{Arguments, Command};
use crate::commands::{
    account, attach, doctor, fetch, files, hosts, instructions, lists, local_servers, personal,
    variables,
};
use crate::output::Exit;

#[tokio::main(worker_threads = 1)]
pub async fn main() {
    remote_llm_sync::allocator::release_large_buffers();
    let arguments = Arguments::read();
    let is_exec = matches!(arguments.command, Some(Command::Exec { .. } | Command::Shell { .. }));
    let status = match run(arguments).await {
        Ok(Exit::Done) => 0,
        Ok(Exit::ChangesWait) => 3,
        Ok(Exit::Status(status)) => status,
        Err(failure) => {
            output::color_for_standard_error();
            output::tell(&view::notices::error(&failure));
            match failure.kind {
                _ if is_exec => 125,
                FailureKind::LimitSpent => 4,
                _ => 1,
            }
        }
    };
    // Returning would wait for threads that read the terminal.
    std::process::exit(status)
}

async fn run(arguments: Arguments) -> Result<Exit, Failure> {
    let setup = &Setup::new(arguments.options.clone())?;
    let Some(command) = arguments.command else { return converse(setup, arguments).await };
    match command {
        Command::Exec { command, stdin, tty } => script::exec(setup, command, stdin, tty).await,
        Command::Shell { inside } => script::shell(setup, inside).await,
        Command::Forward { ports } => ports::forward(setup, ports).await,
        Command::Ports { action } => ports::run(setup, action),
        Command::Files { skipped } => files::list(setup, skipped),
        Command::Changes(command) => {
            let project = setup.project()?;
            if project.has_abandoned_turns() {
                output::tell(&format!("note: {}", view::notices::ABANDONED));
            }
            command.run(&changes::Context::new(setup, &project)?).map(Exit::unless_waiting)
        }
        Command::Get { path, force } => files::get(setup, &path, force).await,
        Command::Fetch { id, take } => fetch::run(setup, id, take).await,
        Command::Jobs { action } => jobs::run(setup, action).await,
        Command::Review(arguments) => jobs::review(setup, arguments).await,
        Command::Compare(arguments) => jobs::compare(setup, arguments).await,
        Command::Instructions { action } => instructions::run(setup, action).await,
        Command::Personal { action } => personal::run(setup, action).await,
        Command::Acp { login: false } => acp::run(setup).await,
        Command::Acp { login: true } => acp::sign_in(setup).await,
        Command::Mcp => mcp::serve(setup).await,
        Command::Login { url } => account::login(setup, url).await,
        Command::Logout { url } => account::logout(setup, url),
        Command::Status => account::status(setup).await,
        Command::Doctor => doctor::run(setup).await,
        Command::Models => lists::models(setup).await,
        Command::Chats { all, action } => lists::chats(setup, all, action).await,
        Command::Sessions { action } => lists::sessions(setup, action).await,
        Command::Attach { id } => attach::run(setup, id).await,
        Command::Browser => commands::browser::run(setup).await,
        Command::Env { action } => variables::run(setup, action).await,
        Command::Approvals { action } => commands::approvals::run(setup, action).await,
        Command::LocalServers { action } => local_servers::run(setup, action),
        Command::Hosts { action } => hosts::run(setup, action).await,
        Command::Completions { shell } => {
            let mut script = Vec::new();
            clap_complete::generate(shell, &mut Arguments::command(), "remote-llm", &mut script);
            output::write(&script).map(|()| Exit::Done)
        }
    }
}

/// A chat if there is a terminal and no `-p`; else one turn.
async fn converse(setup: &Setup, arguments: Arguments) -> Result<Exit, Failure> {
    let (http, project) = (setup.http()?, setup.project()?);
    let interactive = arguments.prompt.is_none() && chat::is_possible(setup);
    let target = if arguments.continue_latest || arguments.resume.is_some() {
        let chat = setup.earlier_chat(&http, &project, arguments.resume.as_ref()).await?;
        reopen(chat, interactive)
    } else {
        setup.new_chat(&project)
    };
    if interactive {
        personal::offer(setup, &http).await;
        return chat::run(setup, http, project, target, arguments.opening).await;
    }
    let typed = arguments.prompt.or(arguments.opening).unwrap_or_default();
    let piped = input::piped_with(&typed).await?;
    let prompt = attachments::compose(&typed, &piped, &project)?;
    script::run(setup, http, project, target, Some(prompt)).await
}
