//! The rule that tells a `!command` for the shell from a prompt for the agent. The editor's tests
//! hold its `isShellCommand` to the same table.

use crate::acp::ContentBlock;

/// The line to run, if the prompt is a command. Only its very start can make it one: text that
/// follows a mention or an image goes on a sentence.
pub fn in_prompt(prompt: &[ContentBlock]) -> Option<&str> {
    match prompt.first()? {
        ContentBlock::Text(first) => in_text(&first.text),
        _ => None,
    }
}

/// The line to run, if the text starts with a `!` that is not part of `!=` or of a Markdown image.
pub fn in_text(text: &str) -> Option<&str> {
    let line = text.trim_start_matches('\u{feff}').trim().strip_prefix('!')?;
    let first_line = line.lines().next().unwrap_or_default();
    // The shell's own brackets are words by themselves.
    let is_test = matches!(line.split_whitespace().next(), Some("[" | "[["));
    let is_image = line.starts_with('[') && (!is_test || first_line.contains("]("));
    (!is_image && !line.starts_with('=')).then(|| line.trim_start())
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::acp::ResourceLink;

    #[test]
    fn the_table_of_texts_holds() {
        let table: Vec<(String, Option<String>)> =
            serde_json::from_str(include_str!("../tests/shell_commands.json")).unwrap();
        for (text, line) in table {
            assert_eq!(in_text(&text), line.as_deref(), "{text:?}");
        }
    }

    #[test]
    fn only_the_first_block_can_make_a_command() {
        let mention = || ContentBlock::ResourceLink(ResourceLink::new("a", "file:///project/a"));
        for (prompt, line) in [
            (vec!["!ls".into(), mention()], Some("ls")),
            (vec![mention(), " != b.txt, why?".into()], None),
            (vec![mention(), "!ls".into()], None),
            (vec!["Run".into(), "!ls".into()], None),
            (vec![], None),
        ] {
            assert_eq!(in_prompt(&prompt), line, "{prompt:?}");
        }
    }
}
