//! One user's place for one project: the copy, a HOME, its chats and its queue of turns.

mod cut_turn;
mod directory;
mod listing;
mod offers;
mod queue;
mod registry;
mod workspaces;

use std::collections::HashMap;
use std::io;
use std::path::{Path, PathBuf};
use std::sync::{Arc, OnceLock, Weak};

use parking_lot::Mutex;
use remote_llm_protocol::extension::{Hello, Recipient};
use remote_llm_protocol::{ChatId, Failure, FailureKind, ProjectKey, SessionId};
use remote_llm_store::{Store, UserId};
use serde::{Deserialize, Serialize};
use tokio::sync::OnceCell;
use tokio_util::sync::CancellationToken;

pub use self::directory::Directory;
pub use self::listing::{StoredChat, stored_chats};
pub use self::registry::Registry;
pub use self::workspaces::Workspaces;
use crate::chat::{Chat, title_from};
use crate::disk;
use crate::jobs::Job;
use crate::transfer::SessionCopy;

const RECORD_FILE: &str = "session.json";
/// How often a deletion looks whether others have let go of the chat.
const LETTING_GO: std::time::Duration = std::time::Duration::from_millis(100);
/// Names the chat whose turn runs, so that a start after a crash finds it without reading logs.
const RUNNING_FILE: &str = "running";

pub struct Session {
    pub user: UserId,
    pub id: SessionId,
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

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct SessionRecord {
    pub project: Option<ProjectKey>,
    pub label: Option<String>,
    pub ephemeral: bool,
    pub recipient: Option<Recipient>,
    /// The setup script and lockfiles with which the setup last succeeded.
    pub set_up: Option<String>,
    /// Up to a minute old while turns run.
    pub disk_bytes: u64,
}

impl Session {
    /// Only the client that makes a session says what it is. A later one may be on another machine.
    pub fn greet(&self, hello: &Hello) {
        let mut record = self.record.lock();
        if !self.is_stored() {
            record.ephemeral = hello.ephemeral;
        } else if record.project.is_some() {
            return;
        }
        record.project = Some(hello.project.clone());
        record.label = Some(title_from(&hello.label));
    }

    /// A session is stored from its first turn.
    pub fn is_stored(&self) -> bool {
        self.directory.join(RECORD_FILE).exists()
    }

    pub fn used_at(&self) -> Option<std::time::SystemTime> {
        self.directory.metadata().and_then(|it| it.modified()).ok()
    }

    pub fn has_copy(&self) -> bool {
        self.directory.join("project").is_dir()
    }

    pub async fn chat(&self, id: &ChatId) -> Result<Arc<Chat>, Failure> {
        let mut chats = self.chats.lock().await;
        if let Some(chat) = chats.get(id).and_then(Weak::upgrade) {
            return Ok(chat);
        }
        let (name, directory) = (id.clone(), chat_directory(&self.directory, id));
        let chat = Arc::new(disk::blocking("read the chat", || Chat::load(name, directory)).await?);
        chats.retain(|_, chat| chat.strong_count() > 0);
        chats.insert(id.clone(), Arc::downgrade(&chat));
        Ok(chat)
    }

    /// Removes a chat, unless somebody has it open.
    pub async fn delete_unused_chat(&self, id: &ChatId) -> Result<bool, Failure> {
        self.change_unused_chat(id, "delete the chat", disk::remove_tree).await
    }

    /// Works on a chat's directory, unless somebody has the chat open. Nobody can open it meanwhile.
    pub async fn change_unused_chat(
        &self,
        id: &ChatId,
        what: &str,
        change: impl FnOnce(&Path) -> io::Result<()> + Send + 'static,
    ) -> Result<bool, Failure> {
        let chats = self.chats.lock().await;
        if chats.get(id).is_some_and(|chat| chat.strong_count() > 0) {
            return Ok(false);
        }
        let directory = chat_directory(&self.directory, id);
        disk::blocking(what, move || change(&directory)).await?;
        Ok(true)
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
        if saved.as_ref() != Some(&record) || !self.is_stored() || !self.has_copy() {
            let directory = self.directory.clone();
            let write = move || {
                std::fs::create_dir_all(directory.join("project"))?;
                disk::write_record(&directory.join(RECORD_FILE), &record).map(|()| record)
            };
            *saved = Some(disk::blocking("save the session", write).await?);
        }
        Ok(())
    }

    /// This also moves the directory's modification time, which is when the session was last used.
    pub fn mark_running(&self, chat: Option<&Chat>) -> Result<(), Failure> {
        let path = self.directory.join(RUNNING_FILE);
        let marked = match chat {
            Some(chat) => std::fs::create_dir_all(&chat.directory)
                .and_then(|()| std::fs::write(path, chat.id.as_str())),
            None => disk::unless_missing(std::fs::remove_file(path)).map(drop),
        };
        marked.map_err(|error| disk::failure("record the turn", &error))
    }

    pub fn was_running(directory: &Path) -> bool {
        directory.join(RUNNING_FILE).exists()
    }

    /// Reads the record, and ends the turn that a crash may have cut.
    async fn load(&self, store: &Store) -> Result<(), Failure> {
        let directory = self.directory.clone();
        let read = move || {
            let running =
                disk::unless_missing(std::fs::read_to_string(directory.join(RUNNING_FILE)))?;
            Ok((SessionRecord::read(&directory)?, Job::read(&directory)?, running))
        };
        let (saved, job, running) = disk::blocking("read the session", read).await?;
        self.job.send_replace(job);
        *self.record.lock() = saved.clone().unwrap_or_default();
        *self.saved.lock().await = saved;
        let Some(running) = running else { return Ok(()) };
        if let Ok(chat) = running.parse() {
            self.end_cut_turn(store, &*self.chat(&chat).await?, crate::interrupted()).await?;
        }
        self.mark_running(None)
    }
}

impl SessionRecord {
    pub fn read(directory: &Path) -> io::Result<Option<Self>> {
        disk::read_record(&directory.join(RECORD_FILE))
    }
}

pub fn sessions_directory(user_directory: &Path) -> PathBuf {
    user_directory.join("sessions")
}

pub fn chat_directory(session_directory: &Path, chat: &ChatId) -> PathBuf {
    session_directory.join("chats").join(chat.as_str())
}

fn open_elsewhere() -> Failure {
    Failure::new(FailureKind::Busy, "the chat is open in another client")
        .hint("close it there first")
}
