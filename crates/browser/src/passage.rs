//! The gateway's routes that the page may use. The gateway checks the token again, and finds the
//! session on whichever gateway has it.

use axum::extract::{Request, State};
use axum::http::header::{self, AUTHORIZATION, HeaderName};
use axum::response::Response;
use axum::routing::{get, post};
use axum::{Extension, Router};
use hyper::upgrade::OnUpgrade;
use remote_llm_protocol::{Failure, SessionId};
use remote_llm_web::site::Visitor;
use remote_llm_web::{ApiError, PathParameters};
use tower::ServiceExt;

use crate::App;

const HEADERS: [HeaderName; 6] = [
    header::CONTENT_TYPE,
    header::CONNECTION,
    header::UPGRADE,
    header::SEC_WEBSOCKET_KEY,
    header::SEC_WEBSOCKET_VERSION,
    HeaderName::from_static("x-request-id"),
];

/// Sync, shells, ports and what an agent asks of the developer's machine are not among them.
pub fn routes() -> Router<App> {
    Router::new()
        .route("/app/ws/{id}", get(pass))
        .route("/app/v1/models", get(pass))
        .route("/app/v1/chats", get(pass))
        .route("/app/v1/sessions", get(pass))
        .route("/app/v1/sessions/{id}/details", get(pass))
        .route("/app/v1/sessions/{id}/chats/{chat}/turns/{turn}/diff", get(pass))
        .route("/app/v1/jobs", get(pass).post(pass))
        .route("/app/v1/jobs/{id}/cancel", post(pass))
        .route("/app/v1/jobs/{id}/resume", post(pass))
}

async fn pass(
    State(app): State<App>,
    Extension(visitor): Extension<Visitor>,
    // Each part of a path is an id. A `..` would lead to a route that is not listed.
    _: PathParameters<Vec<SessionId>>,
    request: Request,
) -> Result<Response, ApiError> {
    let (mut parts, body) = request.into_parts();
    let target = parts.uri.path_and_query().and_then(|it| it.as_str().strip_prefix("/app"));
    let mut inner = Request::builder()
        .method(parts.method)
        .uri(target.unwrap_or_default())
        .header(AUTHORIZATION, format!("Bearer {}", visitor.token.expose()))
        .body(body)
        .map_err(|error| Failure::because("cannot pass the request on", &error))?;
    for name in HEADERS {
        inner.headers_mut().extend(parts.headers.remove(&name).map(|value| (name, value)));
    }
    if let Some(upgrade) = parts.extensions.remove::<OnUpgrade>() {
        inner.extensions_mut().insert(upgrade);
    }
    let Ok(response) = app.gateway.oneshot(inner).await;
    Ok(response)
}
