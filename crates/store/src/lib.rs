//! Users, limits, the ledger, settings and the audit log.
//!
//! Every rule is written once, as a method of [`Store`]. A backend only keeps documents, logs and
//! running totals, and changes them atomically. Any number of processes may share one backend, so
//! nothing that is cached here is trusted without a check of its revision.

mod admission;
mod audit;
mod backend;
mod backup;
mod bills;
mod documents;
mod forms;
mod hosts;
mod ids;
mod instructions;
mod leases;
mod ledger;
mod live_checks;
mod nodes;
mod period;
mod personal;
mod prices;
mod projects;
mod settings;
mod sign_in;
mod snapshot;
mod switches;
mod tally;
mod tokens;
mod users;

use std::collections::HashMap;
use std::path::PathBuf;
use std::sync::Arc;

use jiff::Timestamp;
use parking_lot::Mutex;
use remote_llm_protocol::{Failure, Secret};

pub use admission::{Admission, Call, Standing};
pub use audit::{Actor, AuditEntry, AuditFilter, AuditKind, AuditRecord, MAX_AUDIT_TEXT_BYTES};
pub use backup::BackupSummary;
pub use bills::Bill;
pub use forms::FormRecord;
pub use hosts::HostPattern;
pub use ids::{CallId, OrderId, TokenId, UserId};
pub use leases::Owner;
pub use ledger::{LedgerRow, Series};
pub use live_checks::{Check, CheckStatus, LiveCheck, LiveCheckState};
pub use nodes::{ListedSession, NodeStatus, Order, ProviderStatus};
pub use period::{Period, Span};
pub use prices::{LongContext, Price, PriceSource, ShippedPrice, ShippedPrices};
pub use projects::ProjectSettings;
pub use settings::{NetworkPolicy, ProxyUrl, Settings};
pub use sign_in::SIGN_IN_LIFETIME;
pub use switches::Switch;
pub use tally::Tally;
pub use tokens::{Identity, Token};
pub use users::{Allowance, MAX_TOKEN_LIMIT, NewUser, User};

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
    clock: Arc<dyn Fn() -> Timestamp + Send + Sync>,
    snapshot: Arc<Mutex<Option<Arc<snapshot::Snapshot>>>>,
    /// When this process last recorded each token's use.
    recorded_uses: Arc<Mutex<HashMap<TokenId, Timestamp>>>,
    /// Held while a failed settlement is retried, so that an outage is polled by one at a time.
    retrying: Arc<tokio::sync::Mutex<()>>,
}

impl Store {
    pub async fn open(location: &StoreLocation) -> Result<Self, Failure> {
        let backend: Arc<dyn backend::Backend> = match location {
            StoreLocation::Redis(url) => Arc::new(backend::Redis::open(url).await?),
            StoreLocation::File(path) => Arc::new(backend::Sqlite::open(path.clone()).await?),
        };
        let store = Self {
            backend,
            clock: Arc::new(Timestamp::now),
            snapshot: Arc::default(),
            recorded_uses: Arc::default(),
            retrying: Arc::default(),
        };
        store.add_missing_items().await.map(|()| store)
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
