//! What a gateway does by itself: it keeps its lease and its users, and sees to revocations, orders
//! and retention.

mod census;
mod lease;

use std::sync::Arc;
use std::time::Duration;

use remote_llm_protocol::Failure;
use remote_llm_store::NodeStatus;
use tokio::sync::Mutex;
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

use self::census::Census;
use crate::models::Models;
use crate::residence::Residence;
use crate::retention::Retention;
use crate::revocation::Revocations;

/// Short enough that a revoked token's turns have ended within two seconds.
const POLL_INTERVAL: Duration = Duration::from_millis(400);

#[derive(Clone)]
pub struct Upkeep {
    pub residence: Arc<Residence>,
    pub draining: CancellationToken,
    pub stopped: CancellationToken,
    pub tasks: TaskTracker,
}

impl Upkeep {
    pub async fn start(
        &self,
        revocations: Arc<Revocations>,
        retention: Retention,
        models: Arc<Models>,
        status: NodeStatus,
    ) -> Result<(), Failure> {
        let publish_status = async |upkeep: Self, (models, status): (Arc<Models>, NodeStatus)| {
            let status = NodeStatus { agents: models.whole_catalog().list(), ..status };
            upkeep.residence.sessions.store.publish_status(&status).await
        };
        publish_status(self.clone(), (models.clone(), status.clone())).await?;
        if let Some(cluster) = &self.residence.cluster {
            lease::join(self, cluster).await?;
        }
        let mut census = Census::default();
        // There no request admits its user, and no user arrives later.
        if self.residence.sessions.residents.has_everyone {
            census.take_if_due(&self.residence).await?;
        } else {
            self.repeat(POLL_INTERVAL, Arc::new(Mutex::new(census)), async |upkeep, census| {
                match upkeep.draining.is_cancelled() {
                    true => upkeep.send_idle_users_away().await,
                    false => census.lock().await.take_if_due(&upkeep.residence).await?,
                }
                Ok(())
            });
        }
        self.repeat(POLL_INTERVAL, revocations, async |upkeep, revocations| {
            revocations.check(&upkeep.residence.sessions.store).await
        });
        self.repeat(POLL_INTERVAL, (), async |upkeep, ()| upkeep.residence.follow_orders().await);
        self.repeat(NodeStatus::INTERVAL, (models, status), publish_status);
        self.repeat(retention.interval(), retention, async |upkeep, retention| {
            upkeep.residence.sessions.prune();
            retention.collect().await
        });
        Ok(())
    }

    /// For a gateway that has stopped.
    pub async fn give_up_lease(&self) -> Result<(), Failure> {
        let Some(cluster) = &self.residence.cluster else { return Ok(()) };
        self.tasks.close();
        self.tasks.wait().await;
        lease::give_up(self, cluster).await
    }

    /// Their clients can then go on at once, while other users' turns finish here.
    async fn send_idle_users_away(&self) {
        let sessions = &self.residence.sessions;
        for user in sessions.residents.all() {
            if !sessions.of(&user).is_empty() && !sessions.is_at_work(&user) {
                self.residence.relieve(&user).await;
            }
        }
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
        self.tasks.spawn(self.stopped.clone().run_until_cancelled_owned(async move {
            let mut failing = false;
            loop {
                tokio::time::sleep(interval).await;
                let result = work(upkeep.clone(), needs.clone()).await;
                if let (Err(failure), false) = (&result, failing) {
                    tracing::warn!(%failure, "upkeep is failing");
                }
                failing = result.is_err();
            }
        }));
    }
}
