//! Commits do not wait for the disk. This thread does, so that no model call has to.

use std::error::Error;
use std::fs::File;
use std::sync::Weak;
use std::time::{Duration, Instant};

use rusqlite::Connection;

/// A power cut loses at most this much.
const SYNC_INTERVAL: Duration = Duration::from_secs(1);

/// The first commit after a checkpoint starts the log anew, and others wait while it waits for the
/// disk. So checkpoints are rare: after this long, or once the log has this many pages.
const CHECKPOINT_INTERVAL: Duration = Duration::from_secs(30);
const CHECKPOINT_PAGES: i64 = 1024;

/// Runs until `owner` is dropped.
pub fn run<T>(connection: &Connection, owner: &Weak<T>) {
    let mut last_checkpoint = Instant::now();
    while owner.strong_count() > 0 {
        if let Err(error) = flush(connection, &mut last_checkpoint) {
            tracing::warn!(%error, "cannot flush the data file");
        }
        std::thread::sleep(SYNC_INTERVAL);
    }
}

fn flush(connection: &Connection, last_checkpoint: &mut Instant) -> Result<(), Box<dyn Error>> {
    let checkpoint = |mode| -> rusqlite::Result<(bool, i64, i64)> {
        connection.query_row(&format!("PRAGMA wal_checkpoint({mode})"), [], |row| row.try_into())
    };
    let (_busy, logged, moved) = checkpoint("NOOP")?;
    if logged == moved {
        return Ok(());
    }
    // SQLite holds no lock on the log, so closing this handle drops none.
    let path = connection.path().ok_or("its path is not UTF-8")?;
    File::open(format!("{path}-wal"))?.sync_data()?;
    if logged >= CHECKPOINT_PAGES || last_checkpoint.elapsed() >= CHECKPOINT_INTERVAL {
        checkpoint("PASSIVE")?;
        // A write that changes nothing lets this thread make that first commit. It takes one page,
        // and a log with no more than that belongs to an idle store.
        if logged > 1 {
            connection.pragma_update(None, "application_id", super::file::APPLICATION_ID)?;
        }
        *last_checkpoint = Instant::now();
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::backend::sqlite::file;

    #[test]
    fn the_log_is_moved_into_the_file_only_when_that_is_due() {
        let directory = tempfile::tempdir().unwrap();
        let path = directory.path().join("store.db");
        file::prepare(&path).unwrap();
        let connection = file::connect(&path).unwrap();
        connection.execute("INSERT INTO audit VALUES (1, '', 'marker')", []).unwrap();
        for (age, moved) in [(Duration::ZERO, false), (CHECKPOINT_INTERVAL, true)] {
            flush(&connection, &mut (Instant::now() - age)).unwrap();
            let content = std::fs::read(&path).unwrap();
            assert_eq!(String::from_utf8_lossy(&content).contains("marker"), moved);
        }
    }
}
