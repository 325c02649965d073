//! How people get a token without an admin handing them one.
//!
//! Towards the company's identity provider this is an OpenID Connect client. Towards our own
//! clients and MCP hosts it is an OAuth server. The provider's tokens never leave the server.

mod attempt;
mod browsers;
mod checks;
mod claims;
mod devices;
mod hosts;
mod pages;
mod provider;
mod tokens;

use std::sync::Arc;

use axum::Router;
use axum::extract::{DefaultBodyLimit, FromRef, State};
use axum::http::HeaderMap;
use axum::middleware;
use axum::response::Response;
use axum::routing::{get, post};
use remote_llm_broker::OutboundClient;
use remote_llm_protocol::sign_in::{BROWSER_LINK_ROUTE, DEVICE_ROUTE, TOKEN_ROUTE};
use remote_llm_protocol::{Failure, FailureKind};
use remote_llm_store::Store;
use remote_llm_web::{ApiError, QueryParameters, Throttle};

pub use attempt::{Arrival, Purpose, Return};
pub use claims::Admission;
pub use provider::OidcSettings;

const CALLBACK: &str = "/v1/sign-in/callback";
const MAX_BODY_BYTES: usize = 16 << 10;
/// From one address in a minute. A whole office may share one.
const MOST_STARTS: u32 = 240;
const MOST_WRONG_CODES: u32 = 10;

#[derive(Clone)]
pub struct SignIn {
    store: Store,
    provider: Option<Arc<provider::Provider>>,
    /// The gateway's address as users reach it.
    public_url: Arc<str>,
    starts: Arc<Throttle>,
    wrong_codes: Arc<Throttle>,
}

impl SignIn {
    /// Without `settings`, only invitations work.
    pub fn new(
        store: Store,
        settings: Option<OidcSettings>,
        outbound: OutboundClient,
        public_url: &str,
    ) -> Self {
        Self {
            store,
            provider: settings.map(|settings| Arc::new(provider::Provider { settings, outbound })),
            public_url: public_url.into(),
            starts: Arc::new(Throttle::new(MOST_STARTS)),
            wrong_codes: Arc::new(Throttle::new(MOST_WRONG_CODES)),
        }
    }

    pub fn issuer(&self) -> Option<&str> {
        self.provider.as_ref().map(|provider| provider.settings.issuer.as_str())
    }

    /// Reads the provider's description and keys, and gives the address to register with it.
    pub async fn check_provider(&self) -> Result<String, Failure> {
        self.provider()?.discover().await.map(|_| self.address(CALLBACK))
    }

    /// For the gateway's listener. They go by the `ConnectInfo<SocketAddr>` of each request.
    pub fn routes(&self) -> Router {
        let pages = Router::new()
            .route(devices::PAGE, get(devices::show).post(devices::confirm))
            .route(hosts::AUTHORIZE, get(hosts::show).post(hosts::confirm))
            .route("/app/sign-in/company", get(browsers::begin))
            .route(CALLBACK, get(callback))
            .route("/v1/sign-in/style.css", get(pages::style))
            .route_layer(middleware::from_fn_with_state(self.clone(), pages::guard));
        Router::new()
            .route("/.well-known/oauth-authorization-server", get(hosts::describe))
            .route(hosts::REGISTER, post(hosts::register))
            .route(DEVICE_ROUTE, post(devices::start))
            .route(TOKEN_ROUTE, post(tokens::issue))
            .route(BROWSER_LINK_ROUTE, post(browsers::make_link))
            .route("/app/sign-in", get(browsers::ways))
            .route("/app/sign-in/link", post(browsers::follow_link))
            .merge(pages)
            .route_layer(middleware::map_response(pages::with_headers))
            .route_layer(DefaultBodyLimit::max(MAX_BODY_BYTES))
            .with_state(self.clone())
    }

    fn provider(&self) -> Result<&provider::Provider, Failure> {
        self.provider.as_deref().ok_or_else(|| {
            Failure::new(FailureKind::NotFound, "this server has no identity provider")
                .hint("ask your admin for an invitation or a token")
        })
    }

    fn address(&self, path: &str) -> String {
        format!("{}{path}", self.public_url)
    }
}

impl FromRef<SignIn> for Store {
    fn from_ref(sign_in: &SignIn) -> Self {
        sign_in.store.clone()
    }
}

async fn callback(
    State(sign_in): State<SignIn>,
    headers: HeaderMap,
    QueryParameters(answer): QueryParameters<Return>,
) -> Result<Response, ApiError> {
    match sign_in.finish(&headers, answer).await? {
        Arrival::Again(response) => Ok(response),
        Arrival::Done(Purpose::Device(code), user) => {
            devices::settle(&sign_in, &code, user.map(|user| *user)).await
        }
        Arrival::Done(Purpose::Host(request), user) => {
            hosts::settle(&sign_in, *request, *user?).await
        }
        Arrival::Done(Purpose::Browser { place }, user) => {
            browsers::settle(&sign_in, &headers, &place, *user?).await
        }
        Arrival::Done(Purpose::Admin { .. }, _) => Err(attempt::unknown().into()),
    }
}
