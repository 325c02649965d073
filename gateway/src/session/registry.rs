//! This gateway's sessions. One is in memory while a socket, a request or its own work holds it.

use std::collections::HashMap;
use std::path::PathBuf;
use std::sync::{Arc, Weak};

use futures_util::future::join_all;
use parking_lot::Mutex;
use remote_llm_protocol::http::SessionInfo;
use remote_llm_protocol::{ChatId, Failure, FailureKind, SessionId};
use remote_llm_storage::{Key, Storage, Stored};
use remote_llm_store::{Store, UserId};
use remote_llm_turns::session::Stop;
use tokio::sync::{OwnedMutexGuard, mpsc, watch};

use super::mailbox::{self, Mailbox};
use super::{Residents, Session, SessionPublisher, SessionRecord};
use crate::chat::Chats;
use crate::chat::log::{ClosedLogs, EventLog};
use crate::job_record::Job;
use crate::transfer::{SessionCopy, Transfer};
use crate::workspaces::Workspaces;

pub struct Sessions {
    pub workspaces: Workspaces,
    pub transfer: Transfer,
    pub store: Store,
    pub publisher: SessionPublisher,
    pub residents: Residents,
    slots: Mutex<HashMap<UserId, HashMap<SessionId, Slot>>>,
    closed_logs: ClosedLogs,
    mailboxes: mpsc::UnboundedSender<Mailbox>,
}

#[derive(Default)]
struct Slot {
    session: Weak<Session>,
    /// Held while the session is loaded or closed, so that only one of those happens at a time.
    transition: Weak<tokio::sync::Mutex<()>>,
}

impl Sessions {
    /// The caller gives each mailbox a task.
    pub fn new(
        workspaces: Workspaces,
        transfer: Transfer,
        store: Store,
        residents: Residents,
    ) -> (Arc<Self>, mpsc::UnboundedReceiver<Mailbox>) {
        let (mailboxes, new_mailboxes) = mpsc::unbounded_channel();
        let sessions = Self {
            publisher: SessionPublisher::start(store.clone(), workspaces.node()),
            workspaces,
            transfer,
            store,
            residents,
            slots: Mutex::default(),
            closed_logs: ClosedLogs::default(),
            mailboxes,
        };
        (Arc::new(sessions), new_mailboxes)
    }

    pub fn all(&self) -> Vec<Arc<Session>> {
        let users = self.slots.lock();
        users.values().flat_map(HashMap::values).filter_map(|it| it.session.upgrade()).collect()
    }

    pub fn of(&self, user: &UserId) -> Vec<Arc<Session>> {
        let users = self.slots.lock();
        let slots = users.get(user).into_iter().flat_map(HashMap::values);
        slots.filter_map(|slot| slot.session.upgrade()).collect()
    }

    /// As the store lists them, newest first.
    pub async fn listed(&self, user: &UserId) -> Result<Vec<SessionInfo>, Failure> {
        self.publisher.settled().await;
        Ok(self.store.sessions(Some(user)).await?.into_iter().map(|record| record.info).collect())
    }

    /// Whether one of the user's turns runs or waits.
    pub fn is_at_work(&self, user: &UserId) -> bool {
        self.of(user).iter().any(|session| !session.status().turns.is_empty())
    }

    /// Only one that is in memory. It may be closing.
    pub fn get(&self, user: &UserId, id: &SessionId) -> Option<Arc<Session>> {
        self.slots.lock().get(user)?.get(id)?.session.upgrade()
    }

    /// Any id names a session. A new one takes no disk until its first turn.
    pub async fn open(&self, user: &UserId, id: &SessionId) -> Result<Arc<Session>, Failure> {
        let _transition = self.transition(user, id).await;
        if let Some(session) = self.get(user, id) {
            return Ok(session);
        }
        let session = self.load(user, id).await?;
        self.with_slot(user, id, |slot| slot.session = Arc::downgrade(&session));
        Ok(session)
    }

    /// A chat's log for reading. This opens the chat only if the log lacks a turn's end.
    pub async fn log(&self, session: &Session, chat: &ChatId) -> Result<Arc<EventLog>, Failure> {
        if session.chats.if_open(chat).is_none()
            && let Some(log) =
                self.closed_logs.open(self.storage(), session.key.chat(chat), chat).await?
        {
            return Ok(log);
        }
        Ok(session.chats.open(chat).await?.log.clone())
    }

    pub fn storage(&self) -> &Storage {
        self.workspaces.storage()
    }

    pub fn user_directory(&self, user: &UserId) -> PathBuf {
        self.workspaces.directory(&Key::user(user))
    }

    pub fn directory(&self, user: &UserId, id: &SessionId) -> PathBuf {
        self.workspaces.directory(&Key::user(user).session(id))
    }

    pub fn copy(&self, user: &UserId, id: &SessionId) -> SessionCopy {
        self.transfer.copy(&self.user_directory(user), &self.directory(user, id))
    }

