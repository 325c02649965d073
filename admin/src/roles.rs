//! What each role may ask for. A route that is not listed here is for admins alone.

use axum::extract::MatchedPath;
use axum::http::request::Parts;
use axum::http::{Method, StatusCode};
use remote_llm_store::Role;
use remote_llm_web::ApiError;

const USAGE: [&str; 11] = [
    "/usage",
    "/usage.csv",
    "/users/{id}/usage.csv",
    "/admin/v1/ledger",
    "/admin/v1/usage",
    "/admin/v1/usage.csv",
    "/admin/v1/usage/groups",
    "/admin/v1/usage/projects",
    "/admin/v1/usage/users",
    "/admin/v1/users/{id}/usage",
    "/admin/v1/users/{id}/usage.csv",
];

pub fn check(role: Role, request: &Parts) -> Result<(), ApiError> {
    let route = request.extensions.get().map_or("", MatchedPath::as_str);
    let reads_usage = request.method == Method::GET && USAGE.contains(&route);
    if role == Role::Admin || role == Role::Viewer && (reads_usage || route == "/sign-out") {
        return Ok(());
    }
    Err(ApiError::new(StatusCode::FORBIDDEN, "a viewer sees only usage"))
}
