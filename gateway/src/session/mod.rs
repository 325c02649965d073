//! One user's place for one project: the copy, a HOME, its chats and its queue of turns.

mod cut_turn;
mod directory;
mod offers;
mod queue;
mod record;
mod registry;
mod workspaces;

use std::collections::HashMap;
use std::path::PathBuf;
use std::sync::{Arc, OnceLock, Weak};

use parking_lot::Mutex;
use remote_llm_protocol::extension::Hello;
use remote_llm_protocol::{ChatId, Failure, FailureKind, SessionId};
use remote_llm_storage::{Key, Storage, Stored, blocking};
use remote_llm_store::{Store, UserId};
use tokio::sync::OnceCell;
use tokio_util::sync::CancellationToken;

pub use self::directory::Directory;
pub use self::record::SessionRecord;
pub use self::registry::Registry;
pub use self::workspaces::Workspaces;
use crate::chat::log::{ClosedLogs, EventLog};
use crate::chat::{Chat, title_from};
use crate::jobs::Job;
use crate::transfer::SessionCopy;

/// How often a deletion looks whether others have let go of the chat.
const LETTING_GO: std::time::Duration = std::time::Duration::from_millis(100);

pub struct Session {
    pub user: UserId,
    pub id: SessionId,
    pub storage: Storage,
    pub key: Key,
    /// Holds the copy and HOME.
    pub directory: PathBuf,
    pub copy: SessionCopy,
    pub record: Mutex<SessionRecord>,
    pub queue: queue::Queue,
    /// Held by whoever may change the copy.
    pub in_turn: tokio::sync::Mutex<()>,
    pub job: tokio::sync::watch::Sender<Option<Job>>,
    pub job_change: tokio::sync::Mutex<()>,
    /// Set when the session is being deleted or unloaded, after the reason.
    pub closed: CancellationToken,
    pub close_reason: OnceLock<Failure>,
    /// Set when that is done.
    gone: CancellationToken,
    loaded: OnceCell<()>,
    saved: tokio::sync::Mutex<Option<SessionRecord>>,
    chats: tokio::sync::Mutex<HashMap<ChatId, Weak<Chat>>>,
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
        record.project = Some(hello.project.clone());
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

    pub async fn chat(&self, id: &ChatId) -> Result<Arc<Chat>, Failure> {
        let mut chats = self.chats.lock().await;
        if let Some(chat) = chats.get(id).and_then(Weak::upgrade) {
            return Ok(chat);
        }
        let directory = self.directory.join("chats").join(id.as_str());
        let chat = Chat::load(self.storage.clone(), self.key.chat(id), id.clone(), directory);
        let chat = Arc::new(chat.await?);
        chats.retain(|_, chat| chat.strong_count() > 0);
        chats.insert(id.clone(), Arc::downgrade(&chat));
        Ok(chat)
    }

    /// A chat's log for reading. This does not open the chat.
    pub async fn log(&self, id: &ChatId, closed: &ClosedLogs) -> Result<Arc<EventLog>, Failure> {
        let open = self.chats.lock().await.get(id).and_then(Weak::upgrade);
        match open {
            Some(chat) => Ok(chat.log.clone()),
            None => closed.open(&self.storage, self.key.chat(id), id).await,
        }
    }

    /// Removes a chat, unless somebody has it open.
    pub async fn delete_unused_chat(&self, id: &ChatId) -> Result<bool, Failure> {
        self.change_unused_chat(id, self.storage.delete(&self.key.chat(id))).await
    }

    /// Changes what is stored of a chat, unless somebody has it open. Nobody can open it meanwhile.
    pub async fn change_unused_chat(
        &self,
        id: &ChatId,
        change: impl Future<Output = Result<(), Failure>>,
    ) -> Result<bool, Failure> {
        let chats = self.chats.lock().await;
        if chats.get(id).is_some_and(|chat| chat.strong_count() > 0) {
            return Ok(false);
        }
        change.await.map(|()| true)
    }

    /// Fails if more than `most` sockets keep the chat open. One may be just about to close.
    pub async fn await_audience(&self, id: &ChatId, most: usize) -> Result<(), Failure> {
        for _ in 0..20 {
            let chat = self.chats.lock().await.get(id).and_then(Weak::upgrade);
            if chat.is_none_or(|chat| Arc::strong_count(&chat.audience) - 1 <= most) {
                return Ok(());
            }
            tokio::time::sleep(LETTING_GO).await;
        }
        Err(open_elsewhere())
    }

    /// Removes a chat once its agent and the turns that are ending have let go of it.
    pub async fn discard_chat(&self, id: &ChatId) -> Result<(), Failure> {
        for attempt in 0..50 {
            if self.delete_unused_chat(id).await? {
                return Ok(());
            }
            if attempt == 1 {
                self.queue.rest();
            }
            tokio::time::sleep(LETTING_GO).await;
        }
        Err(open_elsewhere())
    }

    /// Writes the record if it has changed.
    pub async fn save(&self) -> Result<(), Failure> {
        let mut saved = self.saved.lock().await;
        let record = self.record.lock().clone();
        if saved.as_ref() != Some(&record) || !self.has_copy() || !self.is_stored().await? {
            let copy = self.directory.join("project");
            blocking("save the session", || std::fs::create_dir_all(copy)).await?;
            self.storage.write(&self.key, &record).await?;
            *saved = Some(record);
        }
        Ok(())
    }

    /// This also counts as a use of the session.
    pub async fn mark_running(&self, chat: Option<&Chat>) -> Result<(), Failure> {
        self.storage.set_mark(&self.key, chat.map(|chat| chat.id.to_string())).await
    }

    /// Reads the record, and ends the turn that a crash may have cut.
    async fn load(&self, store: &Store) -> Result<(), Failure> {
        let (storage, key) = (&self.storage, &self.key);
        let (stored, job, running) = tokio::try_join!(
            storage.read(key),
            Job::read(storage, key, &self.id),
            storage.mark(key)
        )?;
        let record = match &stored {
            Stored::Missing => SessionRecord::default(),
            Stored::Whole(record) => SessionRecord::clone(record),
            Stored::Damaged => {
                tracing::warn!(user = %self.user, session = %self.id, "a session's record is damaged");
                SessionRecord::stand_in(
                    store.session(&self.user, &self.id).await?.map(|it| it.info),
                )
            }
        };
        self.job.send_replace(job);
        *self.record.lock() = record;
        *self.saved.lock().await = stored.whole();
        let Some(running) = running else { return Ok(()) };
        if let Ok(chat) = running.parse() {
            self.end_cut_turn(store, &*self.chat(&chat).await?, crate::interrupted()).await?;
        }
        self.mark_running(None).await
    }
}

fn open_elsewhere() -> Failure {
    Failure::new(FailureKind::Busy, "the chat is open in another client")
        .hint("close it there first")
}
