//! Keeps each user within the cap on running sessions, and new work off a host that is full.

use std::collections::HashMap;
use std::sync::{Arc, Weak};
use std::time::Duration;

use parking_lot::Mutex;
use remote_llm_protocol::{Failure, FailureKind};
use remote_llm_store::{User, UserId};
use tokio::sync::watch;

use crate::session::Session;
use crate::{Gateway, passes};

/// Jobs are started in bulk, so they leave room for the chats of a user who has no cap of their own.
const DEFAULT_JOB_CAP: u32 = 8;
/// How soon a waiting job learns that the cap was raised, the store is back or the host has room.
const RECHECK: Duration = Duration::from_secs(2);

#[derive(Default)]
pub struct Places(Mutex<HashMap<UserId, Weak<Room>>>);

#[derive(Default)]
struct Room {
    taken: watch::Sender<u32>,
    /// Waiting jobs go in the order in which they came.
    line: tokio::sync::Mutex<()>,
}

/// Held for the length of a turn.
pub struct Place(Arc<Room>);

/// Gives the user as they are when the turn is let in.
pub async fn admit(
    gateway: &Gateway,
    session: &Session,
    waits: bool,
) -> Result<(User, Place), Failure> {
    let room = {
        let mut rooms = gateway.places.0.lock();
        rooms.retain(|_, room| room.strong_count() > 0);
        let room = rooms.get(&session.user).and_then(Weak::upgrade).unwrap_or_default();
        rooms.insert(session.user.clone(), Arc::downgrade(&room));
        room
    };
    let _first_in_line = if waits { Some(room.line.lock().await) } else { None };
    loop {
        let mut changes = room.taken.subscribe();
        let user = gateway.store.user(&session.user).await;
        let user = match gateway.launcher.check_host().and(user) {
            // Otherwise a moment without the store or memory would fail every job in the line.
            Err(_) if waits => {
                tokio::time::sleep(RECHECK).await;
                continue;
            }
            user => user?.ok_or_else(passes::withdrawn)?,
        };
        let (own_cap, usual) = (user.allowance.session_cap, gateway.limits.user_sessions);
        let cap = own_cap.unwrap_or(if waits { usual.min(DEFAULT_JOB_CAP) } else { usual });
        let take = |taken: &mut u32| (*taken < cap).then(|| *taken += 1).is_some();
        if room.taken.send_if_modified(take) {
            let (place, taken) = (Place(room.clone()), *room.taken.borrow());
            rest_idle_sessions(gateway, session, own_cap.unwrap_or(usual), taken).await;
            return Ok((user, place));
        }
        if !waits {
            let message = format!("you have reached your cap of {cap} on running sessions");
            let hint = "wait for a turn to end; `remote-llm sessions` shows them";
            return Err(Failure::new(FailureKind::Unavailable, message).hint(hint));
        }
        let _ = tokio::time::timeout(RECHECK, changes.changed()).await;
    }
}

/// A sandbox between turns still runs, so those that have idled longest give way.
async fn rest_idle_sessions(gateway: &Gateway, session: &Session, cap: u32, taken: u32) {
    let mut idle = gateway.sessions.of(&session.user);
    idle.retain(|it| it.queue.has_worker() && it.queue.running().is_none());
    let excess = idle.len().saturating_sub(cap.saturating_sub(taken) as usize);
    if excess > 0 {
        let used = futures_util::future::join_all(idle.iter().map(|it| it.used_at())).await;
        let mut idle: Vec<_> = used.into_iter().zip(idle).collect();
        idle.sort_by_key(|(used, _)| *used);
        idle[..excess].iter().for_each(|(_, other)| other.queue.rest());
    }
}

impl Drop for Place {
    fn drop(&mut self) {
        self.0.taken.send_modify(|taken| *taken -= 1);
    }
}
