//! The `store` commands: backups, and the key for its secrets.

use std::path::{Path, PathBuf};

use clap::Subcommand;
use remote_llm_protocol::Failure;
use remote_llm_storage::atomic::{Draft, Flush};
use remote_llm_store::{BackupSummary, Store};

use crate::settings::Settings;

#[derive(Subcommand)]
pub enum StoreCommand {
    /// Write users, limits, the ledger, settings and the audit log to a file; the server may run
    Export { file: PathBuf },
    /// Fill an empty store, SQLite or Redis, from such a file
    Import { file: PathBuf },
    /// Print the key that encrypts the store's secrets; a backup needs it
    Key,
    /// Delete the secrets whose key is lost, so that the server can start again
    ForgetSecrets,
}

pub async fn run(settings: &Settings, command: StoreCommand) -> Result<(), Failure> {
    if !matches!(command, StoreCommand::Import { .. }) {
        check_store_exists(settings)?;
    }
    let (done, BackupSummary { users, ledger_rows, audit_entries, .. }) = match command {
        StoreCommand::Export { file } => {
            ("Exported", export(&settings.open_store().await?, &file).await?)
        }
        StoreCommand::Import { file } => {
            ("Imported", settings.open_store().await?.import(&file).await?)
        }
        StoreCommand::Key => {
            println!("{}", settings.open_store().await?.secret_key().expose());
            return Ok(());
        }
        StoreCommand::ForgetSecrets => {
            let count = Store::forget_lost_secrets(&settings.store, &settings.keys).await?;
            println!("Records whose secrets were deleted or encrypted anew: {count}");
            return Ok(());
        }
    };
    println!("{done} users: {users}, ledger rows: {ledger_rows}, audit entries: {audit_entries}");
    Ok(())
}

/// Opening would make an empty store, whose backup would replace a good one.
pub fn check_store_exists(settings: &Settings) -> Result<(), Failure> {
    let Some(path) = settings.data_file().filter(|path| !path.exists()) else { return Ok(()) };
    Err(Failure::invalid(format!("there is no store at {}", path.display()))
        .hint("run this in the server's directory and with its settings, or set DATA_FILE"))
}

/// The file is private, and an older backup at `path` is replaced only by a whole one.
pub async fn export(store: &Store, path: &Path) -> Result<BackupSummary, Failure> {
    let failed = |error: std::io::Error| {
        Failure::because(format_args!("cannot write {}", path.display()), &error)
    };
    let draft = Draft::new(path, &[]).map_err(failed)?;
    let summary = store.export(draft.file()).await?;
    draft.publish(Flush::Yes).map_err(failed)?;
    Ok(summary)
}
