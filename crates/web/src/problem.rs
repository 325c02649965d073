//! Failures as RFC 9457 problems.

use axum::http::header::{CONTENT_TYPE, WWW_AUTHENTICATE};
use axum::http::{HeaderValue, StatusCode};
use axum::response::{IntoResponse, Response};
use axum::{Json, Router};
use remote_llm_protocol::http::Problem;
use remote_llm_protocol::{Failure, FailureKind};

pub type Answer<T> = Result<Json<T>, ApiError>;

/// Renders as a problem, which is also left in the response's extensions.
#[derive(Debug)]
pub struct ApiError(pub Problem);

/// Answers unknown routes and methods with problems too.
pub fn with_problem_fallbacks<S: Clone + Send + Sync + 'static>(router: Router<S>) -> Router<S> {
    router
        .fallback(async || ApiError::new(StatusCode::NOT_FOUND, "there is nothing at this address"))
        .method_not_allowed_fallback(async || {
            ApiError::new(StatusCode::METHOD_NOT_ALLOWED, "this route does not take that method")
        })
}

/// A failure's message or hint, as a page shows it.
pub fn sentence(text: &str) -> String {
    let mut characters = text.trim_end_matches('.').chars();
    let first = characters.next().into_iter().flat_map(char::to_uppercase);
    first.chain(characters).chain((!text.ends_with('?')).then_some('.')).collect()
}

impl ApiError {
    /// For a fault of the request that has a status of its own.
    pub fn new(status: StatusCode, message: impl Into<String>) -> Self {
        let kind = match status {
            StatusCode::NOT_FOUND => FailureKind::NotFound,
            StatusCode::TOO_MANY_REQUESTS => FailureKind::Unavailable,
            _ => FailureKind::Invalid,
        };
        let title = status.canonical_reason().unwrap_or_default().to_owned();
        Self(Problem { title, status: status.as_u16(), detail: message.into(), kind, hint: None })
    }

    pub fn status(&self) -> StatusCode {
        StatusCode::from_u16(self.0.status).unwrap_or(StatusCode::INTERNAL_SERVER_ERROR)
    }
}

impl From<Failure> for ApiError {
    fn from(failure: Failure) -> Self {
        Self(failure.into())
    }
}

impl IntoResponse for ApiError {
    fn into_response(self) -> Response {
        let status = self.status();
        if status.is_server_error() {
            tracing::warn!(detail = self.0.detail, "a request failed");
        }
        let mut response =
            (status, [(CONTENT_TYPE, Problem::CONTENT_TYPE)], Json(&self.0)).into_response();
        response.extensions_mut().insert(self.0);
        if status == StatusCode::UNAUTHORIZED {
            response.headers_mut().insert(WWW_AUTHENTICATE, HeaderValue::from_static("Bearer"));
        }
        response
    }
}
