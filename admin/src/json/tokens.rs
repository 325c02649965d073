use axum::Json;
use axum::extract::State;
use axum::http::StatusCode;
use remote_llm_protocol::http::Page;
use remote_llm_store::{TokenId, UserId};
use remote_llm_web::tokens::{self, IssuedToken, NewToken, TokenInfo};
use remote_llm_web::{Answer, ApiError, JsonBody, Paging, PathParameters};
use utoipa_axum::router::OpenApiRouter;
use utoipa_axum::routes;

use crate::Admin;

pub fn routes() -> OpenApiRouter<Admin> {
    OpenApiRouter::new()
        .routes(routes!(rotate_tokens))
        .routes(routes!(list_tokens, create_token))
        .routes(routes!(revoke_token))
}

/// Replace all of a user's tokens with one new one, and close their connections
#[utoipa::path(post, path = "/admin/v1/users/{id}/token", tag = "tokens",
    params(("id" = UserId, Path)), responses((status = OK, body = IssuedToken)))]
async fn rotate_tokens(
    State(admin): State<Admin>,
    PathParameters(id): PathParameters<UserId>,
) -> Answer<IssuedToken> {
    Ok(Json(admin.rotate_tokens(&id).await?))
}

/// A user's tokens
#[utoipa::path(get, path = "/admin/v1/users/{id}/tokens", tag = "tokens",
    params(("id" = UserId, Path), Paging), responses((status = OK, body = Page<TokenInfo>)))]
async fn list_tokens(
    State(admin): State<Admin>,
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
    State(admin): State<Admin>,
    PathParameters(id): PathParameters<UserId>,
    JsonBody(new): JsonBody<NewToken>,
) -> Result<(StatusCode, Json<IssuedToken>), ApiError> {
    Ok((StatusCode::CREATED, Json(tokens::issue(&admin.store, None, &id, &new.name).await?)))
}

/// Revoke one token and close its connections
#[utoipa::path(delete, path = "/admin/v1/users/{id}/tokens/{token}", tag = "tokens",
    params(("id" = UserId, Path), ("token" = TokenId, Path)), responses((status = NO_CONTENT)))]
async fn revoke_token(
    State(admin): State<Admin>,
    PathParameters((id, token)): PathParameters<(UserId, TokenId)>,
) -> Result<StatusCode, ApiError> {
    tokens::revoke(&admin.store, None, &id, &token).await?;
    Ok(StatusCode::NO_CONTENT)
}
