//! What a gateway does by itself: recovery at its start, then revocations, orders and retention.

mod lease;
mod recovery;

use std::sync::Arc;
use std::time::Duration;

use remote_llm_protocol::Failure;
use remote_llm_store::{NodeStatus, Order};
use remote_llm_turns::session::Stop;
use tokio_util::sync::CancellationToken;

use crate::cluster::Cluster;
use crate::jobs::Jobs;
use crate::models::Models;
use crate::retention::Retention;
use crate::revocation::Revocations;
use crate::session::Sessions;

/// Short enough that a revoked token's turns have ended within two seconds.
const POLL_INTERVAL: Duration = Duration::from_millis(400);

#[derive(Clone)]
pub struct Upkeep {
    pub sessions: Arc<Sessions>,
    pub jobs: Jobs,
    pub draining: CancellationToken,
    pub stopped: CancellationToken,
}

impl Upkeep {
    pub async fn start(
        &self,
        cluster: Option<Arc<Cluster>>,
        revocations: Arc<Revocations>,
        retention: Retention,
        models: Arc<Models>,
        status: NodeStatus,
    ) -> Result<(), Failure> {
        let publish_status = async |upkeep: Self, (models, status): (Arc<Models>, NodeStatus)| {
            let status = NodeStatus { agents: models.whole_catalog().list(), ..status };
            upkeep.sessions.store.publish_status(&status).await
        };
        publish_status(self.clone(), (models.clone(), status.clone())).await?;
        match &cluster {
            Some(cluster) => lease::join(self, cluster).await?,
            None => {
                recovery::settle_for_others(&self.sessions, &[]).await?;
                recovery::recover(self).await?;
            }
        }
        self.repeat(POLL_INTERVAL, revocations, async |upkeep, revocations| {
            revocations.check(&upkeep.sessions.store).await
        });
        self.repeat(POLL_INTERVAL, (), async |upkeep, ()| follow_orders(&upkeep.sessions).await);
        self.repeat(NodeStatus::INTERVAL, (models, status), publish_status);
        self.repeat(
            retention.interval(),
            (retention, cluster),
            async |upkeep, (retention, cluster)| {
                upkeep.sessions.prune();
                if cluster.is_none_or(|it| it.has_lease()) {
                    retention.collect().await
                } else {
                    Ok(())
                }
            },
        );
        Ok(())
    }

    /// Gives `work` a clone of `needs` each time. Logs the first of a run of failures.
    fn repeat<T, F>(
        &self,
        interval: Duration,
        needs: T,
        work: impl Fn(Self, T) -> F + Send + 'static,
    ) where
        T: Clone + Send + 'static,
        F: Future<Output = Result<(), Failure>> + Send,
    {
        let upkeep = self.clone();
        tokio::spawn(async move {
            let mut failing = false;
            while !upkeep.stopped.is_cancelled() {
                tokio::time::sleep(interval).await;
                let result = work(upkeep.clone(), needs.clone()).await;
                if let (Err(failure), false) = (&result, failing) {
                    tracing::warn!(%failure, "upkeep is failing");
                }
                failing = result.is_err();
            }
        });
    }
}

/// An order that fails is tried again, and holds up no other.
async fn follow_orders(sessions: &Arc<Sessions>) -> Result<(), Failure> {
    let mut result = Ok(());
    for (number, order) in sessions.store.orders(sessions.workspaces.node()).await? {
        match follow(sessions, order).await {
            Ok(()) => sessions.store.finish_order(&number).await?,
            failed => result = failed,
        }
    }
    result
}

async fn follow(sessions: &Arc<Sessions>, order: Order) -> Result<(), Failure> {
    match order {
        Order::StopSession(user, id) => {
            if let Some(session) = sessions.get(&user, &id) {
                session.stop_all(Stop::Failed(Failure::other("an admin stopped the session")));
            }
            Ok(())
        }
        Order::DeleteSession(user, id) => sessions.erase(&user, &id).await,
        Order::DeleteUser(user) => sessions.delete_user(&user).await,
    }
}
