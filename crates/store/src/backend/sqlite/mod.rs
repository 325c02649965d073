//! The backend on one SQLite file, which several processes may open at once.

mod file;
mod flusher;
mod statements;

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use jiff::Timestamp;
use parking_lot::Mutex;
use remote_llm_protocol::{Failure, FailureKind};
use rusqlite::{Connection, ErrorCode, TransactionBehavior};

use super::{Backend, LogQuery, Outcome, Step, Table, Tally};

/// A reservation has this many, and a model call waits for it.
const MOST_BRIEF_WRITES: usize = 3;

pub struct Sqlite {
    writer: Shared,
    /// For single documents, so that no sign-in waits behind a report.
    lookups: Shared,
    reports: Shared,
}

type Shared = Arc<Mutex<Connection>>;

impl Sqlite {
    pub async fn open(path: PathBuf) -> Result<Self, Failure> {
        blocking(move || {
            file::prepare(&path)?;
            let connect = || file::connect(&path).map(Mutex::new).map(Arc::new);
            let sqlite = Self { writer: connect()?, lookups: connect()?, reports: connect()? };
            let (connection, writer) = (file::connect(&path)?, Arc::downgrade(&sqlite.writer));
            std::thread::spawn(move || flusher::run(&connection, &writer));
            Ok(sqlite)
        })
        .await
    }
}

#[async_trait]
impl Backend for Sqlite {
    async fn get(&self, table: Table, key: String) -> Result<Option<String>, Failure> {
        transact_briefly(&self.lookups, TransactionBehavior::Deferred, move |connection| {
            statements::get(connection, table, &key)
        })
        .await
    }

    async fn list(&self, table: Table, prefix: String) -> Result<Vec<(String, String)>, Failure> {
        transact(&self.reports, TransactionBehavior::Deferred, move |connection| {
            statements::list(connection, table, &prefix)
        })
        .await
    }

    async fn entries(&self, query: LogQuery) -> Result<Vec<(u64, String)>, Failure> {
        transact(&self.reports, TransactionBehavior::Deferred, move |connection| {
            statements::entries(connection, &query)
        })
        .await
    }

    async fn totals(&self, points: Vec<(String, i64)>) -> Result<Vec<Tally>, Failure> {
        transact(&self.reports, TransactionBehavior::Deferred, move |connection| {
            let total = |(series, second): &(String, i64)| {
                statements::total_before(connection, series, *second)
            };
            points.iter().map(total).collect()
        })
        .await
    }

    async fn commit(&self, step: Step) -> Result<Outcome, Failure> {
        let is_brief = step.writes.len() <= MOST_BRIEF_WRITES;
        let commit = move |connection: &Connection| statements::commit(connection, &step);
        match is_brief {
            true => transact_briefly(&self.writer, TransactionBehavior::Immediate, commit).await,
            false => transact(&self.writer, TransactionBehavior::Immediate, commit).await,
        }
    }

    async fn time(&self) -> Result<Timestamp, Failure> {
        Ok(Timestamp::now())
    }
}

/// For work of some microseconds, which is less than it takes to wake another thread. It goes to
/// one only if it would have to wait for a lock.
async fn transact_briefly<T: Send + 'static>(
    connection: &Shared,
    behavior: TransactionBehavior,
    work: impl Fn(&Connection) -> rusqlite::Result<T> + Send + 'static,
) -> Result<T, Failure> {
    let at_once = connection.try_lock().map(|mut connection| {
        connection.busy_timeout(Duration::ZERO)?;
        let result = in_transaction(&mut connection, behavior, &work);
        connection.busy_timeout(file::BUSY_TIMEOUT).and(result)
    });
    let is_busy =
        |error: &rusqlite::Error| error.sqlite_error_code() == Some(ErrorCode::DatabaseBusy);
    match at_once.filter(|result| !result.as_ref().is_err_and(is_busy)) {
        Some(result) => result.map_err(unavailable),
        None => transact(connection, behavior, work).await,
    }
}

async fn transact<T: Send + 'static>(
    connection: &Shared,
    behavior: TransactionBehavior,
    work: impl FnOnce(&Connection) -> rusqlite::Result<T> + Send + 'static,
) -> Result<T, Failure> {
    let connection = connection.clone();
    blocking(move || in_transaction(&mut connection.lock(), behavior, work).map_err(unavailable))
        .await
}

fn in_transaction<T>(
    connection: &mut Connection,
    behavior: TransactionBehavior,
    work: impl FnOnce(&Connection) -> rusqlite::Result<T>,
) -> rusqlite::Result<T> {
    let transaction = connection.transaction_with_behavior(behavior)?;
    let result = work(&transaction)?;
    transaction.commit().map(|()| result)
}

fn unavailable(error: rusqlite::Error) -> Failure {
    Failure::new(FailureKind::Unavailable, format!("cannot use the data file: {error}"))
        .hint("the operator should check the disk that holds DATA_FILE")
}

async fn blocking<T: Send + 'static>(
    work: impl FnOnce() -> Result<T, Failure> + Send + 'static,
) -> Result<T, Failure> {
    let finished = tokio::task::spawn_blocking(work).await;
    finished.map_err(|error| Failure::because("the store stopped", &error))?
}
