//! A chat's events, numbered from 1, in a log that only grows.
//!
//! A reader keeps the number of the last event that it has. One that keeps up is served from
//! memory. A slow one reads from storage, so it holds up nobody and costs no memory.

mod batch;
mod closed;
mod entry;
mod index;
mod lines;
mod rewinds;

use std::collections::VecDeque;
use std::io;
use std::sync::{Arc, Weak};

use parking_lot::Mutex;
use remote_llm_protocol::extension::Event;
use remote_llm_protocol::{ChatId, Failure};
use remote_llm_storage::{Appender, Key, Storage, blocking, failure};
use serde_json::value::RawValue;
use tokio::sync::Notify;

use self::batch::Batch;
pub use self::batch::Events;
pub use self::closed::ClosedLogs;
use self::entry::Entry;
use self::index::Index;
use self::lines::{Format, HEADER, Position};
pub use self::lines::{Kind, Line};
pub use self::rewinds::Dropped;

/// How far a follower can fall behind a fast agent before it reads from storage.
const MAX_TAIL_BYTES: usize = 1 << 20;

pub struct EventLog {
    storage: Storage,
    key: Key,
    chat: ChatId,
    format: Format,
    state: Mutex<State>,
}

struct State {
    index: Index,
    dropped: Dropped,
    unwritten: Batch,
    readers: Vec<Weak<Notify>>,
    /// This and the tail last only until [`EventLog::rest`], since thousands of idle chats may be
    /// followed.
    appender: Option<Box<dyn Appender>>,
    /// The latest flushes, without those that an only follower has passed.
    tail: VecDeque<Arc<Batch>>,
    tail_bytes: usize,
}

impl EventLog {
    /// Shows each stored event that is whole to `visit`. It writes nothing.
    pub async fn open(
        storage: Storage,
        key: Key,
        chat: ChatId,
        mut visit: impl FnMut(Line),
    ) -> Result<Self, Failure> {
        let mut dropped = Dropped::default();
        let visit = |line: Line| {
            dropped.note(&line);
            visit(line);
        };
        let (index, format) = Index::scan(&storage, &key, visit).await?;
        let state = State {
            index,
            dropped,
            unwritten: Batch::default(),
            readers: Vec::new(),
            appender: None,
            tail: VecDeque::new(),
            tail_bytes: 0,
        };
        Ok(Self { storage, key, chat, format, state: Mutex::new(state) })
    }

    /// Replaces a log that nobody has open by the events that `keep` makes of its lines.
    pub async fn rewrite(
        storage: &Storage,
        key: &Key,
        chat: &ChatId,
        keep: impl Fn(Line) -> Option<Event>,
    ) -> Result<(), Failure> {
        let mut kept = Batch { text: HEADER.to_owned(), spans: Vec::new() };
        let visit = |line: Line| {
            if let Some(event) = keep(line) {
                kept.push_event(Format::Checksummed, chat, kept.last() + 1, &event);
            }
        };
        Index::scan(storage, key, visit).await?;
        storage.replace_log(key, kept.text).await
    }

    /// The number of the last event that readers can see.
    pub fn last(&self) -> u64 {
        self.state.lock().index.end.event
    }

    /// Adds a `session/update`. Like every push, it takes effect at the next [`Self::flush`].
    pub fn push_update(&self, kind: Kind, update: &RawValue) {
        self.push(&mut self.state.lock(), &Entry::Update(kind, update));
    }

    pub fn push_event(&self, event: &Event) {
        let mut state = self.state.lock();
        let number = state.next_number();
        state.unwritten.push_event(self.format, &self.chat, number, event);
    }

    pub fn push_raw_event(&self, kind: Kind, event: &RawValue) {
        self.push(&mut self.state.lock(), &Entry::Event(kind, event));
    }

    /// Adds a request with these parameters, and gives its number and its frame.
    pub fn push_question(
        &self,
        id: &str,
        method: &str,
        fields: &[(&str, &RawValue)],
    ) -> (u64, String) {
        let mut state = self.state.lock();
        let question = Entry::Question { id, method, fields };
        (state.next_number(), self.push(&mut state, &question).to_owned())
    }

