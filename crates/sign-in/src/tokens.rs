//! The token endpoint, at which each way of signing in ends.

use axum::extract::State;
use axum::extract::rejection::FormRejection;
use axum::http::StatusCode;
use axum::response::{IntoResponse, Response};
use axum::{Form, Json};
use remote_llm_protocol::sign_in::{DEVICE_GRANT, INVITATION_GRANT, TokenAnswer};
use remote_llm_protocol::{Failure, FailureKind, Secret};
use remote_llm_store::{Actor, AuditKind, TokenKind, TokenRequest, UserId};
use serde_json::{Map, Value};

use crate::pages::label;
use crate::{SignIn, devices, hosts};

/// An error in OAuth's own form.
pub struct Refusal {
    status: StatusCode,
    error: &'static str,
    description: String,
}

pub async fn issue(
    State(sign_in): State<SignIn>,
    form: Result<Form<Map<String, Value>>, FormRejection>,
) -> Result<Json<TokenAnswer>, Refusal> {
    let malformed = |cause: &dyn ToString| Refusal::new("invalid_request", cause.to_string());
    let Form(form) = form.map_err(|rejection| malformed(&rejection))?;
    let field = |name: &str| form.get(name).and_then(Value::as_str).unwrap_or_default();
    let secret = match field("grant_type") {
        DEVICE_GRANT => {
            let (user, name) = devices::collect(&sign_in, field("device_code")).await?;
            add_token(&sign_in, &user, &name, TokenKind::SignIn).await?
        }
        "authorization_code" => {
            let offered =
                serde_json::from_value(form.clone().into()).map_err(|error| malformed(&error))?;
            let (user, name) = hosts::redeem(&sign_in, offered).await?;
            add_token(&sign_in, &user, &name, TokenKind::Mcp).await?
        }
        INVITATION_GRANT => {
            let name = label(field("name"), "a client");
            let (user, secret) =
                sign_in.store.accept_invitation(field("code").trim(), &name).await?;
            sign_in.log(Actor::User(user.id), AuditKind::SignIn, "an invitation", "allowed").await;
            secret
        }
        _ => return Err(Refusal::new("unsupported_grant_type", "this server has no such grant")),
    };
    Ok(Json(TokenAnswer::Issued {
        access_token: secret.expose().to_owned(),
        token_type: "Bearer".to_owned(),
    }))
}

async fn add_token(
    sign_in: &SignIn,
    user: &UserId,
    name: &str,
    kind: TokenKind,
) -> Result<Secret, Failure> {
    Ok(sign_in
        .store
        .add_token(user, TokenRequest { name, kind, ..TokenRequest::default() })
        .await?
        .1)
}

impl Refusal {
    pub fn new(error: &'static str, description: impl Into<String>) -> Self {
        Self { status: StatusCode::BAD_REQUEST, error, description: description.into() }
    }
}

impl From<Failure> for Refusal {
    fn from(failure: Failure) -> Self {
        match failure.kind {
            FailureKind::Unavailable => Self {
                status: StatusCode::SERVICE_UNAVAILABLE,
                ..Self::new("temporarily_unavailable", failure.message)
            },
            _ => Self::new("invalid_grant", failure.message),
        }
    }
}

impl IntoResponse for Refusal {
    fn into_response(self) -> Response {
        let answer = TokenAnswer::Refused {
            error: self.error.to_owned(),
            error_description: self.description,
        };
        (self.status, Json(answer)).into_response()
    }
}
