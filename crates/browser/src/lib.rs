//! The user's own page, at `/app/`.
//!
//! It has no power of its own: it turns a browser's cookie into that browser's token, and passes a
//! fixed list of routes on to the gateway. The page's source is `editor-plugin/src/browser`.

mod account;
mod assets;
mod notifications;
mod passage;

use axum::Router;
use axum::extract::{Request, State};
use axum::http::HeaderValue;
use axum::middleware::{self, Next};
use axum::response::Response;
use remote_llm_notify::Notifier;
use remote_llm_store::Store;
use remote_llm_web::ApiError;
use remote_llm_web::site::Site;

/// The page can run its own script and reach its own origin, and nothing else.
const POLICY: &str = "default-src 'none'; script-src 'self'; style-src 'self'; font-src 'self'; \
    img-src 'self' data:; connect-src 'self'; manifest-src 'self'; base-uri 'none'; \
    form-action 'none'; frame-ancestors 'none'";

#[derive(Clone)]
struct App {
    gateway: Router,
    store: Store,
    notifier: Notifier,
    site: Site,
}

/// The gateway's routes, and the page's.
pub fn beside(gateway: Router, store: Store, notifier: Notifier, site: Site) -> Router {
    let app = App { gateway: gateway.clone(), store, notifier, site };
    let routes = passage::routes()
        .merge(account::routes())
        .merge(notifications::routes())
        .route_layer(middleware::from_fn_with_state(app.clone(), admit))
        .merge(assets::routes())
        .route_layer(middleware::map_response(with_headers));
    gateway.merge(routes.with_state(app))
}

/// Leaves the `Visitor` in the request's extensions.
async fn admit(State(app): State<App>, request: Request, next: Next) -> Result<Response, ApiError> {
    let (mut parts, body) = request.into_parts();
    let visitor = app.site.visitor(&app.store, &parts).await?;
    parts.extensions.insert(visitor);
    Ok(next.run(Request::from_parts(parts, body)).await)
}

async fn with_headers(mut response: Response) -> Response {
    for (name, value) in [
        ("content-security-policy", POLICY),
        ("cross-origin-opener-policy", "same-origin"),
        ("cross-origin-resource-policy", "same-origin"),
        ("x-content-type-options", "nosniff"),
        ("referrer-policy", "same-origin"),
        ("cache-control", "no-store"),
    ] {
        response.headers_mut().entry(name).or_insert(HeaderValue::from_static(value));
    }
    response
}
