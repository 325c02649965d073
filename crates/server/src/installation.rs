//! Backs up and restores a whole installation on one host: its store and its sessions.

use std::path::Path;

use remote_llm_gateway::{Objects, Workspaces, back_up_sessions, restore_sessions};
use remote_llm_objects::Bucket;
use remote_llm_protocol::Failure;
use remote_llm_sandbox::Launcher;
use remote_llm_sync::copy::flush_filesystem;

use crate::settings::Settings;
use crate::{backup, parts};

/// It is written last, so a first backup without it is not whole.
const STORE_FILE: &str = "store.jsonl";

pub async fn back_up(settings: &Settings, directory: &Path) -> Result<(), Failure> {
    check_sessions_are_on_disk(settings)?;
    backup::check_store_exists(settings)?;
    // A backup of nothing would empty a good one.
    if !settings.workspaces.is_dir() {
        let message = format!("there are no sessions at {}", settings.workspaces.display());
        return Err(Failure::invalid(message).hint("set WORKSPACES_DIR as the server has it"));
    }
    let objects = objects_in(settings, directory)?;
    let store = settings.open_store().await?;
    let with_sessions = back_up_sessions(&settings.workspaces, &objects).await?;
    let users = backup::export(&store, &directory.join(STORE_FILE)).await?.users;
    println!("Backed up users: {users}, of which with sessions: {with_sessions}");
    println!("Keep the key apart from it. `remote-llm-server store key` prints the key.");
    Ok(())
}

pub async fn restore(settings: &Settings, directory: &Path) -> Result<(), Failure> {
    check_sessions_are_on_disk(settings)?;
    let export = directory.join(STORE_FILE);
    if !export.is_file() {
        return Err(Failure::invalid(format!("{} holds no whole backup", directory.display()))
            .hint("name a directory that `remote-llm-server backup` has written"));
    }
    // This fails while a server runs.
    let workspaces = Workspaces::open(&settings.workspaces).await?;
    let store = settings.open_store().await?;
    if !store.users().await?.is_empty() {
        return Err(Failure::invalid("this installation has users, and a restore replaces none")
            .hint("give it a new DATA_FILE and WORKSPACES_DIR"));
    }
    let with_sessions = restore_sessions(&workspaces, &objects_in(settings, directory)?).await?;
    flush_filesystem(workspaces.path())
        .map_err(|error| Failure::because("cannot flush the restored sessions", &error))?;
    let users = store.import(&export).await?.users;
    // The list is a moment newer than the sessions. The next start makes it anew from them.
    for listed in store.sessions(None).await? {
        store.remove_session(&listed.user, &listed.info.id).await?;
    }
    println!("Restored users: {users}, of which with sessions: {with_sessions}");
    Ok(())
}

fn check_sessions_are_on_disk(settings: &Settings) -> Result<(), Failure> {
    if settings.object_store.is_none() {
        return Ok(());
    }
    Err(Failure::invalid("the sessions are in the object store that OBJECT_STORE_URL names")
        .hint("use that store's own backups, and `store export` and `store import` for the rest"))
}

fn objects_in(settings: &Settings, directory: &Path) -> Result<Objects, Failure> {
    let (config, providers) = parts::providers(settings)?;
    let launcher = Launcher::new(parts::sandbox_settings(settings, &providers))?;
    Ok(parts::objects(Bucket::in_directory(directory)?, &config, &launcher))
}
