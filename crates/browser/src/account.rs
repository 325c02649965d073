//! The visitor's usage, budgets and tokens.

use axum::extract::State;
use axum::http::StatusCode;
use axum::http::header::SET_COOKIE;
use axum::response::IntoResponse;
use axum::routing::{delete, get, post};
use axum::{Extension, Json, Router};
use jiff::Timestamp;
use remote_llm_protocol::Dollars;
use remote_llm_store::{Actor, Budget, Identity, Scope, TokenId, UserId};
use remote_llm_web::site::Visitor;
use remote_llm_web::tokens::{self, IssuedToken, NewToken, TokenInfo};
use remote_llm_web::usage::{self, Report};
use remote_llm_web::{Answer, ApiError, JsonBody, Paging, PathParameters};
use serde::Serialize;

use crate::App;

const PERIODS: usize = 6;

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Account {
    name: String,
    own: OwnBudget,
    shared: Vec<SharedBudget>,
    /// The present one first.
    periods: Vec<Report>,
    tokens: Vec<TokenInfo>,
    this_browser: TokenId,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct OwnBudget {
    tokens_used: u64,
    token_limit: Option<u64>,
    cost_used: Dollars,
    cost_limit: Option<Dollars>,
    reset_at: Timestamp,
}

/// What colleagues spend is the admin's to see, so this says only how full it is.
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct SharedBudget {
    /// `None` for that of the whole team.
    group: Option<String>,
    percent: u64,
    reset_at: Timestamp,
}

pub fn routes() -> Router<App> {
    Router::new()
        .route("/app/v1/account", get(show))
        .route("/app/v1/tokens", post(create_token))
        .route("/app/v1/tokens/{token}", delete(revoke_token))
        .route("/app/v1/sign-out", post(sign_out))
}

async fn show(State(app): State<App>, Extension(visitor): Extension<Visitor>) -> Answer<Account> {
    let (store, Identity { user, token }) = (&app.store, visitor.identity);
    let terms = store.terms(&user).await?.ok_or_else(UserId::unknown)?;
    let budgets = store.budgets(&terms, &*store.settings().await?).await?;
    let Budget { tokens, cost, period, .. } = budgets.own;
    let limited = budgets.shared.into_iter().filter(|budget| budget.fuller().limit.is_some());
    let shared = limited.map(|budget| SharedBudget {
        percent: budget.fuller().percent(),
        reset_at: budget.period.end,
        group: matches!(budget.scope, Scope::Group(_)).then_some(budget.name),
    });
    let latest = Paging { cursor: None, limit: Some(PERIODS) };
    Ok(Json(Account {
        name: terms.user.name.clone(),
        own: OwnBudget {
            tokens_used: tokens.used,
            token_limit: tokens.limit,
            cost_used: Dollars::from_nanos(cost.used),
            cost_limit: cost.limit.map(Dollars::from_nanos),
            reset_at: period.end,
        },
        shared: shared.collect(),
        periods: usage::history(store, &user, latest).await?.items,
        tokens: tokens::list(store, &user).await?,
        this_browser: token,
    }))
}

async fn create_token(
    State(app): State<App>,
    Extension(visitor): Extension<Visitor>,
    JsonBody(new): JsonBody<NewToken>,
) -> Answer<IssuedToken> {
    let Identity { user, token } = visitor.identity;
    let (who, request) = (Actor::User(user.clone()), new.request(Some(&token)));
    Ok(Json(tokens::issue(&app.store, who, &user, request).await?))
}

async fn revoke_token(
    State(app): State<App>,
    Extension(visitor): Extension<Visitor>,
    PathParameters(token): PathParameters<TokenId>,
) -> Result<StatusCode, ApiError> {
    let user = visitor.identity.user;
    tokens::revoke(&app.store, Actor::User(user.clone()), &user, &token).await?;
    Ok(StatusCode::NO_CONTENT)
}

async fn sign_out(
    State(app): State<App>,
    Extension(visitor): Extension<Visitor>,
) -> Result<impl IntoResponse, ApiError> {
    let Identity { user, token } = visitor.identity;
    tokens::revoke(&app.store, Actor::User(user.clone()), &user, &token).await?;
    Ok((StatusCode::NO_CONTENT, [(SET_COOKIE, app.site.cookie_for(None))]))
}
