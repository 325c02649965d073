//! What a project's setup script has made, kept for its user's next copy. There is one archive for
//! each project. Only programs in a sandbox write and read its content.

use std::io;
use std::path::PathBuf;
use std::time::Duration;

use remote_llm_protocol::files::ContentHash;
use remote_llm_protocol::{Failure, ProjectKey};
use remote_llm_storage::Key;
use remote_llm_storage::atomic::{Draft, Flush};
use remote_llm_store::UserId;
use tokio::fs::{self, File};

use crate::workspaces::Workspaces;

/// A script may install what no lockfile pins.
const FRESH_FOR: Duration = Duration::from_secs(7 * 24 * 60 * 60);
const FORMAT: u32 = 1;

/// The place of the archive for one project and one set of inputs.
pub struct SetupResult {
    directory: PathBuf,
    name: String,
}

impl SetupResult {
    pub fn of(
        workspaces: &Workspaces,
        user: &UserId,
        project: &ProjectKey,
        inputs: ContentHash,
    ) -> Self {
        let directory = workspaces.directory(&all_of(user).child(project.as_str()));
        Self { directory, name: format!("{FORMAT}-{inputs}.tar") }
    }

    pub async fn open(&self) -> Option<File> {
        let file = File::open(self.directory.join(&self.name)).await.ok()?;
        let age = file.metadata().await.ok()?.modified().ok()?.elapsed().ok()?;
        (age < FRESH_FOR).then_some(file)
    }

    /// Also gives a handle to write it with.
    pub fn draft(&self) -> io::Result<(Draft, File)> {
        let draft = Draft::new(&self.directory.join(&self.name), &[])?;
        let file = draft.file().try_clone()?;
        Ok((draft, file.into()))
    }

    /// It takes the place of all else that the project has.
    pub async fn publish(self, draft: Draft) -> io::Result<()> {
        // After a crash, a stretch of zeros would pass for the archive's end.
        tokio::task::spawn_blocking(|| draft.publish(Flush::Yes)).await??;
        let mut entries = fs::read_dir(&self.directory).await?;
        while let Some(entry) = entries.next_entry().await? {
            if entry.file_name() != *self.name {
                _ = fs::remove_file(entry.path()).await;
            }
        }
        Ok(())
    }
}

/// Holds the archives of all the user's projects.
pub fn user_directory(workspaces: &Workspaces, user: &UserId) -> PathBuf {
    workspaces.directory(&all_of(user))
}

/// Removes those that are too old, and those of projects without a session.
pub async fn collect(
    workspaces: &Workspaces,
    user: &UserId,
    with_sessions: &[&ProjectKey],
) -> Result<(), Failure> {
    let storage = workspaces.storage();
    for project in storage.ids::<ProjectKey>(&all_of(user)).await? {
        let key = all_of(user).child(project.as_str());
        let changed = fs::metadata(workspaces.directory(&key)).await.and_then(|it| it.modified());
        let is_old = matches!(changed.map(|at| at.elapsed()), Ok(Ok(age)) if age > FRESH_FOR);
        if is_old || !with_sessions.contains(&&project) {
            storage.delete(&key).await?;
        }
    }
    Ok(())
}

fn all_of(user: &UserId) -> Key {
    Key::user(user).child("setups")
}