    /// Ends all that runs in the session and removes its data.
    pub async fn delete(self: &Arc<Self>, user: &UserId, id: &SessionId) -> Result<(), Failure> {
        let (sessions, owner, name) = (self.clone(), user.clone(), id.clone());
        let remove = async move {
            sessions.storage().delete(&Key::user(&owner).session(&name)).await?;
            sessions.residents.saver(&owner).unwrap_or_default().note_change(&name);
            sessions.publisher.settled().await;
            sessions.store.remove_session(&owner, &name).await
        };
        let deleted = Failure::new(FailureKind::NotFound, "the session was deleted");
        self.close(user, id, Stop::Failed(deleted), remove).await
    }

    pub async fn delete_user(self: &Arc<Self>, user: &UserId) -> Result<(), Failure> {
        let live = self.of(user).into_iter().map(|session| session.id.clone());
        let stored = self.storage().ids(&Key::user(user).sessions()).await?;
        for id in live.chain(stored).collect::<Vec<_>>() {
            self.delete(user, &id).await?;
        }
        self.storage().delete(&Key::user(user)).await
    }

    /// Interrupts all that runs for a user who is no resident any more, and keeps their data.
    pub async fn unload_all(self: &Arc<Self>, user: &UserId) {
        // A session that is still being loaded has a slot too.
        let ids: Vec<_> =
            self.slots.lock().get(user).into_iter().flat_map(HashMap::keys).cloned().collect();
        let unload = |id| self.close(user, id, Stop::Shutdown, async { Ok(()) });
        for failure in join_all(ids.iter().map(unload)).await.into_iter().filter_map(Result::err) {
            tracing::warn!(%failure, "could not let go of a session");
        }
    }

    /// Drops the entries of sessions that have left memory.
    pub fn prune(&self) {
        self.slots.lock().retain(|_, slots| {
            slots.retain(|_, it| {
                it.session.upgrade().is_some() || it.transition.upgrade().is_some()
            });
            !slots.is_empty()
        });
    }

    /// Nobody can open the session until `then` is done, which happens even if the caller goes.
    async fn close(
        self: &Arc<Self>,
        user: &UserId,
        id: &SessionId,
        stop: Stop,
        then: impl Future<Output = Result<(), Failure>> + Send + 'static,
    ) -> Result<(), Failure> {
        let (sessions, user, id) = (self.clone(), user.clone(), id.clone());
        let closing = tokio::spawn(async move {
            let _transition = sessions.transition(&user, &id).await;
            if let Some(session) = sessions.get(&user, &id) {
                session.close(stop).await;
            }
            sessions.copy(&user, &id).release().await;
            sessions.with_slot(&user, &id, |slot| slot.session = Weak::new());
            then.await
        });
        closing.await.map_err(|error| Failure::because("could not close the session", &error))?
    }

    /// Reads the records, and ends the turn that a crash may have cut.
    async fn load(&self, user: &UserId, id: &SessionId) -> Result<Arc<Session>, Failure> {
        let (storage, key) = (self.storage(), Key::user(user).session(id));
        let saver = self.residents.saver(user)?;
        let (stored, job, running) =
            tokio::try_join!(storage.read(&key), Job::read(storage, &key, id), storage.mark(&key))?;
        let record = match &stored {
            Stored::Missing => SessionRecord::default(),
            Stored::Whole(record) => SessionRecord::clone(record),
            Stored::Damaged => {
                tracing::warn!(%user, session = %id, "a session's record is damaged");
                SessionRecord::stand_in(self.store.session(user, id).await?.map(|it| it.info))
            }
        };
        let (task, mailbox) = mailbox::new();
        let session = Session {
            user: user.clone(),
            id: id.clone(),
            chats: Chats::new(storage.clone(), key.clone(), self.directory(user, id)),
            storage: storage.clone(),
            key,
            directory: self.directory(user, id),
            copy: self.copy(user, id),
            saver,
            sandbox: Default::default(),
            record: Mutex::new(record),
            job: watch::Sender::new(job),
            saved: Mutex::new(stored.whole()),
            task,
            publisher: self.publisher.clone(),
        };
        if let Some(running) = running {
            if let Ok(chat) = running.parse() {
                let chat = session.chats.open(&chat).await?;
                session.end_cut_turn(&self.store, &chat, session.cause_of_cut()).await?;
            }
            session.mark_running(None).await?;
        }
        let _ = self.mailboxes.send(mailbox);
        Ok(Arc::new(session))
    }

    async fn transition(&self, user: &UserId, id: &SessionId) -> OwnedMutexGuard<()> {
        let lock = self.with_slot(user, id, |slot| {
            let lock = slot.transition.upgrade().unwrap_or_default();
            slot.transition = Arc::downgrade(&lock);
            lock
        });
        lock.lock_owned().await
    }

    fn with_slot<T>(&self, user: &UserId, id: &SessionId, work: impl FnOnce(&mut Slot) -> T) -> T {
        work(self.slots.lock().entry(user.clone()).or_default().entry(id.clone()).or_default())
    }
}
