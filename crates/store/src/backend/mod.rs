//! The narrow interface below the rules: documents, logs, running totals and one atomic step.

mod redis;
mod sqlite;

use std::collections::BTreeSet;

use async_trait::async_trait;
use jiff::Timestamp;
use remote_llm_protocol::Failure;
use serde::{Deserialize, Serialize};
use strum::IntoStaticStr;

use crate::Tally;

pub use self::redis::Redis;
pub use sqlite::Sqlite;

#[async_trait]
pub trait Backend: Send + Sync {
    async fn get(&self, table: Table, key: String) -> Result<Option<String>, Failure>;

    /// The keys that start with `prefix` and their documents, in the order of the keys.
    async fn list(&self, table: Table, prefix: String) -> Result<Vec<(String, String)>, Failure>;

    /// Up to `limit` entries with numbers below `before`, newest first, and their numbers.
    async fn entries(&self, query: LogQuery) -> Result<Vec<(u64, String)>, Failure>;

    /// Up to `limit` entries with numbers above `after`, oldest first, and their numbers.
    async fn oldest(
        &self,
        log: Log,
        after: u64,
        limit: usize,
    ) -> Result<Vec<(u64, String)>, Failure>;

    /// For each series and second, the sum of all that was added to it before that second.
    async fn totals(&self, points: Vec<(String, i64)>) -> Result<Vec<Tally>, Failure>;

    /// Makes all of the writes if every guard holds and every ceiling has room, or else none.
    async fn commit(&self, step: Step) -> Result<CommitResult, Failure>;

    /// Rids the backend's files of what documents held earlier.
    async fn scrub(&self) -> Result<(), Failure>;

    /// The one clock that all who share this backend agree on.
    async fn time(&self) -> Result<Timestamp, Failure>;
}

/// A set of JSON documents by key.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, IntoStaticStr)]
#[serde(rename_all = "kebab-case")]
#[strum(serialize_all = "kebab-case")]
pub enum Table {
    /// Single documents: the settings, the revision, the admin token's hash.
    Server,
    Users,
    /// A user's folded name → id.
    Names,
    /// The id of a deleted user → name.
    FormerUsers,
    /// A token's hash → its user and id.
    Tokens,
    /// `user/token` → the time of its last use.
    TokenUses,
    SignIns,
    Groups,
    /// The id of a deleted group → name.
    FormerGroups,
    /// An identity provider's issuer and subject → the user's id.
    Subjects,
    /// `user/grant` → what the identity provider last said.
    Grants,
    /// `kind/hash` → a record that expires.
    Codes,
    /// Those that the webhook has not yet taken.
    Alerts,
    /// The key that a Redis store has made for its secrets.
    Keys,
    /// The answers to the admin's forms, and what was typed into them and not yet saved.
    Forms,
    /// The hash of a backup that is partly imported → how many of its lines are in.
    Imports,
    /// How far the store's own upkeep has come: upgrades, encryption and retention.
    Upgrades,
    /// `user/project`
    Projects,
    /// `user/session`
    Sessions,
    /// `user/session` → the node that it belongs to.
    Owners,
    Leases,
    /// `user/latest` and `user/version/number`
    Instructions,
    /// `user/digest`, `user/info` and `user/setup`
    Personal,
    /// `user/channels`, and the key that signs pushes.
    Notifications,
    Nodes,
    Orders,
    /// A node → its last live check.
    LiveChecks,
    /// Calls in flight.
    Calls,
    /// `series/call` → the tokens and the billionths of a dollar that the call has reserved there.
    Holds,
    /// The series that are split by model → that model.
    Models,
    ProjectNames,
    /// `second/random` → the sum of calls that have left the ledger.
    Summaries,
}

/// A list that grows at its end. Its entries are numbered from 1, and have an owner to select them by.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, IntoStaticStr)]
#[serde(rename_all = "kebab-case")]
#[strum(serialize_all = "kebab-case")]
pub enum Log {
    Ledger,
    Audit,
}

#[derive(Serialize)]
pub struct LogQuery {
    pub log: Log,
    pub owner: Option<String>,
    pub before: Option<u64>,
    pub limit: usize,
}

#[derive(Clone, Serialize)]
pub struct Step {
    pub guards: Vec<Guard>,
    pub ceilings: Vec<Ceiling>,
    pub writes: Vec<Write>,
}

/// Holds while a document is the expected one; `None` expects that there is none.
#[derive(Clone, Serialize)]
pub struct Guard {
    pub table: Table,
    pub key: String,
    pub expected: Option<String>,
}

/// Has room while what was added to `series` from the second `since` on, plus the
/// [`Table::Holds`] under `series/`, is below each limit.
#[derive(Clone, Serialize)]
pub struct Ceiling {
    pub series: String,
    pub since: i64,
    pub cache_read_weight: f64,
    pub tokens: Option<u64>,
    pub nanodollars: Option<u64>,
}

#[derive(Clone, Serialize)]
pub enum Write {
    Put {
        table: Table,
        key: String,
        value: String,
    },
    Delete {
        table: Table,
        key: String,
    },
    Append {
        log: Log,
        owner: String,
        value: String,
    },
    Amend {
        log: Log,
        number: u64,
        value: String,
    },
    /// Removes the entries up to this number, which have these owners.
    Trim {
        log: Log,
        through: u64,
        owners: BTreeSet<String>,
    },
    /// Of the series' totals from `start` up to `end`, keeps only the last.
    Merge {
        series: String,
        start: i64,
        end: i64,
    },
    /// A `second` before the series' latest counts as that one, since clocks differ.
    Add {
        series: String,
        second: i64,
        tally: Tally,
    },
}

#[derive(Debug, PartialEq, Eq)]
pub enum CommitResult {
    Applied,
    NoRoom,
    GuardFailed,
}
