//! `store export` and `store import`.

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
}

pub async fn run(settings: &Settings, command: StoreCommand) -> Result<(), Failure> {
    // Opening would make an empty store, whose backup would replace a good one.
    if let (StoreCommand::Export { .. }, Some(path)) = (&command, settings.data_file())
        && !path.exists()
    {
        return Err(Failure::invalid(format!("there is no store at {}", path.display()))
            .hint("run this in the server's directory and with its settings, or set DATA_FILE"));
    }
    let store = &Store::open(&settings.store).await?;
    let (done, BackupSummary { users, ledger_rows, audit_entries, .. }) = match command {
        StoreCommand::Export { file } => ("Exported", export(store, &file).await?),
        StoreCommand::Import { file } => ("Imported", store.import(&file).await?),
    };
    println!("{done} users: {users}, ledger rows: {ledger_rows}, audit entries: {audit_entries}");
    Ok(())
}

/// The file is private, and an older backup at `path` is replaced only by a whole one.
async fn export(store: &Store, path: &Path) -> Result<BackupSummary, Failure> {
    let failed = |error: std::io::Error| {
        Failure::because(format_args!("cannot write {}", path.display()), &error)
    };
    let draft = Draft::new(path, &[]).map_err(failed)?;
    let summary = store.export(draft.file()).await?;
    draft.publish(Flush::Yes).map_err(failed)?;
    Ok(summary)
}
