//! A session's chats. One is in memory while a handle to it lives, and what is stored of it can be
//! removed only while none does.

use std::collections::HashMap;
use std::path::PathBuf;
use std::sync::{Arc, Weak};
use std::time::Duration;

use parking_lot::Mutex;
use remote_llm_protocol::{ChatId, Failure, FailureKind};
use remote_llm_storage::{Key, Storage};
use tokio::sync::{OnceCell, OwnedRwLockReadGuard, RwLock};
use tokio::time::timeout;

use super::Chat;

/// How long a deletion waits for a socket that is just closing, and then for the turns that end.
const FOLLOWERS_LEAVE: Duration = Duration::from_secs(2);
const TURNS_END: Duration = Duration::from_secs(5);

type Slot = RwLock<OnceCell<Chat>>;
pub type ChatHandle = Arc<OwnedRwLockReadGuard<OnceCell<Chat>, Chat>>;

pub struct Chats {
    storage: Storage,
    session: Key,
    session_directory: PathBuf,
    slots: Mutex<HashMap<ChatId, Weak<Slot>>>,
}

impl Chats {
    pub fn new(storage: Storage, session: Key, session_directory: PathBuf) -> Self {
        Self { storage, session, session_directory, slots: Mutex::default() }
    }

    /// Any id names a chat. A new one takes no disk until its first turn.
    pub async fn open(&self, id: &ChatId) -> Result<ChatHandle, Failure> {
        let slot = self.slot(id).read_owned().await;
        let directory = self.session_directory.join("chats").join(id.as_str());
        let load =
            || Chat::load(self.storage.clone(), self.session.chat(id), id.clone(), directory);
        slot.get_or_try_init(load).await?;
        Ok(Arc::new(OwnedRwLockReadGuard::map(slot, |slot| slot.get().expect("it was loaded"))))
    }

    pub fn if_open(&self, id: &ChatId) -> Option<ChatHandle> {
        let slot = self.slot(id).try_read_owned().ok()?;
        OwnedRwLockReadGuard::try_map(slot, OnceCell::get).ok().map(Arc::new)
    }

    /// Changes what is stored of a chat, unless it is in use. Nobody can open it meanwhile.
    pub async fn change_if_unused(
        &self,
        id: &ChatId,
        change: impl Future<Output = Result<(), Failure>>,
    ) -> Result<(), Failure> {
        let Ok(mut slot) = self.slot(id).try_write_owned() else { return Ok(()) };
        slot.take();
        change.await
    }

    /// Fails if more than `most` sockets follow the chat.
    pub async fn check_followers(&self, id: &ChatId, most: usize) -> Result<(), Failure> {
        let Some(chat) = self.if_open(id) else { return Ok(()) };
        let mut followers = chat.followers.subscribe();
        let few = timeout(FOLLOWERS_LEAVE, followers.wait_for(|count| *count <= most)).await;
        few.map(drop).map_err(|_| open_elsewhere())
    }

    /// The caller has cancelled the chat's turns.
    pub async fn delete(&self, id: &ChatId) -> Result<(), Failure> {
        self.if_open(id).inspect(|chat| chat.deletion.notify_one());
        let slot = timeout(TURNS_END, self.slot(id).write_owned()).await;
        let mut slot = slot.map_err(|_| open_elsewhere())?;
        slot.take();
        self.storage.delete(&self.session.chat(id)).await
    }

    fn slot(&self, id: &ChatId) -> Arc<Slot> {
        let mut slots = self.slots.lock();
        slots.get(id).and_then(Weak::upgrade).unwrap_or_else(|| {
            let slot = Arc::default();
            slots.retain(|_, other| other.upgrade().is_some());
            slots.insert(id.clone(), Arc::downgrade(&slot));
            slot
        })
    }
}

fn open_elsewhere() -> Failure {
    Failure::new(FailureKind::Busy, "the chat is open in another client")
        .hint("close it there first")
}
