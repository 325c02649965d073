//! The user's own instructions to every agent, which the gateway answers.

use axum::response::Response;
use remote_llm_protocol::http::Page;
use remote_llm_protocol::jobs::{Instructions, NewInstructions};
use remote_llm_web::Paging;
use utoipa_axum::router::OpenApiRouter;
use utoipa_axum::routes;

use crate::Api;
use crate::forward::Forward;

pub fn routes() -> OpenApiRouter<Api> {
    OpenApiRouter::new()
        .routes(routes!(get_instructions, set_instructions))
        .routes(routes!(list_versions))
}

/// Your instructions to every agent
#[utoipa::path(get, path = "/v1/instructions", tag = "instructions",
    responses((status = OK, body = Instructions)))]
async fn get_instructions(forward: Forward) -> Response {
    forward.send().await
}

/// Save a new version of your instructions
#[utoipa::path(put, path = "/v1/instructions", tag = "instructions", request_body = NewInstructions,
    responses((status = OK, body = Instructions)))]
async fn set_instructions(forward: Forward) -> Response {
    forward.send().await
}

/// The last 50 versions of your instructions, newest first
#[utoipa::path(get, path = "/v1/instructions/history", tag = "instructions", params(Paging),
    responses((status = OK, body = Page<Instructions>)))]
async fn list_versions(forward: Forward) -> Response {
    forward.send().await
}
