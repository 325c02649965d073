//! MCP over Streamable HTTP. It has no local project, so its jobs start from synced sessions and
//! no argument can name a path on this host.

use std::sync::Arc;

use async_trait::async_trait;
use axum::Router;
use axum::body::Body;
use axum::extract::{Request, State};
use axum::http::header::{AUTHORIZATION, CONTENT_TYPE};
use axum::http::{HeaderValue, Method, StatusCode};
use axum::response::Response;
use axum::routing::post;
use remote_llm_delegation::{Delegator, GatewayRoutes, McpServer};
use remote_llm_protocol::http::Problem;
use remote_llm_protocol::{Failure, FailureKind, MAX_FRAME_BYTES, density};
use remote_llm_web::{ApiError, Authenticated};
use rmcp::transport::streamable_http_server::session::never::NeverSessionManager;
use rmcp::transport::{StreamableHttpServerConfig, StreamableHttpService};
use serde_json::Value;
use tower::ServiceExt;

use crate::Api;

const MAX_REQUEST_BYTES: usize = 1 << 20;

pub fn routes() -> Router<Api> {
    Router::new().route("/mcp", post(serve))
}

/// Each request stands alone with its own token, so there is no MCP session to lose in a restart
/// or to outlive a token.
async fn serve(
    State(api): State<Api>,
    _: Authenticated,
    request: Request,
) -> Result<Response, ApiError> {
    let (parts, body) = request.into_parts();
    let body = axum::body::to_bytes(body, MAX_REQUEST_BYTES).await.map_err(|_| {
        ApiError::new(StatusCode::PAYLOAD_TOO_LARGE, "the request is cut off, or longer than 1 MiB")
    })?;
    density::check(&body)?;
    let request = Request::from_parts(parts, Body::from(body));
    let token = request.headers()[AUTHORIZATION].clone();
    let delegator = Delegator::new(Arc::new(AsCaller { gateway: api.gateway, token }), None);
    let server = McpServer::new(delegator, Default::default());
    // No web page is a client of this route, so any `Origin` is refused. A list of hosts would add
    // nothing, and the server does not know its own names.
    let config = StreamableHttpServerConfig::default()
        .enforce_origin_validation()
        .disable_allowed_hosts()
        .with_legacy_session_mode(false)
        .with_json_response(true);
    let sessions = Arc::new(NeverSessionManager::default());
    let service = StreamableHttpService::new(move || Ok(server.clone()), sessions, config);
    Ok(service.handle(request).await.map(Body::new))
}

struct AsCaller {
    gateway: Router,
    token: HeaderValue,
}

#[async_trait]
impl GatewayRoutes for AsCaller {
    async fn send(
        &self,
        method: Method,
        path: &str,
        body: Option<Value>,
    ) -> Result<Value, Failure> {
        let request = Request::builder()
            .method(method)
            .uri(path)
            .header(AUTHORIZATION, &self.token)
            .header(CONTENT_TYPE, "application/json")
            .body(body.map_or_else(Body::empty, |body| body.to_string().into()))
            .map_err(|error| Failure::because("cannot ask the gateway", &error))?;
        let Ok(response) = self.gateway.clone().oneshot(request).await;
        let status = response.status();
        let body =
            axum::body::to_bytes(response.into_body(), MAX_FRAME_BYTES).await.map_err(|_| {
                Failure::new(FailureKind::Unavailable, "the gateway's answer broke off")
            })?;
        if status.is_success() {
            return Ok(serde_json::from_slice(&body).unwrap_or_default());
        }
        let problem = serde_json::from_slice::<Problem>(&body);
        Err(problem
            .map_or_else(|_| Failure::other(format!("the gateway answered {status}")), Into::into))
    }
}
