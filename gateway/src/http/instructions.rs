//! The text that a user gives every agent.

use axum::Json;
use axum::extract::State;
use remote_llm_protocol::http::Page;
use remote_llm_protocol::jobs::{Instructions, NewInstructions};
use remote_llm_store::Store;
use remote_llm_web::{ApiError, Authenticated, JsonBody, Paging};

pub async fn show(
    State(store): State<Store>,
    Authenticated(caller): Authenticated,
) -> Result<Json<Instructions>, ApiError> {
    Ok(Json(store.instructions(&caller.user).await?))
}

pub async fn save(
    State(store): State<Store>,
    Authenticated(caller): Authenticated,
    JsonBody(new): JsonBody<NewInstructions>,
) -> Result<Json<Instructions>, ApiError> {
    Ok(Json(store.set_instructions(&caller.user, new).await?))
}

pub async fn history(
    State(store): State<Store>,
    Authenticated(caller): Authenticated,
    paging: Paging,
) -> Result<Json<Page<Instructions>>, ApiError> {
    Ok(Json(paging.page(store.instructions_history(&caller.user).await?)))
}
