//! Every byte that leaves the server: provider calls and command traffic.
//!
//! Whatever reaches a [`Gate`] comes from a sandbox and is distrusted. Nothing here depends on an
//! agent behaving well, and no provider credential passes a gate in either direction.

mod broker;
mod calls;
mod gate;
mod listener;
mod metrics;
mod outbound;
mod providers;
mod proxy;
mod report;
mod turn;
mod wire;

pub use broker::{Broker, BrokerSettings, Policy};
pub use gate::{Gate, SessionGates};
pub use listener::Serving;
pub use metrics::Counted;
pub use outbound::client::OutboundClient;
pub use outbound::test_proxy;
pub use providers::{Cloud, ProviderSpec, Providers};
pub use remote_llm_store::HostPattern;
pub use report::ProviderError;
pub use turn::{BrokerEvent, Meter, TurnAccess};
pub use wire::{Removal, RemovalKind, Wire};
