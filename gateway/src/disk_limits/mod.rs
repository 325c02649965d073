//! Counts what sessions keep on disk, against each session's limit, its user's and the host's
//! reserve. A sandbox's init sees only the copy and HOME; this also sees logs and agents' state.

mod exec_logs;
mod watch;

use std::collections::HashMap;
use std::sync::Arc;

use parking_lot::Mutex;
use remote_llm_protocol::Failure;
use remote_llm_protocol::figures::binary_bytes;
use remote_llm_sandbox::{Launcher, disk_use};
use remote_llm_storage::{Key, Listed, blocking};
use remote_llm_store::UserId;

use crate::retention::Retention;
use crate::session::{Claim, Session, SessionRecord, Sessions};
use crate::{project_memory, setup_results};

#[derive(Clone)]
pub struct DiskLimits {
    retention: Retention,
    launcher: Launcher,
    /// Each user's bytes, as they were last counted.
    totals: Arc<Mutex<HashMap<UserId, u64>>>,
}

/// Has a session's copy, and measures the session when it is dropped.
pub struct Filling {
    disk: DiskLimits,
    session: Arc<Session>,
    _copy: Claim,
}

impl DiskLimits {
    pub fn new(retention: Retention, launcher: Launcher) -> Self {
        Self { retention, launcher, totals: Arc::default() }
    }

    /// Why nothing more may be written in the session. It costs little while no limit is near.
    pub async fn shortage(&self, session: &Arc<Session>) -> Option<Failure> {
        if !self.launcher.is_enabled() {
            return None;
        }
        if session.record.lock().disk_bytes >= self.launcher.limits().disk_bytes
            && let Some(failure) = self.over_session_limit(self.measure(session, false).await)
        {
            return Some(failure);
        }
        if self.user_room(&session.user) == 0 {
            self.measure(session, false).await;
            self.count_user(&session.user).await;
        }
        self.over_user_limit(&session.user).or_else(|| self.host_is_short(1))
    }

    /// For a copy that is filled outside a turn.
    pub async fn fill(&self, session: &Arc<Session>) -> Result<Filling, Failure> {
        let _copy = session.borrow_copy().await?;
        self.shortage(session).await.map_or(Ok(()), Err)?;
        Ok(Filling { disk: self.clone(), session: session.clone(), _copy })
    }

    /// Trims the logs of `exec`, then records and lists the session's size. Gives what counts against
    /// its limit. `is_resting` says that no client can be about to read the newest log.
    pub async fn measure(&self, session: &Arc<Session>, is_resting: bool) -> u64 {
        let budget = self.launcher.limits().disk_bytes / 10;
        if let Err(failure) = exec_logs::trim(session, budget, is_resting).await {
            tracing::warn!(%failure, "could not trim a session's logs");
        }
        let directory = session.directory.clone();
        let Ok(bytes) = blocking("measure the session", move || disk_use(&directory)).await else {
            return 0;
        };
        let before = std::mem::replace(&mut session.record.lock().disk_bytes, bytes);
        if before != bytes {
            session.publish();
        }
        if before >> 20 != bytes >> 20 || !self.totals.lock().contains_key(&session.user) {
            self.count_user(&session.user).await;
        }
        // A command may print more than the session may keep, and the one before it may still be read.
        let logs = exec_logs::list(session).await.into_iter().flatten().map(|(_, bytes)| bytes);
        bytes.saturating_sub(
            logs.sum::<u64>().min(self.retention.limits.turn_output_bytes.saturating_mul(2)),
        )
    }

    /// Old sessions give way first, if the user is over the limit.
    async fn count_user(&self, user: &UserId) {
        let count = async {
            if self.add_up(user).await? > self.retention.limits.user_disk_bytes {
                self.retention.collect_user(user).await?;
                self.add_up(user).await?;
            }
            Ok::<_, Failure>(())
        };
        if let Err(failure) = count.await {
            tracing::warn!(%failure, %user, "could not count a user's disk");
        }
    }

    async fn add_up(&self, user: &UserId) -> Result<u64, Failure> {
        let (transfer, directory) =
            (self.sessions().transfer.clone(), self.sessions().user_directory(user));
        let shared = [project_memory::user_directory, setup_results::user_directory]
            .map(|directory_of| directory_of(&self.sessions().workspaces, user));
        let shared_bytes = move || shared.iter().flat_map(|it| disk_use(it)).sum::<u64>();
        let excess = move || Ok(transfer.excess_bytes(&directory) + shared_bytes());
        let mut total = blocking("measure the uploads", excess).await?;
        for Listed { id, record, .. } in
            self.sessions().storage().list(&Key::user(user).sessions()).await?
        {
            let loaded = self.sessions().get(user, &id).map(|it| it.record.lock().disk_bytes);
            let stored = record.whole().map(|record: SessionRecord| record.disk_bytes);
            total += loaded.filter(|bytes| *bytes > 0).or(stored).unwrap_or_default();
        }
        self.totals.lock().insert(user.clone(), total);
        Ok(total)
    }

    fn over_session_limit(&self, bytes: u64) -> Option<Failure> {
        let limits = self.launcher.limits();
        (bytes >= limits.disk_bytes).then(|| limits.no_room(bytes))
    }

    fn user_room(&self, user: &UserId) -> u64 {
        let total = self.totals.lock().get(user).copied().unwrap_or_default();
        self.retention.limits.user_disk_bytes.saturating_sub(total)
    }

    fn over_user_limit(&self, user: &UserId) -> Option<Failure> {
        (self.user_room(user) == 0).then(|| {
        let limit = binary_bytes(self.retention.limits.user_disk_bytes);
        Failure::other(format!(
            "your sessions together are over your disk limit of {limit}, so they can only delete files"
        ))
        .hint(
            "`remote-llm sessions` shows their sizes, and `remote-llm sessions delete ID` removes \
             one; or ask the operator to raise USER_DISK",
        )
    })
    }

    /// Whether no more than the reserve, divided by `divisor`, is free.
    fn host_is_short(&self, divisor: u64) -> Option<Failure> {
        let Space { free, reserve } = self.space();
        (free < reserve / divisor).then(|| {
            Failure::other(
                "the server's disk is full or nearly so, and sessions can only delete files",
            )
            .hint(
                "delete sessions that you do not need (`remote-llm sessions`); the operator can \
                 free space in WORKSPACES_DIR, or lower HOST_DISK_RESERVE",
            )
        })
    }

    fn space(&self) -> Space {
        let supply = remote_llm_sandbox::host::disk(self.sessions().workspaces.path());
        let usual = (supply.total / 20).min(5 << 30);
        Space {
            free: supply.free,
            reserve: self.retention.limits.disk_reserve_bytes.unwrap_or(usual),
        }
    }

    fn sessions(&self) -> &Sessions {
        &self.retention.sessions
    }
}

/// Of the filesystem that holds the sessions.
struct Space {
    free: u64,
    reserve: u64,
}

impl Drop for Filling {
    fn drop(&mut self) {
        let (disk, session) = (self.disk.clone(), self.session.clone());
        tokio::spawn(async move {
            disk.measure(&session, false).await;
            if session.is_stored().await == Ok(true) {
                let _ = session.save().await;
            }
        });
    }
}
