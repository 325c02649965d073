//! Selects, scans, packs, reconciles and applies files, on both ends. Everything here blocks, and
//! nothing knows of a network.

pub mod ages;
pub mod allocator;
pub mod chunk;
pub mod committed;
#[cfg(target_os = "linux")]
pub mod content;
#[cfg(target_os = "linux")]
pub mod copy;
pub mod folder;
pub mod git;
mod likeness;
pub mod scan;
pub mod stored;
pub mod tree;
pub mod writeback;
