//! A chat's numbered events, in an append-only file.
//!
//! Readers keep their own place and read from the file, so a slow one holds up nobody and costs no
//! memory.

mod frames;
mod lines;

use std::fs::File;
use std::io::{self, BufRead, BufReader};
use std::os::unix::fs::FileExt;
use std::path::PathBuf;
use std::sync::{Arc, Weak};

use parking_lot::Mutex;
use remote_llm_protocol::ChatId;
use remote_llm_protocol::extension::Event;
use serde_json::value::RawValue;
use tokio::sync::Notify;

use self::frames::Entry;
pub use self::lines::{Batch, Kind, Line, Position};
use self::lines::{HEADER, parse};

const READ_BYTES: u64 = 64 << 10;

pub struct EventLog {
    path: PathBuf,
    chat: ChatId,
    state: Mutex<State>,
}

struct State {
    /// Open only while the log is in use, since thousands of idle chats may be followed.
    file: Option<Arc<File>>,
    end: Position,
    unwritten: String,
    unwritten_events: u64,
    readers: Vec<Weak<Notify>>,
}

impl EventLog {
    /// Shows each stored event to `visit`. A line that a crash cut short is dropped. The file is
    /// made by the first write. Blocks.
    pub fn open(path: PathBuf, chat: ChatId, mut visit: impl FnMut(Line)) -> io::Result<Self> {
        let mut end = Position::START;
        if path.try_exists()? {
            let file = File::options().read(true).write(true).open(&path)?;
            let mut reader = BufReader::with_capacity(READ_BYTES as usize, &file);
            let mut bytes = Vec::new();
            reader.read_until(b'\n', &mut bytes)?;
            if bytes.ends_with(b"\n") && bytes != HEADER.as_bytes() {
                return Err(io::Error::other(
                    "the event log is from a newer version of the server",
                ));
            }
            loop {
                bytes.clear();
                reader.read_until(b'\n', &mut bytes)?;
                let text = bytes.strip_suffix(b"\n").and_then(|line| str::from_utf8(line).ok());
                let Some(line) = text.and_then(|text| parse(end.event + 1, text)) else { break };
                end = end.after(&line);
                visit(line);
            }
            if !bytes.is_empty() {
                file.set_len(end.offset)?;
            }
        }
        let state = State {
            file: None,
            end,
            unwritten: String::new(),
            unwritten_events: 0,
            readers: vec![],
        };
        Ok(Self { path, chat, state: Mutex::new(state) })
    }

    /// The end of what readers can see.
    pub fn end(&self) -> Position {
        self.state.lock().end
    }

    /// Adds a `session/update`. Like every push, it takes effect at the next [`Self::flush`].
    pub fn push_update(&self, kind: Kind, update: &RawValue) {
        self.state.lock().push(&self.chat, &Entry::Update(kind, update));
    }

    pub fn push_event(&self, event: &Event) {
        let kind = match event {
            Event::TurnStarted { .. } => Kind::TurnStarted,
            Event::TurnEnded(_) => Kind::TurnEnded,
            Event::Notice { .. } => Kind::Notice,
            Event::Output { .. } | Event::PermissionSettled { .. } => Kind::Extension,
        };
        let event = serde_json::value::to_raw_value(event).expect("events have string keys");
        self.push_raw_event(kind, &event);
    }

    pub fn push_raw_event(&self, kind: Kind, event: &RawValue) {
        self.state.lock().push(&self.chat, &Entry::Event(kind, event));
    }

    /// Adds a permission request, and gives its number and its frame.
    pub fn push_question(
        &self,
        id: &str,
        tool_call: &RawValue,
        options: &RawValue,
    ) -> (u64, String) {
        let mut state = self.state.lock();
        let start = state.unwritten.len() + 1;
        let number = state.push(&self.chat, &Entry::Question { id, tool_call, options });
        (number, state.unwritten[start..].trim_end().to_owned())
    }

    pub fn unwritten_bytes(&self) -> usize {
        self.state.lock().unwritten.len()
    }

