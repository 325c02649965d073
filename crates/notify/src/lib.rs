//! Tells a user that a turn has ended or asks, by Web Push and by their webhook.
//!
//! A [`Notice`] has no place for a prompt, a title or code. All that is sent leaves through the
//! broker, under the admin's network policy.

mod notice;
mod web_push;

use std::time::Duration;

use futures_util::future::join_all;
use remote_llm_broker::Broker;
use remote_llm_protocol::{Failure, FailureKind};
use remote_llm_store::{Channels, Identity, PushSubscription, Store, UserId, WebhookUrl};
use url::Url;

pub use self::notice::{Notice, Occasion};
use self::web_push::SigningKey;

/// Before each further attempt. Nothing is stored, so a restart loses what is still under way.
const PAUSES: [Duration; 2] = [Duration::from_secs(5), Duration::from_secs(30)];
/// How long a push service keeps a message for a phone that is switched off.
const PUSH_SECONDS: &str = "86400";

#[derive(Clone)]
pub struct Notifier {
    store: Store,
    broker: Broker,
}

enum Channel {
    Webhook(WebhookUrl),
    Browser(PushSubscription),
}

impl Notifier {
    pub fn new(store: Store, broker: Broker) -> Self {
        Self { store, broker }
    }

    /// Sends it in the background.
    pub fn tell(&self, user: UserId, notice: Notice) {
        let notifier = self.clone();
        tokio::spawn(async move {
            let outcomes = notifier.send(&user, &notice, &PAUSES).await;
            let outcomes = outcomes.unwrap_or_else(|failure| vec![Err(failure)]);
            for failure in outcomes.into_iter().filter_map(Result::err) {
                tracing::info!(%user, cause = failure.message, "a notification was not delivered");
            }
        });
    }

    /// Tries each of the user's channels once, and gives the first failure.
    pub async fn test(&self, user: &UserId) -> Result<(), Failure> {
        let outcomes = self.send(user, &Notice::Test, &[]).await?;
        if outcomes.is_empty() {
            return Err(Failure::invalid("no notification is switched on"));
        }
        outcomes.into_iter().collect()
    }

    /// What a browser subscribes with, in URL-safe Base64.
    pub async fn public_key(&self) -> Result<String, Failure> {
        Ok(self.signing_key().await?.public())
    }

    pub async fn check_webhook(&self, webhook: &WebhookUrl) -> Result<(), Failure> {
        self.broker.check_users_address(webhook.expose()).await
    }

    pub async fn check_subscription(&self, browser: &PushSubscription) -> Result<(), Failure> {
        web_push::encrypt(browser, b"")?;
        self.broker.check_users_address(&browser.endpoint).await
    }

    async fn send(
        &self,
        user: &UserId,
        notice: &Notice,
        pauses: &[Duration],
    ) -> Result<Vec<Result<(), Failure>>, Failure> {
        let Channels { origin, webhook, browsers } = self.store.channels(user).await?;
        let mut channels = Vec::from_iter(webhook.map(Channel::Webhook));
        for browser in browsers {
            let identity = Identity { user: user.clone(), token: browser.token.clone() };
            if self.store.still_valid(&[identity]).await? == [true] {
                channels.push(Channel::Browser(browser));
            }
        }
        let (origin, body) = (&origin, &notice.body(&origin));
        let deliveries = channels.iter().map(|channel| async move {
            let mut pauses = pauses.iter();
            loop {
                match (self.attempt(user, channel, origin, body).await, pauses.next()) {
                    (Err(failure), Some(pause)) if failure.kind != FailureKind::Invalid => {
                        tokio::time::sleep(*pause).await;
                    }
                    (outcome, _) => return outcome,
                }
            }
        });
        Ok(join_all(deliveries).await)
    }

    async fn attempt(
        &self,
        user: &UserId,
        channel: &Channel,
        origin: &str,
        body: &str,
    ) -> Result<(), Failure> {
        match channel {
            Channel::Webhook(webhook) => {
                let (url, headers) = (webhook.expose(), [("content-type", "application/json")]);
                outcome(url, self.broker.post_for_user(url, &headers, body.into()).await?.as_u16())
            }
            Channel::Browser(browser) => {
                let status = self.push(browser, origin, body).await?;
                // The browser has withdrawn its subscription.
                if matches!(status, 404 | 410) {
                    let forget =
                        |channels: &mut Channels| channels.browsers.retain(|it| it != browser);
                    self.store.change_channels(user, forget).await?;
                }
                outcome(&browser.endpoint, status)
            }
        }
    }

    async fn push(
        &self,
        browser: &PushSubscription,
        origin: &str,
        body: &str,
    ) -> Result<u16, Failure> {
        let (url, now) = (&browser.endpoint, self.store.now().as_second());
        let authorization = self.signing_key().await?.authorization(url, origin, now)?;
        let headers = [
            ("authorization", authorization.as_str()),
            ("content-encoding", "aes128gcm"),
            ("content-type", "application/octet-stream"),
            ("ttl", PUSH_SECONDS),
            ("urgency", "high"),
        ];
        let message = web_push::encrypt(browser, body.as_bytes())?;
        Ok(self.broker.post_for_user(url, &headers, message).await?.as_u16())
    }

    async fn signing_key(&self) -> Result<SigningKey, Failure> {
        SigningKey::read(&self.store.push_key(SigningKey::generate).await?)
    }
}

/// Only a failure that is not `Invalid` is worth another attempt.
fn outcome(url: &Url, status: u16) -> Result<(), Failure> {
    let kind = match status {
        200..300 => return Ok(()),
        408 | 429 | 500.. => FailureKind::Unavailable,
        _ => FailureKind::Invalid,
    };
    let host = url.host_str().unwrap_or_default();
    Err(Failure::new(kind, format!("{host} answered with status {status}")))
}
