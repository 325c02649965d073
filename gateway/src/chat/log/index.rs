//! Cuts a log into segments, so that any event is one short read away.

use remote_llm_protocol::Failure;
use remote_llm_storage::{Key, Storage};

use super::lines::{self, Format, HEADER, Line, Position};

/// A segment ends with the line that reaches this length.
const SEGMENT_BYTES: u64 = 64 << 10;
const SCAN_BYTES: u64 = 1 << 20;

pub(super) struct Index {
    /// Of each segment. The last one may be empty.
    starts: Vec<Position>,
    pub end: Position,
}

impl Index {
    /// Reads a stored log once, and shows each whole event to `visit`.
    pub async fn scan(
        storage: &Storage,
        key: &Key,
        mut visit: impl FnMut(Line),
    ) -> Result<(Self, Format), Failure> {
        let mut index = Self { starts: vec![Position::START], end: Position::START };
        let length = storage.describe_log(key).await?.map_or(0, |log| log.bytes);
        if length <= Position::START.offset {
            return Ok((index, Format::Checksummed));
        }
        let format = Format::of(&storage.read_log(key, 0..HEADER.len() as u64).await?)?;
        let (mut rest, mut offset) = (Vec::new(), Position::START.offset);
        while offset < length {
            let next = length.min(offset + SCAN_BYTES.max(rest.len() as u64));
            rest.extend(storage.read_log(key, offset..next).await?);
            offset = next;
            let from = index.end;
            for (line, after) in lines::whole_lines(&rest, from) {
                visit(line);
                index.advance(after);
            }
            rest.drain(..(index.end.offset - from.offset) as usize);
        }
        index.advance(lines::end_after(&rest, index.end));
        Ok((index, format))
    }

    pub fn advance(&mut self, end: Position) {
        self.end = end;
        if self.starts.last().is_some_and(|start| end.offset - start.offset >= SEGMENT_BYTES) {
            self.starts.push(end);
        }
    }

    /// The start and the end of the segment that has the event after this one.
    pub fn segment_after(&self, event: u64) -> (Position, Position) {
        let next = self.starts.partition_point(|start| start.event <= event);
        (self.starts[next - 1], self.starts.get(next).copied().unwrap_or(self.end))
    }
}
