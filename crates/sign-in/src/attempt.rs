//! A browser's way to the identity provider and back.

use axum::http::HeaderMap;
use axum::http::header::SET_COOKIE;
use axum::response::{IntoResponse, Redirect, Response};
use jiff::SignedDuration;
use remote_llm_protocol::{Failure, FailureKind, Secret};
use remote_llm_store::{Actor, AuditEntry, AuditKind, Coded, User};
use remote_llm_web::{ApiError, PeerAddress};
use serde::{Deserialize, Serialize};

use crate::SignIn;
use crate::hosts::HostRequest;
use crate::provider::Challenge;

/// What a sign-in is for.
#[derive(Serialize, Deserialize)]
pub enum Purpose {
    /// The client that shows this code.
    Device(String),
    Host(Box<HostRequest>),
    /// The user's own page, at this place in it.
    Browser {
        place: String,
    },
    /// The admin's pages, from this one on.
    Admin {
        next: String,
    },
}

/// The query with which the provider sends the browser back.
#[derive(Deserialize)]
pub struct Return {
    #[serde(default)]
    state: String,
    code: Option<String>,
    /// RFC 9207
    iss: Option<String>,
    error: Option<String>,
}

pub enum Arrival {
    /// The browser must visit the provider once more.
    Again(Response),
    Done(Purpose, Result<Box<User>, Failure>),
}

/// It is found by the `state`.
#[derive(Serialize, Deserialize)]
struct Attempt {
    purpose: Purpose,
    challenge: Challenge,
    /// Only the browser that set out has this in a cookie.
    browser: String,
    asked_for_consent: bool,
}

impl Coded for Attempt {
    const KIND: &str = "attempt";
    const LIFETIME: SignedDuration = SignedDuration::from_mins(15);
}

impl SignIn {
    /// Sends the browser to the provider, which sends it back to `redirect_uri`.
    pub async fn begin(
        &self,
        peer: PeerAddress,
        purpose: Purpose,
        redirect_uri: &str,
    ) -> Result<Response, ApiError> {
        self.starts.count(peer, self.store.now(), "sign-ins")?;
        let redirect_uri = redirect_uri
            .parse()
            .map_err(|_| Failure::invalid("this page's address is not valid"))?;
        Ok(self.send_to_provider(purpose, redirect_uri, false).await?)
    }

    pub async fn finish(&self, headers: &HeaderMap, answer: Return) -> Result<Arrival, Failure> {
        let cookie =
            remote_llm_web::cookie(headers, &cookie_name(&answer.state)).unwrap_or_default();
        let waiting = self.store.look_up_code::<Attempt>(&answer.state).await?;
        if waiting.is_none_or(|attempt| !Secret::new(attempt.browser).matches(cookie)) {
            return Err(unknown());
        }
        let attempt: Attempt = self.store.take_code(&answer.state).await?.ok_or_else(unknown)?;
        let user = self.identify(answer, &attempt.challenge).await;
        if let Ok(user) = &user
            && !attempt.asked_for_consent
            && !self.store.can_check(&user.id).await?
        {
            let again =
                self.send_to_provider(attempt.purpose, attempt.challenge.redirect_uri, true);
            return again.await.map(Arrival::Again);
        }
        if let Ok(user) = &user {
            let who = Actor::User(user.id.clone());
            self.log(who, AuditKind::SignIn, attempt.purpose.name(), "allowed").await;
        }
        Ok(Arrival::Done(attempt.purpose, user.map(Box::new)))
    }

    pub(crate) async fn log(&self, who: Actor, kind: AuditKind, subject: &str, outcome: &str) {
        let (subject, outcome) = (subject.to_owned(), outcome.to_owned());
        self.store.audit_change(AuditEntry { who, kind, subject, outcome }).await;
    }

    async fn send_to_provider(
        &self,
        purpose: Purpose,
        redirect_uri: url::Url,
        consent: bool,
    ) -> Result<Response, Failure> {
        let [state, browser] = ["", ""].map(|it| Secret::generate(it).expose().to_owned());
        let secure = if redirect_uri.scheme() == "https" { "; Secure" } else { "" };
        let (name, path, seconds) =
            (cookie_name(&state), redirect_uri.path(), Attempt::LIFETIME.as_secs());
        let cookie = format!(
            "{name}={browser}; Max-Age={seconds}; Path={path}; HttpOnly; SameSite=Lax{secure}"
        );
        let (url, challenge) =
            self.provider()?.discover().await?.authorize(redirect_uri, &state, consent);
        let attempt = Attempt { purpose, challenge, browser, asked_for_consent: consent };
        self.store.keep_code(&state, &attempt).await?;
        Ok(([(SET_COOKIE, cookie)], Redirect::to(url.as_str())).into_response())
    }

    async fn identify(&self, answer: Return, challenge: &Challenge) -> Result<User, Failure> {
        let (provider, refused) =
            (self.provider()?, |text| Failure::new(FailureKind::Unauthorized, text));
        let settings = &provider.settings;
        if answer.iss.is_some_and(|issuer| issuer != settings.issuer) {
            return Err(refused("the answer came from another issuer".to_owned()));
        }
        let Some(code) = answer.code else {
            let cause = answer.error.unwrap_or_default();
            return Err(refused(format!("the identity provider did not let you in: {cause:.60}")));
        };
        let (claims, tokens) = provider.discover().await?.exchange(code, challenge).await?;
        let mut vouched = match settings.admission.admit(&settings.issuer, &claims) {
            Ok(vouched) => vouched,
            Err(failure) => {
                let who = Actor::Visitor(claims.user_name());
                self.log(who, AuditKind::SignIn, &failure.message, "denied").await;
                return Err(failure);
            }
        };
        vouched.refresh_token = tokens.refresh_token();
        let (user, is_new) = self.store.sign_in_vouched(&vouched).await?;
        if is_new {
            let who = Actor::User(user.id.clone());
            self.log(who, AuditKind::CreateUser, &user.name, "by their first sign-in").await;
        }
        if user.disabled {
            return Err(refused("your user is disabled".to_owned()).hint("ask your admin"));
        }
        Ok(user)
    }
}

impl Purpose {
    fn name(&self) -> &'static str {
        match self {
            Self::Device(_) => "a client",
            Self::Host(_) => "an MCP host",
            Self::Browser { .. } => "the user's page",
            Self::Admin { .. } => "admin pages",
        }
    }
}

pub fn unknown() -> Failure {
    let message = "this sign-in has been used, has expired, or began in another browser";
    Failure::invalid(message).hint("start it again")
}

/// Each attempt has its own, so that two in one browser do not disturb each other.
fn cookie_name(state: &str) -> String {
    format!("remote-llm-sign-in-{state:.8}")
}
