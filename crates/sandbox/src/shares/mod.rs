//! Keeps what no single sandbox can see: each user within their share, and the host's last memory
//! free. It needs no cgroup.

mod verdict;

use std::collections::HashMap;
use std::os::fd::AsFd;
use std::sync::{Arc, OnceLock, Weak};
use std::time::Duration;

use futures_util::future::join_all;
use parking_lot::Mutex;
use remote_llm_protocol::Failure;

pub use self::verdict::SPARE_MEMORY_BYTES;
use crate::control::{Busy, Channel, Look, Reply, Request, Usage};
use crate::launcher::Shared;
use crate::limits::Crossed;
use crate::{SandboxSettings, host};

const INTERVAL: Duration = Duration::from_secs(1);
/// A sandbox that answers later counts as it did before.
const PATIENCE: Duration = Duration::from_secs(5);
/// Counting inotify watches is slow, so it is done in only one round of this many.
const THOROUGH_ROUNDS: u64 = 5;

#[derive(Default)]
pub struct Shares {
    newcomers: Mutex<Vec<Member>>,
    watching: OnceLock<()>,
    /// Of each user's sandboxes, in the last round.
    usages: Mutex<HashMap<String, Vec<Usage>>>,
}

struct Member {
    user: String,
    control: Weak<Channel>,
    verdict: Arc<OnceLock<Failure>>,
    usage: Usage,
    /// The host's shared memory that no sandbox accounted for, when this one last had nothing that
    /// cannot be measured.
    unexplained_before: Option<u64>,
}

impl Shares {
    pub fn has_room_to_spare(&self, user: &str, settings: &SandboxSettings) -> bool {
        let usages = self.usages.lock();
        let own = usages.get(user).map_or(&[][..], Vec::as_slice);
        verdict::has_room_to_spare(own, &settings.share, &settings.limits)
    }

    /// `verdict` is why the sandbox ended, once it has or must.
    pub fn add(
        launcher: &Arc<Shared>,
        user: String,
        control: Weak<Channel>,
        verdict: Arc<OnceLock<Failure>>,
    ) {
        let (usage, unexplained_before) = Default::default();
        let member = Member { user, control, verdict, usage, unexplained_before };
        launcher.shares.newcomers.lock().push(member);
        launcher.shares.watching.get_or_init(|| {
            tokio::spawn(watch(Arc::downgrade(launcher), host::shared_memory()));
        });
    }
}

async fn watch(launcher: Weak<Shared>, mut unexplained: u64) {
    let mut members: Vec<Member> = Vec::new();
    for round in 0.. {
        tokio::time::sleep(INTERVAL).await;
        let Some(launcher) = launcher.upgrade() else { return };
        members.append(&mut launcher.shares.newcomers.lock());
        members.sort_by(|one, other| one.user.cmp(&other.user));
        let users = members.chunk_by_mut(|one, other| one.user == other.user);
        join_all(users.map(|sandboxes| keep_share(&launcher, sandboxes, round))).await;
        members.retain(|member| member.verdict.get().is_none());
        unexplained = keep_host(&launcher, &mut members, unexplained);
        let users = members.chunk_by(|one, other| one.user == other.user);
        let usages =
            |own: &[Member]| (own[0].user.clone(), own.iter().map(|it| it.usage).collect());
        *launcher.shares.usages.lock() = users.map(usages).collect();
    }
}

/// `sandboxes` are one user's.
async fn keep_share(launcher: &Shared, sandboxes: &mut [Member], round: u64) {
    let judge = |sandboxes: &[Member]| {
        let usages: Vec<_> = sandboxes.iter().map(|member| member.usage).collect();
        verdict::over_share(&usages, &launcher.settings.share)
    };
    let threads: u64 = sandboxes.iter().map(|member| member.usage.busy.threads).sum();
    let sessions: u64 = sandboxes.iter().map(|member| member.usage.busy.sessions).sum();
    let shares_cpu = launcher.cgroups.is_none();
    let quick = |own: Busy| {
        let others = Busy { threads: threads - own.threads, sessions: sessions - own.sessions };
        Look::Quick { others: shares_cpu.then_some(others) }
    };
    join_all(sandboxes.iter_mut().map(|member| member.look(quick(member.usage.busy)))).await;

    // The kernel keeps each sandbox to half of the user's inotify share.
    let may_watch_too_much = sandboxes.len() > 2 && round.is_multiple_of(THOROUGH_ROUNDS);
    if may_watch_too_much || judge(sandboxes).is_some() {
        join_all(sandboxes.iter_mut().map(|member| member.look(Look::Thorough))).await;
        if let Some((index, failure)) = judge(sandboxes) {
            sandboxes[index].stop(failure);
        }
    }
}

/// Takes the last round's unexplained shared memory, and gives this one's.
fn keep_host(launcher: &Shared, members: &mut [Member], earlier: u64) -> u64 {
    let explained = members.iter().map(|member| member.usage.shared_bytes).sum();
    let unexplained = host::shared_memory().saturating_sub(explained);
    let limits = &launcher.settings.limits;
    for member in members.iter_mut() {
        if !member.usage.has_blind_spot {
            member.unexplained_before = None;
            continue;
        }
        // What cannot be measured may hold all that has appeared on the host since it did.
        let before = *member.unexplained_before.get_or_insert(earlier);
        let hidden = unexplained.saturating_sub(before);
        member.usage.memory_bytes += hidden;
        if hidden >= limits.memory_bytes {
            member.stop(Crossed::Memory.failure(limits));
        }
    }
    if !members.is_empty() && host::memory().free < launcher.settings.memory_reserve / 2 {
        let usages: Vec<_> = members.iter().map(|it| (it.user.as_str(), it.usage)).collect();
        if let Some(index) = verdict::largest(&usages) {
            members[index].stop(verdict::host_out_of_memory());
        }
    }
    unexplained
}

impl Member {
    async fn look(&mut self, look: Look) {
        let Ok((replies, theirs)) = Channel::open() else { return };
        let ask = async {
            let control = self.control.upgrade()?;
            control.send(&Request::Look(look), &[theirs.as_fd()]).await.ok()?;
            drop((control, theirs));
            replies.receive().await.ok()?
        };
        let Ok(answer) = tokio::time::timeout(PATIENCE, ask).await else { return };
        // Without an answer, the sandbox is ending.
        self.usage = match answer.map(|packet| packet.message) {
            Some(Reply::Usage(usage)) => usage,
            _ => Usage::default(),
        };
    }

    fn stop(&mut self, failure: Failure) {
        tracing::warn!(user = self.user, reason = failure.message, "stopping a sandbox");
        let _ = self.verdict.set(failure);
        self.control.upgrade().inspect(|control| control.close());
    }
}
