//! `read_file`.

use std::fmt::Write;
use std::path::{Path, PathBuf};

use remote_llm_protocol::Failure;
use remote_llm_protocol::extension::Base64;
use serde::{Deserialize, Serialize};

use super::text::{Text, shorten_line};
use super::{FileResult, load};
use crate::clip::clip;

const MAX_IMAGE_BYTES: usize = 5 << 20;

#[derive(Clone, Serialize, Deserialize)]
pub struct ReadFile {
    pub path: PathBuf,
    /// The first line, counted from 1.
    offset: Option<usize>,
    limit: Option<usize>,
}

impl ReadFile {
    pub(super) fn run(&self, budget: usize) -> Result<FileResult, Failure> {
        let bytes = load(&self.path)?;
        if let Some(mime_type) = image_type(&bytes) {
            if bytes.len() > MAX_IMAGE_BYTES {
                return Err(Failure::invalid("the image is over 5 MiB"));
            }
            return Ok(FileResult::Image {
                mime_type: mime_type.into(),
                base64: Base64(bytes).into(),
            });
        }
        Ok(FileResult::Text(self.excerpt(decode(bytes)?.view(), budget)))
    }

    fn excerpt(&self, text: &str, budget: usize) -> String {
        let total = text.lines().count();
        let first = self.offset.unwrap_or(1).max(1);
        if first > total {
            return format!("[the file has {total} lines]");
        }
        let mut excerpt = String::new();
        for (number, line) in (1..).zip(text.lines()).skip(first - 1) {
            let line = shorten_line(line);
            let full = excerpt.len() + line.len() > budget
                || self.limit.is_some_and(|limit| number - first >= limit);
            if full && number > first {
                _ = write!(excerpt, "[the file has {total} lines; go on with offset {number}]");
                break;
            }
            _ = writeln!(excerpt, "{number}\t{line}");
        }
        excerpt
    }
}

pub(super) fn whole_text(path: &Path, budget: usize) -> Result<String, Failure> {
    let bytes = if path.exists() { load(path)? } else { Vec::new() };
    Ok(clip(decode(bytes)?.view(), budget))
}

fn decode(bytes: Vec<u8>) -> Result<Text, Failure> {
    Text::decode(bytes).ok_or_else(|| Failure::invalid("the file is binary or UTF-16"))
}

fn image_type(bytes: &[u8]) -> Option<&'static str> {
    match bytes {
        [0x89, b'P', b'N', b'G', ..] => Some("image/png"),
        [0xff, 0xd8, 0xff, ..] => Some("image/jpeg"),
        [b'G', b'I', b'F', b'8', b'7' | b'9', b'a', ..] => Some("image/gif"),
        [b'R', b'I', b'F', b'F', _, _, _, _, b'W', b'E', b'B', b'P', ..] => Some("image/webp"),
        _ => None,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_range_or_the_budget_ends_with_where_to_go_on() {
        let cases = [
            (None, None, 99, "1\ta\n2\tb\n3\tc\n"),
            (Some(2), Some(1), 99, "2\tb\n[the file has 3 lines; go on with offset 3]"),
            (Some(0), None, 1, "1\ta\n[the file has 3 lines; go on with offset 2]"),
            (Some(3), Some(usize::MAX), 99, "3\tc\n"),
            (Some(4), None, 99, "[the file has 3 lines]"),
        ];
        for (offset, limit, budget, expected) in cases {
            let request = ReadFile { path: PathBuf::new(), offset, limit };
            assert_eq!(request.excerpt("a\nb\nc", budget), expected);
        }
    }

    #[test]
    fn a_pipe_is_refused_without_waiting_for_it() {
        let directory = tempfile::tempdir().unwrap();
        let path = directory.path().join("pipe");
        rustix::fs::mkfifoat(rustix::fs::CWD, &path, rustix::fs::Mode::RWXU).unwrap();
        let failure = ReadFile { path, offset: None, limit: None }.run(99).unwrap_err();
        assert!(failure.message.ends_with("it is not a regular file"), "{failure}");
    }
}
