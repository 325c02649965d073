//! How a log is stored. After the header, each event is a line: a checksum, one byte for its
//! [`Kind`], and the frame as clients get it. Format 1 has no checksums.
//!
//! Every frame ends with its event's number, so a damaged line moves no other.

use std::sync::LazyLock;

use memchr::memmem::Finder;
use remote_llm_protocol::Failure;
use serde::Deserialize;
use serde::de::IgnoredAny;

pub(super) const HEADER: &str = "remote-llm events 2\n";
pub(super) const FRAME_START: &str = r#"{"jsonrpc":"2.0","#;
/// Follows the event's number.
pub(super) const FRAME_END: &str = "}}}}";
const CHECKSUM_BYTES: usize = 8;

static FRAME_STARTS: LazyLock<Finder> = LazyLock::new(|| Finder::new(FRAME_START));

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Format {
    /// A log that the first release began stays in its format.
    Plain,
    Checksummed,
}

/// Lets a reader choose lines without parsing them.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(u8)]
pub enum Kind {
    /// A `session/update` from the agent or about the chat.
    Update = b'u',
    /// A `user_message_chunk`.
    Prompt = b'p',
    /// A `session/request_permission`.
    Question = b'q',
    TurnStarted = b's',
    TurnEnded = b'e',
    Notice = b'n',
    Rewound = b'r',
    /// Any other event of our extension.
    Extension = b'x',
}

pub struct Line<'a> {
    pub number: u64,
    pub kind: Kind,
    pub frame: &'a str,
}

/// A place between two lines.
#[derive(Clone, Copy)]
pub(super) struct Position {
    /// The number of the event before this place.
    pub event: u64,
    pub offset: u64,
}

impl Position {
    pub const START: Self = Self { event: 0, offset: HEADER.len() as u64 };
}

impl Format {
    /// A damaged header costs nothing, since each line shows whether it has a checksum.
    pub fn of(header: &[u8]) -> Result<Self, Failure> {
        match header.strip_prefix(b"remote-llm events ") {
            Some(b"1\n") => Ok(Self::Plain),
            Some([b'3'..=b'9', b'\n']) => {
                Err(Failure::other("the chat's log is from a newer version of the server"))
            }
            _ => Ok(Self::Checksummed),
        }
    }
}

impl<'a> Line<'a> {
    /// The `update` in the frame's parameters.
    pub fn update<T: Deserialize<'a>>(&self) -> Option<T> {
        #[derive(Deserialize)]
        struct Notification<T> {
            params: Parameters<T>,
        }
        #[derive(Deserialize)]
        struct Parameters<T> {
            update: T,
        }
        let notification: Notification<T> = serde_json::from_str(self.frame).ok()?;
        Some(notification.params.update)
    }
}

/// The CRC-32 of a line's kind and frame, in hexadecimal.
pub(super) fn checksum(text: &[u8]) -> [u8; CHECKSUM_BYTES] {
    let sum = crc32fast::hash(text);
    [28, 24, 20, 16, 12, 8, 4, 0].map(|shift| b"0123456789abcdef"[(sum >> shift & 0xf) as usize])
}

/// The whole events in `bytes`, which start at `from`, each with the place after it.
pub(super) fn whole_lines(
    bytes: &[u8],
    from: Position,
) -> impl Iterator<Item = (Line<'_>, Position)> {
    let (mut last, mut start) = (from, 0);
    memchr::memchr_iter(b'\n', bytes).filter_map(move |end| {
        let text = &bytes[std::mem::replace(&mut start, end + 1)..end];
        let (line, length) = last_event(text)?;
        let offset = from.offset + end as u64 + 1;
        // Events can be missing only where bytes were skipped. Else the number itself is damaged.
        let skipped = offset - last.offset - length as u64 - 1;
        (last.event + 1..=last.event + 1 + skipped).contains(&line.number).then(|| {
            last = Position { event: line.number, offset };
            (line, last)
        })
    })
}

/// The end of a log in which `rest` follows the last whole event. Damaged events keep their
/// numbers. A line that a crash cut short is left out, since nobody was shown it.
pub(super) fn end_after(rest: &[u8], last: Position) -> Position {
    let mut length = memchr::memrchr(b'\n', rest).map_or(0, |at| at + 1);
    if let [text @ .., _damaged_line_break] = &rest[length..]
        && last_event(text).is_some()
    {
        length = rest.len();
    }
    let events = FRAME_STARTS.find_iter(&rest[..length]).count().max(usize::from(length > 0));
    Position { event: last.event + events as u64, offset: last.offset + length as u64 }
}

/// The event that ends a line, and how many bytes it takes. It is usually the whole line, but after
/// a damaged line break it follows the rest of another.
fn last_event(text: &[u8]) -> Option<(Line<'_>, usize)> {
    let search = || FRAME_STARTS.find_iter(text).find_map(|at| parse(text, at));
    parse(text, CHECKSUM_BYTES + 1).or_else(search)
}

/// The event whose frame runs from `at` to the end of `text`.
fn parse(text: &[u8], at: usize) -> Option<(Line<'_>, usize)> {
    use Kind::*;
    let tag = at.checked_sub(1)?;
    let kinds = [Update, Prompt, Question, TurnStarted, TurnEnded, Notice, Rewound, Extension];
    let kind = kinds.into_iter().find(|kind| text.get(tag) == Some(&(*kind as u8)))?;
    let frame = str::from_utf8(&text[at..]).ok().filter(|it| it.starts_with(FRAME_START))?;
    let numbered = frame.strip_suffix(FRAME_END)?;
    let number = numbered[numbered.bytes().rposition(|byte| byte == b':')? + 1..].parse().ok()?;
    let length = match text[..tag].last_chunk().filter(|it| it.iter().all(u8::is_ascii_hexdigit)) {
        Some(stored) if *stored == checksum(&text[tag..]) => text.len() - tag + CHECKSUM_BYTES,
        None if serde_json::from_str::<IgnoredAny>(frame).is_ok() => text.len() - tag,
        _ => return None,
    };
    Some((Line { number, kind, frame }, length))
}
