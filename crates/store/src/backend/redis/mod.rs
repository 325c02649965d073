//! The backend on one Redis server. `functions.lua` describes the keys.

use std::sync::LazyLock;
use std::time::Duration;

use async_trait::async_trait;
use jiff::Timestamp;
use redis::aio::{ConnectionManager, ConnectionManagerConfig};
use redis::{FromRedisValue, RedisError, Script};
use remote_llm_protocol::{Failure, FailureKind, Secret};
use serde::Serialize;

use super::{Backend, CommitResult, Log, LogQuery, Step, Table, Tally};
use crate::documents::encode;
use crate::tally::Columns;

const FORMAT: u32 = 2;

/// Redis serves nobody else while a script runs, so a report is asked for in parts of this size.
const POINTS_PER_SCRIPT: usize = 256;

static FUNCTIONS: LazyLock<Script> = LazyLock::new(|| Script::new(include_str!("functions.lua")));

pub struct Redis(ConnectionManager);

impl Redis {
    pub async fn open(url: &Secret) -> Result<Self, Failure> {
        let client = redis::Client::open(url.expose().trim()).map_err(|error| {
            Failure::invalid(format!("REDIS_URL is not valid: {error}"))
                .hint("write it like redis://:password@host:6379/0, or with rediss:// for TLS")
        })?;
        // While Redis is down a request fails at once, and the next one connects again.
        let config = ConnectionManagerConfig::new()
            .set_number_of_retries(0)
            .set_connection_timeout(Some(Duration::from_secs(5)))
            .set_response_timeout(Some(Duration::from_secs(5)));
        let connection = client.get_connection_manager_with_config(config).await;
        let redis = Self(connection.map_err(unavailable)?);
        let format: u32 = redis.call("format", FORMAT).await?;
        if format > FORMAT {
            let message = format!(
                "the data in Redis has format {format}, and this server knows up to {FORMAT}"
            );
            return Err(Failure::invalid(message).hint("upgrade remote-llm-server"));
        }
        Ok(redis)
    }

    async fn call<T: FromRedisValue>(
        &self,
        function: &str,
        argument: impl Serialize,
    ) -> Result<T, Failure> {
        let mut invocation = FUNCTIONS.arg(function);
        invocation
            .arg(encode(&argument))
            .invoke_async(&mut self.0.clone())
            .await
            .map_err(unavailable)
    }
}

#[async_trait]
impl Backend for Redis {
    async fn get(&self, table: Table, key: String) -> Result<Option<String>, Failure> {
        self.call("get", (table, key)).await
    }

    async fn list(&self, table: Table, prefix: String) -> Result<Vec<(String, String)>, Failure> {
        self.call("list", (table, prefix)).await
    }

    async fn entries(&self, query: LogQuery) -> Result<Vec<(u64, String)>, Failure> {
        self.call("entries", query).await
    }

    async fn oldest(
        &self,
        log: Log,
        after: u64,
        limit: usize,
    ) -> Result<Vec<(u64, String)>, Failure> {
        self.call("oldest", (log, after, limit)).await
    }

    async fn totals(&self, points: Vec<(String, i64)>) -> Result<Vec<Tally>, Failure> {
        let mut totals = Vec::new();
        for part in points.chunks(POINTS_PER_SCRIPT) {
            let rows: Vec<Columns> = self.call("totals", part).await?;
            totals.extend(rows.into_iter().map(Tally::from));
        }
        Ok(totals)
    }

    async fn commit(&self, step: Step) -> Result<CommitResult, Failure> {
        Ok(match self.call::<Option<bool>>("commit", step).await? {
            Some(true) => CommitResult::Applied,
            Some(false) => CommitResult::NoRoom,
            None => CommitResult::GuardFailed,
        })
    }

    /// A hosted Redis may refuse, and rewrites its files in its own time.
    async fn scrub(&self) -> Result<(), Failure> {
        for command in [&["BGREWRITEAOF"][..], &["BGSAVE", "SCHEDULE"]] {
            let asked =
                redis::cmd(command[0]).arg(&command[1..]).exec_async(&mut self.0.clone()).await;
            if let Err(error) = asked {
                tracing::info!(%error, "Redis did not rewrite its files at once");
            }
        }
        Ok(())
    }

    async fn time(&self) -> Result<Timestamp, Failure> {
        let asked = redis::cmd("TIME").query_async(&mut self.0.clone()).await;
        let (seconds, microseconds): (i64, i32) = asked.map_err(unavailable)?;
        Timestamp::new(seconds, microseconds * 1000)
            .map_err(|error| Failure::because("the clock of Redis is wrong", &error))
    }
}

fn unavailable(error: RedisError) -> Failure {
    Failure::new(FailureKind::Unavailable, format!("cannot use the server's store, Redis: {error}"))
        .hint("try again in a moment; the operator should check Redis and REDIS_URL")
}
