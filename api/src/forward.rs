//! Passing a request on to the gateway. It authenticates the caller again, so the api has no power
//! of its own.

use axum::Router;
use axum::extract::{Request, State};
use axum::http::header::{AUTHORIZATION, CONTENT_TYPE};
use axum::response::Response;
use axum::routing::{MethodFilter, on};
use remote_llm_protocol::SessionId;
use remote_llm_web::{Authenticated, PathParameters};
use tower::ServiceExt;
use utoipa::openapi::OpenApi;
use utoipa_axum::router::OpenApiRouter;

use crate::Api;

/// Offers the routes in `document`, and no other route of the gateway's.
pub fn routes(document: OpenApi) -> OpenApiRouter<Api> {
    let mut router = Router::new();
    for (path, item) in &document.paths.paths {
        let operations = [
            (MethodFilter::GET, &item.get),
            (MethodFilter::POST, &item.post),
            (MethodFilter::PUT, &item.put),
            (MethodFilter::PATCH, &item.patch),
            (MethodFilter::DELETE, &item.delete),
        ];
        for (method, _) in operations.into_iter().filter(|(_, operation)| operation.is_some()) {
            router = router.route(path, on(method, forward));
        }
    }
    OpenApiRouter::with_openapi(document).merge(router.into())
}

/// Passes on only the method, the target, the token and the body.
async fn forward(
    State(api): State<Api>,
    _: Authenticated,
    // Each part of a path is an id. A `..` would lead to a route that the api does not offer.
    _: PathParameters<Vec<SessionId>>,
    request: Request,
) -> Response {
    let (mut parts, body) = request.into_parts();
    let mut request = Request::new(body);
    (*request.method_mut(), *request.uri_mut()) = (parts.method, parts.uri);
    for name in [AUTHORIZATION, CONTENT_TYPE] {
        request.headers_mut().extend(parts.headers.remove(&name).map(|value| (name, value)));
    }
    let Ok(response) = api.gateway.oneshot(request).await;
    response
}
