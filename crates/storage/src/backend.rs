use std::io::{self, Read};
use std::time::SystemTime;

use crate::Key;
use crate::atomic::Flush;

/// Bytes by key. Every call blocks. A group needs no making, and an empty one may be missing.
pub trait Backend: Send + Sync {
    /// The object from `offset` on, or `None` if it is missing.
    fn read(&self, key: &Key, offset: u64) -> io::Result<Option<Box<dyn Read>>>;

    /// Makes or replaces an object in one step, with the time `modified` or else the present one.
    fn write(
        &self,
        key: &Key,
        parts: &[&[u8]],
        flush: Flush,
        modified: Option<SystemTime>,
    ) -> io::Result<()>;

    /// Goes on with an object after its first `length` bytes, and drops any others. Async threads
    /// call this, so it may not wait for a network or a flush.
    fn append(&self, key: &Key, length: u64) -> io::Result<Box<dyn Appender>>;

    fn describe(&self, key: &Key) -> io::Result<Option<Metadata>>;

    /// The objects and groups directly in a group.
    fn list(&self, group: &Key) -> io::Result<Vec<Entry>>;

    /// Removes an object or a whole group, if it is there.
    fn delete(&self, key: &Key) -> io::Result<()>;

    fn rename(&self, from: &Key, to: &Key) -> io::Result<()>;
}

pub trait Appender: Send {
    /// Adds all of the bytes or none, and reads see them at once. Async threads call this too.
    fn append(&mut self, bytes: &[u8]) -> io::Result<()>;

    /// Makes what was added durable.
    fn commit(self: Box<Self>) -> io::Result<()>;
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Metadata {
    pub is_group: bool,
    pub bytes: u64,
    /// For a group, when an object directly in it was last made, replaced or deleted.
    pub modified: SystemTime,
}

pub struct Entry {
    pub name: String,
    pub metadata: Metadata,
}
