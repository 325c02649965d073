//! Keeps each user within the cap on running sessions, and new work off a host that is full.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use remote_llm_protocol::{Failure, FailureKind};
use remote_llm_sandbox::Launcher;
use remote_llm_store::{Terms, UserId};
use tokio::sync::watch;

use crate::revocation::revoked;
use crate::session::{Origin, Session, Sessions};

/// Jobs are started in bulk, so they leave room for the chats of a user who has no cap of their own.
const DEFAULT_JOB_CAP: u32 = 8;
/// How soon a waiting job learns that the cap was raised, the store is back or the host has room.
const RECHECK: Duration = Duration::from_secs(2);

pub struct TurnSlots {
    sessions: Arc<Sessions>,
    launcher: Launcher,
    /// For a user who has no cap of their own.
    usual_cap: u32,
    users: Mutex<HashMap<UserId, Arc<UserSlots>>>,
}

#[derive(Default)]
struct UserSlots {
    taken: watch::Sender<u32>,
    /// Waiting jobs go in the order in which they came.
    line: tokio::sync::Mutex<()>,
}

/// Held for the length of a turn.
pub struct TurnSlot(Arc<UserSlots>);

impl TurnSlots {
    pub fn new(sessions: Arc<Sessions>, launcher: Launcher, usual_cap: u32) -> Self {
        Self { sessions, launcher, usual_cap, users: Mutex::default() }
    }

    /// Also gives the user's terms as they are when the turn is let in.
    pub async fn take(
        &self,
        session: &Session,
        origin: Origin,
    ) -> Result<(Arc<Terms>, TurnSlot), Failure> {
        let slots = self.users.lock().entry(session.user.clone()).or_default().clone();
        let waits = origin == Origin::Job;
        let _first_in_line = if waits { Some(slots.line.lock().await) } else { None };
        loop {
            let mut changes = slots.taken.subscribe();
            let terms = self.sessions.store.terms(&session.user).await;
            let terms = match self.launcher.check_host().and(terms) {
                // Otherwise a moment without the store or memory would fail every job in the line.
                Err(_) if waits => {
                    tokio::time::sleep(RECHECK).await;
                    continue;
                }
                terms => terms?.ok_or_else(revoked)?,
            };
            let (own_cap, usual) = (terms.allowance.session_cap, self.usual_cap);
            let cap = own_cap.unwrap_or(if waits { usual.min(DEFAULT_JOB_CAP) } else { usual });
            let take = |taken: &mut u32| (*taken < cap).then(|| *taken += 1).is_some();
            if slots.taken.send_if_modified(take) {
                let (slot, taken) = (TurnSlot(slots.clone()), *slots.taken.borrow());
                let free = own_cap.unwrap_or(usual).saturating_sub(taken);
                self.stop_unused_sandboxes(&session.user, free as usize).await;
                return Ok((terms, slot));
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
    async fn stop_unused_sandboxes(&self, user: &UserId, most: usize) {
        let mut idle = self.sessions.of(user);
        idle.retain(|session| session.status().has_unused_sandbox);
        let excess = idle.len().saturating_sub(most);
        if excess > 0 {
            let used = futures_util::future::join_all(idle.iter().map(|it| it.used_at())).await;
            let mut idle: Vec<_> = used.into_iter().zip(idle).collect();
            idle.sort_by_key(|(used, _)| *used);
            idle[..excess].iter().for_each(|(_, session)| session.stop_sandbox());
        }
    }
}

impl Drop for TurnSlot {
    fn drop(&mut self) {
        self.0.taken.send_modify(|taken| *taken -= 1);
    }
}
