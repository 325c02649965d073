//! `edit_file`: exact replacement.

use std::ops::Range;
use std::path::PathBuf;

use remote_llm_protocol::Failure;
use serde::{Deserialize, Serialize};

use super::text::{Text, line_number};
use super::{FileResult, load, write};

#[derive(Clone, Serialize, Deserialize)]
pub struct Edit {
    pub path: PathBuf,
    old_text: String,
    new_text: String,
    replace_all: Option<bool>,
}

impl Edit {
    pub(super) fn run(&self, preview: bool) -> Result<FileResult, Failure> {
        let text = Text::decode(load(&self.path)?)
            .ok_or_else(|| Failure::invalid("the file is binary or UTF-16; use a command on it"))?;
        write::change(&self.path, Some(text.view()), self.apply(&text)?, preview)
    }

    fn apply(&self, text: &Text) -> Result<Vec<u8>, Failure> {
        let [old, new] = [&self.old_text, &self.new_text].map(|text| text.replace("\r\n", "\n"));
        if old.is_empty() {
            return Err(Failure::invalid("old_text is empty").hint("use write_file for a new file"));
        }
        if old == new {
            return Err(Failure::invalid("old_text and new_text are the same"));
        }
        text.replace(self.places(text.view(), &old)?.into_iter().map(|place| (place, &*new)))
    }

    fn places(&self, view: &str, old: &str) -> Result<Vec<Range<usize>>, Failure> {
        let places: Vec<_> = view.match_indices(old).map(|(at, _)| at..at + old.len()).collect();
        let Some(first) = places.first() else {
            return Err(Failure::invalid("old_text is not in the file")
                .hint("read the file again and copy the text exactly, without line numbers"));
        };
        // Searching from the end also finds a second place that overlaps the first.
        let last = view.rfind(old).unwrap_or(first.start);
        if last != first.start && self.replace_all != Some(true) {
            let [first, last] = [first.start, last].map(|at| line_number(view, at));
            let message = format!(
                "old_text is in the file more than once, first at line {first} and last at {last}"
            );
            return Err(Failure::invalid(message).hint("add lines around it, or set replace_all"));
        }
        Ok(places)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn edit(file: &[u8], old: &str, new: &str, replace_all: bool) -> Result<Vec<u8>, Failure> {
        let (old_text, new_text, replace_all) = (old.into(), new.into(), Some(replace_all));
        Edit { path: PathBuf::new(), old_text, new_text, replace_all }
            .apply(&Text::decode(file.to_vec()).unwrap())
    }

    #[test]
    fn every_byte_outside_the_edit_stays() {
        let cases: [(_, &[u8], _, _, &[u8]); _] = [
            ("CRLF", b"a\r\nb\r\nc\r\n", "a\nb", "a\nB", b"a\r\nB\r\nc\r\n"),
            ("CRLF from the model", b"a\r\nb\r\n", "a\r\nb", "A\r\nB", b"A\r\nB\r\n"),
            ("a new line", b"a\r\nc\r\n", "a\n", "a\nb\n", b"a\r\nb\r\nc\r\n"),
            ("a line removed", b"a\r\nb\r\nc\n", "\nb", "", b"a\r\nc\n"),
            ("mixed", b"a\nb\r\nc\nd\r\n", "a\nb\nc\nd", "A\nb\nc\nD", b"A\nb\r\nc\nD\r\n"),
            ("mixed context", b"a\nb\r\nc\n", "a\nb\nc\n", "x\na\nb\nc\n", b"x\na\nb\r\nc\n"),
            ("BOM", b"\xef\xbb\xbfa\r\nb", "a", "x\ny", b"\xef\xbb\xbfx\r\ny\r\nb"),
            ("no final newline", b"a\r\nb", "b", "b\nc", b"a\r\nb\r\nc"),
            ("one line", b"a", "a", "a\nb", b"a\nb"),
            ("Latin-1 around", b"caf\xe9\nb\n\xff", "b", "B", b"caf\xe9\nB\n\xff"),
            ("Latin-1 inside", b"caf\xe9\n", "caf\u{e9}", "th\u{e9} \u{fc}", b"th\xe9 \xfc\n"),
            ("a lone CR", b"a\rb\r\r\nc", "c", "C", b"a\rb\r\r\nC"),
            ("shared lead byte", "é\n".as_bytes(), "é", "è", "è\n".as_bytes()),
        ];
        for (name, file, old, new, expected) in cases {
            assert_eq!(edit(file, old, new, false).as_deref(), Ok(expected), "{name}");
        }
    }

    #[test]
    fn each_of_several_places_takes_the_ending_of_its_line() {
        assert_eq!(edit(b"x\r\nx\n", "x", "y\nz", true).unwrap(), b"y\r\nz\r\ny\nz\n");
    }

    #[test]
    fn an_edit_that_cannot_be_exact_is_refused() {
        let cases: [(&[u8], &str, &str, &str); 6] = [
            (b"a\n", "b", "c", "not in the file"),
            (b"a\nb\na\n", "a", "c", "first at line 1 and last at 3"),
            (b"aaa", "aa", "b", "more than once"),
            (b"a", "", "b", "empty"),
            (b"a", "a", "a", "the same"),
            (b"a\xe9", "a", "€", "Latin-1 has no '€'"),
        ];
        for (file, old, new, expected) in cases {
            let message = edit(file, old, new, false).unwrap_err().message;
            assert!(message.contains(expected), "{message}");
        }
    }
}
