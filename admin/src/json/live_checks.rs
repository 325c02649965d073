use axum::http::StatusCode;
use axum::{Extension, Json};
use remote_llm_protocol::http::Page;
use remote_llm_store::LiveCheck;
use remote_llm_web::{Answer, ApiError, JsonBody, Paging};
use serde::Deserialize;
use utoipa::ToSchema;
use utoipa_axum::router::OpenApiRouter;
use utoipa_axum::routes;

use crate::Admin;

pub fn routes() -> OpenApiRouter<Admin> {
    OpenApiRouter::new().routes(routes!(list_live_checks, start_live_check))
}

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
struct NewLiveCheck {
    /// A gateway, as the overview names it.
    node: String,
}

/// The last live check of each running gateway
#[utoipa::path(get, path = "/admin/v1/live-checks", tag = "settings", params(Paging),
    responses((status = OK, body = Page<LiveCheck>)))]
async fn list_live_checks(
    Extension(admin): Extension<Admin>,
    paging: Paging,
) -> Answer<Page<LiveCheck>> {
    Ok(Json(paging.page(admin.live_checks().await?)))
}

/// Have a gateway run one small turn through each ready agent, with the real providers
#[utoipa::path(post, path = "/admin/v1/live-checks", tag = "settings", request_body = NewLiveCheck,
    responses((status = ACCEPTED)))]
async fn start_live_check(
    Extension(admin): Extension<Admin>,
    JsonBody(new): JsonBody<NewLiveCheck>,
) -> Result<StatusCode, ApiError> {
    admin.start_live_check(&new.node).await?;
    Ok(StatusCode::ACCEPTED)
}
