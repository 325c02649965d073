//! A user's personal setup.

use axum::extract::{DefaultBodyLimit, State};
use axum::http::StatusCode;
use axum::routing::get;
use axum::{Json, Router};
use remote_llm_protocol::personal::{MAX_TOTAL_BYTES, NewPersonal, PersonalInfo};
use remote_llm_store::Store;
use remote_llm_web::{ApiError, Authenticated, JsonBody};

use super::Services;

/// Leaves room for Base64 and the paths.
const MAX_BODY_BYTES: usize = MAX_TOTAL_BYTES * 3 / 2;

pub fn routes() -> Router<Services> {
    let methods = get(describe).put(replace).delete(clear);
    Router::new().route("/v1/personal", methods.layer(DefaultBodyLimit::max(MAX_BODY_BYTES)))
}

async fn describe(
    State(store): State<Store>,
    Authenticated(caller): Authenticated,
) -> Result<Json<Option<PersonalInfo>>, ApiError> {
    Ok(Json(store.personal_info(&caller.user).await?))
}

async fn replace(
    State(store): State<Store>,
    Authenticated(caller): Authenticated,
    JsonBody(new): JsonBody<NewPersonal>,
) -> Result<StatusCode, ApiError> {
    store.set_personal(&caller.user, new).await?;
    Ok(StatusCode::NO_CONTENT)
}

async fn clear(
    State(store): State<Store>,
    Authenticated(caller): Authenticated,
) -> Result<StatusCode, ApiError> {
    store.clear_personal(&caller.user).await?;
    Ok(StatusCode::NO_CONTENT)
}
