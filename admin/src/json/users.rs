use axum::Json;
use axum::extract::State;
use axum::http::StatusCode;
use remote_llm_protocol::http::Page;
use remote_llm_store::UserId;
use remote_llm_web::{Answer, ApiError, JsonBody, Paging, PathParameters, QueryParameters};
use serde::Deserialize;
use utoipa::{IntoParams, ToSchema};
use utoipa_axum::router::OpenApiRouter;
use utoipa_axum::routes;

use crate::Admin;
use crate::operations::users::{CreatedUser, TopUpChange, UserChange, UserInfo, UserQuery};

pub fn routes() -> OpenApiRouter<Admin> {
    OpenApiRouter::new()
        .routes(routes!(list_users, create_user))
        .routes(routes!(get_user, change_user, delete_user))
        .routes(routes!(top_up, take_back_top_up))
}

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
struct TopUp {
    tokens: u64,
}

#[derive(Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
struct TakeBack {
    /// Unless given, the whole top-up.
    #[param(nullable = false)]
    tokens: Option<u64>,
}

/// The users
#[utoipa::path(get, path = "/admin/v1/users", tag = "users", params(UserQuery, Paging),
    responses((status = OK, body = Page<UserInfo>)))]
async fn list_users(
    State(admin): State<Admin>,
    QueryParameters(query): QueryParameters<UserQuery>,
    paging: Paging,
) -> Answer<Page<UserInfo>> {
    Ok(Json(paging.page(admin.users(&query).await?)))
}

/// Make a user and their first token
#[utoipa::path(post, path = "/admin/v1/users", tag = "users", request_body = UserChange,
    responses((status = CREATED, body = CreatedUser)))]
async fn create_user(
    State(admin): State<Admin>,
    JsonBody(fields): JsonBody<UserChange>,
) -> Result<(StatusCode, Json<CreatedUser>), ApiError> {
    Ok((StatusCode::CREATED, Json(admin.create_user(fields).await?)))
}

/// One user
#[utoipa::path(get, path = "/admin/v1/users/{id}", tag = "users", params(("id" = UserId, Path)),
    responses((status = OK, body = UserInfo)))]
async fn get_user(
    State(admin): State<Admin>,
    PathParameters(id): PathParameters<UserId>,
) -> Answer<UserInfo> {
    Ok(Json(admin.user(&id).await?))
}

/// Rename, disable, pin or limit a user
#[utoipa::path(patch, path = "/admin/v1/users/{id}", tag = "users", params(("id" = UserId, Path)),
    request_body = UserChange, responses((status = OK, body = UserInfo)))]
async fn change_user(
    State(admin): State<Admin>,
    PathParameters(id): PathParameters<UserId>,
    JsonBody(change): JsonBody<UserChange>,
) -> Answer<UserInfo> {
    Ok(Json(admin.change_user(&id, change, None).await?))
}

/// Delete a user with their tokens and sessions; their usage stays in the ledger
#[utoipa::path(delete, path = "/admin/v1/users/{id}", tag = "users", params(("id" = UserId, Path)),
    responses((status = NO_CONTENT)))]
async fn delete_user(
    State(admin): State<Admin>,
    PathParameters(id): PathParameters<UserId>,
) -> Result<StatusCode, ApiError> {
    admin.delete_user(&id).await?;
    Ok(StatusCode::NO_CONTENT)
}

/// Raise a user's limit until the period ends
#[utoipa::path(post, path = "/admin/v1/users/{id}/top-up", tag = "users",
    params(("id" = UserId, Path)), request_body = TopUp, responses((status = OK, body = UserInfo)))]
async fn top_up(
    State(admin): State<Admin>,
    PathParameters(id): PathParameters<UserId>,
    JsonBody(top_up): JsonBody<TopUp>,
) -> Answer<UserInfo> {
    Ok(Json(admin.top_up(&id, TopUpChange::Add(top_up.tokens)).await?))
}

/// Take back this period's top-up, or a part of it
#[utoipa::path(delete, path = "/admin/v1/users/{id}/top-up", tag = "users",
    params(("id" = UserId, Path), TakeBack), responses((status = OK, body = UserInfo)))]
async fn take_back_top_up(
    State(admin): State<Admin>,
    PathParameters(id): PathParameters<UserId>,
    QueryParameters(part): QueryParameters<TakeBack>,
) -> Answer<UserInfo> {
    Ok(Json(admin.top_up(&id, TopUpChange::TakeBack(part.tokens)).await?))
}
