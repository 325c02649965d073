//! What a gateway does by itself: recovery at its start, then revocations, orders and retention.

mod recovery;
mod retention;

use std::time::Duration;

use remote_llm_protocol::Failure;
use remote_llm_store::{NodeStatus, Order};

pub use self::recovery::{recover, settle_for_others, stored_sessions};
pub use self::retention::collect_user;
use crate::models::Menu;
use crate::{Gateway, cluster};

/// Short enough that a revoked token's turns have ended within two seconds.
const POLL_INTERVAL: Duration = Duration::from_millis(400);

pub async fn start(gateway: &Gateway) -> Result<(), Failure> {
    publish_status(gateway.clone()).await?;
    match &gateway.cluster {
        Some(cluster) => cluster::join(gateway, cluster).await?,
        None => {
            settle_for_others(gateway, &[]).await?;
            recover(gateway).await?;
        }
    }
    repeat(gateway, POLL_INTERVAL, async |gateway| gateway.passes.check(&gateway.store).await);
    repeat(gateway, POLL_INTERVAL, follow_orders);
    repeat(gateway, NodeStatus::INTERVAL, publish_status);
    repeat(gateway, retention::interval(&gateway.limits), retention::collect);
    Ok(())
}

/// Logs the first of a run of failures.
pub fn repeat<F>(
    gateway: &Gateway,
    interval: Duration,
    work: impl Fn(Gateway) -> F + Send + 'static,
) where
    F: Future<Output = Result<(), Failure>> + Send,
{
    let gateway = gateway.clone();
    tokio::spawn(async move {
        let mut failing = false;
        while !gateway.stopped.is_cancelled() {
            tokio::time::sleep(interval).await;
            let result = work(gateway.clone()).await;
            if let (Err(failure), false) = (&result, failing) {
                tracing::warn!(%failure, "upkeep is failing");
            }
            failing = result.is_err();
        }
    });
}

async fn publish_status(gateway: Gateway) -> Result<(), Failure> {
    let status = NodeStatus { agents: Menu::whole(&gateway).list(), ..gateway.status.clone() };
    gateway.store.publish_status(&status).await
}

/// An order that fails is tried again, and holds up no other.
pub async fn follow_orders(gateway: Gateway) -> Result<(), Failure> {
    let mut result = Ok(());
    for (number, order) in gateway.store.orders(gateway.workspaces.node()).await? {
        match follow(&gateway, order).await {
            Ok(()) => gateway.store.finish_order(&number).await?,
            failed => result = failed,
        }
    }
    result
}

async fn follow(gateway: &Gateway, order: Order) -> Result<(), Failure> {
    match order {
        Order::StopSession(user, id) => {
            if let Some(session) = gateway.sessions.get(&user, &id) {
                session.stop_turns(&Failure::other("an admin stopped the session"));
            }
            Ok(())
        }
        Order::DeleteSession(user, id) => gateway.erase_session(&user, &id).await,
        Order::DeleteUser(user) => retention::delete_user(gateway, &user).await,
    }
}
