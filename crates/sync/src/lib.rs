//! Selects, scans, packs, reconciles and applies files, on both ends. Everything here blocks, and
//! nothing knows of a network.

pub mod allocator;
pub mod chunk;
#[cfg(target_os = "linux")]
pub mod content;
#[cfg(target_os = "linux")]
pub mod copy;
pub mod folder;
pub mod git;
pub mod head;
pub mod scan;
pub mod stored;
pub mod tree;
pub mod writeback;
