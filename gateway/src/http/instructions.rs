//! The text that a user gives every agent.

use axum::Json;
use axum::extract::State;
use remote_llm_protocol::http::Page;
use remote_llm_protocol::jobs::{Instructions, NewInstructions};
use remote_llm_store::Store;
use remote_llm_web::{ApiError, Authenticated, JsonBody, Paging};
use utoipa_axum::router::OpenApiRouter;
use utoipa_axum::routes;

use super::Services;

pub fn routes() -> OpenApiRouter<Services> {
    OpenApiRouter::new()
        .routes(routes!(get_instructions, set_instructions))
        .routes(routes!(list_versions))
}

/// Your instructions to every agent
#[utoipa::path(get, path = "/v1/instructions", tag = "instructions",
    responses((status = OK, body = Instructions)))]
async fn get_instructions(
    State(store): State<Store>,
    Authenticated(caller): Authenticated,
) -> Result<Json<Instructions>, ApiError> {
    Ok(Json(store.instructions(&caller.user).await?))
}

/// Save a new version of your instructions
#[utoipa::path(put, path = "/v1/instructions", tag = "instructions", request_body = NewInstructions,
    responses((status = OK, body = Instructions)))]
async fn set_instructions(
    State(store): State<Store>,
    Authenticated(caller): Authenticated,
    JsonBody(new): JsonBody<NewInstructions>,
) -> Result<Json<Instructions>, ApiError> {
    Ok(Json(store.set_instructions(&caller.user, new).await?))
}

/// The last 50 versions of your instructions, newest first
#[utoipa::path(get, path = "/v1/instructions/history", tag = "instructions", params(Paging),
    responses((status = OK, body = Page<Instructions>)))]
async fn list_versions(
    State(store): State<Store>,
    Authenticated(caller): Authenticated,
    paging: Paging,
) -> Result<Json<Page<Instructions>>, ApiError> {
    Ok(Json(paging.page(store.instructions_history(&caller.user).await?)))
}
