//! The sessions that are in memory: those that a socket, a worker or a request holds.

use std::collections::HashMap;
use std::path::PathBuf;
use std::sync::{Arc, Weak};

use parking_lot::Mutex;
use remote_llm_protocol::{Failure, FailureKind, SessionId};
use remote_llm_storage::Key;
use remote_llm_store::UserId;

use super::Session;
use crate::Gateway;
use crate::transfer::SessionCopy;

#[derive(Default)]
pub struct Registry(Mutex<HashMap<UserId, HashMap<SessionId, Weak<Session>>>>);

impl Registry {
    pub fn all(&self) -> Vec<Arc<Session>> {
        self.0.lock().values().flat_map(HashMap::values).filter_map(Weak::upgrade).collect()
    }

    pub fn of(&self, user: &UserId) -> Vec<Arc<Session>> {
        let users = self.0.lock();
        users.get(user).into_iter().flat_map(HashMap::values).filter_map(Weak::upgrade).collect()
    }

    pub fn get(&self, user: &UserId, id: &SessionId) -> Option<Arc<Session>> {
        self.0.lock().get(user)?.get(id)?.upgrade()
    }

    /// Drops the entries of sessions that have left memory.
    pub fn prune(&self) {
        self.0.lock().retain(|_, sessions| {
            sessions.retain(|_, session| session.strong_count() > 0);
            !sessions.is_empty()
        });
    }
}

impl Gateway {
    /// Any id names a session. A new one takes no disk until its first turn.
    pub(crate) async fn session(
        &self,
        user: &UserId,
        id: &SessionId,
    ) -> Result<Arc<Session>, Failure> {
        loop {
            let session = self.unloaded_session(user, id);
            if session.closed.is_cancelled() {
                session.gone.cancelled().await;
                continue;
            }
            session.loaded.get_or_try_init(|| session.load(&self.store)).await?;
            return Ok(session);
        }
    }

    pub(crate) fn session_directory(&self, user: &UserId, id: &SessionId) -> PathBuf {
        self.workspaces.directory(&Key::user(user).session(id))
    }

    pub(crate) fn copy(&self, user: &UserId, id: &SessionId) -> SessionCopy {
        self.transfer.copy(&self.user_directory(user), &self.session_directory(user, id))
    }

    /// Ends all that runs in the session and removes its data.
    pub(crate) async fn delete_session(
        &self,
        user: &UserId,
        id: &SessionId,
    ) -> Result<(), Failure> {
        let (gateway, owner, name) = (self.clone(), user.clone(), id.clone());
        let remove = async move {
            gateway.storage().delete(&Key::user(&owner).session(&name)).await?;
            gateway.directory.settled().await;
            gateway.unlist(&owner, &name).await
        };
        self.close_session(user, id, deleted(), remove).await
    }

    /// Interrupts all that runs in the session and keeps its data, perhaps under another id.
    pub(crate) async fn unload_session(
        &self,
        user: &UserId,
        id: &SessionId,
        new_id: Option<&SessionId>,
    ) -> Result<(), Failure> {
        let (storage, from) = (self.storage().clone(), Key::user(user).session(id));
        let to = new_id.map(|id| Key::user(user).session(id));
        let rename = async move {
            let Some(to) = to else { return Ok(()) };
            storage.rename(&from, to).await
        };
        self.close_session(user, id, crate::interrupted(), rename).await
    }

    /// Nobody can open the session until `then` is done, which happens even if the caller goes.
    async fn close_session(
        &self,
        user: &UserId,
        id: &SessionId,
        reason: Failure,
        then: impl Future<Output = Result<(), Failure>> + Send + 'static,
    ) -> Result<(), Failure> {
        let session = loop {
            let session = self.unloaded_session(user, id);
            if session.close_reason.set(reason.clone()).is_ok() {
                break session;
            }
            session.gone.cancelled().await;
        };
        let closing = tokio::spawn(async move {
            let _gone = session.gone.drop_guard_ref();
            session.closed.cancel();
            session.stop_turns(&reason);
            session.queue.without_worker().await;
            let _idle = (session.in_turn.lock().await, session.job_change.lock().await);
            session.copy.release().await;
            then.await
        });
        closing.await.map_err(|error| Failure::because("could not close the session", &error))?
    }

    fn unloaded_session(&self, user: &UserId, id: &SessionId) -> Arc<Session> {
        let mut users = self.sessions.0.lock();
        let slot = users.entry(user.clone()).or_default().entry(id.clone()).or_default();
        slot.upgrade().filter(|session| !session.gone.is_cancelled()).unwrap_or_else(|| {
            let session = Arc::new(Session {
                user: user.clone(),
                id: id.clone(),
                storage: self.storage().clone(),
                key: Key::user(user).session(id),
                directory: self.session_directory(user, id),
                copy: self.copy(user, id),
                record: Default::default(),
                queue: Default::default(),
                in_turn: Default::default(),
                job: Default::default(),
                job_change: Default::default(),
                closed: Default::default(),
                close_reason: Default::default(),
                gone: Default::default(),
                loaded: Default::default(),
                saved: Default::default(),
                chats: Default::default(),
            });
            *slot = Arc::downgrade(&session);
            session
        })
    }
}

fn deleted() -> Failure {
    Failure::new(FailureKind::NotFound, "the session was deleted")
}
