//! Makes text from an agent, a server or a file name safe to put on a terminal.

use std::borrow::Cow;

/// Replaces what a terminal would obey with signs for it. Lines and tabs stay.
pub fn visible(text: &str) -> Cow<'_, str> {
    show_controls(text, &['\n', '\t'])
}

/// As [`visible`], for text that must not start a line of its own.
pub fn one_line(text: &str) -> Cow<'_, str> {
    show_controls(text, &[])
}

/// Joins the lines and words with single spaces.
pub fn summary_line(text: &str) -> String {
    text.split_whitespace().collect::<Vec<_>>().join(" ")
}

fn show_controls<'a>(text: &'a str, kept: &[char]) -> Cow<'a, str> {
    let obeyed = |character: char| {
        let reorders = matches!(character, '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}');
        (character.is_control() || reorders) && !kept.contains(&character)
    };
    if !text.contains(obeyed) {
        return text.into();
    }
    let mut shown = String::with_capacity(text.len() + 8);
    for character in text.chars() {
        match u8::try_from(character) {
            _ if !obeyed(character) => shown.push(character),
            Ok(byte @ ..=0x7f) => shown.extend(['^', char::from(byte ^ 0x40)]),
            _ => shown.extend(character.escape_unicode()),
        }
    }
    shown.into()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn controls_are_shown() {
        assert_eq!(visible("a\x1b[2J\r\x07\n\tb"), "a^[[2J^M^G\n\tb");
        assert_eq!(visible("\u{9b}2J\u{202e}é"), "\\u{9b}2J\\u{202e}é");
        assert_eq!(one_line("a\nb"), "a^Jb");
    }
}
