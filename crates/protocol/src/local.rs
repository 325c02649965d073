//! What an agent asks of its user's machine: to run a command, or to call one of the user's own
//! MCP servers. `docs/local-commands.md` has the rules.
//!
//! MCP's own values travel as JSON text, which costs the gateway nothing until it has checked them.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::Failure;
use crate::extension::Recipient;

pub const MOST_OPEN_REQUESTS: usize = 16;
pub const MOST_COMMAND_BYTES: usize = 16 << 10;
pub const MOST_ARGUMENT_BYTES: usize = 1 << 20;
pub const MOST_RESULT_BYTES: usize = 8 << 20;
pub const MOST_SERVERS: usize = 32;
/// For the tools and instructions of all of a user's servers together.
pub const MOST_LISTING_BYTES: usize = 1 << 20;
/// A client asks for the open requests this often while there are any, which shows that it is there.
pub const POLL_INTERVAL: Duration = Duration::from_secs(15);

const MOST_COMMAND_LINES: usize = 200;
/// More could push the start of a command out of sight.
const MOST_BLANKS_IN_A_ROW: usize = 60;
const MOST_EMPTY_LINES_IN_A_ROW: usize = 2;

/// One of the user's own MCP servers, without anything of how it is reached.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct LocalServer {
    pub name: String,
    pub instructions: String,
    /// A list of MCP's `Tool`.
    pub tools: String,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct LocalRequest {
    pub id: String,
    pub call: LocalCall,
    /// A client has begun to carry it out.
    pub started: bool,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", tag = "kind")]
pub enum LocalCall {
    Command { command: String },
    Tool { server: String, tool: String, arguments: String },
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct LocalReport {
    #[serde(flatten)]
    pub sender: Recipient,
    /// MCP's `CallToolResult`. Without one, the client is about to carry the request out.
    pub result: Option<String>,
}

/// Refuses a command that could not be shown exactly as it is.
pub fn check_command(command: &str) -> Result<(), Failure> {
    let refuse = |problem: String| {
        Err(Failure::invalid(format!("the command cannot be shown to the user: it {problem}")))
    };
    let lines: Vec<_> = command.split('\n').map(str::trim).collect();
    let blanks = command.split(|character| !matches!(character, ' ' | '\t'));
    let width = |blanks: &str| blanks.len() + 7 * blanks.matches('\t').count();
    if command.trim().is_empty() {
        refuse("is empty".into())
    } else if command.len() > MOST_COMMAND_BYTES || lines.len() > MOST_COMMAND_LINES {
        refuse(format!(
            "has more than {MOST_COMMAND_BYTES} bytes or {MOST_COMMAND_LINES} lines, so put long \
             text in a file"
        ))
    } else if let Some((_, hidden)) = marked(command).find(|(is_hidden, _)| *is_hidden) {
        refuse(format!("has the control or invisible character U+{:04X}", u32::from(hidden)))
    } else if blanks.map(width).any(|width| width > MOST_BLANKS_IN_A_ROW)
        || lines.windows(MOST_EMPTY_LINES_IN_A_ROW + 1).any(|row| row.concat().is_empty())
    {
        refuse("has a long run of blanks or of empty lines".into())
    } else {
        Ok(())
    }
}

/// Writes what cannot be seen, or moves other text, as `\u{…}`. Lines and tabs stay.
pub fn reveal(text: &str) -> String {
    let mut shown = String::with_capacity(text.len());
    for (is_hidden, character) in marked(text) {
        if is_hidden { shown.extend(character.escape_unicode()) } else { shown.push(character) }
    }
    shown
}

fn marked(text: &str) -> impl Iterator<Item = (bool, char)> {
    let before = [' '].into_iter().chain(text.chars());
    before.zip(text.chars()).map(|(before, character)| (is_hidden(before, character), character))
}

fn is_hidden(before: char, character: char) -> bool {
    match character {
        '\n' | '\t' | ' '..='~' => false,
        // It gives a sign such as ⚠ its colours.
        '\u{fe0f}' => before.is_ascii() || before == character,
        // Unicode counts these as letters, signs or marks, and they are drawn as nothing.
        '\u{34f}' | '\u{115f}' | '\u{1160}' | '\u{17b4}' | '\u{17b5}' | '\u{180b}'..='\u{180f}' => {
            true
        }
        '\u{2800}' | '\u{3164}' | '\u{fe00}'..='\u{fe0e}' | '\u{ffa0}' | '\u{e0000}'.. => true,
        // After a letter, Rust escapes controls, formats, odd spaces and what is unassigned.
        _ => format!("a{character}").escape_debug().count() > 2,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_command_that_can_be_seen_whole_passes() {
        for command in [
            "git push -u origin HEAD",
            "gh pr create --title 'Größe ⚠️ 修正 हिन्दी' --body \"$(cat <<'EOF'\na\n\n\tb \\\nEOF\n)\"",
        ] {
            assert_eq!((check_command(command), reveal(command)), (Ok(()), command.to_owned()));
        }
        for (command, problem) in [
            (" \n", "is empty"),
            ("rm a\rgit push", "U+000D"),
            ("rm a #\u{1b}[2Kgit push", "U+001B"),
            ("a\0b", "U+0000"),
            ("a\u{9b}b", "U+009B"),
            ("echo \u{202e}a mr", "U+202E"),
            ("echo \u{2067}a", "U+2067"),
            ("rm a\u{200b}b", "U+200B"),
            ("echo a\u{a0}#; rm b", "U+00A0"),
            ("a\u{2028}b", "U+2028"),
            ("a\u{3164}b", "U+3164"),
            ("a\u{fe0f}", "U+FE0F"),
            ("a\u{e0041}", "U+E0041"),
            ("\u{feff}ls", "U+FEFF"),
            ("rm a\n \n\t\n\ngit push", "empty lines"),
            (&format!("git push{}; rm a", " ".repeat(61)), "blanks"),
            (&format!("git push{}; rm a", "\t".repeat(8)), "blanks"),
            (&"a".repeat(MOST_COMMAND_BYTES + 1), "more than"),
            (&"a\n".repeat(MOST_COMMAND_LINES), "more than"),
        ] {
            let message = check_command(command).unwrap_err().message;
            assert!(message.contains(problem), "{command:?}: {message}");
        }
        assert_eq!(reveal("a\u{1b}[2J\u{202e}\nb"), "a\\u{1b}[2J\\u{202e}\nb");
    }
}
