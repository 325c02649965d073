//! Lists that run over a user's sessions, on whichever gateways those are.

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

use crate::Gateway;
use crate::cluster::FORWARDED_HEADER;

/// The caller's sessions, or those of the project in the query.
pub struct ListScope {
    pub user: UserId,
    project: Option<ProjectKey>,
    path: String,
    /// `None` if another gateway asks, and so wants only what is here.
    authorization: Option<HeaderValue>,
}

impl ListScope {
    /// The sessions that are here, and the items that other gateways have. One that is out of
    /// reach adds none.
    pub async fn gather<T: DeserializeOwned>(
        &self,
        gateway: &Gateway,
    ) -> Result<(Vec<SessionInfo>, Vec<T>), Failure> {
        gateway.directory.settled().await;
        let mut sessions = gateway.store.sessions(Some(&self.user)).await?;
        sessions.retain(|session| self.project.is_none() || session.info.project == self.project);
        let (here, elsewhere): (Vec<_>, Vec<_>) =
            sessions.into_iter().partition(|it| it.node == gateway.workspaces.node());
        let mut items = Vec::new();
        if let Some((cluster, authorization)) =
            gateway.cluster.as_ref().zip(self.authorization.as_ref())
        {
            let mut nodes = gateway.store.live_nodes().await?;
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

impl FromRequestParts<Gateway> for ListScope {
    type Rejection = ApiError;

    async fn from_request_parts(parts: &mut Parts, gateway: &Gateway) -> Result<Self, ApiError> {
        #[derive(Deserialize)]
        struct Filter {
            project: Option<ProjectKey>,
        }
        let Authenticated(caller) = Authenticated::from_request_parts(parts, gateway).await?;
        let QueryParameters(Filter { project }) =
            QueryParameters::from_request_parts(parts, gateway).await?;
        let authorization = parts.headers.get(AUTHORIZATION).cloned();
        let authorization = authorization.filter(|_| !parts.headers.contains_key(FORWARDED_HEADER));
        Ok(Self { user: caller.user, project, path: parts.uri.path().to_owned(), authorization })
    }
}
