//! The agents that run in the server process. To the gateway each is an ordinary ACP peer.

mod echo;
mod files;
mod frame;
mod gpt;
mod process;
mod script;
mod shell;
mod tasks;
mod turn;

pub use gpt::GptSettings;
pub use shell::{ShellReply, ShellRequest};

use crate::mcp::{self, McpTools};
use crate::{AgentLink, Launch, home};

#[derive(Clone, Debug)]
pub enum Builtin {
    Gpt(GptSettings),
    Echo,
    Shell,
}

/// Starts the agent on a task. It ends, with its running command, when the link is dropped.
pub fn spawn(builtin: Builtin, launch: Launch, tools: McpTools) -> AgentLink {
    let (ours, theirs) = AgentLink::pair();
    match builtin {
        Builtin::Gpt(settings) => {
            tokio::spawn(frame::serve(gpt::Gpt::new(settings, launch, tools), ours))
        }
        Builtin::Echo => tokio::spawn(frame::serve(echo::Echo::default(), ours)),
        Builtin::Shell => tokio::spawn(frame::serve(shell::Shell(launch), ours)),
    };
    theirs
}

/// If this process was started inside a sandbox as one of our tools, is that tool and exits.
pub fn run_tool_if_asked() {
    let mut arguments = std::env::args_os().skip(1);
    let result = match arguments.next() {
        Some(first) if first == files::ARGUMENT => files::answer(),
        Some(first) if first == home::ARGUMENT => home::write(),
        Some(first) if first == mcp::SHIM_ARGUMENT => mcp::shim(arguments.next()),
        _ => return,
    };
    if let Err(error) = &result {
        eprintln!("{error}");
    }
    std::process::exit(result.is_err().into());
}
