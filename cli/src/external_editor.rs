//! The user's own text editor.

use std::io::Write;

use remote_llm_protocol::Failure;
use tempfile::TempPath;

use crate::input;

/// Gives the text as it was saved, and its file, whose name starts with `prefix`.
pub fn edit(text: &str, prefix: &str) -> Result<(String, TempPath), Failure> {
    let fallback = if cfg!(windows) { "notepad" } else { "vi" };
    let editor = input::variable("VISUAL")
        .or_else(|| input::variable("EDITOR"))
        .unwrap_or(fallback.to_owned());
    // A backslash is part of a path on Windows, and no escape.
    let words =
        shlex::split(&if cfg!(windows) { editor.replace('\\', "/") } else { editor.clone() });
    let run = || {
        let mut file = tempfile::Builder::new().prefix(prefix).suffix(".md").tempfile()?;
        file.write_all(text.as_bytes())?;
        let file = file.into_temp_path();
        let (program, arguments) = words
            .as_deref()
            .and_then(<[_]>::split_first)
            .ok_or(std::io::ErrorKind::InvalidInput)?;
        let status = std::process::Command::new(program).args(arguments).arg(&file).status()?;
        if !status.success() {
            return Err(std::io::Error::other(status.to_string()));
        }
        Ok((std::fs::read(&file)?, file))
    };
    let (bytes, file) = run().map_err(|error| {
        Failure::because(format!("nothing was saved, as `{editor}` failed"), &error)
            .hint("check VISUAL and EDITOR")
    })?;
    Ok((input::decode(&bytes)?, file))
}
