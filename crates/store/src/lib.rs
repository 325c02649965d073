//! Users, limits, the ledger, settings and the audit log.
//!
//! Every rule is written once, as a method of [`Store`]. A backend only keeps documents, logs and
//! running totals, and changes them atomically. Any number of processes may share one backend, so
//! nothing that is cached here is trusted without a check of its revision.

pub mod seal;

mod admission;
mod alerts;
mod audit;
mod backend;
mod backup;
mod budgets;
mod codes;
mod documents;
mod forms;
mod groups;
mod hosts;
mod ids;
mod instructions;
mod keys;
mod leases;
mod ledger;
mod links;
mod live_checks;
mod nodes;
mod notifications;
mod period;
mod personal;
mod prices;
mod projects;
mod retention;
mod secret_urls;
mod secrets;
mod settings;
mod sign_in;
mod snapshot;
mod switches;
mod tally;
mod terms;
mod tokens;
mod top_ups;
mod upgrade;
mod users;

use std::collections::HashMap;
use std::path::PathBuf;
use std::sync::Arc;

use jiff::Timestamp;
use parking_lot::Mutex;
use remote_llm_protocol::{Failure, Secret};

pub use admission::{Admission, Call};
pub use alerts::Alert;
pub use audit::{Actor, AuditEntry, AuditFilter, AuditKind, AuditRecord, MAX_AUDIT_TEXT_BYTES};
pub use backup::BackupSummary;
pub use budgets::{Budget, Budgets, Gauge, MAX_COST_LIMIT, MAX_TOKEN_LIMIT, Unit};
pub use codes::Coded;
pub use forms::FormRecord;
pub use groups::Group;
pub use hosts::HostPattern;
pub use ids::{CallId, GroupId, OrderId, TokenId, UserId};
pub use keys::{GivenKeys, key_file};
pub use leases::LiveNode;
pub use ledger::{Attribution, LedgerRow, Scope, Series};
pub use links::{Grant, Link, Vouched};
pub use live_checks::{Check, CheckStatus, LiveCheck, LiveCheckState};
pub use nodes::{ListedSession, NodeStatus, Order, ProviderStatus};
pub use notifications::{Channels, PushSubscription};
pub use period::{Period, Span};
pub use prices::{LongContext, Price, PriceSource, ShippedPrice, ShippedPrices};
pub use projects::ProjectSettings;
pub use secret_urls::{ProxyUrl, WebhookUrl};
pub use settings::{NetworkPolicy, Settings};
pub use sign_in::{Authority, Proof, SIGN_IN_LIFETIME};
pub use switches::Switch;
pub use tally::Tally;
pub use terms::{AllowedModels, Terms};
pub use tokens::{Identity, Token, TokenKind, TokenRequest, hash as hash_secret};
pub use top_ups::TopUp;
pub use users::{Allowance, NewUser, Role, User};

/// Where the data is kept.
#[derive(Clone, Debug)]
pub enum StoreLocation {
    /// A SQLite file, which is made if it is missing.
    File(PathBuf),
    /// A `redis://` or `rediss://` URL.
    Redis(Secret),
}

/// A handle on the server's data. Clones share their connections.
#[derive(Clone)]
pub struct Store {
    backend: Arc<dyn backend::Backend>,
    keys: Arc<secrets::Keys>,
    clock: Arc<dyn Fn() -> Timestamp + Send + Sync>,
    snapshot: Arc<Mutex<Option<Arc<snapshot::Snapshot>>>>,
    /// When this process last recorded each token's use.
    recorded_uses: Arc<Mutex<HashMap<TokenId, Timestamp>>>,
    /// Until when the identity provider's last word on each user holds, at least.
    confirmed_until: Arc<Mutex<HashMap<UserId, Timestamp>>>,
    /// Held while a failed settlement is retried, so that an outage is polled by one at a time.
    retrying: Arc<tokio::sync::Mutex<()>>,
}

impl Store {
    /// With the key that the store makes for itself.
    pub async fn open(location: &StoreLocation) -> Result<Self, Failure> {
        Self::open_with(location, &GivenKeys::default()).await
    }

    pub async fn open_with(location: &StoreLocation, keys: &GivenKeys) -> Result<Self, Failure> {
        let store = Self::connect(location, keys).await?;
        store.check_keys().await?;
        store.upgrade().await.map(|()| store)
    }

    /// Removes the secrets that the keys do not open, and counts the documents that had one.
    pub async fn forget_lost_secrets(
        location: &StoreLocation,
        keys: &GivenKeys,
    ) -> Result<usize, Failure> {
        Self::connect(location, keys).await?.reseal(secrets::IfLost::Forget).await
    }

    async fn connect(location: &StoreLocation, keys: &GivenKeys) -> Result<Self, Failure> {
        let backend: Arc<dyn backend::Backend> = match location {
            StoreLocation::Redis(url) => Arc::new(backend::Redis::open(url).await?),
            StoreLocation::File(path) => Arc::new(backend::Sqlite::open(path.clone()).await?),
        };
        Ok(Self {
            keys: Arc::new(keys.complete(location, &*backend).await?),
            backend,
            clock: Arc::new(Timestamp::now),
            snapshot: Arc::default(),
            recorded_uses: Arc::default(),
            confirmed_until: Arc::default(),
            retrying: Arc::default(),
        })
    }

    /// Takes the time from `clock` in place of the system's.
    #[must_use]
    pub fn with_clock(self, clock: impl Fn() -> Timestamp + Send + Sync + 'static) -> Self {
        Self { clock: Arc::new(clock), ..self }
    }

    pub fn now(&self) -> Timestamp {
        (self.clock)()
    }
}