    /// Writes what was pushed and wakes the readers. On an error those events are dropped whole.
    pub fn flush(&self) -> io::Result<()> {
        let mut state = self.state.lock();
        if state.unwritten.is_empty() {
            return Ok(());
        }
        let text = std::mem::take(&mut state.unwritten);
        let events = std::mem::take(&mut state.unwritten_events);
        let file = self.file(&mut state)?;
        if state.end == Position::START {
            file.write_all_at(HEADER.as_bytes(), 0)?;
        }
        if let Err(error) = file.write_all_at(text.as_bytes(), state.end.offset) {
            file.set_len(state.end.offset)?;
            return Err(error);
        }
        state.end.event += events;
        state.end.offset += text.len() as u64;
        state.readers.retain(|reader| reader.upgrade().inspect(|wake| wake.notify_one()).is_some());
        Ok(())
    }

    /// Makes the log durable and closes the file until it is next needed. Blocks.
    pub fn rest(&self) -> io::Result<()> {
        let file = self.state.lock().file.take();
        file.map_or(Ok(()), |file| file.sync_data())
    }

    /// Has `wake` notified at each flush, for as long as it lives.
    pub fn subscribe(&self, wake: &Arc<Notify>) {
        let readers = &mut self.state.lock().readers;
        let wake = Arc::downgrade(wake);
        readers.retain(|reader| reader.strong_count() > 0 && !reader.ptr_eq(&wake));
        readers.push(wake);
    }

    /// Reads some whole events after `from`: at least one, unless that is the end.
    pub fn read(&self, from: Position) -> io::Result<Batch> {
        self.read_until(from, self.end())
    }

    /// The same, with no event after `end`, which is a place that [`Self::end`] gave.
    pub fn read_until(&self, from: Position, end: Position) -> io::Result<Batch> {
        let file = self.state.lock().file.clone();
        let mut bytes = Vec::new();
        if from.offset < end.offset {
            let file = file.map_or_else(|| File::open(&self.path).map(Arc::new), Ok)?;
            loop {
                let have = bytes.len();
                let offset = from.offset + have as u64;
                bytes.resize(
                    have + READ_BYTES.max(have as u64).min(end.offset - offset) as usize,
                    0,
                );
                file.read_exact_at(&mut bytes[have..], offset)?;
                if let Some(last) = memchr::memrchr(b'\n', &bytes[have..]) {
                    bytes.truncate(have + last + 1);
                    break;
                }
                if bytes.len() == have {
                    return Err(io::Error::other("the event log was changed from outside"));
                }
            }
        }
        Ok(Batch { from, text: String::from_utf8(bytes).map_err(io::Error::other)? })
    }

    /// Shows every event to `visit`. Blocks.
    pub fn for_each(&self, mut visit: impl FnMut(Line)) -> io::Result<()> {
        let mut position = Position::START;
        while position != self.end() {
            let batch = self.read(position)?;
            batch.lines().for_each(&mut visit);
            position = batch.end();
        }
        Ok(())
    }

    /// The place after event `number`, or the end if there is no such event. May block.
    pub fn position_after(&self, number: u64) -> io::Result<Position> {
        let end = self.end();
        let mut position = if number >= end.event { end } else { Position::START };
        while position.event < number.min(end.event) {
            let batch = self.read(position)?;
            for line in batch.lines().take_while(|line| line.number <= number) {
                position = position.after(&line);
            }
        }
        Ok(position)
    }

    fn file(&self, state: &mut State) -> io::Result<Arc<File>> {
        if let Some(file) = &state.file {
            return Ok(file.clone());
        }
        let file =
            File::options().read(true).write(true).create(true).truncate(false).open(&self.path)?;
        Ok(state.file.insert(Arc::new(file)).clone())
    }
}

impl State {
    fn push(&mut self, chat: &ChatId, entry: &Entry) -> u64 {
        self.unwritten_events += 1;
        let number = self.end.event + self.unwritten_events;
        entry.write_line(&mut self.unwritten, chat, number);
        number
    }
}

#[cfg(test)]
mod tests;
