//! `doctor --live` on the running gateways. They are asked, and they answer, through the store.

use remote_llm_protocol::{Failure, FailureKind};
use remote_llm_store::{AuditKind, LiveCheck};

use crate::Admin;

impl Admin {
    /// The last check of each running gateway that has had one.
    pub async fn live_checks(&self) -> Result<Vec<LiveCheck>, Failure> {
        let mut checks = Vec::new();
        for status in self.live_nodes().await? {
            checks.extend(self.store.live_check(&status.node).await?);
        }
        Ok(checks)
    }

    /// A gateway that is away is not asked, or it would spend tokens whenever it returns.
    pub async fn start_live_check(&self, node: &str) -> Result<(), Failure> {
        if self.live_nodes().await?.iter().all(|status| status.node != node) {
            return Err(Failure::new(FailureKind::NotFound, "no such gateway is running"));
        }
        self.store.request_live_check(node).await?;
        self.log(AuditKind::LiveCheck, node, "ordered").await;
        Ok(())
    }
}
