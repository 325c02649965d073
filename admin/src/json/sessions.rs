use axum::http::StatusCode;
use axum::{Extension, Json};
use remote_llm_protocol::SessionId;
use remote_llm_protocol::http::Page;
use remote_llm_store::UserId;
use remote_llm_web::{Answer, ApiError, Paging, PathParameters, QueryParameters};
use utoipa_axum::router::OpenApiRouter;
use utoipa_axum::routes;

use crate::Admin;
use crate::operations::sessions::{SessionQuery, SessionSummary};

pub fn routes() -> OpenApiRouter<Admin> {
    OpenApiRouter::new()
        .routes(routes!(list_sessions))
        .routes(routes!(stop_session))
        .routes(routes!(delete_session))
}

/// The sessions
#[utoipa::path(get, path = "/admin/v1/sessions", tag = "sessions", params(SessionQuery, Paging),
    responses((status = OK, body = Page<SessionSummary>)))]
async fn list_sessions(
    Extension(admin): Extension<Admin>,
    QueryParameters(query): QueryParameters<SessionQuery>,
    paging: Paging,
) -> Answer<Page<SessionSummary>> {
    Ok(Json(paging.page(admin.sessions(&query).await?)))
}

/// Have the gateway cancel a session's turn and end its processes
#[utoipa::path(post, path = "/admin/v1/users/{id}/sessions/{session}/stop", tag = "sessions",
    params(("id" = UserId, Path), ("session" = SessionId, Path)), responses((status = ACCEPTED)))]
async fn stop_session(
    Extension(admin): Extension<Admin>,
    PathParameters((user, session)): PathParameters<(UserId, SessionId)>,
) -> Result<StatusCode, ApiError> {
    admin.stop_session(user, session).await?;
    Ok(StatusCode::ACCEPTED)
}

/// Have the gateway delete a session with its copy and its chats
#[utoipa::path(delete, path = "/admin/v1/users/{id}/sessions/{session}", tag = "sessions",
    params(("id" = UserId, Path), ("session" = SessionId, Path)), responses((status = ACCEPTED)))]
async fn delete_session(
    Extension(admin): Extension<Admin>,
    PathParameters((user, session)): PathParameters<(UserId, SessionId)>,
) -> Result<StatusCode, ApiError> {
    admin.delete_session(user, session).await?;
    Ok(StatusCode::ACCEPTED)
}
