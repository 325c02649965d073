//! What agents remember of a project. All of one user's sessions of it mount the same folder.

use std::path::PathBuf;
use std::time::Duration;

use remote_llm_protocol::{Failure, ProjectKey};
use remote_llm_storage::Key;
use remote_llm_store::UserId;

use crate::workspaces::Workspaces;

pub fn directory(workspaces: &Workspaces, user: &UserId, project: &ProjectKey) -> PathBuf {
    workspaces.directory(&all_of(user).child(project.as_str()))
}

/// Holds the folders of all the user's projects.
pub fn user_directory(workspaces: &Workspaces, user: &UserId) -> PathBuf {
    workspaces.directory(&all_of(user))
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
            _ = folder.set_modified(std::time::SystemTime::now());
        } else if matches!(idle, Ok(Ok(idle)) if idle > retention) {
            storage.delete(&all_of(user).child(project.as_str())).await?;
        }
    }
    Ok(())
}

fn all_of(user: &UserId) -> Key {
    Key::user(user).child("memory")
}
