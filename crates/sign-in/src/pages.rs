//! What the sign-in's pages share. They have no script.

use askama::Template;
use axum::extract::{Request, State};
use axum::http::header::{
    CACHE_CONTROL, CONTENT_SECURITY_POLICY, CONTENT_TYPE, ORIGIN, REFERRER_POLICY,
    X_CONTENT_TYPE_OPTIONS,
};
use axum::http::{HeaderValue, Method, StatusCode};
use axum::middleware::Next;
use axum::response::{Html, IntoResponse, Response};
use remote_llm_protocol::http::Problem;
use remote_llm_protocol::{Failure, VERSION, VERSION_HEADER};
use remote_llm_web::{ApiError, sentence};

use crate::SignIn;

const POLICY: &str =
    "default-src 'none'; style-src 'self'; base-uri 'none'; frame-ancestors 'none'";
const MAX_LABEL_LENGTH: usize = 60;

#[derive(Template)]
#[template(path = "message.html")]
struct MessagePage {
    heading: String,
    sentences: Vec<String>,
}

pub fn render(page: &impl Template) -> Result<Response, ApiError> {
    let html = page.render().map_err(|error| Failure::because("cannot render the page", &error))?;
    Ok(Html(html).into_response())
}

pub fn signed_in(name: &str) -> Result<Response, ApiError> {
    let sentences =
        vec!["You can close this tab, and go back to your terminal or editor.".to_owned()];
    render(&MessagePage { heading: format!("You are signed in as {name}"), sentences })
}

pub async fn style() -> impl IntoResponse {
    ([(CONTENT_TYPE, "text/css; charset=utf-8")], include_str!("../templates/style.css"))
}

/// Refuses a form that another site has sent, and shows each problem as a page.
pub async fn guard(State(sign_in): State<SignIn>, request: Request, next: Next) -> Response {
    let ours = url::Url::parse(&sign_in.public_url).map(|url| url.origin().ascii_serialization());
    let is_foreign = |origin: &HeaderValue| !ours.as_ref().is_ok_and(|ours| origin == ours);
    let mut response = match request.headers().get(ORIGIN) {
        Some(origin) if request.method() == Method::POST && is_foreign(origin) => {
            let message = format!("this form came from another site than {}", sign_in.public_url);
            ApiError::new(StatusCode::FORBIDDEN, message).into_response()
        }
        _ => next.run(request).await,
    };
    let Some(problem) = response.extensions_mut().remove::<Problem>() else { return response };
    let sentences =
        [problem.detail].iter().chain(&problem.hint).map(|text| sentence(text)).collect();
    let page = MessagePage { heading: "You are not signed in".to_owned(), sentences };
    (response.status(), render(&page)).into_response()
}

pub async fn with_headers(mut response: Response) -> Response {
    for (name, value) in [
        (CONTENT_SECURITY_POLICY, POLICY),
        (X_CONTENT_TYPE_OPTIONS, "nosniff"),
        (REFERRER_POLICY, "same-origin"),
        (CACHE_CONTROL, "no-store"),
    ] {
        response.headers_mut().insert(name, HeaderValue::from_static(value));
    }
    response.headers_mut().insert(VERSION_HEADER, VERSION.into());
    response
}

/// What a stranger calls their machine or program, made fit to be a token's name.
pub fn label(given: &str, otherwise: &str) -> String {
    let is_plain = |character: &char| character.is_alphanumeric() || " .()_-".contains(*character);
    let plain = String::from_iter(given.chars().filter(is_plain).take(MAX_LABEL_LENGTH));
    Some(plain.trim()).filter(|plain| !plain.is_empty()).unwrap_or(otherwise).to_owned()
}
