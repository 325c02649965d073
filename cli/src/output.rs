//! Standard output and standard error. `println!` is avoided, as it panics on a closed pipe.

use std::io::{ErrorKind, Write};

use remote_llm_protocol::Failure;
use serde::Serialize;

use crate::view::wrap::{UNLIMITED, listing};

/// How a command ended, unless it failed.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Exit {
    Done,
    ChangesWait,
    Status(i32),
}

impl Exit {
    pub fn unless_waiting(changes_wait: bool) -> Self {
        if changes_wait { Self::ChangesWait } else { Self::Done }
    }
}

/// A reader that has gone, as `head` does, is no failure: a turn's changes must still come back.
pub fn write(bytes: &[u8]) -> Result<(), Failure> {
    let mut output = std::io::stdout().lock();
    match output.write_all(bytes).and_then(|()| output.flush()) {
        Err(error) if error.kind() != ErrorKind::BrokenPipe => {
            Err(Failure::because("cannot write to standard output", &error))
        }
        _ => Ok(()),
    }
}

pub fn lines(lines: impl IntoIterator<Item = impl AsRef<str>>) -> Result<Exit, Failure> {
    let text = lines.into_iter().fold(String::new(), |text, line| text + line.as_ref() + "\n");
    write(text.as_bytes()).map(|()| Exit::Done)
}

/// One line of JSON.
pub fn json(value: &impl Serialize) -> Result<Exit, Failure> {
    let line = serde_json::to_string(value);
    lines([line.map_err(|error| Failure::because("cannot write JSON", &error))?])
}

/// A table, or with `as_json` the items themselves.
pub fn list<T: Serialize>(
    as_json: bool,
    items: &[T],
    heading: &[&str],
    row: impl Fn(&T) -> Vec<String>,
    if_none: &str,
) -> Result<Exit, Failure> {
    if as_json {
        json(&items)
    } else if items.is_empty() {
        tell(if_none);
        Ok(Exit::Done)
    } else {
        lines(listing(heading, items.iter().map(row)))
    }
}

pub fn width() -> usize {
    console::Term::stdout().size_checked().map_or(UNLIMITED, |(_, columns)| columns.into())
}

/// A line on standard error.
pub fn tell(text: &str) {
    write_error(format!("{text}\n").as_bytes());
}

pub fn write_error(bytes: &[u8]) {
    let _ = std::io::stderr().write_all(bytes);
}

/// From now on styled text goes to standard error, so that stream decides whether it has colour.
pub fn color_for_standard_error() {
    console::set_colors_enabled(console::colors_enabled_stderr());
}
