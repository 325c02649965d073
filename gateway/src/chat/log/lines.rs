//! How a log reads. After the header, line N is event N: one byte for its [`Kind`], then the frame
//! as clients get it.

use serde::Deserialize;

pub(super) const HEADER: &str = "remote-llm events 1\n";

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
    /// Any other event of our extension.
    Extension = b'x',
}

/// A place between two events.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Position {
    /// The number of the event before this place.
    pub event: u64,
    pub(super) offset: u64,
}

impl Position {
    pub const START: Self = Self { event: 0, offset: HEADER.len() as u64 };

    /// The place after `line`, which starts at this one.
    pub(super) fn after(self, line: &Line) -> Self {
        Self { event: line.number, offset: self.offset + line.frame.len() as u64 + 2 }
    }
}

pub struct Line<'a> {
    pub number: u64,
    pub kind: Kind,
    pub frame: &'a str,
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

/// Consecutive events.
pub struct Batch {
    pub(super) from: Position,
    pub(super) text: String,
}

impl Batch {
    pub fn lines(&self) -> impl Iterator<Item = Line<'_>> {
        let numbered = (self.from.event + 1..).zip(self.text.split_terminator('\n'));
        numbered.filter_map(|(number, text)| parse(number, text))
    }

    pub fn end(&self) -> Position {
        let events = memchr::memchr_iter(b'\n', self.text.as_bytes()).count();
        Position {
            event: self.from.event + events as u64,
            offset: self.from.offset + self.text.len() as u64,
        }
    }
}

pub(super) fn parse(number: u64, text: &str) -> Option<Line<'_>> {
    use Kind::*;
    let tag = *text.as_bytes().first()?;
    let kinds = [Update, Prompt, Question, TurnStarted, TurnEnded, Notice, Extension];
    let kind = kinds.into_iter().find(|kind| *kind as u8 == tag)?;
    Some(Line { number, kind, frame: &text[1..] })
}
