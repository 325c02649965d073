//! The HTTP API for user tokens. What is in the store it answers itself; chats and models it asks
//! of the gateway, with the caller's own token.

mod account;
mod forward;
mod mcp;
mod oauth;
mod remote;

use axum::Router;
use axum::extract::FromRef;
use remote_llm_store::Store;
use remote_llm_web::{openapi, with_problem_fallbacks};
use utoipa::openapi::OpenApi;

pub use oauth::Authority;
pub use remote::remote_gateway;

/// `gateway` is the gateway's own router, or a [`remote_gateway`]. `forwarded` describes those of
/// its routes that the api offers. With an `authority`, MCP hosts can sign in by OAuth.
pub fn router(
    store: Store,
    gateway: Router,
    forwarded: OpenApi,
    authority: Option<Authority>,
) -> Router {
    let routes = account::routes().merge(forward::routes(forwarded));
    let routes = openapi::publish(routes, "remote-llm API", "A user's token")
        .merge(oauth::protect(mcp::routes(), authority));
    with_problem_fallbacks(routes).with_state(Api { store, gateway })
}

#[derive(Clone)]
struct Api {
    store: Store,
    gateway: Router,
}

impl FromRef<Api> for Store {
    fn from_ref(api: &Api) -> Self {
        api.store.clone()
    }
}
