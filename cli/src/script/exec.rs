//! `exec`. Standard input is passed on only when that is asked for: reading it unasked would hang
//! on a pipe that stays open, and would eat the lines of a `while read` loop around the command.

use remote_llm_client::{Prompt, Setup};
use remote_llm_protocol::Failure;

use crate::input;
use crate::output::{self, Exit};
use crate::view::notices;

/// In base64 and beside a sync request, this still fits a frame.
const MAX_INPUT_MEBIBYTES: u64 = 16;
const NOT_FOUND: i32 = 127;

pub async fn exec(setup: &Setup, command: Vec<String>, stdin: bool) -> Result<Exit, Failure> {
    let (http, project) = (setup.http()?, setup.project()?);
    let input = if stdin { Some(input::read_to_end(MAX_INPUT_MEBIBYTES).await?) } else { None };
    let looks_like_line = command[0].contains(' ');
    let target = setup.new_chat(&project);
    let exit =
        super::run(setup, http, project, target, Some(Prompt::Exec { command, input })).await?;
    if looks_like_line && exit == Exit::Status(NOT_FOUND) {
        output::tell(&notices::note(
            "exec starts no shell; for a line, use `exec -- sh -c 'LINE'`",
        ));
    }
    if !stdin && has_unread_input() {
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
