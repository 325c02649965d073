//! What the user typed.

use std::ffi::OsString;
use std::path::PathBuf;

use clap::error::{ContextKind, ContextValue, ErrorKind};
use clap::{CommandFactory, Parser, Subcommand};
use remote_llm_client::Options;
use remote_llm_protocol::{ChatId, SessionId};

use crate::changes::ChangesCommand;
use crate::commands::approvals::ApprovalsAction;
use crate::commands::hosts::HostsAction;
use crate::commands::instructions::InstructionsAction;
use crate::commands::lists::{ChatsAction, SessionsAction};
use crate::commands::local_servers::LocalServersAction;
use crate::commands::personal::PersonalAction;
use crate::commands::variables::EnvAction;
use crate::jobs::{CompareArguments, JobsAction, ReviewArguments};
use crate::ports::{Forwarding, PortsAction};

const AFTER_HELP: &str = "\
To begin:
  remote-llm login URL                  Sign in to your team's server
  remote-llm                            Open a chat about the project that you are in
  remote-llm -p \"Fix the failing test\"  Run one prompt and print the answer

Exit status:
  0 done, 1 failed, 2 wrong usage, 3 done but some changes wait for you, 4 a limit is spent.
  `exec` and `shell` exit with their command's status, or with 125 if remote-llm itself fails.";

/// Chat with a coding agent on your team's server, about the project that you are in.
#[derive(Parser)]
#[command(name = "remote-llm", version, after_help = AFTER_HELP, max_term_width = 100)]
#[command(
    override_usage = "remote-llm [OPTIONS] [\"PROMPT\"]\n       remote-llm [OPTIONS] COMMAND"
)]
pub struct Arguments {
    /// The prompt with which the chat opens.
    #[arg(skip)]
    pub opening: Option<String>,
    /// Run this prompt, print the answer and exit; piped input is added to the prompt
    #[arg(short, long, allow_hyphen_values = true)]
    pub prompt: Option<String>,
    /// Reopen this project's latest chat
    #[arg(short, long = "continue", conflicts_with_all = ["resume", "ephemeral"])]
    pub continue_latest: bool,
    /// Reopen a chat of this project; the start of its id is enough
    #[arg(short, long, value_name = "ID", conflicts_with = "ephemeral")]
    pub resume: Option<ChatId>,
    #[command(flatten)]
    pub options: Options,
    #[command(subcommand)]
    pub command: Option<Command>,
}

impl Arguments {
    /// Exits on wrong usage.
    pub fn read() -> Self {
        let arguments = Self::of(std::env::args_os().collect()).unwrap_or_else(|it| it.exit());
        let for_chat =
            arguments.prompt.is_some() || arguments.continue_latest || arguments.resume.is_some();
        if for_chat && arguments.command.is_some() {
            let message = "--prompt, --continue and --resume do not go with a command";
            Self::command().error(ErrorKind::ArgumentConflict, message).exit();
        }
        arguments
    }

    /// A prompt stands where a command would.
    fn of(mut words: Vec<OsString>) -> Result<Self, clap::Error> {
        let mut error = match Self::try_parse_from(&words) {
            Err(error) if error.kind() == ErrorKind::InvalidSubcommand => error,
            parsed => return parsed,
        };
        let word = error.get(ContextKind::InvalidSubcommand).map(ToString::to_string);
        let position = words.iter().rposition(|it| it.to_str() == word.as_deref());
        let Some((word, position)) = word.zip(position) else { return Err(error) };
        words.remove(position);
        match Self::try_parse_from(words) {
            Ok(rest) if rest.command.is_some() || rest.prompt.is_some() => return Err(error),
            Ok(rest) if is_a_prompt(&word) => return Ok(Self { opening: Some(word), ..rest }),
            Err(other) if is_a_prompt(&word) => return Err(other),
            _ => {}
        }
        let tip = "a prompt goes in quotation marks and has at least two words".into();
        error.insert(ContextKind::Suggested, ContextValue::StyledStrs(vec![tip]));
        Err(error)
    }
}

/// A single word may be a mistyped command, which must not upload a project.
fn is_a_prompt(text: &str) -> bool {
    let is_slash_command = text.strip_prefix('/').is_some_and(|name| !name.contains('/'));
    // Chinese, Japanese and Thai put no spaces between words.
    let is_unspaced =
        text.contains(|c| matches!(c, '\u{e00}'..='\u{e7f}' | '\u{3040}'..='\u{9fff}'));
    text.split_whitespace().count() > 1 || is_slash_command || text.starts_with('!') || is_unspaced
}

