//! A link is a WebSocket to a session that carries many channels, each with its own back-pressure.
//! Both ends use this crate, and neither trusts the other. `docs/internals/protocol.md` has the
//! exchanges.

mod channel;
mod link;
mod messages;
mod pace;
mod resumable;
mod splice;

pub use channel::Channel;
pub use link::{Arrivals, Link, MAX_SOCKET_MESSAGE_BYTES, Side};
pub use messages::{
    CopyState, Exchange, Exchanged, Message, Program, ProgramId, Signal, Terminal, WindowSize,
};
pub use resumable::Resumable;
pub use splice::splice;

/// How many TCP connections one end carries to the other at once. Further ones wait.
pub const MAX_CONNECTIONS: usize = 200;
/// How many ports are reported, forwarded or exposed on one link.
pub const MAX_PORTS: usize = 32;
/// How long a program waits for its client to come back.
pub const REJOIN_TIME: std::time::Duration = std::time::Duration::from_secs(120);
