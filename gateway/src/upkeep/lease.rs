//! Keeps this gateway's lease, and stops its sessions before another gateway can take them.

use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use futures_util::future::join_all;
use remote_llm_protocol::{Failure, SessionId, random_hex};
use tokio::time::{Instant, sleep, timeout, timeout_at};

use super::{Upkeep, follow_orders, recovery};
use crate::cluster::Cluster;
use crate::session::{SessionRecord, Sessions};

/// How long the others wait for a silent gateway.
const LEASE: Duration = Duration::from_secs(10);
/// How long it trusts its own lease. The rest is for stopping its turns.
const TRUSTED: Duration = Duration::from_secs(6);
const RENEWAL: Duration = Duration::from_secs(1);

/// Takes the first lease, and keeps it from then on.
pub async fn join(upkeep: &Upkeep, cluster: &Arc<Cluster>) -> Result<(), Failure> {
    renew(upkeep, cluster).await?;
    upkeep.repeat(RENEWAL, cluster.clone(), async |upkeep, cluster| {
        let renewed = renew(&upkeep, &cluster).await;
        if !cluster.has_lease() {
            let_go(&upkeep.sessions).await;
        }
        renewed
    });
    Ok(())
}

async fn renew(upkeep: &Upkeep, cluster: &Cluster) -> Result<(), Failure> {
    let sessions = &upkeep.sessions;
    let mut asked = Instant::now();
    if !(extend(sessions, cluster).await? && cluster.has_lease()) {
        cluster.leased_until.send_replace(asked);
        // With many sessions this takes longer than a lease lasts.
        let mut starting = pin!(start_afresh(upkeep));
        loop {
            let again = async {
                sleep(RENEWAL).await;
                (Instant::now(), extend(sessions, cluster).await)
            };
            tokio::select! {
                started = &mut starting => break started?,
                (at, unbroken) = again => match unbroken? {
                    true => asked = at,
                    false => return Err(late()),
                },
            }
        }
        cluster.leased_since.send_replace(Instant::now());
    }
    cluster.leased_until.send_replace(asked + TRUSTED);
    timeout_at(asked + TRUSTED, note_who_is_live(sessions, cluster)).await.map_err(|_| late())?
}

/// Says whether the store's lease was still live.
async fn extend(sessions: &Arc<Sessions>, cluster: &Cluster) -> Result<bool, Failure> {
    let renewal = sessions.store.renew_node(sessions.workspaces.node(), &cluster.url, LEASE);
    timeout(2 * RENEWAL, renewal).await.map_err(|_| late())?
}

async fn start_afresh(upkeep: &Upkeep) -> Result<(), Failure> {
    let sessions = &upkeep.sessions;
    let_go(sessions).await;
    // First, or a session that was deleted meanwhile would be listed again.
    if let Err(failure) = follow_orders(sessions).await {
        tracing::warn!(%failure, "could not follow an order from the time without a lease");
    }
    reclaim(sessions).await?;
    sessions.publisher.settled().await;
    recovery::recover(upkeep).await
}

async fn note_who_is_live(sessions: &Arc<Sessions>, cluster: &Cluster) -> Result<(), Failure> {
    let live: Vec<_> =
        sessions.store.live_nodes().await?.into_iter().map(|(node, _)| node).collect();
    if *cluster.live.borrow() != live {
        recovery::settle_for_others(sessions, &live).await?;
        cluster.live.send_replace(live);
    }
    Ok(())
}

async fn let_go(sessions: &Arc<Sessions>) {
    let loaded = sessions.all();
    let unload = loaded.iter().map(|session| sessions.unload(&session.user, &session.id, None));
    for failure in join_all(unload).await.into_iter().filter_map(Result::err) {
        tracing::warn!(%failure, "could not let go of a session");
    }
}

/// A session that was taken over meanwhile has gone on elsewhere. What it left here becomes a
/// sibling of it, so that its chats and its unsent edits can be reached again.
async fn reclaim(sessions: &Arc<Sessions>) -> Result<(), Failure> {
    for (user, mut id, _) in recovery::stored_sessions::<SessionRecord>(sessions).await? {
        let owner = sessions.store.owner(&user, &id).await?;
        let listed = owner.as_ref().is_some_and(|owner| owner.node == sessions.workspaces.node());
        if listed {
            continue;
        }
        if owner.is_some() || !sessions.claim(&user, &id).await? {
            let stem: String = id.as_str().chars().take(48).collect();
            let sibling = format!("{stem}-was-{}", random_hex::<4>());
            let sibling: SessionId =
                sibling.parse().expect("an id and hexadecimal digits make an id");
            sessions.unload(&user, &id, Some(&sibling)).await?;
            sessions.claim(&user, &sibling).await?;
            tracing::info!(%user, session = %id, %sibling, "kept what a session left behind");
            id = sibling;
        }
        sessions.open(&user, &id).await?.publish();
    }
    Ok(())
}

fn late() -> Failure {
    Failure::other("the store did not renew this gateway's lease in time")
}
