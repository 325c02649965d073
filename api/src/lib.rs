//! The HTTP API for user tokens. What is in the store it answers itself; chats and models it asks
//! of the gateway, with the caller's own token. The admin shares its public modules.

pub mod openapi;
pub mod tokens;
pub mod usage;
pub mod visit;
pub mod web;

mod account;
mod chats;
mod forward;
mod instructions;
mod jobs;
mod mcp;
mod remote;

use axum::Router;
use axum::extract::FromRef;
use remote_llm_store::Store;
use utoipa_axum::router::OpenApiRouter;

pub use account::list_permissions;
pub use remote::remote_gateway;

pub struct ApiSettings {
    /// The gateway's own router, or a [`remote_gateway`].
    pub gateway: Router,
}

pub fn router(store: Store, settings: ApiSettings) -> Router {
    let routes = OpenApiRouter::new()
        .merge(account::routes())
        .merge(chats::routes())
        .merge(jobs::routes())
        .merge(instructions::routes());
    let routes = openapi::publish(routes, "remote-llm API", "A user's token").merge(mcp::routes());
    web::with_problem_fallbacks(routes).with_state(Api { store, gateway: settings.gateway })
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
