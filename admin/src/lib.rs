//! The admin pages and the admin JSON API. Both only parse and present: what they do is in
//! `operations`, which writes the audit log. Nothing here can reach a prompt or a project's files.

mod export;
mod json;
mod operations;
mod pages;
mod roles;

use std::sync::Arc;

use axum::Router;
use axum::extract::DefaultBodyLimit;
use axum::middleware;
use remote_llm_sign_in::SignIn;
use remote_llm_store::{Actor, Store};
use remote_llm_web::Throttle;

const MAX_BODY_BYTES: usize = 512 << 10;
/// From one address in a minute.
const MOST_WRONG_TOKENS: u32 = 10;

pub struct AdminSettings {
    /// The gateway's address as users reach it, for login lines.
    pub public_url: String,
    /// What the test of a proxy asks for: a provider's base URL.
    pub probe_url: url::Url,
    /// With which browsers reach these pages.
    pub scheme: &'static str,
}

/// Wrong tokens are throttled by the `ConnectInfo<SocketAddr>` of each request.
pub fn router(store: Store, sign_in: SignIn, settings: AdminSettings) -> Router {
    let (throttle, actor) =
        (Arc::new(Throttle::new(MOST_WRONG_TOKENS)), Actor::Visitor(String::new()));
    let admin = Admin { store, sign_in, settings: Arc::new(settings), throttle, actor };
    remote_llm_web::with_problem_fallbacks(json::routes(&admin).merge(pages::routes(&admin)))
        .layer(DefaultBodyLimit::max(MAX_BODY_BYTES))
        .layer(middleware::from_fn(pages::finish))
        .with_state(admin)
}

#[derive(Clone)]
struct Admin {
    store: Store,
    settings: Arc<AdminSettings>,
    sign_in: SignIn,
    throttle: Arc<Throttle>,
    /// Whom the audit log names.
    actor: Actor,
}
