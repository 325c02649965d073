//! Removes what has not been used for long, and keeps each user within the disk limit.

use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;
use remote_llm_protocol::{Failure, SessionId};
use remote_llm_storage::{Key, Listed};
use remote_llm_store::UserId;

use crate::chat::stored_chats;
use crate::limits::Limits;
use crate::session::{SessionRecord, Sessions};
use crate::{project_memory, setup_results};

/// A session with edits that no client has confirmed is kept this many times as long.
const UNCONFIRMED_FACTOR: u32 = 6;
/// For a session whose client said that it is not coming back, and failed to delete it.
const EPHEMERAL_RETENTION: Duration = Duration::from_secs(60 * 60);
/// For the logs of `exec`, which only a reconnecting client reads.
const EXEC_RETENTION: Duration = Duration::from_secs(7 * 24 * 60 * 60);
/// A session that was used this lately is somebody's work in hand, and never makes room for others.
const RECENT: Duration = Duration::from_secs(24 * 60 * 60);

struct Candidate {
    id: SessionId,
    idle: Duration,
    record: SessionRecord,
    in_use: bool,
    unconfirmed: bool,
}

#[derive(Clone)]
pub struct Retention {
    pub sessions: Arc<Sessions>,
    pub limits: Limits,
}

impl Retention {
    pub fn interval(&self) -> Duration {
        (self.limits.retention / 4).clamp(Duration::from_millis(250), Duration::from_secs(10 * 60))
    }

    pub async fn collect(&self) -> Result<(), Failure> {
        let mut result = Ok(());
        let users = self.sessions.storage().ids(&Key::ROOT).await?;
        for user in users.iter().filter(|user| self.sessions.residents.has(user)) {
            result = result.and(self.collect_user(user).await);
        }
        result
    }

    pub async fn collect_user(&self, user: &UserId) -> Result<(), Failure> {
        let sessions = self.survey(user).await?;
        let doomed = choose(&sessions, &self.limits);
        let mut kept = Vec::new();
        for Candidate { id, .. } in &sessions {
            if doomed.contains(&id) && self.sessions.get(user, id).is_none() {
                tracing::info!(%user, session = %id, "removing an unused session");
                self.sessions.delete(user, id).await?;
            } else {
                self.collect_chats(user, id).await?;
                kept.push(self.sessions.directory(user, id));
            }
        }
        let projects: Vec<_> = sessions.iter().flat_map(|it| &it.record.project).collect();
        let retention = self.limits.retention * UNCONFIRMED_FACTOR;
        project_memory::collect(&self.sessions.workspaces, user, &projects, retention).await?;
        setup_results::collect(&self.sessions.workspaces, user, &projects).await?;
        self.sessions.transfer.collect_garbage(&self.sessions.user_directory(user), &kept).await?;
        self.sessions.residents.saver(user)?.note_collection();
        Ok(())
    }

    async fn collect_chats(&self, user: &UserId, id: &SessionId) -> Result<(), Failure> {
        for chat in stored_chats(self.sessions.storage(), &Key::user(user).session(id)).await? {
            let retention = match chat.record {
                Some(_) => self.limits.retention * UNCONFIRMED_FACTOR,
                None => EXEC_RETENTION,
            };
            if Timestamp::now().duration_since(chat.active_at).as_secs_f64()
                > retention.as_secs_f64()
            {
                // A session's own work comes here too, and must not wait for that session to close.
                let session = match self.sessions.get(user, id) {
                    Some(session) => session,
                    None => self.sessions.open(user, id).await?,
                };
                let key = session.key.chat(&chat.id);
                session.chats.change_if_unused(&chat.id, session.storage.delete(&key)).await?;
                session.saver.note_change(id);
            }
        }
        Ok(())
    }

    /// Oldest first.
    async fn survey(&self, user: &UserId) -> Result<Vec<Candidate>, Failure> {
        let listed = self.sessions.storage().list(&Key::user(user).sessions()).await?;
        let mut sessions = Vec::new();
        for Listed { id, record, used_at, .. } in listed.into_iter().rev() {
            let mut record: SessionRecord = record.whole().unwrap_or_default();
            let loaded = self.sessions.get(user, &id).map(|it| it.record.lock().disk_bytes);
            record.disk_bytes = loaded.unwrap_or(record.disk_bytes);
            let unconfirmed = self.sessions.copy(user, &id).has_unconfirmed().await;
            let idle = used_at.elapsed().unwrap_or_default();
            sessions.push(Candidate { id, idle, record, in_use: loaded.is_some(), unconfirmed });
        }
        Ok(sessions)
    }
}

/// Which of the sessions, oldest first, must go. Disk space never costs an unconfirmed edit.
fn choose<'a>(sessions: &'a [Candidate], limits: &Limits) -> Vec<&'a SessionId> {
    let expired = |session: &Candidate| {
        let retention = match (session.unconfirmed, session.record.ephemeral) {
            (true, _) => limits.retention * UNCONFIRMED_FACTOR,
            (false, true) => limits.retention.min(EPHEMERAL_RETENTION),
            (false, false) => limits.retention,
        };
        !session.in_use && session.idle > retention
    };
    let (mut doomed, rest): (Vec<_>, Vec<_>) = sessions.iter().partition(|it| expired(it));
    let mut bytes: u64 = rest.iter().map(|session| session.record.disk_bytes).sum();
    let may_go = |it: &&Candidate| !it.in_use && !it.unconfirmed && it.idle >= RECENT;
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
        let stored = |&(id, days, disk_bytes): &(&str, u32, u64)| Candidate {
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
            waiting_agents: 0,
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
