//! The visitor's choice of where to be notified.

use axum::extract::State;
use axum::http::header::ORIGIN;
use axum::http::{HeaderMap, StatusCode};
use axum::routing::{get, post, put};
use axum::{Extension, Json, Router};
use remote_llm_protocol::Failure;
use remote_llm_store::{Channels, Identity, PushSubscription, WebhookUrl};
use remote_llm_web::site::Visitor;
use remote_llm_web::{Answer, ApiError, JsonBody};
use serde::{Deserialize, Serialize};
use url::Url;

use crate::App;

const MAX_ENDPOINT_BYTES: usize = 2048;

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Choices {
    /// Without its path.
    webhook: Option<String>,
    pushes_here: bool,
    push_key: String,
}

/// A browser's `PushSubscription`, as it writes that itself.
#[derive(Deserialize)]
struct Subscription {
    endpoint: Url,
    keys: Keys,
}

#[derive(Deserialize)]
struct Keys {
    p256dh: String,
    auth: String,
}

pub fn routes() -> Router<App> {
    Router::new()
        .route("/app/v1/notifications", get(show))
        .route("/app/v1/notifications/webhook", put(set_webhook))
        .route("/app/v1/notifications/push", put(set_push))
        .route("/app/v1/notifications/test", post(test))
}

async fn show(State(app): State<App>, Extension(visitor): Extension<Visitor>) -> Answer<Choices> {
    let Identity { user, token } = visitor.identity;
    let Channels { webhook, browsers, .. } = app.store.channels(&user).await?;
    Ok(Json(Choices {
        webhook: webhook.map(|webhook| webhook.to_string()),
        pushes_here: browsers.iter().any(|browser| browser.token == token),
        push_key: app.notifier.public_key().await?,
    }))
}

/// `null` removes it.
async fn set_webhook(
    State(app): State<App>,
    Extension(visitor): Extension<Visitor>,
    headers: HeaderMap,
    JsonBody(typed): JsonBody<Option<String>>,
) -> Result<StatusCode, ApiError> {
    let webhook: Option<WebhookUrl> = typed.map(|text| text.parse()).transpose()?;
    if let Some(webhook) = &webhook {
        app.notifier.check_webhook(webhook).await?;
    }
    change(&app, &visitor, &headers, |channels| channels.webhook = webhook.clone()).await
}

/// `null` ends the pushes to this browser.
async fn set_push(
    State(app): State<App>,
    Extension(visitor): Extension<Visitor>,
    headers: HeaderMap,
    JsonBody(given): JsonBody<Option<Subscription>>,
) -> Result<StatusCode, ApiError> {
    let token = &visitor.identity.token;
    let new = given.map(|Subscription { endpoint, keys }| PushSubscription {
        token: token.clone(),
        endpoint,
        public_key: keys.p256dh,
        auth_secret: keys.auth,
    });
    if let Some(new) = &new {
        if new.endpoint.as_str().len() > MAX_ENDPOINT_BYTES {
            return Err(Failure::invalid("the address of the push service is too long").into());
        }
        app.notifier.check_subscription(new).await?;
    }
    // A browser that has signed in again has another token and the same endpoint.
    let is_replaced = |old: &PushSubscription| {
        old.token == *token || new.as_ref().is_some_and(|new| new.endpoint == old.endpoint)
    };
    let replace = |channels: &mut Channels| {
        channels.browsers.retain(|old| !is_replaced(old));
        channels.browsers.extend(new.clone());
    };
    change(&app, &visitor, &headers, replace).await
}

async fn test(
    State(app): State<App>,
    Extension(visitor): Extension<Visitor>,
) -> Result<StatusCode, ApiError> {
    // The fault is that of the user's address, and not the server's.
    let refused =
        |failure: Failure| Failure { hint: failure.hint, ..Failure::invalid(failure.message) };
    app.notifier.test(&visitor.identity.user).await.map_err(refused)?;
    Ok(StatusCode::NO_CONTENT)
}

async fn change(
    app: &App,
    visitor: &Visitor,
    headers: &HeaderMap,
    change: impl Fn(&mut Channels),
) -> Result<StatusCode, ApiError> {
    let origin = headers.get(ORIGIN).and_then(|origin| origin.to_str().ok()).unwrap_or_default();
    let with_origin = |channels: &mut Channels| {
        channels.origin = origin.to_owned();
        change(channels);
    };
    app.store.change_channels(&visitor.identity.user, with_origin).await?;
    Ok(StatusCode::NO_CONTENT)
}
