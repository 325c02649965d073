//! Damaged frames, chunks and manifests. The broker's parsers are fuzzed in their own crate.

mod frames;
mod sync;
