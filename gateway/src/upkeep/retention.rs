//! Removes what has not been used for long, and keeps each user within the disk limit.

use std::time::Duration;

use jiff::Timestamp;
use remote_llm_protocol::{Failure, SessionId};
use remote_llm_storage::{Key, Listed};
use remote_llm_store::UserId;

use crate::chat::stored_chats;
use crate::session::SessionRecord;
use crate::{Gateway, Limits};

/// A session with edits that no client has confirmed is kept this many times as long.
const UNCONFIRMED_FACTOR: u32 = 6;
/// For a session whose client said that it is not coming back, and failed to delete it.
const EPHEMERAL_RETENTION: Duration = Duration::from_secs(60 * 60);
/// For the logs of `exec`, which only a reconnecting client reads.
const EXEC_RETENTION: Duration = Duration::from_secs(7 * 24 * 60 * 60);
/// A session that was used this lately is somebody's work in hand, and never makes room for others.
const RECENT: Duration = Duration::from_secs(24 * 60 * 60);

struct Stored {
    id: SessionId,
    idle: Duration,
    record: SessionRecord,
    in_use: bool,
    unconfirmed: bool,
}

pub fn interval(limits: &Limits) -> Duration {
    (limits.retention / 4).clamp(Duration::from_millis(250), Duration::from_secs(10 * 60))
}

pub async fn collect(gateway: Gateway) -> Result<(), Failure> {
    gateway.sessions.prune();
    if gateway.cluster.as_ref().is_some_and(|cluster| !cluster.has_lease()) {
        return Ok(());
    }
    let mut result = Ok(());
    for user in gateway.storage().ids(&Key::ROOT).await? {
        result = result.and(collect_user(&gateway, &user).await);
    }
    result
}

pub async fn delete_user(gateway: &Gateway, user: &UserId) -> Result<(), Failure> {
    let live = gateway.sessions.of(user).into_iter().map(|session| session.id.clone());
    let stored = gateway.storage().ids(&Key::user(user).sessions()).await?;
    for id in live.chain(stored).collect::<Vec<_>>() {
        gateway.delete_session(user, &id).await?;
    }
    gateway.storage().delete(&Key::user(user)).await
}

pub async fn collect_user(gateway: &Gateway, user: &UserId) -> Result<(), Failure> {
    let sessions = survey(gateway, user).await?;
    let doomed = choose(&sessions, &gateway.limits);
    let mut kept = Vec::new();
    for Stored { id, .. } in &sessions {
        if doomed.contains(&id) && gateway.sessions.get(user, id).is_none() {
            tracing::info!(%user, session = %id, "removing an unused session");
            gateway.delete_session(user, id).await?;
        } else {
            collect_chats(gateway, user, id).await?;
            kept.push(gateway.session_directory(user, id));
        }
    }
    gateway.transfer.collect_garbage(&gateway.user_directory(user), &kept).await
}

async fn collect_chats(gateway: &Gateway, user: &UserId, id: &SessionId) -> Result<(), Failure> {
    for chat in stored_chats(gateway.storage(), &Key::user(user).session(id)).await? {
        let retention = match chat.record {
            Some(_) => gateway.limits.retention * UNCONFIRMED_FACTOR,
            None => EXEC_RETENTION,
        };
        if Timestamp::now().duration_since(chat.active_at).as_secs_f64() > retention.as_secs_f64() {
            gateway.session(user, id).await?.delete_unused_chat(&chat.id).await?;
        }
    }
    Ok(())
}

/// Oldest first.
async fn survey(gateway: &Gateway, user: &UserId) -> Result<Vec<Stored>, Failure> {
    let listed = gateway.storage().list(&Key::user(user).sessions()).await?;
    let mut sessions = Vec::new();
    for Listed { id, record, used_at, .. } in listed.into_iter().rev() {
        let mut record: SessionRecord = record.whole().unwrap_or_default();
        let loaded = gateway.sessions.get(user, &id).map(|it| it.record.lock().disk_bytes);
        record.disk_bytes = loaded.unwrap_or(record.disk_bytes);
        let unconfirmed = gateway.copy(user, &id).has_unconfirmed().await;
        let idle = used_at.elapsed().unwrap_or_default();
        sessions.push(Stored { id, idle, record, in_use: loaded.is_some(), unconfirmed });
    }
    Ok(sessions)
}

/// Which of the sessions, oldest first, must go. Disk space never costs an unconfirmed edit.
fn choose<'a>(sessions: &'a [Stored], limits: &Limits) -> Vec<&'a SessionId> {
    let expired = |session: &Stored| {
        let retention = match (session.unconfirmed, session.record.ephemeral) {
            (true, _) => limits.retention * UNCONFIRMED_FACTOR,
            (false, true) => limits.retention.min(EPHEMERAL_RETENTION),
            (false, false) => limits.retention,
        };
        !session.in_use && session.idle > retention
    };
    let (mut doomed, rest): (Vec<_>, Vec<_>) = sessions.iter().partition(|it| expired(it));
    let mut bytes: u64 = rest.iter().map(|session| session.record.disk_bytes).sum();
    let may_go = |it: &&Stored| !it.in_use && !it.unconfirmed && it.idle >= RECENT;
    for session in rest.into_iter().filter(may_go) {
        if bytes > limits.user_disk_bytes {
            bytes -= session.record.disk_bytes;
            doomed.push(session);
        }
    }
    doomed.into_iter().map(|session| &session.id).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    const DAY: Duration = Duration::from_secs(24 * 60 * 60);

    /// The id says what else is true of the session.
    fn check(sessions: &[(&str, u32, u64)], expected: &[&str]) {
        let stored = |&(id, days, disk_bytes): &(&str, u32, u64)| Stored {
            id: id.parse().unwrap(),
            idle: DAY * days,
            record: SessionRecord {
                ephemeral: id.contains("ephemeral"),
                disk_bytes,
                ..Default::default()
            },
            in_use: id.contains("used"),
            unconfirmed: id.contains("edits"),
        };
        let limits = Limits {
            turn_time: DAY,
            turn_output_bytes: 0,
            idle_time: DAY,
            retention: DAY * 30,
            user_disk_bytes: 100,
            user_sessions: 1,
            user_connections: 1,
            disk_reserve_bytes: None,
        };
        let sessions: Vec<_> = sessions.iter().map(stored).collect();
        let doomed: Vec<_> = choose(&sessions, &limits).iter().map(|id| id.as_str()).collect();
        assert_eq!(doomed, expected);
    }

    #[test]
    fn unconfirmed_edits_are_kept_longest() {
        check(
            &[
                ("used", 999, 0),
                ("ancient-edits", 181, 0),
                ("edits", 179, 0),
                ("old", 31, 0),
                ("young", 29, 0),
                ("ephemeral", 1, 0),
                ("ephemeral-edits", 1, 0),
            ],
            &["ancient-edits", "old", "ephemeral"],
        );
    }

    #[test]
    fn over_the_disk_limit_the_oldest_go_until_the_rest_fit() {
        check(
            &[
                ("old", 40, 500),
                ("edits", 9, 40),
                ("a", 8, 30),
                ("used", 7, 20),
                ("b", 6, 30),
                ("c", 5, 30),
            ],
            &["old", "a", "b"],
        );
        check(&[("yesterday", 1, 10), ("today", 0, 500)], &["yesterday"]);
    }
}
