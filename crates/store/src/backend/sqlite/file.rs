//! Making, checking and connecting to the data file.

use std::fs::{self, DirBuilder, File, Permissions};
use std::io;
use std::os::unix::fs::{DirBuilderExt, OpenOptionsExt, PermissionsExt};
use std::path::Path;
use std::time::Duration;

use remote_llm_protocol::Failure;
use rusqlite::{Connection, TransactionBehavior};

/// Each step takes the schema to the next version; a file's `user_version` counts those it has had.
const MIGRATIONS: [&str; 2] = [include_str!("schema.sql"), include_str!("costs.sql")];

/// "RLLM", which tells our files from other programs'.
pub const APPLICATION_ID: i32 = 0x524c_4c4d;

/// How long a write waits for that of another process.
pub const BUSY_TIMEOUT: Duration = Duration::from_secs(10);

/// Makes the file if it is missing, private, and brings its schema up to date.
pub fn prepare(path: &Path) -> Result<(), Failure> {
    let _turn = create_private(path).map_err(|error| cannot_open(path, &error))?;
    let mut connection = connect(path)?;
    let (application, version, tables): (i32, u32, u32) = connection
        .query_row(
            "SELECT *, (SELECT count(*) FROM sqlite_schema)
             FROM pragma_application_id, pragma_user_version",
            [],
            |row| row.try_into(),
        )
        .map_err(|error| cannot_open(path, &error))?;
    if application != APPLICATION_ID && tables > 0 {
        let message = format!("{} is another program's database", path.display());
        return Err(Failure::invalid(message).hint("point DATA_FILE at a file of its own"));
    }
    let Some(steps) = MIGRATIONS.get(version as usize..) else {
        let (path, known) = (path.display(), MIGRATIONS.len());
        let message = format!("{path} has format {version}, and this server knows up to {known}");
        return Err(Failure::invalid(message).hint("upgrade remote-llm-server"));
    };
    fs::set_permissions(path, Permissions::from_mode(0o600))
        .map_err(|error| cannot_open(path, &error))?;
    migrate(&mut connection, steps).map_err(|error| cannot_open(path, &error))
}

pub fn connect(path: &Path) -> Result<Connection, Failure> {
    let attempt = || {
        let connection = Connection::open(path)?;
        connection.busy_timeout(BUSY_TIMEOUT)?;
        connection.set_prepared_statement_cache_capacity(32);
        // The flushing thread checkpoints. A commit only does when writes outrun that thread.
        connection.execute_batch(
            "PRAGMA synchronous = NORMAL;
             PRAGMA wal_autocheckpoint = 32768;
             PRAGMA secure_delete = FAST;
             PRAGMA cache_size = -16384;",
        )?;
        Ok(connection)
    };
    attempt().map_err(|error: rusqlite::Error| cannot_open(path, &error))
}

/// Returns a lock on the file's directory: SQLite does not wait its turn to enter WAL mode, and
/// closing a handle on the file itself would drop the locks that SQLite holds in this process.
fn create_private(path: &Path) -> io::Result<File> {
    let path = std::path::absolute(path)?;
    let directory = path.parent().unwrap_or(&path);
    DirBuilder::new().recursive(true).mode(0o700).create(directory)?;
    let turn = File::open(directory)?;
    turn.lock()?;
    if !path.try_exists()? {
        File::options().write(true).create_new(true).mode(0o600).open(&path)?;
    }
    Ok(turn)
}

fn migrate(connection: &mut Connection, steps: &[&str]) -> rusqlite::Result<()> {
    connection.pragma_update(None, "journal_mode", "WAL")?;
    if steps.is_empty() {
        return Ok(());
    }
    let transaction = connection.transaction_with_behavior(TransactionBehavior::Immediate)?;
    steps.iter().try_for_each(|step| transaction.execute_batch(step))?;
    transaction.pragma_update(None, "application_id", APPLICATION_ID)?;
    transaction.pragma_update(None, "user_version", MIGRATIONS.len() as u32)?;
    transaction.commit()
}

fn cannot_open(path: &Path, error: &dyn std::error::Error) -> Failure {
    Failure::other(format!("cannot open the data file {}: {error}", path.display()))
        .hint("DATA_FILE must name a SQLite file in a directory that this user can write")
}
