//! Keeps this gateway's lease, and stops its sessions before another gateway can take them.

use std::sync::Arc;
use std::time::Duration;

use remote_llm_protocol::Failure;
use remote_llm_store::LiveNode;
use tokio::time::{Instant, timeout};

use super::Upkeep;
use crate::cluster::Cluster;

/// How long the others wait for a silent gateway.
const LEASE: Duration = Duration::from_secs(10);
/// How long it trusts its own lease. The rest is for stopping its turns.
const TRUSTED: Duration = Duration::from_secs(6);
const RENEWAL: Duration = Duration::from_secs(1);

/// Takes the first lease, and keeps it until the gateway has stopped.
pub async fn join(upkeep: &Upkeep, cluster: &Arc<Cluster>) -> Result<(), Failure> {
    renew(upkeep, cluster).await?;
    upkeep.repeat(RENEWAL, cluster.clone(), async |upkeep, cluster| {
        let renewed = renew(&upkeep, &cluster).await;
        if !cluster.has_lease() {
            upkeep.residence.evict_all().await;
        }
        renewed
    });
    Ok(())
}

/// The others need not wait for the lease to lapse.
pub async fn give_up(upkeep: &Upkeep, cluster: &Cluster) -> Result<(), Failure> {
    cluster.leased_until.send_replace(Instant::now());
    ask_for(upkeep, cluster, Duration::ZERO).await.map(drop)
}

async fn renew(upkeep: &Upkeep, cluster: &Cluster) -> Result<(), Failure> {
    let asked = Instant::now();
    if !(ask_for(upkeep, cluster, LEASE).await? && cluster.has_lease()) {
        cluster.leased_until.send_replace(asked);
        upkeep.residence.evict_all().await;
        cluster.leased_since.send_replace(Instant::now());
    }
    cluster.leased_until.send_replace(asked + TRUSTED);
    let live = timeout(2 * RENEWAL, upkeep.residence.sessions.store.live_nodes()).await;
    cluster.live.send_replace(live.map_err(|_| late())??);
    Ok(())
}

/// Says whether the store's lease was still live.
async fn ask_for(upkeep: &Upkeep, cluster: &Cluster, lifetime: Duration) -> Result<bool, Failure> {
    let node = LiveNode {
        name: upkeep.residence.node().to_owned(),
        url: cluster.url.clone(),
        room: if upkeep.draining.is_cancelled() { 0 } else { cluster.room() },
    };
    let renewal = upkeep.residence.sessions.store.renew_node(&node, lifetime);
    timeout(2 * RENEWAL, renewal).await.map_err(|_| late())?
}

fn late() -> Failure {
    Failure::other("the store did not renew this gateway's lease in time")
}
