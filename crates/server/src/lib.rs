//! The remote-llm server: settings, listeners and shutdown.

mod backup;
mod chores;
mod doctor;
mod installation;
mod listener;
mod observe;
mod parts;
mod serve;
mod settings;
mod variables;
mod warnings;

use std::path::PathBuf;
use std::process::ExitCode;

use clap::{Parser, Subcommand, ValueEnum};
use remote_llm_protocol::Failure;
use remote_llm_store::{Actor, AuditEntry, AuditKind, NewUser};
use tracing_subscriber::EnvFilter;

use crate::settings::Settings;

/// Runs coding agents for a team. Settings come from the environment and from `.env`.
#[derive(Parser)]
#[command(version)]
struct Arguments {
    /// The services to run in this process
    #[arg(long, value_delimiter = ',', ignore_case = true, default_value = "gateway,admin,api")]
    services: Vec<Service>,
    #[command(subcommand)]
    command: Option<Command>,
}

#[derive(Clone, Copy, PartialEq, Eq, ValueEnum)]
enum Service {
    Gateway,
    Admin,
    Api,
}

#[derive(Subcommand)]
enum Command {
    /// Manage users
    #[command(subcommand)]
    User(UserCommand),
    /// Back up or restore the store
    #[command(subcommand)]
    Store(backup::StoreCommand),
    /// Copy the store and every session into a directory; the server may run
    Backup { directory: PathBuf },
    /// Fill a new installation from such a directory
    Restore { directory: PathBuf },
    /// Try the store, the sandbox, the proxy, the credentials, each agent and each MCP server
    Doctor {
        /// Print the findings as JSON
        #[arg(long)]
        json: bool,
        /// Also run one small turn through each ready agent, which costs tokens
        #[arg(long)]
        live: bool,
    },
}

#[derive(Subcommand)]
enum UserCommand {
    /// Make a user and print the token, which is not shown again
    Add {
        /// The user's name, of 1 to 64 characters
        name: String,
    },
}

pub fn main() -> ExitCode {
    remote_llm_sandbox::run_init_if_asked();
    remote_llm_agents::run_tool_if_asked();
    remote_llm_sync::allocator::release_large_buffers();
    run(Arguments::parse()).unwrap_or_else(|failure| {
        eprintln!("error: {failure}");
        ExitCode::FAILURE
    })
}

fn run(arguments: Arguments) -> Result<ExitCode, Failure> {
    variables::load_file()?;
    let settings = Settings::read(&variables::get)?;
    start_logging(&settings);
    let runtime = tokio::runtime::Runtime::new()
        .map_err(|error| Failure::because("could not start the runtime", &error))?;
    let result = runtime.block_on(async {
        match arguments.command {
            None => serve::serve(&settings, &arguments.services).await?,
            Some(Command::Doctor { json, live }) => {
                return doctor::run(&settings, json, live).await;
            }
            Some(Command::Store(command)) => backup::run(&settings, command).await?,
            Some(Command::Backup { directory }) => {
                installation::back_up(&settings, &directory).await?;
            }
            Some(Command::Restore { directory }) => {
                installation::restore(&settings, &directory).await?;
            }
            Some(Command::User(UserCommand::Add { name })) => add_user(&settings, name).await?,
        }
        Ok(ExitCode::SUCCESS)
    });
    runtime.shutdown_timeout(std::time::Duration::from_secs(2));
    result
}

async fn add_user(settings: &Settings, name: String) -> Result<(), Failure> {
    if let Some(path) = settings.data_file().filter(|path| !path.exists()) {
        eprintln!(
            "note: {} is a new store; the token works only with a server on it",
            path.display()
        );
    }
    let store = settings.open_store().await?;
    let (user, token) = store.create_user(NewUser { name, allowance: None }).await?;
    println!("{}", token.expose());
    let (who, kind) = (Actor::Admin, AuditKind::CreateUser);
    store.audit(AuditEntry { who, kind, subject: user.name, outcome: "done".into() }).await
}

fn start_logging(settings: &Settings) {
    let logger = tracing_subscriber::fmt()
        .with_env_filter(EnvFilter::new(&settings.log_filter))
        .with_writer(std::io::stderr)
        .with_target(false)
        .with_ansi(false);
    match settings.json_logs {
        true => logger.json().flatten_event(true).init(),
        false => logger.init(),
    }
}
