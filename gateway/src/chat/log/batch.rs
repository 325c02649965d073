//! Consecutive events in memory.

use std::ops::Range;
use std::sync::Arc;

use remote_llm_protocol::ChatId;
use remote_llm_protocol::extension::Event;

use super::entry::Entry;
use super::lines::{self, Format, Kind, Line, Position};

#[derive(Default)]
pub(super) struct Batch {
    /// The events that were pushed are in here as their stored lines.
    pub text: String,
    pub spans: Vec<Span>,
}

pub(super) struct Span {
    pub number: u64,
    kind: Kind,
    pub frame: Range<usize>,
}

/// What one read of a log gives.
pub struct Events {
    pub(super) batches: Vec<Arc<Batch>>,
    pub(super) after: u64,
    /// The number of the last of them, after which the next read starts.
    pub last: u64,
}

impl Batch {
    /// The events between two places. A notice stands in for each run of damaged ones.
    pub fn decode(bytes: &[u8], chat: &ChatId, from: Position, to: Position) -> Self {
        let mut batch = Self { text: String::with_capacity(bytes.len()), spans: Vec::new() };
        let mut next = from.event + 1;
        let lines = lines::whole_lines(bytes, from).map(|(line, _)| line);
        for Line { number, kind, frame } in lines.take_while(|line| line.number <= to.event) {
            batch.report_loss(chat, next..number);
            let start = batch.text.len();
            batch.text.push_str(frame);
            batch.spans.push(Span { number, kind, frame: start..batch.text.len() });
            next = number + 1;
        }
        batch.report_loss(chat, next..to.event + 1);
        batch
    }

    /// Gives the event's frame.
    pub fn push(&mut self, format: Format, chat: &ChatId, number: u64, entry: &Entry) -> &str {
        let (text, kind) = (&mut self.text, entry.kind());
        let start = text.len();
        if format == Format::Checksummed {
            text.push_str("00000000");
        }
        let tag = text.len();
        text.push(char::from(kind as u8));
        entry.write_frame(text, chat, number);
        if format == Format::Checksummed {
            let checksum = lines::checksum(&text.as_bytes()[tag..]);
            text.replace_range(start..tag, str::from_utf8(&checksum).expect("digits are ASCII"));
        }
        let frame = tag + 1..text.len();
        text.push('\n');
        self.spans.push(Span { number, kind, frame: frame.clone() });
        &text[frame]
    }

    pub fn push_event(&mut self, format: Format, chat: &ChatId, number: u64, event: &Event) {
        let kind = match event {
            Event::TurnStarted { .. } => Kind::TurnStarted,
            Event::TurnEnded(_) => Kind::TurnEnded,
            Event::Notice { .. } => Kind::Notice,
            Event::Rewound { .. } => Kind::Rewound,
            _ => Kind::Extension,
        };
        let event = serde_json::value::to_raw_value(event).expect("events have string keys");
        self.push(format, chat, number, &Entry::Event(kind, &event));
    }

    pub fn line(&self, span: &Span) -> Line<'_> {
        Line { number: span.number, kind: span.kind, frame: &self.text[span.frame.clone()] }
    }

    pub fn last(&self) -> u64 {
        self.spans.last().map_or(0, |span| span.number)
    }

    fn report_loss(&mut self, chat: &ChatId, lost: Range<u64>) {
        let what = match lost.end - lost.start {
            0 => return,
            1 => "One event of this chat is".to_owned(),
            count => format!("{count} events of this chat are"),
        };
        tracing::warn!(%chat, ?lost, "a chat's log is damaged");
        let text = format!("{what} missing here, because of damage on the server's disk.");
        self.push_event(Format::Plain, chat, lost.end - 1, &Event::Notice { text });
    }
}

impl Events {
    pub fn lines(&self) -> impl Iterator<Item = Line<'_>> {
        self.batches.iter().flat_map(|batch| {
            let is_wanted = |span: &&Span| self.after < span.number && span.number <= self.last;
            batch.spans.iter().filter(is_wanted).map(|span| batch.line(span))
        })
    }
}
