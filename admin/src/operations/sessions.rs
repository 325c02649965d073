use std::cmp::Reverse;

use jiff::Timestamp;
use remote_llm_protocol::{Failure, Model, SessionId};
use remote_llm_store::{AuditKind, Order, UserId};
use serde::{Deserialize, Serialize};
use utoipa::{IntoParams, ToSchema};

use crate::Admin;

#[derive(Serialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub struct SessionSummary {
    pub id: SessionId,
    pub user: UserId,
    pub user_name: String,
    /// What the user's client calls the project.
    pub label: String,
    pub node: String,
    pub model: Option<Model>,
    pub running: bool,
    #[schema(value_type = String, format = DateTime)]
    pub active_at: Timestamp,
    pub disk_bytes: u64,
}

#[derive(Default, Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
pub struct SessionQuery {
    /// Only this user's.
    #[param(nullable = false)]
    pub user: Option<UserId>,
    #[serde(default)]
    #[param(inline)]
    pub sort: SessionOrder,
}

/// Those that run a turn and then the newest, or those that take the most disk.
#[derive(Clone, Copy, Default, PartialEq, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub enum SessionOrder {
    #[default]
    Active,
    Disk,
}

impl Admin {
    pub async fn sessions(&self, query: &SessionQuery) -> Result<Vec<SessionSummary>, Failure> {
        let (names, nodes) = (self.names().await?, self.store.nodes().await?);
        let now = self.store.now();
        let silent = |node: &str| nodes.iter().any(|one| one.node == node && !one.is_alive(now));
        let records = self.store.sessions(query.user.as_ref()).await?.into_iter();
        let mut sessions: Vec<_> = records
            .map(|record| SessionSummary {
                running: record.info.running.is_some() && !silent(&record.node),
                user_name: names.get(&record.user).cloned().unwrap_or_default(),
                id: record.info.id,
                user: record.user,
                label: record.info.label,
                node: record.node,
                model: record.model,
                active_at: record.info.active_at,
                disk_bytes: record.info.disk_bytes,
            })
            .collect();
        match query.sort {
            SessionOrder::Active => sessions.sort_by_key(|session| Reverse(session.running)),
            SessionOrder::Disk => sessions.sort_by_key(|session| Reverse(session.disk_bytes)),
        }
        Ok(sessions)
    }

    pub async fn stop_session(&self, user: UserId, id: SessionId) -> Result<(), Failure> {
        let subject = self.session_subject(&user, &id).await?;
        self.store.order(Order::StopSession(user, id)).await?;
        self.log(AuditKind::StopSession, subject, "ordered").await;
        Ok(())
    }

    pub async fn delete_session(&self, user: UserId, id: SessionId) -> Result<(), Failure> {
        let subject = self.session_subject(&user, &id).await?;
        self.store.order(Order::DeleteSession(user, id)).await?;
        self.log(AuditKind::DeleteSession, subject, "ordered").await;
        Ok(())
    }

    async fn session_subject(&self, user: &UserId, id: &SessionId) -> Result<String, Failure> {
        let label = self.store.session(user, id).await?.map(|record| record.info.label);
        Ok(format!("{}: {} ({id})", self.stored_user(user).await?.name, label.unwrap_or_default()))
    }
}
