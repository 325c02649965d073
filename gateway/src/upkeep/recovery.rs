//! Takes up what a gateway left undone when it stopped.

use std::collections::HashSet;

use jiff::Timestamp;
use remote_llm_protocol::http::Waiting;
use remote_llm_protocol::{Failure, SessionId};
use remote_llm_storage::{Key, Record, Stored};
use remote_llm_store::UserId;

use crate::Gateway;
use crate::jobs::{self, Job};
use crate::session::SessionRecord;

/// Loading a session ends the turn that was cut in it. Unfinished jobs go on.
pub async fn recover(gateway: &Gateway) -> Result<(), Failure> {
    for mut record in gateway.store.sessions(None).await? {
        let here = record.node == gateway.workspaces.node();
        if !here && gateway.cluster.is_some() {
            continue;
        }
        let key = Key::user(&record.user).session(&record.info.id);
        let owner = gateway.store.owner(&record.user, &record.info.id).await?;
        if let Some(owner) = owner.filter(|it| gateway.cluster.is_some() && it.node != record.node)
        {
            // It was taken over, and this gateway had the last word on it before it knew.
            (record.node, record.info.running) = (owner.node, None);
            gateway.store.put_session(&record).await?;
        } else if gateway.storage().changed_at(&key).await?.is_none() {
            gateway.store.remove_session(&record.user, &record.info.id).await?;
        } else if record.info.running.take().is_some() || !here {
            record.node = gateway.workspaces.node().to_owned();
            gateway.store.put_session(&record).await?;
        }
    }
    for (user, id, job) in stored_sessions::<Job>(gateway).await? {
        let mark = gateway.storage().mark(&Key::user(&user).session(&id)).await;
        if mark == Ok(None) && job.whole().is_none_or(|job| job.is_over()) {
            continue;
        }
        match gateway.session(&user, &id).await {
            Ok(session) => {
                gateway.directory.publish(&session);
                jobs::spawn(gateway, &session);
            }
            Err(failure) => {
                tracing::warn!(%failure, %user, session = %id, "could not recover a session")
            }
        }
    }
    relist(gateway).await
}

/// The store may be older than the disk, as after an import, so the disk decides what is listed.
/// Reading every copy takes long, so only the sessions that are missing hold up the start.
async fn relist(gateway: &Gateway) -> Result<(), Failure> {
    let listed = gateway.store.sessions(None).await?.into_iter();
    let listed: HashSet<_> = listed.map(|record| (record.user, record.info.id)).collect();
    let stored = stored_sessions::<SessionRecord>(gateway).await?.into_iter();
    let stored = stored.filter(|(.., record)| *record != Stored::Missing);
    let stored = stored.map(|(user, id, _)| (user, id));
    let (known, missing) = stored.partition(|session| listed.contains(session));
    correct_all(gateway.clone(), missing).await;
    tokio::spawn(correct_all(gateway.clone(), known));
    Ok(())
}

async fn correct_all(gateway: Gateway, sessions: Vec<(UserId, SessionId)>) {
    for (user, id) in sessions.iter().take_while(|_| !gateway.draining.is_cancelled()) {
        if let Err(failure) = correct(&gateway, user, id).await {
            tracing::warn!(%failure, %user, session = %id, "could not list a session");
        }
    }
}

async fn correct(gateway: &Gateway, user: &UserId, id: &SessionId) -> Result<(), Failure> {
    let copy = gateway.copy(user, id);
    let changed = gateway.storage().changed_at(&Key::user(user).session(id)).await?;
    let Some(Ok(changed)) = changed.map(Timestamp::try_from) else { return Ok(()) };
    let (waiting, listed) = (copy.waiting().await, gateway.store.session(user, id).await?);
    let last = |waiting: Option<Waiting>| waiting.map(|waiting| waiting.last);
    if !listed
        .is_some_and(|it| it.info.active_at == changed && last(it.info.waiting) == last(waiting))
        && gateway.store.user(user).await?.is_some()
        && gateway.claim(user, id).await?
    {
        gateway.directory.publish(&gateway.session(user, id).await?);
        gateway.directory.settled().await;
    }
    Ok(())
}

/// Charges the calls that were in flight on gateways that are gone, and frees what they reserved.
pub async fn settle_for_others(gateway: &Gateway, live: &[String]) -> Result<(), Failure> {
    for status in gateway.store.nodes().await? {
        if status.node != gateway.workspaces.node() && !live.contains(&status.node) {
            gateway.store.settle_abandoned(&status.node).await?;
        }
    }
    Ok(())
}

/// The sessions in this gateway's storage, each with one of its records.
pub async fn stored_sessions<R: Record>(
    gateway: &Gateway,
) -> Result<Vec<(UserId, SessionId, Stored<R>)>, Failure> {
    let mut found = Vec::new();
    for user in gateway.storage().ids::<UserId>(&Key::ROOT).await? {
        let sessions = gateway.storage().list(&Key::user(&user).sessions()).await?;
        found.extend(sessions.into_iter().map(|it| (user.clone(), it.id, it.record)));
    }
    Ok(found)
}
