//! Where each user is told that a turn has ended or asks, and the key that signs pushes.

use remote_llm_protocol::Failure;
use serde::{Deserialize, Serialize};
use url::Url;

use crate::backend::Table;
use crate::documents::put;
use crate::{Store, TokenId, UserId, WebhookUrl};

const VERSION: u32 = 1;
const PUSH_KEY: &str = "push-key";

#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct Channels {
    /// Where the user last reached their page, for the link in a notification.
    pub origin: String,
    pub webhook: Option<WebhookUrl>,
    pub browsers: Vec<PushSubscription>,
}

#[derive(Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct PushSubscription {
    /// The browser's sign-in. Nothing is sent once that has ended.
    pub token: TokenId,
    pub endpoint: Url,
    /// Both are in URL-safe Base64, as the browser gives them.
    pub public_key: String,
    pub auth_secret: String,
}

#[derive(Serialize, Deserialize)]
struct Versioned<T> {
    version: u32,
    #[serde(flatten)]
    fields: T,
}

#[derive(Default, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
struct PushKey {
    private_key: Option<String>,
}

impl Store {
    pub async fn channels(&self, user: &UserId) -> Result<Channels, Failure> {
        readable(self.get(Table::Notifications, &channels_key(user)).await?)
    }

    /// Also drops the browsers whose tokens are gone. `change` may run again.
    pub async fn change_channels(
        &self,
        user: &UserId,
        change: impl Fn(&mut Channels),
    ) -> Result<(), Failure> {
        loop {
            let (stored, guard) =
                self.get_guarded(Table::Notifications, &channels_key(user)).await?;
            let tokens = self.user(user).await?.ok_or_else(UserId::unknown)?.tokens;
            let mut fields: Channels = readable(stored)?;
            change(&mut fields);
            fields.browsers.retain(|browser| tokens.iter().any(|it| it.id == browser.token));
            let write =
                put(Table::Notifications, &guard.key, &Versioned { version: VERSION, fields });
            if self.write_if(vec![guard], vec![write]).await? {
                return Ok(());
            }
        }
    }

    /// The same for all gateways. The first to need it has it made.
    pub async fn push_key(
        &self,
        make: impl Fn() -> Result<String, Failure>,
    ) -> Result<String, Failure> {
        loop {
            let (stored, guard) = self.get_guarded(Table::Notifications, PUSH_KEY).await?;
            if let PushKey { private_key: Some(key) } = readable(stored)? {
                return Ok(key);
            }
            let made =
                Versioned { version: VERSION, fields: PushKey { private_key: Some(make()?) } };
            self.write_if(vec![guard], vec![put(Table::Notifications, PUSH_KEY, &made)]).await?;
        }
    }
}

fn readable<T: Default>(stored: Option<Versioned<T>>) -> Result<T, Failure> {
    match stored {
        Some(Versioned { version: ..=VERSION, fields }) => Ok(fields),
        Some(_) => Err(Failure::other("a newer server has written the notification settings")),
        None => Ok(T::default()),
    }
}

fn channels_key(user: &UserId) -> String {
    format!("{user}/channels")
}
