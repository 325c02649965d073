//! What the tests put around the product: a model provider, an ACP agent, a faulty link and
//! proxies. Everything listens on loopback, stops when dropped, and panics where a test should fail.

pub mod agent;

mod fuzz;
mod listen;
mod provider;
mod proxy;
mod relay;
mod wait;

pub use fuzz::{fuzz, mutants, setting};
pub use provider::{
    AWS_KEY_ID, AWS_SECRET, AWS_SESSION_TOKEN, Call, Format, Hold, Item, MockProvider,
    PROVIDER_KEY, Reply, Request, SERVICE_ACCOUNT, VERTEX_PROJECT,
};
pub use proxy::{Proxy, ProxyKind};
pub use relay::{Link, Relay, Traffic};
pub use wait::{DEADLINE, eventually, within, within_time};
