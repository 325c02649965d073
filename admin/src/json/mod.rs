//! The JSON API under `/admin/v1`, for `Authorization: Bearer ADMIN_TOKEN`. Cookies count for
//! nothing here, so no other site can make a browser call it.

mod live_checks;
mod reports;
mod sessions;
mod settings;
mod tokens;
mod users;

use axum::Router;
use axum::extract::{Request, State};
use axum::middleware::{self, Next};
use axum::response::Response;
use remote_llm_protocol::{Failure, FailureKind};
use remote_llm_web::{ApiError, bearer_token};

use crate::Admin;
use crate::operations::access::PeerAddress;

pub fn routes(admin: &Admin) -> Router<Admin> {
    let routes = users::routes()
        .merge(tokens::routes())
        .merge(settings::routes())
        .merge(sessions::routes())
        .merge(live_checks::routes())
        .merge(reports::routes())
        .route_layer(middleware::from_fn_with_state(admin.clone(), require_token));
    remote_llm_web::openapi::publish(routes, "remote-llm admin API", "The admin token")
}

async fn require_token(
    State(admin): State<Admin>,
    peer: PeerAddress,
    request: Request,
    next: Next,
) -> Result<Response, ApiError> {
    let token = bearer_token(request.headers()).ok_or_else(|| {
        Failure::new(FailureKind::Unauthorized, "the request has no token")
            .hint("send the header `Authorization: Bearer ADMIN_TOKEN`")
    })?;
    admin.check_token(peer, token, "JSON API").await?;
    Ok(next.run(request).await)
}
