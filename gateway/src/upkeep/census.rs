//! Goes through all users: admits this gateway's, takes over those of gateways that are gone, and
//! clears up after those who have left.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;
use std::time::Duration;

use futures_util::{StreamExt, stream};
use jiff::Timestamp;
use remote_llm_protocol::Failure;
use remote_llm_store::UserId;
use tokio::time::Instant;

use crate::residence::{Location, Residence};

/// It is also taken whenever a gateway comes or goes.
const INTERVAL: Duration = Duration::from_secs(30);
const AFTER_FAILURE: Duration = Duration::from_secs(2);
/// A gateway that returns sooner finds its idle users, and its disk still serves them.
const ABSENCE: Duration = Duration::from_secs(10 * 60);
const USERS_AT_ONCE: usize = 4;

#[derive(Default)]
pub struct Census {
    /// What the last one saw, and when the next is due if that stays.
    last: Option<(View, Instant)>,
    has_reported: bool,
}

#[derive(PartialEq)]
struct View {
    live: HashSet<String>,
    /// A new lease has put every user out.
    leased_since: Option<Instant>,
    can_take_over: bool,
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum Owner {
    This,
    Live,
    Absent,
    LongGone,
}

#[derive(Debug, PartialEq)]
enum Step {
    /// Locating a user admits them, or finds them a gateway.
    Locate,
    ClearUp,
}

fn step(owner: Owner, has_work: bool, is_on_disk: bool) -> Option<Step> {
    match owner {
        Owner::This | Owner::LongGone => Some(Step::Locate),
        Owner::Absent => has_work.then_some(Step::Locate),
        Owner::Live => is_on_disk.then_some(Step::ClearUp),
    }
}

impl Census {
    pub async fn take_if_due(&mut self, residence: &Arc<Residence>) -> Result<(), Failure> {
        for user in residence.sessions.residents.all() {
            if !residence.sessions.residents.has(&user) {
                residence.evict(&user).await;
                self.last = None;
            }
        }
        let cluster = residence.cluster.as_ref();
        let live = cluster.map(|cluster| cluster.live.borrow().clone()).unwrap_or_default();
        let view = View {
            live: live.into_iter().map(|node| node.name).collect(),
            leased_since: cluster.map(|cluster| *cluster.leased_since.borrow()),
            can_take_over: residence.objects.is_some()
                && cluster.is_some_and(|cluster| cluster.can_tell_who_failed()),
        };
        let is_recent = |(last, due): &(View, Instant)| *last == view && Instant::now() < *due;
        if !residence.has_lease() || self.last.as_ref().is_some_and(is_recent) {
            return Ok(());
        }
        let taken = take(residence, &view).await;
        self.last =
            Some((view, Instant::now() + if taken.is_ok() { INTERVAL } else { AFTER_FAILURE }));
        if residence.objects.is_some() && !self.has_reported && is_disk_saved(residence).await? {
            tracing::info!("the object store has every session of this disk");
            self.has_reported = true;
        }
        taken
    }
}

/// An operator waits for this before deleting a disk from before the object store.
async fn is_disk_saved(residence: &Residence) -> Result<bool, Failure> {
    for user in residence.users_on_disk().await? {
        match residence.sessions.residents.saver(&user) {
            Ok(saver) => saver.save_changes().await?,
            Err(_) if residence.sessions.store.user(&user).await?.is_none() => {}
            Err(_) => return Ok(false),
        }
    }
    Ok(true)
}

async fn take(residence: &Arc<Residence>, view: &View) -> Result<(), Failure> {
    let (store, here) = (&residence.sessions.store, residence.node());
    let (mut gone, mut busy) = (HashMap::new(), HashSet::new());
    for status in store.nodes().await? {
        if status.node != here && !view.live.contains(&status.node) {
            // This charges the calls that were in flight there, and frees what they reserved.
            store.settle_abandoned(&status.node).await?;
            let orders = store.orders(&status.node).await?;
            busy.extend(orders.iter().map(|(_, order)| order.user().clone()));
            let silence = Timestamp::now().duration_since(status.seen_at).as_secs_f64();
            let is_long = silence > ABSENCE.as_secs_f64();
            gone.insert(status.node, if is_long { Owner::LongGone } else { Owner::Absent });
        }
    }
    let listed = store.sessions(None).await?.into_iter();
    let at_work = listed.filter(|it| it.is_unfinished_job || it.info.running.is_some());
    busy.extend(at_work.map(|session| session.user));

    let on_disk: HashSet<_> = residence.users_on_disk().await?.into_iter().collect();
    let mut owners = store.owners().await?;
    for user in &on_disk {
        owners.entry(user.clone()).or_insert_with(|| here.to_owned());
    }
    let mut steps = Vec::new();
    for (user, node) in &owners {
        let owner = match gone.get(node) {
            _ if node == here || residence.cluster.is_none() => Owner::This,
            _ if view.live.contains(node) => Owner::Live,
            _ if !view.can_take_over => continue,
            known => known.copied().unwrap_or(Owner::LongGone),
        };
        if !residence.serves(user) {
            let step = step(owner, busy.contains(user), on_disk.contains(user));
            steps.extend(step.map(|step| (user.clone(), step)));
        }
    }
    steps.sort_by_key(|(user, _)| !busy.contains(user));
    let results = stream::iter(steps).map(|(user, step)| perform(residence.clone(), user, step));
    let results: Vec<_> = results.buffer_unordered(USERS_AT_ONCE).collect().await;

    for (node, _) in gone.iter().filter(|(_, it)| view.can_take_over && **it == Owner::LongGone) {
        if !owners.values().any(|owner| owner == node) {
            store.forget_node(node).await?;
        }
    }
    results.into_iter().collect()
}

async fn perform(residence: Arc<Residence>, user: UserId, step: Step) -> Result<(), Failure> {
    // A deleted user's directory waits for its order. One that no store knows is left alone.
    if residence.sessions.store.user(&user).await?.is_none() {
        return Ok(());
    }
    match step {
        Step::Locate => match residence.locate(&user).await? {
            Location::Unreachable(failure) => Err(failure),
            Location::Here | Location::At(_) | Location::Undecided => Ok(()),
        },
        Step::ClearUp => residence.clear_up_after(&user).await,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_absent_gateway_loses_its_idle_users_only_after_a_while() {
        for (owner, has_work, is_on_disk, expected) in [
            (Owner::This, false, false, Some(Step::Locate)),
            (Owner::Absent, true, false, Some(Step::Locate)),
            (Owner::Absent, false, true, None),
            (Owner::LongGone, false, false, Some(Step::Locate)),
            (Owner::Live, true, false, None),
            (Owner::Live, false, true, Some(Step::ClearUp)),
        ] {
            assert_eq!(step(owner, has_work, is_on_disk), expected, "{owner:?}");
        }
    }
}
