//! Copies every user's sessions into a directory, in the object store's format, and back.

use std::path::Path;

use remote_llm_objects::Mirror;
use remote_llm_protocol::Failure;
use remote_llm_storage::{DirectoryBackend, Key, Storage};
use remote_llm_store::UserId;

use super::arriving::unpack;
use crate::saving::Objects;
use crate::workspaces::Workspaces;

/// The server may be running. It adds only what `backup` lacks, and gives the number of users.
pub async fn back_up_sessions(workspaces: &Path, backup: &Objects) -> Result<usize, Failure> {
    let storage = Storage::new(DirectoryBackend(workspaces.to_owned()));
    let users: Vec<UserId> = storage.ids(&Key::ROOT).await?;
    for user in &users {
        let directory = workspaces.join(Key::user(user).as_str());
        let saved = backup.save_whole(backup.of_user(user), "backup", &directory).await;
        // A user may have been deleted meanwhile.
        if directory.exists() {
            saved.map_err(|failure| failure.context(format!("cannot back up user {user}")))?;
        }
    }
    for deleted in backup.users().await?.iter().filter(|user| !users.contains(user)) {
        backup.of_user(deleted).clear().await?;
    }
    Ok(users.len())
}

/// Leaves alone the users who have a directory, so a restore that was cut can be run again.
pub async fn restore_sessions(workspaces: &Workspaces, backup: &Objects) -> Result<usize, Failure> {
    let (storage, users) = (workspaces.storage(), backup.users().await?);
    for user in &users {
        if storage.changed_at(&Key::user(user)).await?.is_none() {
            let mirror = Mirror::read(backup.of_user(user)).await?;
            let unpacked = unpack(workspaces, backup, &mirror).await?;
            storage.rename(&unpacked, Key::user(user)).await?;
        }
    }
    Ok(users.len())
}
