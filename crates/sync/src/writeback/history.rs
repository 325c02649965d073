//! The turns of a project and their contents, in one SQLite file.
//!
//! Writes gather in a transaction until a commit, so a kill leaves all of them or none.

use std::collections::HashSet;
use std::path::{Path, PathBuf};

use remote_llm_protocol::files::ContentHash;
use remote_llm_protocol::{ChatId, Failure, SessionId, TurnId};
use rusqlite::types::FromSql;
use rusqlite::{Connection, OptionalExtension, Params, params};

use super::content::{Content, Version};
use super::record::{Status, TurnRecord};
use super::retention::Footprint;

const FORMAT: u32 = 3;

/// The record is the last column, so that a query of the others does not read it.
const SCHEMA: &str = "
    CREATE TABLE turns (
        number INTEGER PRIMARY KEY, change_set TEXT NOT NULL, session TEXT NOT NULL,
        at INTEGER NOT NULL, bytes INTEGER NOT NULL, waiting INTEGER NOT NULL,
        undoable INTEGER NOT NULL, untold INTEGER NOT NULL, unfinished INTEGER NOT NULL,
        record TEXT NOT NULL
    );
    CREATE TABLE contents (hash BLOB PRIMARY KEY, bytes BLOB NOT NULL);
";

pub(super) struct History {
    connection: Connection,
    pub path: PathBuf,
    /// Kept since this was opened, maybe for a turn that is still to come.
    fresh: HashSet<ContentHash>,
}

