//! A gateway's last trial of its agents with the real providers. The admin asks for one here, and
//! the gateway leaves its findings here.

use jiff::Timestamp;
use remote_llm_protocol::{Failure, FailureKind};
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::Store;
use crate::backend::Table;
use crate::documents::put;

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub struct LiveCheck {
    pub node: String,
    pub state: LiveCheckState,
    #[schema(value_type = String, format = DateTime)]
    pub requested_at: Timestamp,
    /// The findings so far.
    pub checks: Vec<Check>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "lowercase")]
pub enum LiveCheckState {
    Requested,
    Running,
    Done,
}

/// One finding of the doctor's.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct Check {
    pub name: String,
    pub status: CheckStatus,
    pub detail: String,
    pub fix: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema, strum::Display)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum CheckStatus {
    Ok,
    /// Worth knowing, but the server can do its work.
    Note,
    Fault,
}

impl Store {
    /// A check costs tokens, so asking again while one waits or runs changes nothing.
    pub async fn request_live_check(&self, node: &str) -> Result<(), Failure> {
        if !self.nodes().await?.iter().any(|status| status.node == node) {
            return Err(Failure::new(FailureKind::NotFound, "there is no such gateway"));
        }
        let (last, unchanged) = self.get_guarded::<LiveCheck>(Table::LiveChecks, node).await?;
        if last.is_none_or(|last| last.state == LiveCheckState::Done) {
            let (state, requested_at) = (LiveCheckState::Requested, self.now());
            let check = LiveCheck { node: node.into(), state, requested_at, checks: Vec::new() };
            self.write_if(vec![unchanged], vec![put(Table::LiveChecks, node, &check)]).await?;
        }
        Ok(())
    }

    pub async fn live_check(&self, node: &str) -> Result<Option<LiveCheck>, Failure> {
        self.get(Table::LiveChecks, node).await
    }

    /// For the gateway that runs the check.
    pub async fn put_live_check(&self, check: &LiveCheck) -> Result<(), Failure> {
        self.write(vec![put(Table::LiveChecks, &check.node, check)]).await
    }
}
