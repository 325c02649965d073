//! One user's place for one project: the copy, a HOME and its chats.
//!
//! A [`Session`] is a handle. What runs in it is decided by its task, which is reached through the
//! [`mailbox`] and shows its [`Status`].

pub mod mailbox;

mod cut_turn;
mod offers;
mod publisher;
mod record;
mod registry;
mod residents;
mod sandbox;
mod turn;

use std::path::PathBuf;
use std::sync::Arc;

use parking_lot::Mutex;
use remote_llm_protocol::extension::Hello;
use remote_llm_protocol::{Failure, SessionId};
use remote_llm_storage::{Key, Storage, blocking};
use remote_llm_store::UserId;
use tokio::sync::watch;

use self::mailbox::Address;
pub use self::mailbox::{Claim, Status};
use self::publisher::SessionPublisher;
pub use self::record::{SessionRecord, UNNAMED_JOB};
pub use self::registry::Sessions;
pub use self::residents::Residents;
use self::sandbox::SharedSandbox;
pub use self::turn::{AgentsTurn, Origin, Turn, TurnKind, TurnSettings, check_subfolder};
use crate::chat::{Chat, Chats, title_from};
use crate::job_record::Job;
use crate::saving::Saver;
use crate::transfer::SessionCopy;

pub struct Session {
    pub user: UserId,
    pub id: SessionId,
    pub storage: Storage,
    pub key: Key,
    /// Holds the copy and HOME.
    pub directory: PathBuf,
    pub copy: SessionCopy,
    pub saver: Saver,
    pub sandbox: SharedSandbox,
    pub chats: Chats,
    pub record: Mutex<SessionRecord>,
    /// Shows only what is stored.
    pub job: watch::Sender<Option<Job>>,
    saved: Mutex<Option<SessionRecord>>,
    task: Address,
    publisher: SessionPublisher,
}

impl Session {
    /// Only the client that makes a session says what it is. A later one may be on another machine.
    pub async fn greet(&self, hello: &Hello) -> Result<(), Failure> {
        let is_stored = self.is_stored().await?;
        let mut record = self.record.lock();
        if !is_stored {
            record.ephemeral = hello.ephemeral;
        } else if record.project.is_some() {
            return Ok(());
        }
        record.project.clone_from(&hello.project);
        record.label = Some(title_from(&hello.label));
        Ok(())
    }

    /// A session is stored from its first turn.
    pub async fn is_stored(&self) -> Result<bool, Failure> {
        self.storage.has::<SessionRecord>(&self.key).await
    }

    pub async fn used_at(&self) -> Option<std::time::SystemTime> {
        self.storage.changed_at(&self.key).await.ok()?
    }

    pub fn has_copy(&self) -> bool {
        self.directory.join("project").is_dir()
    }

    /// Writes the record if it has changed.
    pub async fn save(self: &Arc<Self>) -> Result<(), Failure> {
        let session = self.clone();
        self.write(async move { session.save_from_task().await }).await
    }

    /// The task cannot send itself a write and wait for it.
    pub async fn save_from_task(&self) -> Result<(), Failure> {
        let record = self.record.lock().clone();
        let has_changed = self.saved.lock().as_ref() != Some(&record);
        if has_changed || !self.has_copy() {
            let copy = self.directory.join("project");
            blocking("save the session", || std::fs::create_dir_all(copy)).await?;
            self.storage.write(&self.key, &record).await?;
            *self.saved.lock() = Some(record);
        }
        Ok(())
    }

    /// Stores what `change` makes of the session's job, and only then shows it.
    pub async fn update_job(
        self: &Arc<Self>,
        change: impl FnOnce(Option<Job>) -> Result<Job, Failure> + Send + 'static,
    ) -> Result<Job, Failure> {
        let session = self.clone();
        self.write(async move {
            let job = change(session.job.borrow().clone())?;
            session.storage.write(&session.key, &job).await?;
            session.job.send_replace(Some(job.clone()));
            Ok(job)
        })
        .await
    }

    /// This also counts as a use of the session.
    pub async fn mark_running(&self, chat: Option<&Chat>) -> Result<(), Failure> {
        self.storage.set_mark(&self.key, chat.map(|chat| chat.id.to_string())).await
    }

    /// Returns when the object store, if there is one, has the session as it is now.
    pub async fn save_to_objects(&self) -> Result<(), Failure> {
        self.saver.note_change(&self.id);
        self.saver.save_changes().await
    }

    /// Brings the store's list of sessions and the object store up to date, in the background.
    pub fn publish(self: &Arc<Self>) {
        self.saver.note_change(&self.id);
        self.publisher.publish(self.clone());
    }
}
