//! Lists that run over a user's sessions.

use axum::extract::FromRequestParts;
use axum::http::request::Parts;
use remote_llm_protocol::ProjectKey;
use remote_llm_protocol::http::SessionInfo;
use remote_llm_store::UserId;
use remote_llm_web::{ApiError, Authenticated, QueryParameters};
use serde::Deserialize;

use super::Services;

/// The caller's sessions, or those of the project in the query.
pub struct ListScope {
    pub user: UserId,
    pub sessions: Vec<SessionInfo>,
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
        let mut sessions = services.sessions.listed(&caller.user).await?;
        sessions.retain(|session| project.is_none() || session.project == project);
        Ok(Self { user: caller.user, sessions })
    }
}
