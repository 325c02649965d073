//! Takes up what was left undone when a user's sessions were last served.

use std::collections::HashSet;
use std::sync::Arc;

use jiff::Timestamp;
use remote_llm_protocol::http::Waiting;
use remote_llm_protocol::{Failure, SessionId};
use remote_llm_storage::{Key, Listed, Stored};
use remote_llm_store::UserId;

use super::Residence;
use crate::job_record::Job;
use crate::session::SessionRecord;

impl Residence {
    /// Loading a session ends the turn that was cut in it. Unfinished jobs go on.
    pub(super) async fn recover(self: &Arc<Self>, user: &UserId) -> Result<(), Failure> {
        let (sessions, storage, key) = (&self.sessions, self.sessions.storage(), Key::user(user));
        self.follow_deletions(user).await?;
        let mut listed = HashSet::new();
        for mut record in sessions.store.sessions(Some(user)).await? {
            listed.insert(record.info.id.clone());
            if storage.changed_at(&key.session(&record.info.id)).await?.is_none() {
                sessions.store.remove_session(user, &record.info.id).await?;
            } else if record.info.running.take().is_some() || record.node != self.node() {
                record.node = self.node().to_owned();
                sessions.store.put_session(&record).await?;
            }
        }
        for Listed { id, record, .. } in storage.list::<SessionId, Job>(&key.sessions()).await? {
            let mark = storage.mark(&key.session(&id)).await;
            if mark == Ok(None) && record.whole().is_none_or(|job| job.is_over()) {
                continue;
            }
            match sessions.open(user, &id).await {
                Ok(session) => {
                    session.publish();
                    self.jobs.spawn_driver(&session);
                }
                Err(failure) => {
                    tracing::warn!(%failure, %user, session = %id, "could not recover a session")
                }
            }
        }
        self.relist(user, &listed).await
    }

    /// The store may be older than the disk, as after an import, so the disk decides what is
    /// listed. Reading every copy takes long, so only the sessions that are missing hold this up.
    async fn relist(
        self: &Arc<Self>,
        user: &UserId,
        listed: &HashSet<SessionId>,
    ) -> Result<(), Failure> {
        let (storage, key) = (self.sessions.storage(), Key::user(user));
        let stored = storage.list::<SessionId, SessionRecord>(&key.sessions()).await?;
        let stored = stored.into_iter().filter(|it| it.record != Stored::Missing).map(|it| it.id);
        let (known, missing) = stored.partition(|id| listed.contains(id));
        self.correct_all(user, missing).await;
        let (residence, user) = (self.clone(), user.clone());
        tokio::spawn(async move {
            let _alone = residence.relisting.acquire().await;
            residence.correct_all(&user, known).await;
        });
        Ok(())
    }

    async fn correct_all(&self, user: &UserId, sessions: Vec<SessionId>) {
        let goes_on = || !self.draining.is_cancelled() && self.sessions.residents.has(user);
        for id in sessions.iter().take_while(|_| goes_on()) {
            if let Err(failure) = self.correct(user, id).await {
                tracing::warn!(%failure, %user, session = %id, "could not list a session");
            }
        }
    }

    async fn correct(&self, user: &UserId, id: &SessionId) -> Result<(), Failure> {
        let (sessions, copy) = (&self.sessions, self.sessions.copy(user, id));
        let changed = sessions.storage().changed_at(&Key::user(user).session(id)).await?;
        let Some(Ok(changed)) = changed.map(Timestamp::try_from) else { return Ok(()) };
        let (waiting, listed) = (copy.waiting().await, sessions.store.session(user, id).await?);
        let last = |waiting: Option<Waiting>| waiting.map(|waiting| waiting.last);
        if !listed.is_some_and(|it| {
            it.info.active_at == changed && last(it.info.waiting) == last(waiting)
        }) && sessions.store.user(user).await?.is_some()
        {
            sessions.open(user, id).await?.publish();
            sessions.publisher.settled().await;
        }
        Ok(())
    }
}
