//! A file as the model sees it: no byte order mark, LF line endings, and Latin-1 where it is not
//! UTF-8. Edits to that view are mapped back so that every byte outside them stays.

use std::ops::Range;

use remote_llm_protocol::Failure;

const BYTE_ORDER_MARK: char = '\u{feff}';
const LONGEST_SHOWN_LINE: usize = 2000;

pub struct Text {
    /// The file's characters, as they are.
    original: String,
    view: String,
    /// Where in `view` each line ending is that has a CR in the file.
    carriage_returns: Vec<usize>,
    mark_length: usize,
    latin_1: bool,
}

impl Text {
    /// `None` for a binary file.
    pub fn decode(bytes: Vec<u8>) -> Option<Self> {
        if memchr::memchr(0, &bytes).is_some() {
            return None;
        }
        // Every byte is a Latin-1 character, so any other encoding survives the round trip too.
        let (original, latin_1) = match String::from_utf8(bytes) {
            Ok(text) => (text, false),
            Err(error) => (error.into_bytes().into_iter().map(char::from).collect(), true),
        };
        let body = original.strip_prefix(BYTE_ORDER_MARK).unwrap_or(&original);
        let endings = memchr::memmem::find_iter(body.as_bytes(), "\r\n");
        let carriage_returns: Vec<_> =
            endings.enumerate().map(|(removed, at)| at - removed).collect();
        let view =
            if carriage_returns.is_empty() { body.into() } else { body.replace("\r\n", "\n") };
        let mark_length = original.len() - body.len();
        Some(Self { original, view, carriage_returns, mark_length, latin_1 })
    }

    pub fn view(&self) -> &str {
        &self.view
    }

    /// The file's bytes once each range of the view has become its text. They are in order.
    pub fn replace<'a>(
        &self,
        edits: impl IntoIterator<Item = (Range<usize>, &'a str)>,
    ) -> Result<Vec<u8>, Failure> {
        let mut result = String::with_capacity(self.original.len());
        let mut copied = 0;
        for (range, new) in edits {
            // What the two texts share at their ends is context, and keeps its own line endings.
            let (before, after) = shared_ends(&self.view[range.clone()], new);
            let (start, end) = (range.start + before, range.end - after);
            result.push_str(&self.original[copied..self.offset_in_file(start)]);
            let mut replaced_endings =
                self.view[start..end].match_indices('\n').map(|(at, _)| start + at);
            let mut ending = None;
            for character in new[before..new.len() - after].chars() {
                if character == '\n' {
                    ending = replaced_endings.next().or(ending).or_else(|| self.ending_near(start));
                    if ending.is_some_and(|at| self.carriage_returns.binary_search(&at).is_ok()) {
                        result.push('\r');
                    }
                }
                result.push(character);
            }
            copied = self.offset_in_file(end);
        }
        result.push_str(&self.original[copied..]);
        self.encode(result)
    }

    fn offset_in_file(&self, offset: usize) -> usize {
        self.mark_length + offset + self.carriage_returns.partition_point(|at| *at < offset)
    }

    fn ending_near(&self, offset: usize) -> Option<usize> {
        let next = self.view[offset..].find('\n').map(|at| offset + at);
        next.or_else(|| self.view[..offset].rfind('\n'))
    }

    fn encode(&self, text: String) -> Result<Vec<u8>, Failure> {
        if !self.latin_1 {
            return Ok(text.into_bytes());
        }
        let unfit = |character| {
            Failure::invalid(format!("the file is not UTF-8, and Latin-1 has no {character:?}"))
                .hint("use an escape sequence, or change the file with a command")
        };
        text.chars().map(|character| character.try_into().map_err(|_| unfit(character))).collect()
    }
}

/// How many bytes of whole characters the texts share at their start, and then at their end.
pub fn shared_ends(old: &str, new: &str) -> (usize, usize) {
    fn shared(pairs: impl Iterator<Item = (char, char)>) -> usize {
        pairs.take_while(|(old, new)| old == new).map(|(same, _)| same.len_utf8()).sum()
    }
    let before = shared(old.chars().zip(new.chars()));
    (before, shared(old[before..].chars().rev().zip(new[before..].chars().rev())))
}

/// The number, from 1, of the line that holds `offset`.
pub fn line_number(text: &str, offset: usize) -> usize {
    memchr::memchr_iter(b'\n', &text.as_bytes()[..offset]).count() + 1
}

/// Keeps one line of a minified file from filling the context.
pub fn shorten_line(line: &str) -> String {
    match line.len() {
        0..=LONGEST_SHOWN_LINE => line.to_owned(),
        length => {
            let shown = &line[..line.floor_char_boundary(LONGEST_SHOWN_LINE)];
            format!("{shown}[… {} more bytes in this line]", length - shown.len())
        }
    }
}
