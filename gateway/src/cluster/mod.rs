//! Several gateways on one store. Each holds a lease, a session belongs to one of them while that
//! lease lasts, and the others forward to it.

mod forward;
mod lease;
mod routing;

use std::time::Duration;

use axum::http::HeaderValue;
use axum::http::header::AUTHORIZATION;
use remote_llm_protocol::http::Page;
use remote_llm_protocol::{Failure, FailureKind, SessionId};
use remote_llm_store::{Order, Owner, UserId};
use serde::de::DeserializeOwned;
use tokio::sync::watch;
use tokio::time::Instant;

pub use self::lease::join;
pub use self::routing::route;
use crate::Gateway;

/// Marks a request from another gateway, which is never forwarded again. It grants nothing: the
/// user's token is checked at both.
pub const FORWARDED_HEADER: &str = "remote-llm-forwarded";

const CONNECT_LIMIT: Duration = Duration::from_secs(2);
const LIST_LIMIT: Duration = Duration::from_secs(5);
/// How long after this gateway a healthy one may need to reach the store again.
const TIME_TO_RETURN: Duration = Duration::from_secs(10);

pub struct Cluster {
    /// Where the other gateways reach this one.
    url: String,
    client: reqwest::Client,
    /// Until then this gateway may act for its sessions.
    leased_until: watch::Sender<Instant>,
    /// Since then it has had its lease without a break.
    leased_since: watch::Sender<Instant>,
    /// The gateways that had a lease when this one was last renewed.
    live: watch::Sender<Vec<String>>,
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

impl Gateway {
    /// Makes a session this gateway's, unless it is another's.
    pub(crate) async fn claim(&self, user: &UserId, id: &SessionId) -> Result<bool, Failure> {
        let node = self.workspaces.node();
        Ok(self.cluster.is_none() || self.store.claim(user, id, node).await?.node == node)
    }

    /// Takes a session that is gone from here off the store's list, unless it has moved.
    pub(crate) async fn unlist(&self, user: &UserId, id: &SessionId) -> Result<(), Failure> {
        match self.owner(user, id).await? {
            Some(owner) if owner.node != self.workspaces.node() => Ok(()),
            _ => self.store.remove_session(user, id).await,
        }
    }

    /// Deletes a session on a user's or an admin's word. If it came here from a gateway that is
    /// still down, that one deletes what it kept when it returns.
    pub(crate) async fn erase_session(&self, user: &UserId, id: &SessionId) -> Result<(), Failure> {
        if let Some(Owner { node, previous: Some(previous) }) = self.owner(user, id).await?
            && node == self.workspaces.node()
            && self.store.live_nodes().await?.iter().all(|(live, _)| *live != previous)
        {
            let order = Order::DeleteSession(user.clone(), id.clone());
            self.store.order_node(&previous, &order).await?;
        }
        self.delete_session(user, id).await
    }

    /// Says why a chat is not here, if the session was taken over from another gateway.
    pub(crate) async fn moved(&self, user: &UserId, id: &SessionId) -> Option<Failure> {
        self.owner(user, id).await.ok()??.previous?;
        let message = "this chat's history is on a gateway that failed, and is out of reach until \
                       that one returns";
        let hint = "`remote-llm chats` lists it again then, with any edits that it had not sent";
        Some(Failure::new(FailureKind::NotFound, message).hint(hint))
    }

    async fn owner(&self, user: &UserId, id: &SessionId) -> Result<Option<Owner>, Failure> {
        if self.cluster.is_some() { self.store.owner(user, id).await } else { Ok(None) }
    }
}
