use askama::Template;
use axum::extract::State;
use axum::http::header::{ORIGIN, SET_COOKIE};
use axum::http::{HeaderMap, StatusCode};
use axum::response::{IntoResponse, Redirect};
use remote_llm_protocol::Failure;
use remote_llm_store::SIGN_IN_LIFETIME;
use remote_llm_web::QueryParameters;
use serde::Deserialize;

use super::form::Form;
use super::submission::Submission;
use super::visit::{COOKIE_NAME, sign_in_address, with_draft, with_parameter};
use super::{Rendered, assets, render, seal};
use crate::Admin;
use crate::operations::access::PeerAddress;

#[derive(Deserialize)]
pub struct Destination {
    #[serde(default)]
    next: String,
}

#[derive(Template)]
#[template(path = "sign_in.html")]
struct SignInPage {
    /// Its field `sealed` carries the typing that the end of a sign-in interrupted.
    form: Form,
    next: String,
}

pub async fn show(QueryParameters(Destination { next }): QueryParameters<Destination>) -> Rendered {
    render(StatusCode::OK, &SignInPage { form: Form::default(), next })
}

/// Answers a form that came without a sign-in. Nothing is stored for a stranger, so the typing
/// travels in the sign-in page.
pub async fn interrupt(admin: &Admin, sent: &Form) -> Rendered {
    let next = match sent.value("page") {
        "" => String::new(),
        page => with_parameter(page, "done", "nothing"),
    };
    let Some(draft) = sent.draft(|_| true) else {
        return Ok(Redirect::to(&sign_in_address(&next)).into_response());
    };
    let mut form = Form::default();
    form.set("sealed", &seal::seal(&admin.store.form_secret().await?, &draft));
    render(StatusCode::UNAUTHORIZED, &SignInPage { form, next })
}

pub async fn sign_in(
    State(admin): State<Admin>,
    peer: PeerAddress,
    headers: HeaderMap,
    QueryParameters(Destination { next }): QueryParameters<Destination>,
    mut form: Form,
) -> Rendered {
    match admin.sign_in(peer, form.value("token").trim()).await {
        Ok(secret) => {
            let cookie = cookie(secret.expose(), SIGN_IN_LIFETIME.as_secs(), &headers);
            let draft = seal::open(&admin.store.form_secret().await?, form.value("sealed"));
            let next = with_draft(&admin.store, &secret, &next, draft).await?;
            Ok(([(SET_COOKIE, cookie)], Redirect::to(&next)).into_response())
        }
        Err(error) => {
            let status = error.status();
            form.reject("token", &Failure::from(error.0));
            render(status, &SignInPage { form, next })
        }
    }
}

pub async fn sign_out(
    peer: PeerAddress,
    headers: HeaderMap,
    Submission(visit, _): Submission,
) -> Rendered {
    visit.admin.sign_out(peer, visit.cookie.expose()).await?;
    Ok(([(SET_COOKIE, cookie("", 0, &headers))], Redirect::to("/sign-in")).into_response())
}

/// The browser's own `Origin` tells whether it speaks TLS, also to a proxy in front of us.
fn cookie(value: &str, seconds: i64, request: &HeaderMap) -> String {
    let is_secure =
        request.get(ORIGIN).is_some_and(|origin| origin.as_bytes().starts_with(b"https:"));
    let secure = if is_secure { "; Secure" } else { "" };
    format!("{COOKIE_NAME}={value}; Max-Age={seconds}; Path=/; HttpOnly; SameSite=Strict{secure}")
}
