//! Signing a browser in to the user's own page: by a one-time link, or at the identity provider.

use axum::Json;
use axum::extract::State;
use axum::http::header::{SET_COOKIE, USER_AGENT};
use axum::http::{HeaderMap, Method};
use axum::response::{IntoResponse, Redirect, Response};
use jiff::SignedDuration;
use remote_llm_protocol::sign_in::BrowserLink;
use remote_llm_protocol::{Failure, FailureKind, random_hex};
use remote_llm_store::{Actor, AuditKind, Coded, Identity, TokenId, TokenKind, TokenRequest, User};
use remote_llm_web::site::Site;
use remote_llm_web::{Answer, ApiError, Authenticated, JsonBody, PeerAddress, QueryParameters};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::{CALLBACK, Purpose, SignIn};

const PAGE: &str = "/app/";
const MAX_PLACE_BYTES: usize = 256;

/// It is found by the code in the link.
#[derive(Serialize, Deserialize)]
struct Link {
    maker: Identity,
}

impl Coded for Link {
    const KIND: &str = "browser-link-1";
    const LIFETIME: SignedDuration = SignedDuration::from_mins(5);
}

#[derive(Deserialize)]
pub struct Followed {
    code: String,
    /// Until then the link is only looked at. Somebody may have sent their own link as a trap.
    confirmed: bool,
}

#[derive(Deserialize)]
pub struct Wanted {
    #[serde(default)]
    place: String,
}

pub async fn ways(State(sign_in): State<SignIn>) -> Json<Value> {
    Json(json!({"company": sign_in.issuer().is_some()}))
}

pub async fn make_link(
    State(sign_in): State<SignIn>,
    peer: PeerAddress,
    Authenticated(maker): Authenticated,
) -> Answer<BrowserLink> {
    let store = &sign_in.store;
    sign_in.starts.count(peer, store.now(), "sign-ins")?;
    let mut tokens = store.user(&maker.user).await?.into_iter().flat_map(|user| user.tokens);
    let kind = tokens.find(|token| token.id == maker.token).map(|token| token.kind);
    if !matches!(kind, Some(TokenKind::Plain | TokenKind::SignIn)) {
        let failure = Failure::invalid("this token cannot sign a browser in");
        return Err(failure.hint("run `remote-llm login`").into());
    }
    let code = random_hex::<16>();
    store.keep_code(&code, &Link { maker }).await?;
    let expires_in = Link::LIFETIME.as_secs() as u32;
    Ok(Json(BrowserLink { path: format!("{PAGE}#/link/{code}"), expires_in }))
}

/// Gives the name of the link's user.
pub async fn follow_link(
    State(sign_in): State<SignIn>,
    headers: HeaderMap,
    JsonBody(Followed { code, confirmed }): JsonBody<Followed>,
) -> Result<Response, ApiError> {
    sign_in.site().check_origin(&Method::POST, &headers)?;
    let store = &sign_in.store;
    let void = || {
        Failure::new(FailureKind::NotFound, "this link has been used or has expired")
            .hint("make a new one")
    };
    let link =
        if confirmed { store.take_code(&code).await } else { store.look_up_code(&code).await };
    let Link { maker } = link?.ok_or_else(void)?;
    let holds = store.still_valid(std::slice::from_ref(&maker)).await? == [true];
    let user = store.user(&maker.user).await?.filter(|_| holds).ok_or_else(void)?;
    let name = Json(json!({"name": user.name}));
    if !confirmed {
        return Ok(name.into_response());
    }
    let cookie = new_cookie(&sign_in, &headers, &user, Some(&maker.token)).await?;
    sign_in.log(Actor::User(user.id), AuditKind::SignIn, "a browser, by a link", "allowed").await;
    Ok(([(SET_COOKIE, cookie)], name).into_response())
}

pub async fn begin(
    State(sign_in): State<SignIn>,
    peer: PeerAddress,
    QueryParameters(Wanted { mut place }): QueryParameters<Wanted>,
) -> Result<Response, ApiError> {
    let is_plain = |byte: u8| byte.is_ascii_alphanumeric() || b"/_-".contains(&byte);
    if place.len() > MAX_PLACE_BYTES || !place.bytes().all(is_plain) {
        place.clear();
    }
    sign_in.begin(peer, Purpose::Browser { place }, &sign_in.address(CALLBACK)).await
}

pub async fn settle(
    sign_in: &SignIn,
    headers: &HeaderMap,
    place: &str,
    user: User,
) -> Result<Response, ApiError> {
    let cookie = new_cookie(sign_in, headers, &user, None).await?;
    Ok(([(SET_COOKIE, cookie)], Redirect::to(&format!("{PAGE}#{place}"))).into_response())
}

impl SignIn {
    fn site(&self) -> Site {
        Site::new(Some(&self.public_url), false)
    }
}

async fn new_cookie(
    sign_in: &SignIn,
    headers: &HeaderMap,
    user: &User,
    sponsor: Option<&TokenId>,
) -> Result<String, Failure> {
    let agent = headers.get(USER_AGENT).and_then(|value| value.to_str().ok());
    let name = &name_of(agent.unwrap_or_default());
    let request = TokenRequest { name, kind: TokenKind::Browser, expires_at: None, sponsor };
    let (_, secret) = sign_in.store.add_token(&user.id, request).await?;
    Ok(sign_in.site().cookie_for(Some(&secret)))
}

/// What tells a browser from the user's others. Each names those that it descends from too.
fn name_of(agent: &str) -> String {
    let first = |names: &[(&str, &'static str)]| {
        names.iter().find(|(mark, _)| agent.contains(mark)).map(|(_, name)| *name)
    };
    let browser = first(&[
        ("Edg", "Edge"),
        ("Firefox", "Firefox"),
        ("FxiOS", "Firefox"),
        ("Chrome", "Chrome"),
        ("CriOS", "Chrome"),
        ("Safari", "Safari"),
    ]);
    let system = first(&[
        ("iPhone", " on iPhone"),
        ("iPad", " on iPad"),
        ("Android", " on Android"),
        ("Windows", " on Windows"),
        ("Mac OS", " on macOS"),
        ("Linux", " on Linux"),
    ]);
    format!("{}{}", browser.unwrap_or("A browser"), system.unwrap_or_default())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_browser_is_named_for_itself_and_not_its_ancestors() {
        for (agent, name) in [
            ("(Linux; Android 15) Chrome/140.0 Mobile Safari/537.36", "Chrome on Android"),
            ("(iPhone; CPU iPhone OS 18_0 like Mac OS X) Safari/604.1", "Safari on iPhone"),
            ("(Windows NT 10.0) Chrome/140.0 Safari/537.36 Edg/140.0", "Edge on Windows"),
            ("<b>", "A browser"),
        ] {
            assert_eq!(name_of(agent), name);
        }
    }
}
