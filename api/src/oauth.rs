//! Tells an MCP host that has no token where to sign in (RFC 9728).

use axum::extract::{Request, State};
use axum::http::header::{HOST, WWW_AUTHENTICATE};
use axum::http::{HeaderMap, StatusCode};
use axum::middleware::{self, Next};
use axum::response::Response;
use axum::routing::get;
use axum::{Json, Router};
use serde_json::{Value, json};

use crate::Api;

const METADATA: &str = "/.well-known/oauth-protected-resource/mcp";

#[derive(Clone)]
pub struct Authority {
    /// The gateway's public address, where users sign in.
    pub issuer: String,
    /// With which the api is reached.
    pub scheme: &'static str,
}

pub fn protect(mcp: Router<Api>, authority: Option<Authority>) -> Router<Api> {
    let Some(authority) = authority else { return mcp };
    mcp.route_layer(middleware::from_fn_with_state(authority.clone(), challenge))
        .route(METADATA, get(describe).with_state(authority))
}

async fn challenge(State(authority): State<Authority>, request: Request, next: Next) -> Response {
    let header =
        format!("Bearer resource_metadata=\"{}{METADATA}\"", authority.base(request.headers()));
    let mut response = next.run(request).await;
    if let (StatusCode::UNAUTHORIZED, Ok(header)) = (response.status(), header.parse()) {
        response.headers_mut().insert(WWW_AUTHENTICATE, header);
    }
    response
}

async fn describe(State(authority): State<Authority>, headers: HeaderMap) -> Json<Value> {
    Json(json!({
        "resource": format!("{}/mcp", authority.base(&headers)),
        "resource_name": "remote-llm",
        "authorization_servers": [authority.issuer],
        "bearer_methods_supported": ["header"],
    }))
}

impl Authority {
    /// The api's address as this caller has named it. It goes back only to that caller.
    fn base(&self, headers: &HeaderMap) -> String {
        let text =
            |name: &str| headers.get(name).and_then(|it| it.to_str().ok()).unwrap_or_default();
        format!("{}://{}{}", self.scheme, text(HOST.as_str()), text("x-forwarded-prefix"))
    }
}
