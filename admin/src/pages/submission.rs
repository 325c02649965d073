//! What every form passes before it acts: a sign-in, proof that our own page sent it, and the
//! check that it has not been sent before.

use std::time::Duration;

use axum::body::{Body, to_bytes};
use axum::extract::{FromRequest, FromRequestParts, Request, State};
use axum::http::header::LOCATION;
use axum::http::request::Parts;
use axum::http::{Method, StatusCode};
use axum::middleware::Next;
use axum::response::{Html, IntoResponse, Redirect, Response};
use jiff::SignedDuration;
use remote_llm_protocol::{Failure, FailureKind, Secret};
use remote_llm_store::{FormRecord, seal};
use remote_llm_web::ApiError;

use super::form::Form;
use super::visit::{Visit, own_page, with_parameter};
use super::{ProblemPage, Rendered, password, render, sign_in};
use crate::{Admin, roles};

/// For this long, a form that is sent again gets its first answer, which may hold a token.
const REPLAY_TIME: SignedDuration = SignedDuration::from_mins(2);
/// A form with no answer after this long was sent to a process that has stopped.
const ANSWER_TIME: SignedDuration = SignedDuration::from_secs(30);
const POLL_INTERVAL: Duration = Duration::from_millis(25);

/// A form that has passed [`guard`].
#[derive(Clone)]
pub struct Submission(pub Visit, pub Form);

pub async fn guard(State(admin): State<Admin>, request: Request, next: Next) -> Rendered {
    if request.method() != Method::POST {
        return Ok(next.run(request).await);
    }
    // The body comes first, so that a slow one cannot outlast a sign-out.
    let (parts, body) = request.into_parts();
    let mut form = Form::from_request(Request::from_parts(parts.clone(), body), &admin).await?;
    password::restore(&admin.store, &mut form);
    let Some(visit) = Visit::of(&parts, &admin).await? else {
        return sign_in::interrupt(&admin, &form);
    };
    roles::check(visit.authority.role, &parts)?;
    if !Secret::new(visit.proof()).matches(form.value("proof")) {
        let message = "this page is from an earlier sign-in, so nothing was changed";
        let problem = ApiError::new(StatusCode::FORBIDDEN, message).0;
        let back = Some(visit.return_address(&form, |_| true).await?);
        return render(StatusCode::FORBIDDEN, &ProblemPage { problem, back });
    }
    // A browser drops its first request at the second click, and the work must still finish.
    let acted = tokio::spawn(act_once(visit, form, parts, next)).await;
    acted.map_err(|error| Failure::because("the form was not handled", &error))?
}

/// After a change, so that a reload does not repeat it. The typing in the fields that are
/// `unsaved` goes along. `done` is a key of the visit's notices.
pub async fn finish(
    visit: &Visit,
    form: &Form,
    unsaved: impl Fn(&str) -> bool,
    done: &str,
) -> Rendered {
    let address = visit.return_address(form, unsaved).await?;
    Ok(Redirect::to(&with_parameter(&address, "done", done)).into_response())
}

async fn act_once(visit: Visit, form: Form, mut parts: Parts, next: Next) -> Rendered {
    let (store, cookie) = (visit.admin.store.clone(), visit.cookie.clone());
    let key = blake3::hash(format!("{} {}", parts.uri, form.fingerprint()).as_bytes()).to_string();
    while !store.claim_form(&key).await? {
        let Some(FormRecord { at, sealed }) = store.form(&key).await? else { continue };
        let age = store.now().duration_since(at);
        if sealed.is_some() || age > ANSWER_TIME {
            let answer =
                sealed.filter(|_| age < REPLAY_TIME).and_then(|it| seal::open(&cookie, &it));
            return answer.map_or_else(|| already_sent(&form), |answer| Ok(replay(answer)));
        }
        tokio::time::sleep(POLL_INTERVAL).await;
    }
    parts.extensions.insert(Submission(visit, form));
    let (head, body) = next.run(Request::from_parts(parts, Body::empty())).await.into_parts();
    let body = to_bytes(body, usize::MAX).await.unwrap_or_default();
    let noted = if head.status.is_client_error() {
        store.release_form(&key).await
    } else if head.status.is_server_error() {
        // The change may have been made before the fault, so it is not tried again.
        store.keep_form(&key, String::new()).await
    } else {
        let answer = head.headers.get(LOCATION).map_or(&*body, |address| address.as_bytes());
        store.keep_form(&key, seal::seal(&cookie, &String::from_utf8_lossy(answer))).await
    };
    // The answer may hold a token that nobody could see again.
    if let Err(failure) = noted {
        tracing::warn!(%failure, "cannot keep the answer to a form");
    }
    Ok(Response::from_parts(head, body.into()))
}

/// An answer is an address to go to, or a page.
fn replay(answer: String) -> Response {
    match answer.starts_with('/') {
        true => Redirect::to(&answer).into_response(),
        false => Html(answer).into_response(),
    }
}

fn already_sent(form: &Form) -> Rendered {
    let failure = Failure::new(FailureKind::Conflict, "this form was already sent")
        .hint("see on its page whether the change was made");
    let back = Some(own_page(form.value("page")).to_owned());
    render(StatusCode::CONFLICT, &ProblemPage { problem: failure.into(), back })
}

impl FromRequestParts<Admin> for Submission {
    type Rejection = ApiError;

    async fn from_request_parts(parts: &mut Parts, _: &Admin) -> Result<Self, ApiError> {
        Ok(parts.extensions.remove().ok_or_else(|| Failure::other("the form was not checked"))?)
    }
}
