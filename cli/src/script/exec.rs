//! `exec` and `shell`.
//!
//! Standard input is passed on only when that is asked for: reading it unasked would hang on a pipe
//! that stays open, and would eat the lines of a `while read` loop around the command.

use remote_llm_client::{Prompt, Setup, Target};
use remote_llm_protocol::{Failure, SessionId};

use super::program::{self, Input};
use crate::output::{self, Exit};
use crate::view::notices;

const NOT_FOUND: i32 = 127;

pub async fn shell(setup: &Setup, session: Option<SessionId>) -> Result<Exit, Failure> {
    let (http, project) = (setup.http()?, setup.project()?);
    let mut among = setup.new_siblings(&project);
    if let Some(session) = session {
        if !project.owns(&session) {
            return Err(Failure::invalid(format!("the session {session} is not this project's"))
                .hint("`remote-llm sessions` lists them"));
        }
        among = among.only(&session);
    }
    program::run(setup, http, project, among, Vec::new(), Input::Terminal).await
}

/// A command that needs no stream and has no sandbox to join is a turn, which takes fewer round trips.
pub async fn exec(
    setup: &Setup,
    command: Vec<String>,
    stdin: bool,
    terminal: bool,
) -> Result<Exit, Failure> {
    let (http, project) = (setup.http()?, setup.project()?);
    let (among, looks_like_line) = (setup.new_siblings(&project), command[0].contains(' '));
    let input = match (terminal, stdin) {
        (true, _) => Input::Terminal,
        (false, true) => Input::Stream,
        (false, false) => Input::None,
    };
    // A mode needs a sandbox that is mounted for it.
    let joins = setup.options.mode.is_none() && project.session_to_share(&among).1;
    let exit = if joins || input != Input::None {
        program::run(setup, http, project, among, command, input).await?
    } else {
        super::run(setup, http, project, Target::New(among), Some(Prompt::Exec { command })).await?
    };
    if looks_like_line && exit == Exit::Status(NOT_FOUND) {
        output::tell(&notices::note(
            "exec starts no shell; for a line, use `exec -- sh -c 'LINE'`",
        ));
    }
    if input == Input::None && has_unread_input() {
        output::tell(&notices::note(
            "the command got no input; `exec --stdin` passes it on, and </dev/null hides this note",
        ));
    }
    Ok(exit)
}

/// Takes none of it.
#[cfg(unix)]
fn has_unread_input() -> bool {
    use std::io::IsTerminal;

    let input = std::io::stdin();
    !input.is_terminal() && rustix::io::ioctl_fionread(input).is_ok_and(|bytes| bytes > 0)
}

#[cfg(not(unix))]
fn has_unread_input() -> bool {
    false
}
