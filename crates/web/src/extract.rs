//! Extractors whose every refusal is a problem: the caller, a body, parameters and paging.

use axum::Json;
use axum::extract::{FromRef, FromRequest, FromRequestParts, Path, Query, Request};
use axum::http::header::{AUTHORIZATION, COOKIE};
use axum::http::request::Parts;
use axum::http::{HeaderMap, StatusCode};
use remote_llm_protocol::http::Page;
use remote_llm_protocol::{Failure, FailureKind};
use remote_llm_store::{Identity, Store};
use serde::Deserialize;
use serde::de::DeserializeOwned;

use crate::ApiError;
use crate::counts::RequestSlot;

const DEFAULT_PAGE_LENGTH: usize = 100;
const MAX_PAGE_LENGTH: usize = 1000;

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

pub fn bearer_token(headers: &HeaderMap) -> Option<&str> {
    let (scheme, token) = headers.get(AUTHORIZATION)?.to_str().ok()?.split_once(' ')?;
    scheme.eq_ignore_ascii_case("bearer").then(|| token.trim())
}

/// The header is read as bytes, since other programs on this host may set cookies outside ASCII.
pub fn cookie<'a>(headers: &'a HeaderMap, wanted: &str) -> Option<&'a str> {
    let headers = headers.get_all(COOKIE).into_iter();
    let pairs = headers.flat_map(|header| header.as_bytes().split(|byte| *byte == b';'));
    pairs
        .filter_map(|pair| str::from_utf8(pair).ok()?.trim().split_once('='))
        .find_map(|(name, value)| (name == wanted).then_some(value))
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
                "the token is not valid: it is unknown, expired or revoked, or its user has no access";
            Failure::new(FailureKind::Unauthorized, message)
                .hint("run `remote-llm login`; you may need a new token from your admin")
        })?;
        Self::counted(parts, identity)
    }
}

impl Authenticated {
    pub(crate) fn counted(parts: &Parts, identity: Identity) -> Result<Self, ApiError> {
        parts.extensions.get::<RequestSlot>().map_or(Ok(()), |it| it.identify(&identity.user))?;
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
