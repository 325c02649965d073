//! Several gateways on one store. Each holds a lease, a user belongs to one of them while that
//! lease lasts, and the others forward to it.

mod forward;
pub mod placement;

use std::time::Duration;

use remote_llm_protocol::Failure;
use remote_llm_sandbox::host;
use remote_llm_store::LiveNode;
use tokio::sync::watch;
use tokio::time::Instant;

pub use self::forward::Forwardable;

/// Marks a request from another gateway, which is never forwarded again. It grants nothing: the
/// user's token is checked at both.
pub const FORWARDED_HEADER: &str = "remote-llm-forwarded";

const CONNECT_LIMIT: Duration = Duration::from_secs(2);
/// How long after this gateway a healthy one may need to reach the store again.
const TIME_TO_RETURN: Duration = Duration::from_secs(10);

pub struct Cluster {
    /// Where the other gateways reach this one.
    pub(crate) url: String,
    client: reqwest::Client,
    memory_reserve: u64,
    /// Until then this gateway may act for its users.
    pub(crate) leased_until: watch::Sender<Instant>,
    /// Since then it has had its lease without a break.
    pub(crate) leased_since: watch::Sender<Instant>,
    /// The gateways that had a lease when this one was last renewed.
    pub(crate) live: watch::Sender<Vec<LiveNode>>,
}

impl Cluster {
    pub fn new(url: String, memory_reserve: u64) -> Result<Self, Failure> {
        let client = reqwest::Client::builder()
            .no_proxy()
            .http1_only()
            .redirect(reqwest::redirect::Policy::none())
            .connect_timeout(CONNECT_LIMIT)
            // A kept connection to a gateway that has died would fail a request that could wait.
            .pool_max_idle_per_host(0)
            .build()
            .map_err(|error| {
                Failure::because("cannot set up a client for other gateways", &error)
            })?;
        let [leased_until, leased_since] = [Instant::now(); 2].map(watch::Sender::new);
        let live = watch::Sender::default();
        Ok(Self { url, client, memory_reserve, leased_until, leased_since, live })
    }

    pub(crate) fn has_lease(&self) -> bool {
        *self.leased_until.borrow() > Instant::now()
    }

    /// When the store has been away, every lease has lapsed though no gateway has failed.
    pub(crate) fn can_tell_who_failed(&self) -> bool {
        self.has_lease() && self.leased_since.borrow().elapsed() > TIME_TO_RETURN
    }

    /// It reaches 0 before the reserve does, at which turns would be refused.
    pub(crate) fn room(&self) -> u64 {
        host::memory().free.saturating_sub(self.memory_reserve.saturating_mul(2))
    }
}
