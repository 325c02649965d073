//! The server's own program in its two other parts: the step that runs bubblewrap, and the init.
//! Both have the control socket as their standard input, and no async runtime.

mod census;
mod children;
mod enter;
mod fairness;
mod init;
mod listeners;
mod nested;
mod network;
mod terminal;
mod watch;

use std::{fmt, io};

use crate::control::VERSION;

pub const ENTER: &str = "--enter-sandbox";
const INIT: &str = "--sandbox-init";

/// Must be the first thing that the server's `main` does. Returns only in the server itself.
pub fn run_init_if_asked() {
    let mut arguments = std::env::args_os().skip(1);
    let part = match arguments.next() {
        Some(first) if first == ENTER => enter::run,
        Some(first) if first == INIT => init::run,
        _ => return,
    };
    if arguments.next() != Some(VERSION.to_string().into()) {
        give_up("the server's program was replaced by another version; restart the server");
    }
    match part() {
        Ok(()) => std::process::exit(0),
        Err(error) => give_up(error),
    }
}

/// The server shows what is written here as the reason why the sandbox ended.
fn give_up(reason: impl fmt::Display) -> ! {
    eprintln!("{reason}");
    std::process::exit(1)
}

fn while_doing<E: Into<io::Error>>(what: impl fmt::Display) -> impl FnOnce(E) -> io::Error {
    move |error| io::Error::other(format!("cannot {what}: {}", error.into()))
}
