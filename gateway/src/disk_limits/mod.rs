//! Counts what sessions keep on disk, against each session's limit, its user's and the host's
//! reserve. A sandbox's init sees only the copy and HOME; this also sees logs and agents' state.

mod exec_logs;
mod watch;

use std::collections::HashMap;
use std::sync::Arc;

use parking_lot::Mutex;
use remote_llm_protocol::Failure;
use remote_llm_protocol::figures::binary_bytes;
use remote_llm_sandbox::disk_use;
use remote_llm_storage::{Key, Listed, blocking};
use remote_llm_store::UserId;

pub use self::watch::watch;
use crate::session::{Session, SessionRecord};
use crate::{Gateway, upkeep};

/// Each user's bytes, as they were last counted.
#[derive(Default)]
pub struct Totals(Mutex<HashMap<UserId, u64>>);

/// Measures its session when it is dropped.
pub struct Filling(Gateway, Arc<Session>);

/// Why nothing more may be written in the session. It costs little while no limit is near.
pub async fn shortage(gateway: &Gateway, session: &Arc<Session>) -> Option<Failure> {
    if !gateway.launcher.is_enabled() {
        return None;
    }
    if session.record.lock().disk_bytes >= gateway.launcher.limits().disk_bytes
        && let Some(failure) = over_session_limit(gateway, measure(gateway, session, false).await)
    {
        return Some(failure);
    }
    if user_room(gateway, &session.user) == 0 {
        measure(gateway, session, false).await;
        count_user(gateway, &session.user).await;
    }
    over_user_limit(gateway, &session.user).or_else(|| host_is_short(gateway, 1))
}

/// For a copy that is filled outside a turn.
pub async fn fill(gateway: &Gateway, session: &Arc<Session>) -> Result<Filling, Failure> {
    let shortage = shortage(gateway, session).await;
    shortage.map_or_else(|| Ok(Filling(gateway.clone(), session.clone())), Err)
}

/// Trims the logs of `exec`, then records and lists the session's size. Gives what counts against
/// its limit. `is_resting` says that no client can be about to read the newest log.
pub async fn measure(gateway: &Gateway, session: &Arc<Session>, is_resting: bool) -> u64 {
    let budget = gateway.launcher.limits().disk_bytes / 10;
    if let Err(failure) = exec_logs::trim(session, budget, is_resting).await {
        tracing::warn!(%failure, "could not trim a session's logs");
    }
    let directory = session.directory.clone();
    let Ok(bytes) = blocking("measure the session", move || disk_use(&directory)).await else {
        return 0;
    };
    let before = std::mem::replace(&mut session.record.lock().disk_bytes, bytes);
    if before != bytes {
        gateway.directory.publish(session);
    }
    if before >> 20 != bytes >> 20 || !gateway.disk_totals.0.lock().contains_key(&session.user) {
        count_user(gateway, &session.user).await;
    }
    // A command may print more than the session may keep, and the one before it may still be read.
    let logs = exec_logs::list(session).await.into_iter().flatten().map(|(_, bytes)| bytes);
    bytes.saturating_sub(logs.sum::<u64>().min(gateway.limits.turn_output_bytes.saturating_mul(2)))
}

impl Drop for Filling {
    fn drop(&mut self) {
        let (gateway, session) = (self.0.clone(), self.1.clone());
        tokio::spawn(async move {
            measure(&gateway, &session, false).await;
            // Whoever closes a session takes this lock before its files go.
            let _open = session.job_change.lock().await;
            if session.is_stored().await == Ok(true) && !session.closed.is_cancelled() {
                let _ = session.save().await;
            }
        });
    }
}

/// Old sessions give way first, if the user is over the limit.
async fn count_user(gateway: &Gateway, user: &UserId) {
    let count = async {
        if add_up(gateway, user).await? > gateway.limits.user_disk_bytes {
            upkeep::collect_user(gateway, user).await?;
            add_up(gateway, user).await?;
        }
        Ok::<_, Failure>(())
    };
    if let Err(failure) = count.await {
        tracing::warn!(%failure, %user, "could not count a user's disk");
    }
}

async fn add_up(gateway: &Gateway, user: &UserId) -> Result<u64, Failure> {
    let (transfer, directory) = (gateway.transfer.clone(), gateway.user_directory(user));
    let excess = move || Ok(transfer.excess_bytes(&directory));
    let mut total = blocking("measure the uploads", excess).await?;
    for Listed { id, record, .. } in gateway.storage().list(&Key::user(user).sessions()).await? {
        let loaded = gateway.sessions.get(user, &id).map(|it| it.record.lock().disk_bytes);
        let stored = record.whole().map(|record: SessionRecord| record.disk_bytes);
        total += loaded.filter(|bytes| *bytes > 0).or(stored).unwrap_or_default();
    }
    gateway.disk_totals.0.lock().insert(user.clone(), total);
    Ok(total)
}

fn over_session_limit(gateway: &Gateway, bytes: u64) -> Option<Failure> {
    let limits = gateway.launcher.limits();
    (bytes >= limits.disk_bytes).then(|| limits.no_room(bytes))
}

fn user_room(gateway: &Gateway, user: &UserId) -> u64 {
    let total = gateway.disk_totals.0.lock().get(user).copied().unwrap_or_default();
    gateway.limits.user_disk_bytes.saturating_sub(total)
}

fn over_user_limit(gateway: &Gateway, user: &UserId) -> Option<Failure> {
    (user_room(gateway, user) == 0).then(|| {
        let limit = binary_bytes(gateway.limits.user_disk_bytes);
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
fn host_is_short(gateway: &Gateway, divisor: u64) -> Option<Failure> {
    let Space { free, reserve } = Space::of(gateway);
    (free < reserve / divisor).then(|| {
        Failure::other("the server's disk is full or nearly so, and sessions can only delete files")
            .hint(
                "delete sessions that you do not need (`remote-llm sessions`); the operator can \
                 free space in WORKSPACES_DIR, or lower HOST_DISK_RESERVE",
            )
    })
}

/// Of the filesystem that holds the sessions.
struct Space {
    free: u64,
    reserve: u64,
}

impl Space {
    fn of(gateway: &Gateway) -> Self {
        let supply = remote_llm_sandbox::host::disk(gateway.workspaces.path());
        let usual = (supply.total / 20).min(5 << 30);
        Self { free: supply.free, reserve: gateway.limits.disk_reserve_bytes.unwrap_or(usual) }
    }
}
