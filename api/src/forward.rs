//! Passing a request on to the gateway. It authenticates the caller again, so the api has no power
//! of its own.

use axum::Router;
use axum::extract::{FromRequest, FromRequestParts, Request};
use axum::http::header::{AUTHORIZATION, CONTENT_TYPE};
use axum::response::Response;
use remote_llm_protocol::SessionId;
use remote_llm_web::{ApiError, Authenticated, PathParameters};
use tower::ServiceExt;

use crate::Api;

/// The caller's request with only its method, target, token and body.
pub struct Forward {
    gateway: Router,
    request: Request,
}

impl FromRequest<Api> for Forward {
    type Rejection = ApiError;

    async fn from_request(request: Request, api: &Api) -> Result<Self, ApiError> {
        let (mut parts, body) = request.into_parts();
        Authenticated::from_request_parts(&mut parts, api).await?;
        // Each part of a path is an id. A `..` would lead to a route that the api does not offer.
        PathParameters::<Vec<SessionId>>::from_request_parts(&mut parts, api).await?;
        let mut request = Request::new(body);
        (*request.method_mut(), *request.uri_mut()) = (parts.method, parts.uri);
        for name in [AUTHORIZATION, CONTENT_TYPE] {
            request.headers_mut().extend(parts.headers.remove(&name).map(|value| (name, value)));
        }
        Ok(Self { gateway: api.gateway.clone(), request })
    }
}

impl Forward {
    pub async fn send(self) -> Response {
        let Ok(response) = self.gateway.oneshot(self.request).await;
        response
    }
}
