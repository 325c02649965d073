use axum::http::StatusCode;
use axum::{Extension, Json};
use remote_llm_protocol::http::Page;
use remote_llm_store::GroupId;
use remote_llm_web::{Answer, ApiError, JsonBody, Paging, PathParameters};
use utoipa_axum::router::OpenApiRouter;
use utoipa_axum::routes;

use crate::Admin;
use crate::operations::groups::{GroupChange, GroupInfo};

pub fn routes() -> OpenApiRouter<Admin> {
    OpenApiRouter::new().routes(routes!(list_groups, create_group)).routes(routes!(
        get_group,
        change_group,
        delete_group
    ))
}

/// The groups
#[utoipa::path(get, path = "/admin/v1/groups", tag = "groups", params(Paging),
    responses((status = OK, body = Page<GroupInfo>)))]
async fn list_groups(
    Extension(admin): Extension<Admin>,
    paging: Paging,
) -> Answer<Page<GroupInfo>> {
    Ok(Json(paging.page(admin.groups().await?)))
}

/// Make a group
#[utoipa::path(post, path = "/admin/v1/groups", tag = "groups", request_body = GroupChange,
    responses((status = CREATED, body = GroupInfo)))]
async fn create_group(
    Extension(admin): Extension<Admin>,
    JsonBody(fields): JsonBody<GroupChange>,
) -> Result<(StatusCode, Json<GroupInfo>), ApiError> {
    Ok((StatusCode::CREATED, Json(admin.create_group(fields).await?)))
}

/// One group
#[utoipa::path(get, path = "/admin/v1/groups/{group}", tag = "groups",
    params(("group" = GroupId, Path)), responses((status = OK, body = GroupInfo)))]
async fn get_group(
    Extension(admin): Extension<Admin>,
    PathParameters(id): PathParameters<GroupId>,
) -> Answer<GroupInfo> {
    Ok(Json(admin.group(&id).await?))
}

/// Change a group's name, budget, models or defaults
#[utoipa::path(patch, path = "/admin/v1/groups/{group}", tag = "groups",
    params(("group" = GroupId, Path)), request_body = GroupChange,
    responses((status = OK, body = GroupInfo)))]
async fn change_group(
    Extension(admin): Extension<Admin>,
    PathParameters(id): PathParameters<GroupId>,
    JsonBody(change): JsonBody<GroupChange>,
) -> Answer<GroupInfo> {
    Ok(Json(admin.change_group(&id, change, None).await?))
}

/// Delete a group; its members and its usage stay
#[utoipa::path(delete, path = "/admin/v1/groups/{group}", tag = "groups",
    params(("group" = GroupId, Path)), responses((status = NO_CONTENT)))]
async fn delete_group(
    Extension(admin): Extension<Admin>,
    PathParameters(id): PathParameters<GroupId>,
) -> Result<StatusCode, ApiError> {
    admin.delete_group(&id).await?;
    Ok(StatusCode::NO_CONTENT)
}
