//! The pages. They are rendered here and work without scripts; each change is a form's POST.

mod allowance;
mod assets;
mod audit;
mod chart;
mod form;
mod groups;
mod network;
mod overview;
mod password;
mod prices;
mod sessions;
mod settings;
mod show;
mod sign_in;
mod submission;
mod typed;
mod usage;
mod user;
mod users;
mod visit;

use askama::Template;
use axum::Router;
use axum::extract::{DefaultBodyLimit, Request};
use axum::http::header::{
    CACHE_CONTROL, CONTENT_SECURITY_POLICY, REFERRER_POLICY, X_CONTENT_TYPE_OPTIONS,
};
use axum::http::{HeaderValue, StatusCode};
use axum::middleware::{self, Next};
use axum::response::{Html, IntoResponse, Response};
use axum::routing::{get, post};
use remote_llm_protocol::Failure;
use remote_llm_protocol::http::Problem;
use remote_llm_web::{ApiError, Paging};

use crate::Admin;

const ROWS_PER_PAGE: usize = 50;
/// Room for the most prices, each with the value that its page started from.
const MAX_FORM_BYTES: usize = 2 << 20;

const POLICY: &str = "default-src 'none'; style-src 'self'; script-src 'self'; img-src 'self'; \
                      connect-src 'self'; form-action 'self'; base-uri 'none'; frame-ancestors 'none'";

type Rendered = Result<Response, ApiError>;

pub fn routes(admin: &Admin) -> Router<Admin> {
    Router::new()
        .route("/", get(overview::show).post(overview::start_live_check))
        .route("/sign-out", post(sign_in::sign_out))
        .route("/users", get(users::list))
        .route("/users/new", get(users::show_new).post(users::create))
        .route("/users/{id}", get(user::show).post(user::act))
        .route("/users/{id}/usage.csv", get(usage::export_periods))
        .route("/groups", get(groups::list))
        .route("/groups/new", get(groups::show_new).post(groups::create))
        .route("/groups/{group}", get(groups::show).post(groups::act))
        .route("/usage", get(usage::show))
        .route("/usage.csv", get(usage::export))
        .route("/sessions", get(sessions::list))
        .route("/users/{id}/sessions/{session}", post(sessions::act))
        .route("/network", get(network::show).post(network::act))
        .route("/settings", get(settings::show).post(settings::act))
        .route("/audit", get(audit::list))
        .route("/audit.csv", get(audit::export))
        .route_layer(middleware::from_fn_with_state(admin.clone(), submission::guard))
        .route("/assets/{name}", get(assets::serve))
        .route("/sign-in", get(sign_in::show).post(sign_in::sign_in))
        .route("/sign-in/provider", get(sign_in::go_to_provider))
        .route(sign_in::CALLBACK, get(sign_in::come_back))
        .layer(DefaultBodyLimit::max(MAX_FORM_BYTES))
}

/// Sets the headers that every response has, and outside the JSON API shows a problem as a page.
pub async fn finish(request: Request, next: Next) -> Response {
    let is_json =
        ["/admin/", "/openapi.json"].iter().any(|start| request.uri().path().starts_with(start));
    let mut response = next.run(request).await;
    if let Some(problem) = response.extensions_mut().remove::<Problem>().filter(|_| !is_json) {
        response = render(response.status(), &ProblemPage { problem, back: None }).into_response();
    }
    for (name, value) in [
        (CONTENT_SECURITY_POLICY, POLICY),
        (X_CONTENT_TYPE_OPTIONS, "nosniff"),
        (REFERRER_POLICY, "same-origin"),
        (CACHE_CONTROL, "no-store"),
    ] {
        response.headers_mut().entry(name).or_insert(HeaderValue::from_static(value));
    }
    response
}

#[derive(Template)]
#[template(path = "problem.html")]
struct ProblemPage {
    problem: Problem,
    /// The page whose form was refused.
    back: Option<String>,
}

fn render(status: StatusCode, page: &impl Template) -> Rendered {
    let html = page.render().map_err(|error| Failure::because("cannot render the page", &error))?;
    Ok((status, Html(html)).into_response())
}

fn rows(paging: Paging) -> Paging {
    Paging { limit: Some(ROWS_PER_PAGE), ..paging }
}

fn unknown_action() -> Rendered {
    Err(Failure::invalid("the form names no action that this page has").into())
}