#[derive(Subcommand)]
pub enum Command {
    /// Run a command in the server's copy of the project, and bring its changes back
    Exec {
        /// Pass standard input on to the command
        #[arg(short = 'i', long)]
        stdin: bool,
        /// Give the command a terminal that you can type into
        #[arg(short, long)]
        tty: bool,
        /// The program and its arguments; for a shell line, use sh -c 'LINE'
        #[arg(required = true, trailing_var_arg = true, value_name = "COMMAND")]
        command: Vec<String>,
    },
    /// Open a terminal in the sandbox; if a chat is open, it is that chat's sandbox
    Shell {
        /// Open it in this session of the project; `remote-llm sessions` lists them
        #[arg(long = "in", value_name = "ID", conflicts_with_all = ["session", "ephemeral"])]
        inside: Option<SessionId>,
    },
    /// Open ports of the sandbox on this machine's loopback, until you stop it
    Forward {
        /// A port of the sandbox, and the port to use here if that should differ
        #[arg(required = true, value_name = "PORT[:LOCAL_PORT]")]
        ports: Vec<Forwarding>,
    },
    /// List, remember or forget this project's forwarded and exposed ports
    Ports {
        #[command(subcommand)]
        action: Option<PortsAction>,
    },
    /// List the files that would be uploaded; this needs no server
    Files {
        /// List the files that would not be uploaded, each with its reason
        #[arg(long)]
        skipped: bool,
    },
    #[command(flatten)]
    Changes(ChangesCommand),
    /// Fetch a file that stayed in the server's copy, such as a build's output
    Get {
        /// A file or folder of the project
        path: PathBuf,
        /// Replace the local file if there is one
        #[arg(long)]
        force: bool,
    },
    /// Fetch the changes that wait on the server; `status` lists them
    Fetch {
        /// A session or job, even of another folder or machine [default: this folder's sessions]
        id: Option<SessionId>,
        /// Stop offering the changes to the folder that they were made for
        #[arg(long, requires = "id")]
        take: bool,
    },
    /// Hand work to an agent that goes on without you
    Jobs {
        #[command(subcommand)]
        action: Option<JobsAction>,
    },
    /// Have several models review your git change
    Review(ReviewArguments),
    /// Give several models one task, and compare what they do
    Compare(CompareArguments),
    /// Show or edit your own instructions, which every agent gets
    Instructions {
        #[command(subcommand)]
        action: Option<InstructionsAction>,
    },
    /// Send your own skills, commands, subagents, hooks and instruction files to the server
    Personal {
        #[command(subcommand)]
        action: Option<PersonalAction>,
    },
    /// Sign in with your browser, a token or an invitation
    Login {
        /// The gateway's address, such as https://llm.example.com [default: that of the latest login]
        url: Option<String>,
    },
    /// Forget a saved token
    Logout {
        /// The gateway's address [default: that of the latest login]
        url: Option<String>,
    },
    /// Show who you are, your limit, and what waits here or on the server
    Status,
    /// Check the login, the gateway, the models and the project
    Doctor,
    /// List the models that you can pick
    Models,
    /// List or delete this project's chats
    Chats {
        /// Include the chats of all your projects
        #[arg(long, global = true)]
        all: bool,
        #[command(subcommand)]
        action: Option<ChatsAction>,
    },
    /// List or delete your sessions on the server
    Sessions {
        #[command(subcommand)]
        action: Option<SessionsAction>,
    },
    /// Follow and answer a chat that runs on another machine, without syncing here
    Attach {
        /// The id of a chat or a session; without one, you pick from a list
        id: Option<String>,
    },
    /// Show a one-time link and its QR code, to follow and answer your chats in a browser
    Browser,
    /// List, set or remove variables for this project's commands; the agent can read them
    Env {
        #[command(subcommand)]
        action: Option<EnvAction>,
    },
    /// List or forget your answers about the hosts that this project's commands may reach
    Hosts {
        #[command(subcommand)]
        action: Option<HostsAction>,
    },
    /// List or forget your answers about using your own MCP servers in this project
    LocalServers {
        #[command(subcommand)]
        action: Option<LocalServersAction>,
    },
    /// List or forget the commands that you have always allowed in this project
    Approvals {
        #[command(subcommand)]
        action: Option<ApprovalsAction>,
    },
    /// Act as the agent of an ACP editor such as Zed, on standard input and output
    Acp {
        /// Only ask for the gateway and your token, and save them
        #[arg(long)]
        login: bool,
    },
    /// Serve jobs and reviews to another agent, as an MCP server on standard input and output
    Mcp,
    /// Print a script that completes commands in a shell
    Completions {
        /// The shell that will read the script
        shell: clap_complete::Shell,
    },
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_two_options_collide() {
        Arguments::command().debug_assert();
    }

    #[test]
    fn only_what_cannot_be_a_mistyped_command_is_a_prompt() {
        for (words, expected) in [
            (&["fix the test", "--mode", "plan"][..], Some("fix the test")),
            (&["-c", "status of the build?"], Some("status of the build?")),
            (&["/ship"], Some("/ship")),
            (&["テストを直して"], Some("テストを直して")),
            (&["stauts"], None),
            (&["ыефегы"], None),
            (&["fix", "the", "test"], None),
            (&["jobs", "do this"], None),
            (&["-p", "this", "and that"], None),
            (&["do this", "and that"], None),
        ] {
            let all = ["remote-llm"].iter().chain(words).map(OsString::from).collect();
            let opening = Arguments::of(all).map(|arguments| arguments.opening.unwrap());
            assert_eq!(opening.ok().as_deref(), expected, "{words:?}");
        }
    }

    #[test]
    fn what_follows_the_program_belongs_to_it() {
        let arguments = Arguments::parse_from(["remote-llm", "exec", "--review", "ls", "--json"]);
        assert!(arguments.options.review && !arguments.options.json);
        assert!(
            matches!(arguments.command, Some(Command::Exec { command, .. }) if command == ["ls", "--json"])
        );
    }
}
