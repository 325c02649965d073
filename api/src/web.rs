//! What the gateway, the api and the admin share: authentication, paging, and extractors whose
//! every refusal is an RFC 9457 problem.

use axum::extract::{FromRef, FromRequest, FromRequestParts, Path, Query, Request};
use axum::http::header::{AUTHORIZATION, CONTENT_TYPE, WWW_AUTHENTICATE};
use axum::http::request::Parts;
use axum::http::{HeaderMap, HeaderValue, StatusCode};
use axum::response::{IntoResponse, Response};
use axum::{Json, Router};
use remote_llm_protocol::http::{Page, Problem};
use remote_llm_protocol::{Failure, FailureKind};
use remote_llm_store::{Identity, Store};
use serde::Deserialize;
use serde::de::DeserializeOwned;

use crate::visit::Visit;

const DEFAULT_PAGE_LENGTH: usize = 100;
const MAX_PAGE_LENGTH: usize = 1000;

pub type Answer<T> = Result<Json<T>, ApiError>;

/// Renders as a problem, which is also left in the response's extensions.
#[derive(Debug)]
pub struct ApiError(pub Problem);

/// The user whose token is in the `Authorization` header.
pub struct Authenticated(pub Identity);

pub struct JsonBody<T>(pub T);

/// A path that does not parse names nothing, so it is refused as not found.
pub struct PathParameters<T>(pub T);

pub struct QueryParameters<T>(pub T);

/// The `cursor` and `limit` parameters of a list.
#[derive(Clone, Copy, Debug, Default, Deserialize, utoipa::IntoParams)]
#[into_params(parameter_in = Query)]
pub struct Paging {
    /// The `next` of the page before.
    #[param(value_type = Option<String>, pattern = "^[0-9]{1,18}$", nullable = false)]
    pub cursor: Option<u64>,
    /// The most items to return: 100 unless given, and never more than 1000.
    #[param(nullable = false)]
    pub limit: Option<usize>,
}

/// Answers unknown routes and methods with problems too.
pub fn with_problem_fallbacks<S: Clone + Send + Sync + 'static>(router: Router<S>) -> Router<S> {
    router
        .fallback(async || ApiError::new(StatusCode::NOT_FOUND, "there is nothing at this address"))
        .method_not_allowed_fallback(async || {
            ApiError::new(StatusCode::METHOD_NOT_ALLOWED, "this route does not take that method")
        })
}

pub fn bearer_token(headers: &HeaderMap) -> Option<&str> {
    let (scheme, token) = headers.get(AUTHORIZATION)?.to_str().ok()?.split_once(' ')?;
    scheme.eq_ignore_ascii_case("bearer").then(|| token.trim())
}

impl Paging {
    pub fn limit(&self) -> usize {
        self.limit.unwrap_or(DEFAULT_PAGE_LENGTH).clamp(1, MAX_PAGE_LENGTH)
    }

    /// Cuts the page from a whole list, where the cursor is a position.
    pub fn page<T>(&self, items: impl IntoIterator<Item = T>) -> Page<T> {
        let start = self.cursor.unwrap_or(0) as usize;
        let mut rest = items.into_iter().skip(start);
        let items: Vec<T> = rest.by_ref().take(self.limit()).collect();
        Page { next: rest.next().map(|_| (start + items.len()).to_string()), items }
    }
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

impl<S: Sync> FromRequestParts<S> for Authenticated
where
    Store: FromRef<S>,
{
    type Rejection = ApiError;

    async fn from_request_parts(parts: &mut Parts, state: &S) -> Result<Self, ApiError> {
        let token = bearer_token(&parts.headers).ok_or_else(|| {
            Failure::new(FailureKind::Unauthorized, "the request has no token")
                .hint("send the header `Authorization: Bearer TOKEN`")
        })?;
        let identity = Store::from_ref(state).authenticate(token).await?.ok_or_else(|| {
            let message =
                "the token is not valid: it is unknown or revoked, or its user is disabled";
            Failure::new(FailureKind::Unauthorized, message)
                .hint("ask your admin for a new token, then run `remote-llm login`")
        })?;
        parts.extensions.get::<Visit>().map_or(Ok(()), |visit| visit.identify(&identity.user))?;
        Ok(Self(identity))
    }
}

impl<S: Send + Sync, T: DeserializeOwned> FromRequest<S> for JsonBody<T> {
    type Rejection = ApiError;

    async fn from_request(request: Request, state: &S) -> Result<Self, ApiError> {
        let Json(body) = Json::from_request(request, state).await.map_err(|rejection| {
            let status = match rejection.status() {
                StatusCode::UNPROCESSABLE_ENTITY => StatusCode::BAD_REQUEST,
                other => other,
            };
            ApiError::new(status, rejection.body_text())
        })?;
        Ok(Self(body))
    }
}

impl<S: Send + Sync, T: DeserializeOwned + Send> FromRequestParts<S> for PathParameters<T> {
    type Rejection = ApiError;

    async fn from_request_parts(parts: &mut Parts, state: &S) -> Result<Self, ApiError> {
        let parsed = Path::from_request_parts(parts, state).await;
        let Path(parameters) = parsed
            .map_err(|rejection| ApiError::new(StatusCode::NOT_FOUND, rejection.body_text()))?;
        Ok(Self(parameters))
    }
}

impl<S: Sync, T: DeserializeOwned> FromRequestParts<S> for QueryParameters<T> {
    type Rejection = ApiError;

    async fn from_request_parts(parts: &mut Parts, _: &S) -> Result<Self, ApiError> {
        let parsed = Query::try_from_uri(&parts.uri);
        let Query(parameters) =
            parsed.map_err(|rejection| Failure::invalid(rejection.body_text()))?;
        Ok(Self(parameters))
    }
}

impl<S: Sync> FromRequestParts<S> for Paging {
    type Rejection = ApiError;

    async fn from_request_parts(parts: &mut Parts, state: &S) -> Result<Self, ApiError> {
        Ok(QueryParameters::from_request_parts(parts, state).await?.0)
    }
}
