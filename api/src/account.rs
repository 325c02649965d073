//! The routes that the store answers. Each takes its user from the token, never from the request.

use axum::Json;
use axum::extract::State;
use axum::http::StatusCode;
use remote_llm_protocol::http::Page;
use remote_llm_store::{Actor, LedgerRow, Store, TokenId};
use remote_llm_web::tokens::{self, IssuedToken, NewToken, TokenInfo};
use remote_llm_web::usage::{self, Report};
use remote_llm_web::{Answer, ApiError, Authenticated, JsonBody, Paging, PathParameters};
use utoipa_axum::router::OpenApiRouter;
use utoipa_axum::routes;

use crate::Api;

pub fn routes() -> OpenApiRouter<Api> {
    remote_llm_web::account::routes()
        .routes(routes!(list_periods))
        .routes(routes!(list_calls))
        .routes(routes!(list_tokens, create_token))
        .routes(routes!(revoke_token))
}

/// Your usage in the present period and those before it
#[utoipa::path(get, path = "/v1/usage", tag = "account", params(Paging),
    responses((status = OK, body = Page<Report>)))]
async fn list_periods(
    State(store): State<Store>,
    Authenticated(caller): Authenticated,
    paging: Paging,
) -> Answer<Page<Report>> {
    Ok(Json(usage::history(&store, &caller.user, paging).await?))
}

/// Your model calls, newest first
#[utoipa::path(get, path = "/v1/ledger", tag = "account", params(Paging),
    responses((status = OK, body = Page<LedgerRow>)))]
async fn list_calls(
    State(store): State<Store>,
    Authenticated(caller): Authenticated,
    paging: Paging,
) -> Answer<Page<LedgerRow>> {
    Ok(Json(store.ledger(Some(&caller.user), paging.cursor, paging.limit()).await?))
}

/// Your tokens
#[utoipa::path(get, path = "/v1/tokens", tag = "tokens", params(Paging),
    responses((status = OK, body = Page<TokenInfo>)))]
async fn list_tokens(
    State(store): State<Store>,
    Authenticated(caller): Authenticated,
    paging: Paging,
) -> Answer<Page<TokenInfo>> {
    Ok(Json(paging.page(tokens::list(&store, &caller.user).await?)))
}

/// Make another token
#[utoipa::path(post, path = "/v1/tokens", tag = "tokens", request_body = NewToken,
    responses((status = CREATED, body = IssuedToken)))]
async fn create_token(
    State(store): State<Store>,
    Authenticated(caller): Authenticated,
    JsonBody(new): JsonBody<NewToken>,
) -> Result<(StatusCode, Json<IssuedToken>), ApiError> {
    let (who, request) = (Actor::User(caller.user.clone()), new.request(Some(&caller.token)));
    let issued = tokens::issue(&store, who, &caller.user, request).await?;
    Ok((StatusCode::CREATED, Json(issued)))
}

/// Revoke one of your tokens and close its connections
#[utoipa::path(delete, path = "/v1/tokens/{token}", tag = "tokens",
    params(("token" = TokenId, Path)), responses((status = NO_CONTENT)))]
async fn revoke_token(
    State(store): State<Store>,
    Authenticated(caller): Authenticated,
    PathParameters(token): PathParameters<TokenId>,
) -> Result<StatusCode, ApiError> {
    tokens::revoke(&store, Actor::User(caller.user.clone()), &caller.user, &token).await?;
    Ok(StatusCode::NO_CONTENT)
}
