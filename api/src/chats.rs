//! Models, sessions and chats, which the gateway answers.

use axum::response::Response;
use remote_llm_protocol::http::{ChatInfo, ModelInfo, Page, SessionInfo};
use remote_llm_protocol::{ChatId, ProjectKey, SessionId};
use remote_llm_web::Paging;
use serde::Serialize;
use utoipa::ToSchema;
use utoipa_axum::router::OpenApiRouter;
use utoipa_axum::routes;

use crate::Api;
use crate::forward::Forward;

pub fn routes() -> OpenApiRouter<Api> {
    OpenApiRouter::new()
        .routes(routes!(list_models))
        .routes(routes!(list_sessions))
        .routes(routes!(delete_session))
        .routes(routes!(list_chats))
        .routes(routes!(list_events))
}

/// A JSON-RPC notification: ACP's `session/update`, or `_remote-llm/event`.
#[derive(Serialize, ToSchema)]
#[schema(value_type = Object)]
pub struct Event(serde_json::Value);

/// The models that you can pick
#[utoipa::path(get, path = "/v1/models", tag = "chats", params(Paging),
    responses((status = OK, body = Page<ModelInfo>)))]
async fn list_models(forward: Forward) -> Response {
    forward.send().await
}

/// Your sessions, newest first
#[utoipa::path(get, path = "/v1/sessions", tag = "chats", params(Paging),
    responses((status = OK, body = Page<SessionInfo>)))]
async fn list_sessions(forward: Forward) -> Response {
    forward.send().await
}

/// Delete a session with its copy and its chats
#[utoipa::path(delete, path = "/v1/sessions/{session}", tag = "chats",
    params(("session" = SessionId, Path)), responses((status = NO_CONTENT)))]
async fn delete_session(forward: Forward) -> Response {
    forward.send().await
}

/// Your chats, newest first
#[utoipa::path(get, path = "/v1/chats", tag = "chats",
    params(Paging, ("project" = Option<ProjectKey>, Query, nullable = false)),
    responses((status = OK, body = Page<ChatInfo>)))]
async fn list_chats(forward: Forward) -> Response {
    forward.send().await
}

/// A chat's transcript, as the events that a client is sent
#[utoipa::path(get, path = "/v1/sessions/{session}/chats/{chat}/events", tag = "chats",
    params(("session" = SessionId, Path), ("chat" = ChatId, Path), Paging),
    responses((status = OK, body = Page<Event>)))]
async fn list_events(forward: Forward) -> Response {
    forward.send().await
}