/// Which turns to list.
pub(super) enum Which<'a> {
    All,
    Waiting,
    Undoable,
    Unfinished,
    ChangeSet(&'a str),
    Session(&'a SessionId),
    Turn(&'a SessionId, &'a TurnId),
    /// Those of which the chat's agent believes something that is not so. What a background
    /// process wrote is of no chat, and is told to whichever comes next.
    Untold(&'a SessionId, &'a ChatId),
}

impl History {
    pub fn open(path: &Path) -> Result<Self, Failure> {
        let connection = Connection::open(path).map_err(|error| failure(path, &error))?;
        let history = Self { connection, path: path.to_owned(), fresh: HashSet::new() };
        // The project's lock admits one process, so SQLite needs no shared memory.
        history.batch("PRAGMA locking_mode = EXCLUSIVE; PRAGMA synchronous = NORMAL")?;
        match history.value::<u32>("PRAGMA user_version", [])? {
            Some(FORMAT) => Ok(history),
            // Later formats only add to what a record may say.
            Some(1 | 2) => {
                history.batch(&format!("PRAGMA user_version = {FORMAT}")).map(|()| history)
            }
            Some(0) | None => {
                history.batch(&format!(
                    "PRAGMA auto_vacuum = FULL; PRAGMA journal_mode = WAL;
                     BEGIN; {SCHEMA} PRAGMA user_version = {FORMAT}; COMMIT"
                ))?;
                Ok(history)
            }
            Some(format) => Err(Failure::other(format!(
                "{} has format {format}, and this program reads format {FORMAT}",
                path.display()
            ))
            .hint("update remote-llm")),
        }
    }

    /// Makes the writes so far survive a kill.
    pub fn commit(&self) -> Result<(), Failure> {
        if self.connection.is_autocommit() { Ok(()) } else { self.batch("COMMIT") }
    }

    /// Makes the writes so far survive a power cut.
    pub fn flush(&self) -> Result<(), Failure> {
        self.commit()?;
        self.batch("PRAGMA checkpoint_fullfsync = ON; PRAGMA wal_checkpoint")
    }

    /// Oldest first.
    pub fn numbers(&self, which: Which<'_>) -> Result<Vec<u32>, Failure> {
        let (condition, parameters) = match which {
            Which::All => ("true", vec![]),
            Which::Waiting => ("waiting", vec![]),
            Which::Undoable => ("undoable", vec![]),
            Which::Unfinished => ("unfinished", vec![]),
            Which::ChangeSet(id) => ("change_set = ?", vec![id]),
            Which::Session(id) => ("session = ?", vec![id.as_str()]),
            Which::Turn(session, turn) => {
                ("session = ? AND record ->> 'id' = ?", vec![session.as_str(), turn.as_str()])
            }
            Which::Untold(session, chat) => (
                "untold AND session = ?1 AND coalesce(record ->> 'chat', ?2) = ?2",
                vec![session.as_str(), chat.as_str()],
            ),
        };
        let query = format!("SELECT number FROM turns WHERE {condition} ORDER BY number");
        self.rows(&query, rusqlite::params_from_iter(parameters), |row| row.get(0))
    }

    pub fn turn(&self, number: u32) -> Result<TurnRecord, Failure> {
        let record: Option<String> =
            self.value("SELECT record FROM turns WHERE number = ?", [number])?;
        let record = record.ok_or_else(|| {
            let message = format!("this project's history has no turn {number}");
            Failure::new(remote_llm_protocol::FailureKind::NotFound, message)
                .hint("`remote-llm diff --list` shows the turns that are kept")
        })?;
        serde_json::from_str(&record).map_err(|error| failure(&self.path, &error))
    }

    pub fn save(&self, turn: &TurnRecord) -> Result<(), Failure> {
        let live = |status: &Status| matches!(status, Status::Applied | Status::Waiting);
        let mut changed = turn.files.iter().filter(|file| file.before != file.after);
        let git = turn.git.as_ref();
        let stands = changed.any(|file| file.statuses.iter().any(live))
            || git.is_some_and(|git| git.stands());
        self.write(
            "INSERT OR REPLACE INTO turns VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?)",
            params![
                turn.number,
                turn.change_set,
                turn.session.as_str(),
                turn.at.as_second(),
                turn.bytes as i64,
                turn.waiting_files() as i64,
                !turn.undone && stands,
                turn.files.iter().any(|file| file.told != file.status())
                    || git.is_some_and(|git| git.told != git.status),
                turn.journal.is_some() || git.is_some_and(|git| git.pending.is_some()),
                serde_json::to_string(turn).expect("a record has string keys"),
            ],
        )
    }

    pub fn waiting_files(&self) -> Result<usize, Failure> {
        let count = self.value::<u32>("SELECT coalesce(sum(waiting), 0) FROM turns", [])?;
        Ok(count.unwrap_or_default() as usize)
    }

    pub fn has(&self, hash: &ContentHash) -> Result<bool, Failure> {
        let found =
            self.value::<u32>("SELECT 1 FROM contents WHERE hash = ?", [hash.as_bytes()])?;
        Ok(found.is_some())
    }

    pub fn keep(&mut self, bytes: &[u8]) -> Result<ContentHash, Failure> {
        let hash = ContentHash::of(bytes);
        if self.fresh.insert(hash) {
            self.write("INSERT OR IGNORE INTO contents VALUES (?, ?)", (hash.as_bytes(), bytes))?;
        }
        Ok(hash)
    }

    pub fn content(&self, version: Option<Version>) -> Result<Option<Content>, Failure> {
        let Some(Version { kind, hash }) = version else { return Ok(None) };
        let bytes: Option<Vec<u8>> =
            self.value("SELECT bytes FROM contents WHERE hash = ?", [hash.as_bytes()])?;
        match bytes {
            Some(bytes) if ContentHash::of(&bytes) == hash => Ok(Some(Content { kind, bytes })),
            _ => Err(damaged(Failure::other(format!(
                "{} has lost a file's content",
                self.path.display()
            )))),
        }
    }

    /// Of the turns in which everything is decided, newest first.
    pub fn footprints(&self) -> Result<Vec<Footprint>, Failure> {
        let query = "SELECT number, at, bytes FROM turns WHERE NOT waiting ORDER BY number DESC";
        self.rows(query, [], |row| {
            Ok(Footprint { number: row.get(0)?, second: row.get(1)?, bytes: row.get(2)? })
        })
    }

    /// Removes these turns, and every content that no other turn needs.
    pub fn remove(&self, numbers: &[u32]) -> Result<(), Failure> {
        for number in numbers {
            self.write("DELETE FROM turns WHERE number = ?", [number])?;
        }
        let mut needed = self.fresh.clone();
        for number in self.numbers(Which::All)? {
            let files = self.turn(number)?.files.into_iter();
            needed.extend(files.flat_map(|file| file.versions()).map(|version| version.hash));
        }
        let needed: HashSet<&[u8; 32]> = needed.iter().map(ContentHash::as_bytes).collect();
        for hash in self.rows("SELECT hash FROM contents", [], |row| row.get::<_, [u8; 32]>(0))? {
            if !needed.contains(&hash) {
                self.write("DELETE FROM contents WHERE hash = ?", [hash])?;
            }
        }
        Ok(())
    }

    fn batch(&self, statements: &str) -> Result<(), Failure> {
        self.connection.execute_batch(statements).map_err(|error| failure(&self.path, &error))
    }

    fn write(&self, statement: &str, parameters: impl Params) -> Result<(), Failure> {
        if self.connection.is_autocommit() {
            self.batch("BEGIN")?;
        }
        let statement = self.connection.prepare_cached(statement);
        let written = statement.and_then(|mut statement| statement.execute(parameters));
        written.map(drop).map_err(|error| failure(&self.path, &error))
    }

    fn value<T: FromSql>(
        &self,
        query: &str,
        parameters: impl Params,
    ) -> Result<Option<T>, Failure> {
        let query = self.connection.prepare_cached(query);
        let value = query.and_then(|mut query| query.query_row(parameters, |row| row.get(0)));
        value.optional().map_err(|error| failure(&self.path, &error))
    }

    fn rows<T>(
        &self,
        query: &str,
        parameters: impl Params,
        read: impl FnMut(&rusqlite::Row<'_>) -> rusqlite::Result<T>,
    ) -> Result<Vec<T>, Failure> {
        let query = self.connection.prepare_cached(query);
        let rows = query.and_then(|mut query| query.query_map(parameters, read)?.collect());
        rows.map_err(|error| failure(&self.path, &error))
    }
}

fn failure(path: &Path, cause: &dyn std::fmt::Display) -> Failure {
    damaged(Failure::other(format!("cannot use {}: {cause}", path.display())))
}

fn damaged(failure: Failure) -> Failure {
    failure.hint(
        "check that its disk has room. If the file is damaged, move it away; \
         that gives up undo and the changes that wait",
    )
}