    /// Writes what was pushed and wakes the readers. On an error those events are dropped whole.
    pub fn flush(&self) -> Result<(), Failure> {
        let mut state = self.state.lock();
        let batch = std::mem::take(&mut state.unwritten);
        if !batch.spans.is_empty() {
            let appended = self.append(&mut state, &batch.text);
            appended.map_err(|error| failure("write the chat's log", &error))?;
            state.publish(batch);
        }
        Ok(())
    }

    /// Makes the log durable, and frees what it holds until it is next written.
    pub async fn rest(&self) -> Result<(), Failure> {
        let appender = {
            let mut state = self.state.lock();
            (state.tail, state.tail_bytes) = (VecDeque::new(), 0);
            state.appender.take()
        };
        blocking("flush the chat's log", || appender.map_or(Ok(()), |it| it.commit())).await
    }

    /// Has `wake` notified at each flush, for as long as it lives.
    pub fn subscribe(&self, wake: &Arc<Notify>) {
        let readers = &mut self.state.lock().readers;
        let wake = Arc::downgrade(wake);
        readers.retain(|reader| reader.strong_count() > 0 && !reader.ptr_eq(&wake));
        readers.push(wake);
    }

    /// The next events after number `after`, and none beyond number `until`. It gets past at
    /// least one, if there is one.
    pub async fn read(&self, after: u64, until: u64) -> Result<Events, Failure> {
        let (from, to) = {
            let mut state = self.state.lock();
            let last = until.min(state.index.end.event);
            if after >= last {
                return Ok(Events { batches: Vec::new(), after, last: after });
            }
            if state.tail.front().is_some_and(|first| first.spans[0].number <= after + 1) {
                let unread = state.tail.partition_point(|batch| batch.last() <= after);
                let batches = state.tail.range(unread..).cloned().collect();
                if state.readers.len() == 1 {
                    (0..unread).for_each(|_| state.drop_oldest());
                }
                return Ok(Events { batches, after, last });
            }
            state.index.segment_after(after)
        };
        let bytes = self.storage.read_log(&self.key, from.offset..to.offset).await?;
        let batch = Batch::decode(&bytes, &self.chat, from, to);
        Ok(Events { batches: vec![Arc::new(batch)], after, last: until.min(to.event) })
    }

    pub async fn for_each(&self, mut visit: impl FnMut(Line)) -> Result<(), Failure> {
        let (mut after, until) = (0, self.last());
        while after < until {
            let events = self.read(after, until).await?;
            events.lines().for_each(&mut visit);
            after = events.last;
        }
        Ok(())
    }

    fn push<'a>(&self, state: &'a mut State, entry: &Entry) -> &'a str {
        let number = state.next_number();
        state.unwritten.push(self.format, &self.chat, number, entry)
    }

    fn append(&self, state: &mut State, text: &str) -> io::Result<()> {
        let end = state.index.end;
        let appender = match &mut state.appender {
            Some(appender) => appender,
            None if end.event > 0 => {
                state.appender.insert(self.storage.append_log(&self.key, end.offset)?)
            }
            None => {
                let mut appender = self.storage.append_log(&self.key, 0)?;
                appender.append(HEADER.as_bytes())?;
                state.appender.insert(appender)
            }
        };
        appender.append(text.as_bytes())
    }
}

impl State {
    fn next_number(&self) -> u64 {
        self.index.end.event + self.unwritten.spans.len() as u64 + 1
    }

    /// Shows readers a batch that has been stored.
    fn publish(&mut self, batch: Batch) {
        let start = self.index.end.offset;
        for span in &batch.spans {
            let offset = start + span.frame.end as u64 + 1;
            self.index.advance(Position { event: span.number, offset });
            self.dropped.note(&batch.line(span));
        }
        self.readers.retain(|reader| reader.upgrade().inspect(|wake| wake.notify_one()).is_some());
        self.tail_bytes += batch.text.capacity();
        self.tail.push_back(Arc::new(batch));
        let most = if self.readers.is_empty() { 0 } else { MAX_TAIL_BYTES };
        while self.tail_bytes > most {
            self.drop_oldest();
        }
    }

    fn drop_oldest(&mut self) {
        self.tail_bytes -= self.tail.pop_front().map_or(0, |oldest| oldest.text.capacity());
    }
}

#[cfg(test)]
mod tests;
