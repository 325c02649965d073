//! A rewind removes nothing from a log. Its event names the events that no longer count.

use std::ops::Range;

use remote_llm_protocol::extension::Event;
use remote_llm_protocol::{Failure, TurnId};
use serde_json::value::RawValue;

use super::entry::Entry;
use super::{EventLog, Kind, Line};

/// Each range ends at the event of its rewind.
#[derive(Clone, Default)]
pub struct Dropped(Vec<Range<u64>>);

impl Dropped {
    pub fn contains(&self, event: u64) -> bool {
        self.0.iter().any(|range| range.contains(&event))
    }

    pub(super) fn note(&mut self, line: &Line) {
        if line.kind == Kind::Rewound
            && let Some(Event::Rewound { first_event, .. }) = line.update()
        {
            self.0.push(first_event..line.number);
        }
    }
}

impl EventLog {
    /// By the rewinds that came before event `end`.
    pub fn dropped_before(&self, end: u64) -> Dropped {
        let mut dropped = self.state.lock().dropped.clone();
        dropped.0.retain(|range| range.end < end);
        dropped
    }

    /// Visits those of the events that were in the chat when the last of them was written.
    pub async fn for_each_kept(
        &self,
        events: Range<u64>,
        mut visit: impl FnMut(Line),
    ) -> Result<(), Failure> {
        let dropped = self.dropped_before(events.end);
        let (mut after, until) = (events.start - 1, self.last().min(events.end - 1));
        while after < until {
            let read = self.read(after, until).await?;
            read.lines().filter(|line| !dropped.contains(line.number)).for_each(&mut visit);
            after = read.last;
        }
        Ok(())
    }

    pub fn push_rewind(&self, before: &TurnId, first_event: u64, text: String) {
        self.push_event(&Event::Rewound { before: before.clone(), first_event, text });
    }

    /// Adds an update or an event of any log again, with this log's chat and next number.
    pub fn push_copy(&self, line: &Line) {
        let Some(update) = line.update::<&RawValue>() else { return };
        let entry = match line.kind {
            Kind::Update | Kind::Prompt => Entry::Update(line.kind, update),
            kind => Entry::Event(kind, update),
        };
        self.push(&mut self.state.lock(), &entry);
    }
}
