use axum::http::StatusCode;
use axum::{Extension, Json};
use remote_llm_protocol::http::Page;
use remote_llm_protocol::{Dollars, Failure};
use remote_llm_store::{TokenRequest, TopUp, UserId};
use remote_llm_web::{Answer, ApiError, JsonBody, Paging, PathParameters, QueryParameters};
use serde::Deserialize;
use utoipa::{IntoParams, ToSchema};
use utoipa_axum::router::OpenApiRouter;
use utoipa_axum::routes;

use crate::Admin;
use crate::operations::user_list::{UserInfo, UserQuery};
use crate::operations::users::{CreatedUser, TopUpChange, UserChange};

pub fn routes() -> OpenApiRouter<Admin> {
    OpenApiRouter::new()
        .routes(routes!(list_users, create_user))
        .routes(routes!(get_user, change_user, delete_user))
        .routes(routes!(top_up, take_back_top_up))
}

/// Tokens, US dollars or both.
#[derive(Deserialize, ToSchema, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
struct Amount {
    #[param(nullable = false)]
    tokens: Option<u64>,
    #[param(value_type = Option<f64>, nullable = false)]
    cost: Option<Dollars>,
}

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
struct FirstToken {
    /// The `token` of the answer is then an invitation, and the user has no token yet.
    #[serde(default)]
    invite: bool,
}

impl Amount {
    fn given(&self) -> Option<TopUp> {
        let top_up =
            TopUp { tokens: self.tokens.unwrap_or_default(), cost: self.cost.unwrap_or_default() };
        (self.tokens.is_some() || self.cost.is_some()).then_some(top_up)
    }
}

/// The users
#[utoipa::path(get, path = "/admin/v1/users", tag = "users", params(UserQuery, Paging),
    responses((status = OK, body = Page<UserInfo>)))]
async fn list_users(
    Extension(admin): Extension<Admin>,
    QueryParameters(query): QueryParameters<UserQuery>,
    paging: Paging,
) -> Answer<Page<UserInfo>> {
    Ok(Json(paging.page(admin.users(&query).await?)))
}

/// Make a user and their first token
#[utoipa::path(post, path = "/admin/v1/users", tag = "users", params(FirstToken),
    request_body = UserChange, responses((status = CREATED, body = CreatedUser)))]
async fn create_user(
    Extension(admin): Extension<Admin>,
    QueryParameters(FirstToken { invite }): QueryParameters<FirstToken>,
    JsonBody(fields): JsonBody<UserChange>,
) -> Result<(StatusCode, Json<CreatedUser>), ApiError> {
    let first = if invite { TokenRequest::INVITATION } else { TokenRequest::FIRST };
    Ok((StatusCode::CREATED, Json(admin.create_user(fields, first).await?)))
}

/// One user
#[utoipa::path(get, path = "/admin/v1/users/{id}", tag = "users", params(("id" = UserId, Path)),
    responses((status = OK, body = UserInfo)))]
async fn get_user(
    Extension(admin): Extension<Admin>,
    PathParameters(id): PathParameters<UserId>,
) -> Answer<UserInfo> {
    Ok(Json(admin.user(&id).await?))
}

/// Change a user's name, role, groups, link, pin or limits, or disable them
#[utoipa::path(patch, path = "/admin/v1/users/{id}", tag = "users", params(("id" = UserId, Path)),
    request_body = UserChange, responses((status = OK, body = UserInfo)))]
async fn change_user(
    Extension(admin): Extension<Admin>,
    PathParameters(id): PathParameters<UserId>,
    JsonBody(change): JsonBody<UserChange>,
) -> Answer<UserInfo> {
    Ok(Json(admin.change_user(&id, change, None).await?))
}

/// Delete a user with their tokens and sessions; their usage stays in the ledger
#[utoipa::path(delete, path = "/admin/v1/users/{id}", tag = "users", params(("id" = UserId, Path)),
    responses((status = NO_CONTENT)))]
async fn delete_user(
    Extension(admin): Extension<Admin>,
    PathParameters(id): PathParameters<UserId>,
) -> Result<StatusCode, ApiError> {
    admin.delete_user(&id).await?;
    Ok(StatusCode::NO_CONTENT)
}

/// Raise a user's limit until the period ends
#[utoipa::path(post, path = "/admin/v1/users/{id}/top-up", tag = "users",
    params(("id" = UserId, Path)), request_body = Amount, responses((status = OK, body = UserInfo)))]
async fn top_up(
    Extension(admin): Extension<Admin>,
    PathParameters(id): PathParameters<UserId>,
    JsonBody(amount): JsonBody<Amount>,
) -> Answer<UserInfo> {
    let more =
        amount.given().ok_or_else(|| Failure::invalid("a top-up needs `tokens` or `cost`"))?;
    Ok(Json(admin.top_up(&id, TopUpChange::Add(more)).await?))
}

/// Take back this period's top-up, or a part of it
#[utoipa::path(delete, path = "/admin/v1/users/{id}/top-up", tag = "users",
    params(("id" = UserId, Path), Amount), responses((status = OK, body = UserInfo)))]
async fn take_back_top_up(
    Extension(admin): Extension<Admin>,
    PathParameters(id): PathParameters<UserId>,
    QueryParameters(part): QueryParameters<Amount>,
) -> Answer<UserInfo> {
    Ok(Json(admin.top_up(&id, TopUpChange::TakeBack(part.given())).await?))
}
