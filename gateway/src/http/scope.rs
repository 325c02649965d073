//! Lists that run over a user's sessions, on whichever gateways those are.

use std::sync::Arc;

use axum::extract::FromRequestParts;
use axum::http::HeaderValue;
use axum::http::header::AUTHORIZATION;
use axum::http::request::Parts;
use futures_util::future::join_all;
use remote_llm_protocol::http::SessionInfo;
use remote_llm_protocol::{Failure, ProjectKey};
use remote_llm_store::UserId;
use remote_llm_web::{ApiError, Authenticated, QueryParameters};
use serde::Deserialize;
use serde::de::DeserializeOwned;

use super::Services;
use crate::cluster::{Cluster, FORWARDED_HEADER};
use crate::session::Sessions;

/// The caller's sessions, or those of the project in the query.
pub struct ListScope {
    pub user: UserId,
    sessions: Arc<Sessions>,
    cluster: Option<Arc<Cluster>>,
    project: Option<ProjectKey>,
    path: String,
    /// `None` if another gateway asks, and so wants only what is here.
    authorization: Option<HeaderValue>,
}

impl ListScope {
    /// The sessions that are here, and the items that other gateways have. One that is out of
    /// reach adds none.
    pub async fn gather<T: DeserializeOwned>(&self) -> Result<(Vec<SessionInfo>, Vec<T>), Failure> {
        self.sessions.publisher.settled().await;
        let mut sessions = self.sessions.store.sessions(Some(&self.user)).await?;
        sessions.retain(|session| self.project.is_none() || session.info.project == self.project);
        let (here, elsewhere): (Vec<_>, Vec<_>) =
            sessions.into_iter().partition(|it| it.node == self.sessions.workspaces.node());
        let mut items = Vec::new();
        if let Some((cluster, authorization)) =
            self.cluster.as_ref().zip(self.authorization.as_ref())
        {
            let mut nodes = self.sessions.store.live_nodes().await?;
            nodes.retain(|(node, _)| elsewhere.iter().any(|session| session.node == *node));
            let query =
                self.project.as_ref().map(|key| format!("?project={key}")).unwrap_or_default();
            let lists = nodes
                .iter()
                .map(|(_, url)| cluster.list(format!("{url}{}{query}", self.path), authorization));
            items.extend(join_all(lists).await.into_iter().flatten().flatten());
        }
        Ok((here.into_iter().map(|session| session.info).collect(), items))
    }
}

impl FromRequestParts<Services> for ListScope {
    type Rejection = ApiError;

    async fn from_request_parts(parts: &mut Parts, services: &Services) -> Result<Self, ApiError> {
        #[derive(Deserialize)]
        struct Filter {
            project: Option<ProjectKey>,
        }
        let Authenticated(caller) = Authenticated::from_request_parts(parts, services).await?;
        let QueryParameters(Filter { project }) =
            QueryParameters::from_request_parts(parts, services).await?;
        let authorization = parts.headers.get(AUTHORIZATION).cloned();
        let authorization = authorization.filter(|_| !parts.headers.contains_key(FORWARDED_HEADER));
        let (sessions, cluster) = (services.sessions.clone(), services.cluster.clone());
        Ok(Self {
            user: caller.user,
            sessions,
            cluster,
            project,
            path: parts.uri.path().to_owned(),
            authorization,
        })
    }
}
