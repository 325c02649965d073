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
use rusqlite::{Connection, ErrorCode};

use super::{Backend, CommitResult, Log, LogQuery, Step, Table, Tally};

/// A reservation has three, and one for each group. A model call waits for it.
const MOST_BRIEF_WRITES: usize = 8;

const READ: &str = "BEGIN";
const WRITE: &str = "BEGIN IMMEDIATE";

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
        transact_briefly(&self.lookups, READ, move |connection| {
            statements::get(connection, table, &key)
        })
        .await
    }

    async fn list(&self, table: Table, prefix: String) -> Result<Vec<(String, String)>, Failure> {
        transact(&self.reports, READ, move |connection| {
            statements::list(connection, table, &prefix)
        })
        .await
    }

    async fn entries(&self, query: LogQuery) -> Result<Vec<(u64, String)>, Failure> {
        transact(&self.reports, READ, move |connection| statements::entries(connection, &query))
            .await
    }

    async fn oldest(
        &self,
        log: Log,
        after: u64,
        limit: usize,
    ) -> Result<Vec<(u64, String)>, Failure> {
        transact(&self.reports, READ, move |connection| {
            statements::oldest(connection, log, after, limit)
        })
        .await
    }

    async fn totals(&self, points: Vec<(String, i64)>) -> Result<Vec<Tally>, Failure> {
        transact(&self.reports, READ, move |connection| {
            let total = |(series, second): &(String, i64)| {
                statements::total_before(connection, series, *second)
            };
            points.iter().map(total).collect()
        })
        .await
    }

    async fn commit(&self, step: Step) -> Result<CommitResult, Failure> {
        let is_brief = step.writes.len() <= MOST_BRIEF_WRITES;
        let commit = move |connection: &Connection| statements::commit(connection, &step);
        match is_brief {
            true => transact_briefly(&self.writer, WRITE, commit).await,
            false => transact(&self.writer, WRITE, commit).await,
        }
    }

    async fn scrub(&self) -> Result<(), Failure> {
        let (writer, statements) = (self.writer.clone(), "VACUUM; PRAGMA wal_checkpoint(TRUNCATE)");
        blocking(move || writer.lock().execute_batch(statements).map_err(unavailable)).await
    }

    async fn time(&self) -> Result<Timestamp, Failure> {
        Ok(Timestamp::now())
    }
}

/// For work of some microseconds, which is less than it takes to wake another thread. It goes to
/// one only if it would have to wait for a lock.
async fn transact_briefly<T: Send + 'static>(
    connection: &Shared,
    begin: &'static str,
    work: impl Fn(&Connection) -> rusqlite::Result<T> + Send + 'static,
) -> Result<T, Failure> {
    let at_once = connection.try_lock().map(|connection| {
        connection.busy_timeout(Duration::ZERO)?;
        let result = in_transaction(&connection, begin, &work);
        connection.busy_timeout(file::BUSY_TIMEOUT).and(result)
    });
    let is_busy =
        |error: &rusqlite::Error| error.sqlite_error_code() == Some(ErrorCode::DatabaseBusy);
    match at_once.filter(|result| !result.as_ref().is_err_and(is_busy)) {
        Some(result) => result.map_err(unavailable),
        None => transact(connection, begin, work).await,
    }
}

async fn transact<T: Send + 'static>(
    connection: &Shared,
    begin: &'static str,
    work: impl FnOnce(&Connection) -> rusqlite::Result<T> + Send + 'static,
) -> Result<T, Failure> {
    let connection = connection.clone();
    blocking(move || in_transaction(&connection.lock(), begin, work).map_err(unavailable)).await
}

/// rusqlite's own transactions parse their statements each time, which a reservation would feel.
fn in_transaction<T>(
    connection: &Connection,
    begin: &str,
    work: impl FnOnce(&Connection) -> rusqlite::Result<T>,
) -> rusqlite::Result<T> {
    let run = |statement| connection.prepare_cached(statement)?.execute([]);
    run(begin)?;
    let _undo = RollBack(connection);
    let result = work(connection)?;
    run("COMMIT").map(|_| result)
}

/// Ends a transaction that an error or a panic has left open.
struct RollBack<'a>(&'a Connection);

impl Drop for RollBack<'_> {
    fn drop(&mut self) {
        if !self.0.is_autocommit() {
            self.0.execute_batch("ROLLBACK").ok();
        }
    }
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
