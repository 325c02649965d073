//! What a run outside the chat reads: piped text, secrets, variables and interrupts.

use std::io::{IsTerminal, Read};
use std::time::Duration;

use clap::error::ErrorKind;
use remote_llm_protocol::{Failure, Secret};
use tokio::sync::mpsc;
use tokio::task::spawn_blocking;

use crate::output;
use crate::view::notices;

const MAX_TEXT_MEBIBYTES: u64 = 4;
const SAY_WHY_AFTER: Duration = Duration::from_secs(3);

/// All of standard input, as text.
pub async fn piped() -> Result<String, Failure> {
    decode(&read_to_end(MAX_TEXT_MEBIBYTES).await?)
}

/// The piped part of a prompt, if any. To have neither part is wrong usage.
pub async fn piped_with(typed: &str) -> Result<String, Failure> {
    let piped = if std::io::stdin().is_terminal() { String::new() } else { piped().await? };
    if typed.trim().is_empty() && piped.trim().is_empty() {
        let message = "there is no prompt: give one, pipe one in, or chat in a terminal\n";
        clap::Error::raw(ErrorKind::MissingRequiredArgument, message).exit();
    }
    Ok(piped)
}

pub async fn read_to_end(most_mebibytes: u64) -> Result<Vec<u8>, Failure> {
    let most = most_mebibytes << 20;
    let mut reading = spawn_blocking(move || {
        let mut bytes = Vec::new();
        std::io::stdin().take(most + 1).read_to_end(&mut bytes).map(|_| bytes)
    });
    let bytes = match tokio::time::timeout(SAY_WHY_AFTER, &mut reading).await {
        Ok(bytes) => bytes,
        Err(_) => {
            output::color_for_standard_error();
            let way_out = match std::io::stdin().is_terminal() {
                true => "Ctrl-D ends it",
                false => "</dev/null skips that",
            };
            output::tell(&notices::note(&format!("reading standard input to its end; {way_out}")));
            reading.await
        }
    };
    let bytes = bytes.map_err(std::io::Error::from).flatten().map_err(unreadable)?;
    if bytes.len() as u64 > most {
        return Err(Failure::invalid(format!("standard input is over {most_mebibytes} MiB"))
            .hint("put it in a file in the project, and name that"));
    }
    Ok(bytes)
}

/// Typed unseen at a terminal, or else piped in.
pub async fn secret(label: &str) -> Result<Secret, Failure> {
    if !std::io::stdin().is_terminal() {
        return Ok(Secret::new(piped().await?.trim_end_matches(['\r', '\n'])));
    }
    output::write_error(format!("{label} (not shown): ").as_bytes());
    console::Term::stderr().read_secure_line().map(Secret::new).map_err(unreadable)
}

/// A blank variable is unset.
pub fn variable(name: &str) -> Option<String> {
    std::env::var(name).ok().filter(|value| !value.trim().is_empty())
}

#[derive(Clone, Copy, PartialEq)]
pub enum Signal {
    Interrupt,
    #[cfg_attr(windows, expect(dead_code))]
    Terminate,
}

/// From now on these signals do not end the process.
pub fn interrupts() -> Result<mpsc::UnboundedReceiver<Signal>, Failure> {
    use tokio::signal;
    #[cfg(unix)]
    let signals = [
        (Signal::Interrupt, signal::unix::signal(signal::unix::SignalKind::interrupt())),
        (Signal::Terminate, signal::unix::signal(signal::unix::SignalKind::terminate())),
    ];
    #[cfg(windows)]
    let signals = [(Signal::Interrupt, signal::windows::ctrl_c())];

    let (sender, receiver) = mpsc::unbounded_channel();
    for (kind, signal) in signals {
        let mut signal = signal.map_err(|error| Failure::because("cannot catch Ctrl-C", &error))?;
        let sender = sender.clone();
        tokio::spawn(
            async move { while signal.recv().await.is_some() && sender.send(kind).is_ok() {} },
        );
    }
    Ok(receiver)
}

/// Windows PowerShell writes files as UTF-16, which is why that is understood.
pub fn decode(bytes: &[u8]) -> Result<String, Failure> {
    let text = match bytes.strip_prefix(b"\xff\xfe") {
        Some(rest) => {
            let units = rest.as_chunks().0.iter().map(|pair| u16::from_le_bytes(*pair));
            String::from_utf16_lossy(&units.collect::<Vec<_>>())
        }
        None => String::from_utf8_lossy(bytes).trim_start_matches('\u{feff}').to_owned(),
    };
    if text.contains('\0') {
        return Err(Failure::invalid("the input is not text")
            .hint("for an image, put its path in the prompt"));
    }
    Ok(text)
}

fn unreadable(error: std::io::Error) -> Failure {
    Failure::because("cannot read standard input", &error)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn text_is_understood_as_editors_save_it() {
        assert_eq!(decode(b"\xef\xbb\xbfhi").unwrap(), "hi");
        assert_eq!(decode(b"\xff\xfeh\0i\0").unwrap(), "hi");
        assert_eq!(decode(b"\x89PNG\0").unwrap_err().message, "the input is not text");
    }
}
