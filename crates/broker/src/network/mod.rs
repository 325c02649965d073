//! The network beyond the server: the route out, and what commands may reach by it.

mod address;
mod destination;
mod outbound;
mod permission;
mod proxy;
mod resolver;

pub(crate) use outbound::Outbound;
pub use outbound::test_proxy;
pub(crate) use proxy::proxy;
