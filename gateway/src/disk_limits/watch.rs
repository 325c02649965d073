//! Measures a session for as long as it has a sandbox, and stops one that grows without room.

use std::sync::Arc;
use std::time::{Duration, Instant};

use remote_llm_sandbox::Sandbox;

use super::DiskLimits;
use crate::session::Session;

const TICK: Duration = Duration::from_secs(1);
/// How much a session without room may grow while it cleans up.
const SLACK_BYTES: u64 = 1 << 20;

/// What has happened since the last walk over the session's files.
#[derive(Clone, Copy, Default)]
struct Since {
    time: Duration,
    /// How long that walk took.
    cost: Duration,
    had_turn: bool,
    /// How far the whole filesystem's free space has moved, which is free to read.
    moved_bytes: u64,
    /// How much the session could have grown before it crossed a limit.
    room_bytes: u64,
}

impl DiskLimits {
    pub async fn watch(self, session: Arc<Session>, sandbox: Sandbox) {
        let (mut since, mut last_used) = (Since::default(), None);
        let (mut free, mut allowed) = (self.space().free, session.record.lock().disk_bytes);
        loop {
            tokio::time::sleep(TICK).await;
            let (space, used) = (self.space(), session.used_at().await);
            since.time += TICK;
            since.moved_bytes += std::mem::replace(&mut free, space.free).abs_diff(space.free);
            since.had_turn |= std::mem::replace(&mut last_used, used) != used;
            since.had_turn |= !session.status().turns.is_empty();
            if !since.calls_for_a_walk() {
                continue;
            }

            let start = Instant::now();
            let counted = self.measure(&session, false).await;
            let room_bytes = (self.launcher.limits().disk_bytes.saturating_sub(counted))
                .min(self.user_room(&session.user))
                .min(space.free.saturating_sub(space.reserve / 2));
            since = Since { cost: start.elapsed(), room_bytes, ..Since::default() };
            let shortage = self
                .over_session_limit(counted)
                .or_else(|| self.over_user_limit(&session.user))
                .or_else(|| self.host_is_short(2));
            let bytes = session.record.lock().disk_bytes;
            match shortage.filter(|_| self.launcher.is_enabled()) {
                None => allowed = bytes,
                Some(_) if bytes <= allowed + SLACK_BYTES => allowed = allowed.min(bytes),
                Some(failure) => {
                    return sandbox
                        .stop_for_disk(failure.context("the session's programs were stopped"));
                }
            }
        }
    }
}

impl Since {
    /// Walks take a small part of a core, and less between turns, unless a limit may be near.
    fn calls_for_a_walk(self) -> bool {
        let seconds = Duration::from_secs;
        let is_full = self.had_turn && self.room_bytes == 0;
        let pause = if is_full || self.moved_bytes > self.room_bytes.max(SLACK_BYTES) {
            (self.cost * 4).min(seconds(20))
        } else if self.had_turn {
            (self.cost * 20).clamp(seconds(5), seconds(20))
        } else if self.moved_bytes > SLACK_BYTES {
            (self.cost * 500).clamp(seconds(10), seconds(600))
        } else {
            Duration::MAX
        };
        self.time >= pause
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_large_session_is_walked_often_in_a_turn_or_near_a_limit_and_else_seldom() {
        let first_walk = |had_turn, moved_bytes| {
            let cost = Duration::from_secs(2);
            let after = |seconds| Since {
                time: Duration::from_secs(seconds),
                cost,
                had_turn,
                moved_bytes,
                room_bytes: 1 << 30,
            };
            (1..10_000).find(|seconds| after(*seconds).calls_for_a_walk())
        };
        assert_eq!(first_walk(true, 0), Some(20));
        assert_eq!(first_walk(false, 2 << 30), Some(8));
        assert_eq!(first_walk(false, 2 << 20), Some(600));
        assert_eq!(first_walk(false, 0), None);
    }
}
