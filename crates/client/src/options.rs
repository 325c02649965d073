//! The options that every face takes, as the user typed them.

use std::path::PathBuf;

use clap::Args;
use clap::builder::{OsStringValueParser, TypedValueParser};
use remote_llm_protocol::{Mode, Model};

/// Accepted before and after any command.
#[derive(Args, Clone)]
#[command(next_help_heading = "Common options")]
pub struct Options {
    /// The gateway's address [default: that of the latest login]
    #[arg(long, global = true, env = "GATEWAY_URL", hide_env_values = true, value_name = "URL")]
    pub gateway: Option<String>,
    /// Your token [default: the one saved for the gateway]
    #[arg(long, global = true, env = "GATEWAY_TOKEN", hide_env_values = true)]
    pub token: Option<String>,
    /// Trust the certificates in this PEM file, in place of the system's
    #[arg(
        long,
        global = true,
        env = "GATEWAY_CA_CERT",
        hide_env_values = true,
        value_name = "FILE",
        // The parser for paths refuses an empty variable, which counts as none.
        value_parser = OsStringValueParser::new().map(PathBuf::from)
    )]
    pub ca_cert: Option<PathBuf>,
    /// The project's folder [default: the git root, or else the current directory]
    #[arg(long, global = true, value_name = "DIR")]
    pub workspace: Option<PathBuf>,
    /// The model, written `agent` or `agent/model-id` as `remote-llm models` lists them
    #[arg(short, long, global = true)]
    pub model: Option<Model>,
    /// How hard the model thinks, such as low or high
    #[arg(long, global = true, value_name = "LEVEL")]
    pub effort: Option<String>,
    /// What the agent may do: read-only, plan, ask or auto [default: auto]
    #[arg(long, global = true)]
    pub mode: Option<Mode>,
    /// Work in a separate copy of the project, known by this name
    #[arg(long, global = true, value_name = "NAME")]
    pub session: Option<String>,
    /// Upload nothing and write nothing; the agent gets an empty folder
    #[arg(long, global = true)]
    pub no_sync: bool,
    /// Hold all changes until you accept them, by file or hunk
    #[arg(long, global = true)]
    pub review: bool,
    /// Delete the session from the server afterwards
    #[arg(long, global = true)]
    pub ephemeral: bool,
    /// Let commands reach this host without asking you; may be repeated
    #[arg(long, global = true, value_name = "HOST", value_delimiter = ',')]
    pub allow_host: Vec<String>,
    /// Let the sandbox reach this port of your machine as its own localhost; may be repeated
    #[arg(long, global = true, value_name = "PORT", value_delimiter = ',', value_parser = parse_port)]
    pub expose: Vec<u16>,
    /// How long -p and exec try to reconnect; a chat never gives up
    #[arg(long, global = true, value_name = "SECONDS", default_value_t = 600)]
    pub reconnect_for: u64,
    /// How long -p waits for background work that its turn has left running
    #[arg(long, global = true, value_name = "SECONDS", default_value_t = 600)]
    pub wait_for_tasks: u32,
    /// Print JSON; a turn prints one event on each line
    #[arg(long, global = true)]
    pub json: bool,
}

pub fn parse_port(text: &str) -> Result<u16, String> {
    let port = text.trim().parse().ok().filter(|port| *port != 0);
    port.ok_or_else(|| "a port is a number from 1 to 65535".to_owned())
}
