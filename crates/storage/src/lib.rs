//! What a server keeps of its sessions, apart from their copies: records, logs and packs.
//!
//! [`Storage`] is the async interface. Bytes reach the disk only through the [`Backend`] behind
//! it, which knows keys and no paths.

pub mod atomic;

mod backend;
mod directory;
mod key;
mod record;
mod storage;

pub use self::backend::{Appender, Backend, Entry, Metadata};
pub use self::directory::DirectoryBackend;
pub use self::key::Key;
pub use self::record::{Record, Stored};
pub use self::storage::{Listed, Storage, blocking, failure};
