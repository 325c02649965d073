//! What agents remember of a project. All of one user's sessions of it mount the same folder.

use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use remote_llm_protocol::{Failure, ProjectKey};
use remote_llm_storage::Key;
use remote_llm_store::UserId;
use remote_llm_sync::folder::Folder;

use crate::workspaces::Workspaces;

const MOST_LOOKED_AT: usize = 1000;

pub fn directory(workspaces: &Workspaces, user: &UserId, project: &ProjectKey) -> PathBuf {
    workspaces.directory(&all_of(user).child(project.as_str()))
}

/// Holds the folders of all the user's projects.
pub fn user_directory(workspaces: &Workspaces, user: &UserId) -> PathBuf {
    workspaces.directory(&all_of(user))
}

/// When this agent last wrote to the top of its memory, where its index is.
pub fn changed_at(directory: &Path, agent: &str) -> Option<SystemTime> {
    let folder = Folder::open(directory).ok()?.descend(agent).ok()?;
    let entries = folder.directory().entries().ok()?.take(MOST_LOOKED_AT).flatten();
    entries.filter_map(|it| Some(it.metadata().ok()?.modified().ok()?.into_std())).max()
}

/// Removes the folder of each project that has had no session for `retention`.
pub async fn collect(
    workspaces: &Workspaces,
    user: &UserId,
    with_sessions: &[&ProjectKey],
    retention: Duration,
) -> Result<(), Failure> {
    let storage = workspaces.storage();
    for project in storage.ids::<ProjectKey>(&all_of(user)).await? {
        let path = directory(workspaces, user, &project);
        let Ok(folder) = std::fs::File::open(path) else { continue };
        let idle = folder.metadata().and_then(|it| it.modified()).map(|at| at.elapsed());
        if with_sessions.contains(&&project) {
            _ = folder.set_modified(SystemTime::now());
        } else if matches!(idle, Ok(Ok(idle)) if idle > retention) {
            storage.delete(&all_of(user).child(project.as_str())).await?;
        }
    }
    Ok(())
}

fn all_of(user: &UserId) -> Key {
    Key::user(user).child("memory")
}
