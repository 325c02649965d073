//! Keeps this gateway's lease, and stops its sessions before another gateway can take them.

use std::pin::pin;
use std::time::Duration;

use futures_util::future::join_all;
use remote_llm_protocol::{Failure, SessionId, random_hex};
use tokio::time::{Instant, sleep, timeout, timeout_at};

use super::Cluster;
use crate::session::SessionRecord;
use crate::{Gateway, upkeep};

/// How long the others wait for a silent gateway.
const LEASE: Duration = Duration::from_secs(10);
/// How long it trusts its own lease. The rest is for stopping its turns.
const TRUSTED: Duration = Duration::from_secs(6);
const RENEWAL: Duration = Duration::from_secs(1);

/// Takes the first lease, and keeps it from then on.
pub async fn join(gateway: &Gateway, cluster: &Cluster) -> Result<(), Failure> {
    renew(gateway, cluster).await?;
    upkeep::repeat(gateway, RENEWAL, async |gateway| {
        let Some(cluster) = &gateway.cluster else { return Ok(()) };
        let renewed = renew(&gateway, cluster).await;
        if !cluster.has_lease() {
            let_go(&gateway).await;
        }
        renewed
    });
    Ok(())
}

async fn renew(gateway: &Gateway, cluster: &Cluster) -> Result<(), Failure> {
    let mut asked = Instant::now();
    if !(extend(gateway, cluster).await? && cluster.has_lease()) {
        cluster.leased_until.send_replace(asked);
        // With many sessions this takes longer than a lease lasts.
        let mut starting = pin!(start_afresh(gateway));
        loop {
            let again = async {
                sleep(RENEWAL).await;
                (Instant::now(), extend(gateway, cluster).await)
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
    timeout_at(asked + TRUSTED, note_who_is_live(gateway, cluster)).await.map_err(|_| late())?
}

/// Says whether the store's lease was still live.
async fn extend(gateway: &Gateway, cluster: &Cluster) -> Result<bool, Failure> {
    let renewal = gateway.store.renew_node(gateway.workspaces.node(), &cluster.url, LEASE);
    timeout(2 * RENEWAL, renewal).await.map_err(|_| late())?
}

async fn start_afresh(gateway: &Gateway) -> Result<(), Failure> {
    let_go(gateway).await;
    // First, or a session that was deleted meanwhile would be listed again.
    if let Err(failure) = upkeep::follow_orders(gateway.clone()).await {
        tracing::warn!(%failure, "could not follow an order from the time without a lease");
    }
    reclaim(gateway).await?;
    gateway.directory.settled().await;
    upkeep::recover(gateway).await
}

async fn note_who_is_live(gateway: &Gateway, cluster: &Cluster) -> Result<(), Failure> {
    let live: Vec<_> =
        gateway.store.live_nodes().await?.into_iter().map(|(node, _)| node).collect();
    if *cluster.live.borrow() != live {
        upkeep::settle_for_others(gateway, &live).await?;
        cluster.live.send_replace(live);
    }
    Ok(())
}

async fn let_go(gateway: &Gateway) {
    let sessions = gateway.sessions.all();
    let unload =
        sessions.iter().map(|session| gateway.unload_session(&session.user, &session.id, None));
    for failure in join_all(unload).await.into_iter().filter_map(Result::err) {
        tracing::warn!(%failure, "could not let go of a session");
    }
}

/// A session that was taken over meanwhile has gone on elsewhere. What it left here becomes a
/// sibling of it, so that its chats and its unsent edits can be reached again.
async fn reclaim(gateway: &Gateway) -> Result<(), Failure> {
    for (user, mut id, _) in upkeep::stored_sessions::<SessionRecord>(gateway).await? {
        let owner = gateway.store.owner(&user, &id).await?;
        let listed = owner.as_ref().is_some_and(|owner| owner.node == gateway.workspaces.node());
        if listed {
            continue;
        }
        if owner.is_some() || !gateway.claim(&user, &id).await? {
            let stem: String = id.as_str().chars().take(48).collect();
            let sibling = format!("{stem}-was-{}", random_hex::<4>());
            let sibling: SessionId =
                sibling.parse().expect("an id and hexadecimal digits make an id");
            gateway.unload_session(&user, &id, Some(&sibling)).await?;
            gateway.claim(&user, &sibling).await?;
            tracing::info!(%user, session = %id, %sibling, "kept what a session left behind");
            id = sibling;
        }
        gateway.directory.publish(&gateway.session(&user, &id).await?);
    }
    Ok(())
}

fn late() -> Failure {
    Failure::other("the store did not renew this gateway's lease in time")
}
