//! Reads the text of a `.env` file.
//!
//! The usual library fills in `$NAME` from this process's own variables, so a file from a stranger's
//! repository could send the user's credentials to the server. Its errors also quote the values.

use std::collections::BTreeMap;

use remote_llm_protocol::Failure;
use remote_llm_protocol::variables::{self, MOST_VALUE_BYTES};

pub type Variables = BTreeMap<String, String>;

/// Of two lines for one name, the later counts. An error names the line, and none of its text.
pub fn parse(text: &str) -> Result<Variables, Failure> {
    let text = text.replace("\r\n", "\n").replace('\r', "\n");
    let (mut found, mut rest) = (Variables::new(), text.trim_start());
    while !rest.is_empty() {
        let at_its_line = |failure: Failure| {
            let line = text[..text.len() - rest.len()].matches('\n').count() + 1;
            Failure { message: format!("line {line}: {}", failure.message), ..failure }
        };
        rest = match rest.starts_with('#') {
            true => split_line(rest).1,
            false => assignment(rest, &mut found).map_err(at_its_line)?,
        }
        .trim_start();
    }
    Ok(found)
}

/// Gives the text that follows.
fn assignment<'a>(text: &'a str, found: &mut Variables) -> Result<&'a str, Failure> {
    let (name, start) = (text.split_once('=').filter(|(name, _)| !name.contains('\n')))
        .ok_or_else(|| Failure::invalid("expected NAME=value").hint("a comment starts with #"))?;
    let exported = name.strip_prefix("export").filter(|it| it.starts_with(char::is_whitespace));
    let name = exported.unwrap_or(name).trim();
    let opened = start.trim_start_matches([' ', '\t']);
    let (value, rest) = match opened.chars().next() {
        Some('\'') => quoted(opened, '\'').map(|(inner, rest)| (inner.to_owned(), rest))?,
        Some('"') => {
            let (inner, rest) = quoted(opened, '"')?;
            (expand(inner, true, found)?, rest)
        }
        _ => {
            let (line, rest) = split_line(start);
            let comment = [" #", "\t#"].iter().filter_map(|mark| line.find(mark)).min();
            (expand(line[..comment.unwrap_or(line.len())].trim(), false, found)?, rest)
        }
    };
    variables::check_name(name).and(variables::check_value(&value))?;
    if value.contains(char::REPLACEMENT_CHARACTER) {
        return Err(Failure::invalid("the value is not UTF-8").hint("save the file as UTF-8"));
    }
    found.insert(name.to_owned(), value);
    Ok(rest)
}

/// What is between the quotes, and the text after the line on which they end.
fn quoted(text: &str, quote: char) -> Result<(&str, &str), Failure> {
    let mut characters = text.char_indices().skip(1);
    while let Some((at, character)) = characters.next() {
        if character == '\\' && quote == '"' {
            characters.next();
        } else if character == quote {
            let (after, rest) = split_line(&text[at + 1..]);
            if after.trim().is_empty() || after.trim().starts_with('#') {
                return Ok((&text[1..at], rest));
            }
            return Err(Failure::invalid(format!("text follows the closing {quote}"))
                .hint("put the whole value in one pair of quotes"));
        }
    }
    Err(Failure::invalid(format!("the opening {quote} is never closed")))
}

/// `$NAME` and `${NAME}` stand for a value from an earlier line. Any other `$` is itself, since
/// passwords have them.
fn expand(text: &str, has_escapes: bool, earlier: &Variables) -> Result<String, Failure> {
    let (mut value, mut rest) = (String::new(), text);
    while let Some(first) = rest.chars().next().filter(|_| value.len() <= MOST_VALUE_BYTES) {
        rest = &rest[first.len_utf8()..];
        let replaced = match first {
            '\\' if has_escapes => escape(rest),
            '$' => reference(rest, earlier)?,
            _ => None,
        };
        match replaced {
            Some((meaning, length)) => {
                value += meaning;
                rest = &rest[length..];
            }
            None => value.push(first),
        }
    }
    Ok(value)
}

/// What the start of `text` means after a backslash, and its length.
fn escape(text: &str) -> Option<(&str, usize)> {
    match text.get(..1)? {
        "n" => Some(("\n", 1)),
        "r" => Some(("\r", 1)),
        "t" => Some(("\t", 1)),
        itself @ ("\\" | "\"" | "$") => Some((itself, 1)),
        _ => None,
    }
}

/// The same after a `$`.
fn reference<'a>(text: &str, earlier: &'a Variables) -> Result<Option<(&'a str, usize)>, Failure> {
    let Some(braced) = text.strip_prefix('{') else {
        let name = text.split(|it: char| !it.is_ascii_alphanumeric() && it != '_').next();
        return Ok(name.and_then(|name| Some((&**earlier.get(name)?, name.len()))));
    };
    let known = braced.split_once('}').and_then(|(name, _)| earlier.get_key_value(name));
    let (name, value) = known.ok_or_else(|| {
        Failure::invalid("${…} names no variable from an earlier line")
            .hint("write the value out, or put it in single quotes to keep it as it is")
    })?;
    Ok(Some((value, name.len() + 2)))
}

fn split_line(text: &str) -> (&str, &str) {
    text.split_once('\n').unwrap_or((text, ""))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn values_are_read_as_people_write_them() {
        for (text, expected) in [
            ("# A=0\n\n  export A = two words  # why\n", "two words"),
            ("A=1\r\nA=a=b#c\r\n", "a=b#c"),
            ("A= # nothing", ""),
            ("A=#fff", "#fff"),
            ("A='a \\n \"${B}\" # c' # d", "a \\n \"${B}\" # c"),
            ("A=\"one\r\ntwo\\n\\\"\\\\\\d\\${B}\"", "one\ntwo\n\"\\\\d${B}"),
            ("A=C:\\new\\it's", "C:\\new\\it's"),
            ("B_1=b\nA=${B_1}/$B_1/pa$word/$PATH$", "b/b/pa$word/$PATH$"),
        ] {
            assert_eq!(parse(text).unwrap()["A"], expected, "{text}");
        }
    }

    #[test]
    fn a_fault_names_its_line_and_no_value() {
        let doubling = format!("A=hunter2\n{}", "A=$A$A\n".repeat(40));
        for (text, expected) in [
            ("A='1\n2'\n\nhunter2\nB=1", "line 4: expected NAME=value"),
            ("A=\"hunter2\nB=1", "line 1: the opening \" is never closed"),
            ("A='1'hunter2", "line 1: text follows"),
            ("a-hunter2=1", "line 1: a variable's name"),
            ("=hunter2", "line 1: a variable's name"),
            ("A=hunter2${PATH}", "line 1: ${…} names no variable"),
            ("A=hunter2\u{fffd}", "line 1: the value is not UTF-8"),
            (&doubling, "line 15: a value has at most"),
        ] {
            let said = parse(text).unwrap_err().to_string();
            assert!(said.starts_with(expected) && !said.contains("hunter2"), "{said}");
        }
    }
}
