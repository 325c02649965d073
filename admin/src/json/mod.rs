//! The JSON API under `/admin/v1`, for the admin token or that of a user with a role. Cookies
//! count for nothing here, so no other site can make a browser call it.

mod groups;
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
use remote_llm_web::{ApiError, PeerAddress, bearer_token};

use crate::{Admin, roles};

pub fn routes(admin: &Admin) -> Router<Admin> {
    let routes = users::routes()
        .merge(groups::routes())
        .merge(tokens::routes())
        .merge(settings::routes())
        .merge(sessions::routes())
        .merge(live_checks::routes())
        .merge(reports::routes())
        .route_layer(middleware::from_fn_with_state(admin.clone(), require_token));
    remote_llm_web::openapi::publish(
        routes,
        "remote-llm admin API",
        "The admin token, or that of a user with a role",
    )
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
    let (authority, _) = admin.check_token(peer, token, "JSON API").await?;
    let (mut parts, body) = request.into_parts();
    roles::check(authority.role, &parts)?;
    parts.extensions.insert(admin.acting_as(&authority));
    Ok(next.run(Request::from_parts(parts, body)).await)
}
