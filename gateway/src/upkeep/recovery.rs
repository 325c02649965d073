//! Takes up what a gateway left undone when it stopped.

use std::collections::HashSet;

use jiff::Timestamp;
use remote_llm_protocol::http::Waiting;
use remote_llm_protocol::{Failure, SessionId};
use remote_llm_storage::{Key, Record, Stored};
use remote_llm_store::UserId;

use super::Upkeep;
use crate::job_record::Job;
use crate::session::{SessionRecord, Sessions};

/// Loading a session ends the turn that was cut in it. Unfinished jobs go on.
pub async fn recover(upkeep: &Upkeep) -> Result<(), Failure> {
    let sessions = &upkeep.sessions;
    for mut record in sessions.store.sessions(None).await? {
        let here = record.node == sessions.workspaces.node();
        if !here && sessions.is_clustered {
            continue;
        }
        let key = Key::user(&record.user).session(&record.info.id);
        let owner = sessions.owner(&record.user, &record.info.id).await?;
        if let Some(owner) = owner.filter(|it| it.node != record.node) {
            // It was taken over, and this gateway had the last word on it before it knew.
            (record.node, record.info.running) = (owner.node, None);
            sessions.store.put_session(&record).await?;
        } else if sessions.storage().changed_at(&key).await?.is_none() {
            sessions.store.remove_session(&record.user, &record.info.id).await?;
        } else if record.info.running.take().is_some() || !here {
            record.node = sessions.workspaces.node().to_owned();
            sessions.store.put_session(&record).await?;
        }
    }
    for (user, id, job) in stored_sessions::<Job>(sessions).await? {
        let mark = sessions.storage().mark(&Key::user(&user).session(&id)).await;
        if mark == Ok(None) && job.whole().is_none_or(|job| job.is_over()) {
            continue;
        }
        match sessions.open(&user, &id).await {
            Ok(session) => {
                session.publish();
                upkeep.jobs.spawn_driver(&session);
            }
            Err(failure) => {
                tracing::warn!(%failure, %user, session = %id, "could not recover a session")
            }
        }
    }
    relist(upkeep).await
}

/// The store may be older than the disk, as after an import, so the disk decides what is listed.
/// Reading every copy takes long, so only the sessions that are missing hold up the start.
async fn relist(upkeep: &Upkeep) -> Result<(), Failure> {
    let sessions = &upkeep.sessions;
    let listed = sessions.store.sessions(None).await?.into_iter();
    let listed: HashSet<_> = listed.map(|record| (record.user, record.info.id)).collect();
    let stored = stored_sessions::<SessionRecord>(sessions).await?.into_iter();
    let stored = stored.filter(|(.., record)| *record != Stored::Missing);
    let stored = stored.map(|(user, id, _)| (user, id));
    let (known, missing) = stored.partition(|session| listed.contains(session));
    correct_all(upkeep.clone(), missing).await;
    tokio::spawn(correct_all(upkeep.clone(), known));
    Ok(())
}

async fn correct_all(upkeep: Upkeep, sessions: Vec<(UserId, SessionId)>) {
    for (user, id) in sessions.iter().take_while(|_| !upkeep.draining.is_cancelled()) {
        if let Err(failure) = correct(&upkeep.sessions, user, id).await {
            tracing::warn!(%failure, %user, session = %id, "could not list a session");
        }
    }
}

async fn correct(sessions: &Sessions, user: &UserId, id: &SessionId) -> Result<(), Failure> {
    let copy = sessions.copy(user, id);
    let changed = sessions.storage().changed_at(&Key::user(user).session(id)).await?;
    let Some(Ok(changed)) = changed.map(Timestamp::try_from) else { return Ok(()) };
    let (waiting, listed) = (copy.waiting().await, sessions.store.session(user, id).await?);
    let last = |waiting: Option<Waiting>| waiting.map(|waiting| waiting.last);
    if !listed
        .is_some_and(|it| it.info.active_at == changed && last(it.info.waiting) == last(waiting))
        && sessions.store.user(user).await?.is_some()
        && sessions.claim(user, id).await?
    {
        sessions.open(user, id).await?.publish();
        sessions.publisher.settled().await;
    }
    Ok(())
}

/// Charges the calls that were in flight on gateways that are gone, and frees what they reserved.
pub async fn settle_for_others(sessions: &Sessions, live: &[String]) -> Result<(), Failure> {
    for status in sessions.store.nodes().await? {
        if status.node != sessions.workspaces.node() && !live.contains(&status.node) {
            sessions.store.settle_abandoned(&status.node).await?;
        }
    }
    Ok(())
}

/// The sessions in this gateway's storage, each with one of its records.
pub async fn stored_sessions<R: Record>(
    sessions: &Sessions,
) -> Result<Vec<(UserId, SessionId, Stored<R>)>, Failure> {
    let mut found = Vec::new();
    for user in sessions.storage().ids::<UserId>(&Key::ROOT).await? {
        let listed = sessions.storage().list(&Key::user(&user).sessions()).await?;
        found.extend(listed.into_iter().map(|it| (user.clone(), it.id, it.record)));
    }
    Ok(found)
}
