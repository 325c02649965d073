use axum::http::StatusCode;
use axum::{Extension, Json};
use remote_llm_protocol::http::Page;
use remote_llm_store::{TokenId, TokenRequest, UserId};
use remote_llm_web::tokens::{self, IssuedToken, NewToken, TokenInfo};
use remote_llm_web::{Answer, ApiError, JsonBody, Paging, PathParameters};
use utoipa_axum::router::OpenApiRouter;
use utoipa_axum::routes;

use crate::Admin;

pub fn routes() -> OpenApiRouter<Admin> {
    OpenApiRouter::new()
        .routes(routes!(rotate_tokens))
        .routes(routes!(list_tokens, create_token))
        .routes(routes!(invite))
        .routes(routes!(revoke_token))
}

/// Replace all of a user's tokens with one new one, and close their connections
#[utoipa::path(post, path = "/admin/v1/users/{id}/token", tag = "tokens",
    params(("id" = UserId, Path)), responses((status = OK, body = IssuedToken)))]
async fn rotate_tokens(
    Extension(admin): Extension<Admin>,
    PathParameters(id): PathParameters<UserId>,
) -> Answer<IssuedToken> {
    Ok(Json(admin.rotate_tokens(&id).await?))
}

/// A user's tokens
#[utoipa::path(get, path = "/admin/v1/users/{id}/tokens", tag = "tokens",
    params(("id" = UserId, Path), Paging), responses((status = OK, body = Page<TokenInfo>)))]
async fn list_tokens(
    Extension(admin): Extension<Admin>,
    PathParameters(id): PathParameters<UserId>,
    paging: Paging,
) -> Answer<Page<TokenInfo>> {
    Ok(Json(paging.page(tokens::list(&admin.store, &id).await?)))
}

/// Give a user another token
#[utoipa::path(post, path = "/admin/v1/users/{id}/tokens", tag = "tokens",
    params(("id" = UserId, Path)), request_body = NewToken,
    responses((status = CREATED, body = IssuedToken)))]
async fn create_token(
    Extension(admin): Extension<Admin>,
    PathParameters(id): PathParameters<UserId>,
    JsonBody(new): JsonBody<NewToken>,
) -> Result<(StatusCode, Json<IssuedToken>), ApiError> {
    Ok((StatusCode::CREATED, Json(admin.issue_token(&id, new.request(None)).await?)))
}

/// Make an invitation that lasts a week, in place of any earlier one
///
/// `remote-llm login` takes it as it takes a token, and exchanges it for one, once.
#[utoipa::path(post, path = "/admin/v1/users/{id}/invitation", tag = "tokens",
    params(("id" = UserId, Path)), responses((status = CREATED, body = IssuedToken)))]
async fn invite(
    Extension(admin): Extension<Admin>,
    PathParameters(id): PathParameters<UserId>,
) -> Result<(StatusCode, Json<IssuedToken>), ApiError> {
    Ok((StatusCode::CREATED, Json(admin.issue_token(&id, TokenRequest::INVITATION).await?)))
}

/// Revoke one token and close its connections
#[utoipa::path(delete, path = "/admin/v1/users/{id}/tokens/{token}", tag = "tokens",
    params(("id" = UserId, Path), ("token" = TokenId, Path)), responses((status = NO_CONTENT)))]
async fn revoke_token(
    Extension(admin): Extension<Admin>,
    PathParameters((id, token)): PathParameters<(UserId, TokenId)>,
) -> Result<StatusCode, ApiError> {
    admin.revoke_token(&id, &token).await?;
    Ok(StatusCode::NO_CONTENT)
}
