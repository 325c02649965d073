//! What a session and a client decide in the life of a turn.
//!
//! Each end is a state with a `step` that takes an event and gives effects. Nothing here does I/O
//! or reads a clock, so a simulation can drive both ends together.

pub mod client;
pub mod session;
