use askama::Template;
use axum::extract::State;
use axum::http::header::{HOST, ORIGIN, REFRESH, SET_COOKIE};
use axum::http::{HeaderMap, StatusCode};
use axum::response::{IntoResponse, Redirect};
use remote_llm_protocol::Failure;
use remote_llm_sign_in::{Arrival, Purpose, Return};
use remote_llm_store::{SIGN_IN_LIFETIME, seal};
use remote_llm_web::{PeerAddress, QueryParameters};
use serde::Deserialize;

use super::form::{Form, SEALED_FORMS};
use super::submission::Submission;
use super::visit::{COOKIE_NAME, own_page, sign_in_address, with_draft, with_parameter};
use super::{Rendered, assets, render};
use crate::Admin;

pub const CALLBACK: &str = "/sign-in/callback";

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
    has_provider: bool,
}

#[derive(Template)]
#[template(path = "signed_in.html")]
struct SignedInPage<'a> {
    next: &'a str,
}

pub async fn show(
    State(admin): State<Admin>,
    QueryParameters(Destination { next }): QueryParameters<Destination>,
) -> Rendered {
    page(&admin, StatusCode::OK, Form::default(), next)
}

/// The provider sends a browser back only to an address that is registered with it.
pub async fn go_to_provider(
    State(admin): State<Admin>,
    peer: PeerAddress,
    headers: HeaderMap,
    QueryParameters(Destination { next }): QueryParameters<Destination>,
) -> Rendered {
    let host = headers.get(HOST).and_then(|host| host.to_str().ok()).unwrap_or_default();
    let callback = format!("{}://{host}{CALLBACK}", admin.settings.scheme);
    admin.sign_in.begin(peer, Purpose::Admin { next }, &callback).await
}

pub async fn come_back(
    State(admin): State<Admin>,
    peer: PeerAddress,
    headers: HeaderMap,
    QueryParameters(answer): QueryParameters<Return>,
) -> Rendered {
    let (next, user) = match admin.sign_in.finish(&headers, answer).await? {
        Arrival::Again(response) => return Ok(response),
        Arrival::Done(Purpose::Admin { next }, user) => (next, *user?),
        Arrival::Done(..) => {
            return Err(Failure::invalid("this sign-in is not for these pages").into());
        }
    };
    let (secret, next) = (admin.sign_in_vouched(peer, user).await?, own_page(&next));
    let cookie =
        cookie(secret.expose(), SIGN_IN_LIFETIME.as_secs(), admin.settings.scheme == "https");
    // After a redirect from another site, a browser would hold back the new cookie.
    let onward = [(SET_COOKIE, cookie), (REFRESH, format!("0; url={next}"))];
    Ok((onward, render(StatusCode::OK, &SignedInPage { next })?).into_response())
}

/// Answers a form that came without a sign-in. Nothing is stored for a stranger, so the typing
/// travels in the sign-in page.
pub fn interrupt(admin: &Admin, sent: &Form) -> Rendered {
    let next = match sent.value("page") {
        "" => String::new(),
        page => with_parameter(page, "done", "nothing"),
    };
    let Some(draft) = sent.draft(|_| true) else {
        return Ok(Redirect::to(&sign_in_address(&next)).into_response());
    };
    let mut form = Form::default();
    form.set("sealed", &seal::seal(&admin.store.key_for(SEALED_FORMS), &draft));
    page(admin, StatusCode::UNAUTHORIZED, form, next)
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
            let cookie = cookie(secret.expose(), SIGN_IN_LIFETIME.as_secs(), is_secure(&headers));
            let draft = seal::open(&admin.store.key_for(SEALED_FORMS), form.value("sealed"));
            let next = with_draft(&admin.store, &secret, &next, draft).await?;
            Ok(([(SET_COOKIE, cookie)], Redirect::to(&next)).into_response())
        }
        Err(error) => {
            let status = error.status();
            form.reject("token", &Failure::from(error.0));
            page(&admin, status, form, next)
        }
    }
}

pub async fn sign_out(
    peer: PeerAddress,
    headers: HeaderMap,
    Submission(visit, _): Submission,
) -> Rendered {
    visit.admin.sign_out(peer, visit.cookie.expose()).await?;
    Ok(([(SET_COOKIE, cookie("", 0, is_secure(&headers)))], Redirect::to("/sign-in"))
        .into_response())
}

fn page(admin: &Admin, status: StatusCode, form: Form, next: String) -> Rendered {
    render(status, &SignInPage { form, next, has_provider: admin.sign_in.issuer().is_some() })
}

/// The browser's own `Origin` tells whether it speaks TLS, also to a proxy in front of us.
fn is_secure(request: &HeaderMap) -> bool {
    request.get(ORIGIN).is_some_and(|origin| origin.as_bytes().starts_with(b"https:"))
}

fn cookie(value: &str, seconds: i64, is_secure: bool) -> String {
    let secure = if is_secure { "; Secure" } else { "" };
    format!("{COOKIE_NAME}={value}; Max-Age={seconds}; Path=/; HttpOnly; SameSite=Strict{secure}")
}
