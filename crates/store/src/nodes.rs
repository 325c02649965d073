//! What gateways tell the admin and the api, and what those ask of them. They may be different
//! processes, so all of it passes through the store.

use std::collections::BTreeSet;

use jiff::{SignedDuration, Timestamp};
use remote_llm_protocol::http::{ModelInfo, SessionInfo};
use remote_llm_protocol::{Failure, FailureKind, Model, SessionId};
use serde::{Deserialize, Serialize};

use crate::backend::{Table, Write};
use crate::documents::{delete, put};
use crate::{OrderId, Store, UserId};

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct ListedSession {
    pub user: UserId,
    pub node: String,
    pub info: SessionInfo,
    pub model: Option<Model>,
    #[serde(default)]
    pub is_job: bool,
    /// Its job has steps to run, so it does not wait for a client when its node fails.
    #[serde(default)]
    pub is_unfinished_job: bool,
}

/// A gateway publishes this at its start and then every [`NodeStatus::INTERVAL`].
#[derive(Clone, Debug, Default, Serialize, Deserialize, utoipa::ToSchema)]
#[serde(rename_all = "camelCase")]
pub struct NodeStatus {
    pub node: String,
    /// Each agent, and each of its models that can be pinned.
    pub agents: Vec<ModelInfo>,
    pub providers: Vec<ProviderStatus>,
    /// The node's `OUTBOUND_PROXY`, without its password.
    pub outbound_proxy: Option<String>,
    /// The store sets this.
    #[schema(value_type = String, format = DateTime)]
    pub seen_at: Timestamp,
}

#[derive(Clone, Debug, Serialize, Deserialize, utoipa::ToSchema)]
pub struct ProviderStatus {
    pub name: String,
    pub problem: Option<Failure>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Order {
    StopSession(UserId, SessionId),
    DeleteSession(UserId, SessionId),
    DeleteUser(UserId),
    /// Another node has left sessions of this user in the object store.
    AdoptSessions(UserId),
}

impl Order {
    pub fn user(&self) -> &UserId {
        let (Self::StopSession(user, _)
        | Self::DeleteSession(user, _)
        | Self::DeleteUser(user)
        | Self::AdoptSessions(user)) = self;
        user
    }
}

impl NodeStatus {
    pub const INTERVAL: std::time::Duration = std::time::Duration::from_secs(10);

    pub fn is_alive(&self, now: Timestamp) -> bool {
        now.duration_since(self.seen_at) < SignedDuration::from_secs(60)
    }
}

impl Store {
    pub async fn put_session(&self, record: &ListedSession) -> Result<(), Failure> {
        self.write(vec![put(Table::Sessions, session_key(&record.user, &record.info.id), record)])
            .await
    }

    pub async fn remove_session(&self, user: &UserId, id: &SessionId) -> Result<(), Failure> {
        self.write(vec![delete(Table::Sessions, session_key(user, id))]).await
    }

    pub async fn session(
        &self,
        user: &UserId,
        id: &SessionId,
    ) -> Result<Option<ListedSession>, Failure> {
        self.get(Table::Sessions, &session_key(user, id)).await
    }

    /// Those of one user or of all, newest first.
    pub async fn sessions(&self, user: Option<&UserId>) -> Result<Vec<ListedSession>, Failure> {
        let mut sessions: Vec<ListedSession> =
            self.values(Table::Sessions, user.map_or("", UserId::as_str)).await?;
        sessions.sort_by_key(|session| std::cmp::Reverse(session.info.active_at));
        Ok(sessions)
    }

    pub async fn publish_status(&self, status: &NodeStatus) -> Result<(), Failure> {
        let status = NodeStatus { seen_at: self.now(), ..status.clone() };
        self.write(vec![put(Table::Nodes, &status.node, &status)]).await
    }

    /// The last status of every gateway that has run and was not forgotten.
    pub async fn nodes(&self) -> Result<Vec<NodeStatus>, Failure> {
        self.values(Table::Nodes, "").await
    }

    /// The order is kept for each node that it concerns until that node finishes it.
    pub async fn order(&self, order: Order) -> Result<(), Failure> {
        self.write(self.delivery(&order).await?).await
    }

    /// An order about a user's sessions follows the user to another node.
    pub async fn orders(&self, node: &str) -> Result<Vec<(OrderId, Order)>, Failure> {
        let mut own = Vec::new();
        for (id, (addressee, order)) in self.list::<(String, Order)>(Table::Orders, "").await? {
            let owner = match &order {
                Order::DeleteUser(_) => None,
                order => self.owner(order.user()).await?,
            };
            if owner.unwrap_or(addressee) == node {
                own.push((id.try_into()?, order));
            }
        }
        Ok(own)
    }

    /// For a node that is gone for good, and has no users left.
    pub async fn forget_node(&self, node: &str) -> Result<(), Failure> {
        let orders = self.orders(node).await?.into_iter().map(|(id, _)| delete(Table::Orders, id));
        self.write(orders.chain([delete(Table::Nodes, node)]).collect()).await
    }

    pub async fn finish_order(&self, id: &OrderId) -> Result<(), Failure> {
        self.write(vec![delete(Table::Orders, id)]).await
    }

    pub(crate) async fn delivery(&self, order: &Order) -> Result<Vec<Write>, Failure> {
        let nodes: BTreeSet<String> = match order {
            Order::StopSession(user, id) | Order::DeleteSession(user, id) => {
                let unknown = || Failure::new(FailureKind::NotFound, "there is no such session");
                [self.session(user, id).await?.ok_or_else(unknown)?.node].into()
            }
            Order::AdoptSessions(user) => self.owner(user).await?.into_iter().collect(),
            Order::DeleteUser(user) => {
                let known = self.nodes().await?.into_iter().map(|status| status.node);
                let sessions = self.sessions(Some(user)).await?;
                known.chain(sessions.into_iter().map(|session| session.node)).collect()
            }
        };
        Ok(nodes.iter().map(|node| addressed(node, order)).collect())
    }
}

fn addressed(node: &str, order: &Order) -> Write {
    put(Table::Orders, OrderId::random(), &(node, order))
}

fn session_key(user: &UserId, session: &SessionId) -> String {
    format!("{user}/{session}")
}
