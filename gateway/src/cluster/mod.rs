//! Several gateways on one store. Each holds a lease, a session belongs to one of them while that
//! lease lasts, and the others forward to it.

mod forward;
mod routing;

use std::time::Duration;

use axum::http::HeaderValue;
use axum::http::header::AUTHORIZATION;
use remote_llm_protocol::Failure;
use remote_llm_protocol::http::Page;
use serde::de::DeserializeOwned;
use tokio::sync::watch;
use tokio::time::Instant;

pub use self::routing::{Routing, route};

/// Marks a request from another gateway, which is never forwarded again. It grants nothing: the
/// user's token is checked at both.
pub const FORWARDED_HEADER: &str = "remote-llm-forwarded";

const CONNECT_LIMIT: Duration = Duration::from_secs(2);
const LIST_LIMIT: Duration = Duration::from_secs(5);
/// How long after this gateway a healthy one may need to reach the store again.
const TIME_TO_RETURN: Duration = Duration::from_secs(10);

pub struct Cluster {
    /// Where the other gateways reach this one.
    pub(crate) url: String,
    client: reqwest::Client,
    /// Until then this gateway may act for its sessions.
    pub(crate) leased_until: watch::Sender<Instant>,
    /// Since then it has had its lease without a break.
    pub(crate) leased_since: watch::Sender<Instant>,
    /// The gateways that had a lease when this one was last renewed.
    pub(crate) live: watch::Sender<Vec<String>>,
}

impl Cluster {
    pub fn new(url: String) -> Result<Self, Failure> {
        let client = reqwest::Client::builder()
            .no_proxy()
            .redirect(reqwest::redirect::Policy::none())
            .connect_timeout(CONNECT_LIMIT)
            // A kept connection to a gateway that has died would fail a request that could wait.
            .pool_max_idle_per_host(0)
            .build()
            .map_err(|error| {
                Failure::because("cannot set up a client for other gateways", &error)
            })?;
        let [leased_until, leased_since] = [Instant::now(); 2].map(watch::Sender::new);
        Ok(Self { url, client, leased_until, leased_since, live: watch::Sender::default() })
    }

    /// All that another gateway has of a list.
    pub async fn list<T: DeserializeOwned>(
        &self,
        url: String,
        authorization: &HeaderValue,
    ) -> reqwest::Result<Vec<T>> {
        let (mut items, mut cursor) = (Vec::new(), Some("0".to_owned()));
        while let Some(next) = cursor {
            let request = self.client.get(&url).query(&[("cursor", &*next), ("limit", "1000")]);
            let request =
                request.header(AUTHORIZATION, authorization).header(FORWARDED_HEADER, "1");
            let page: Page<T> =
                request.timeout(LIST_LIMIT).send().await?.error_for_status()?.json().await?;
            items.extend(page.items);
            cursor = page.next;
        }
        Ok(items)
    }

    pub(crate) fn has_lease(&self) -> bool {
        *self.leased_until.borrow() > Instant::now()
    }

    /// When the store has been away, every lease has lapsed though no gateway has failed.
    fn can_tell_who_failed(&self) -> bool {
        self.has_lease() && self.leased_since.borrow().elapsed() > TIME_TO_RETURN
    }
}
