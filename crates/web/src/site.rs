//! How a browser is known on the user's own page: by a cookie that scripts cannot read, and only in
//! requests that the page itself has made.

use axum::http::header::{HOST, ORIGIN, UPGRADE};
use axum::http::request::Parts;
use axum::http::{HeaderMap, HeaderValue, Method, StatusCode};
use remote_llm_protocol::{Failure, FailureKind, Secret};
use remote_llm_store::{Identity, Store};

use crate::{ApiError, Authenticated, cookie};

/// The longest that browsers allow. The token's own expiry decides.
const COOKIE_SECONDS: u32 = 400 * 24 * 60 * 60;

/// The gateway as browsers reach it.
#[derive(Clone)]
pub struct Site {
    /// Needed only where a proxy changes the `Host` header.
    public_origin: Option<String>,
    is_encrypted: bool,
}

#[derive(Clone)]
pub struct Visitor {
    pub identity: Identity,
    pub token: Secret,
}

impl Site {
    pub fn new(public_url: Option<&str>, has_certificate: bool) -> Self {
        let origin = |url: &str| url.split('/').take(3).collect::<Vec<_>>().join("/");
        Self {
            public_origin: public_url.map(origin),
            is_encrypted: public_url.map_or(has_certificate, |url| url.starts_with("https:")),
        }
    }

    /// The value of a `Set-Cookie`. Without a token it removes the cookie.
    pub fn cookie_for(&self, token: Option<&Secret>) -> String {
        let (value, seconds) = token.map_or(("", 0), |token| (token.expose(), COOKIE_SECONDS));
        let scope = if self.is_encrypted { "Path=/; Secure" } else { "Path=/app/" };
        let name = self.cookie_name();
        format!("{name}={value}; Max-Age={seconds}; {scope}; HttpOnly; SameSite=Strict")
    }

    pub async fn visitor(&self, store: &Store, parts: &Parts) -> Result<Visitor, ApiError> {
        self.check_origin(&parts.method, &parts.headers)?;
        let token = Secret::new(cookie(&parts.headers, self.cookie_name()).unwrap_or_default());
        let identity = store.authenticate(token.expose()).await?.ok_or_else(|| {
            Failure::new(FailureKind::Unauthorized, "this browser is not signed in")
                .hint("run `remote-llm browser` for a link")
        })?;
        Ok(Visitor { identity: Authenticated::counted(parts, identity)?.0, token })
    }

    /// `SameSite` is not enough, since it takes another port or a sibling domain for the same site.
    pub fn check_origin(&self, method: &Method, headers: &HeaderMap) -> Result<(), ApiError> {
        let is_ours = match headers.get(ORIGIN) {
            Some(origin) => self.is_own(origin, headers.get(HOST)),
            // A browser names the origin of each socket, and of each request that is no plain read.
            None => method.is_safe() && !headers.contains_key(UPGRADE),
        };
        if is_ours && headers.get("sec-fetch-site").is_none_or(|site| site == "same-origin") {
            return Ok(());
        }
        Err(ApiError::new(StatusCode::FORBIDDEN, "this request did not come from the page itself"))
    }

    fn is_own(&self, origin: &HeaderValue, host: Option<&HeaderValue>) -> bool {
        let origin = origin.to_str().unwrap_or_default();
        let plain = origin.strip_prefix("http://").filter(|_| !self.is_encrypted);
        let authority = origin.strip_prefix("https://").or(plain);
        self.public_origin.as_deref() == Some(origin)
            || authority.zip(host).is_some_and(|(authority, host)| host == authority)
    }

    /// The prefix keeps a sibling domain from setting it.
    fn cookie_name(&self) -> &'static str {
        if self.is_encrypted { "__Host-remote-llm-app" } else { "remote-llm-app" }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_pages_own_requests_pass() {
        let site = Site::new(Some("https://llm.test/"), false);
        for (method, given, passes) in [
            ("GET", "", true),
            ("GET", "sec-fetch-site=same-origin", true),
            ("GET", "sec-fetch-site=same-site", false),
            ("GET", "origin=https://other.test", false),
            ("GET", "upgrade=websocket", false),
            ("GET", "upgrade=websocket origin=https://inner.test:8443", true),
            ("POST", "", false),
            ("POST", "origin=https://llm.test", true),
            ("POST", "origin=https://llm.test:444", false),
            ("POST", "origin=https://a.llm.test", false),
            ("POST", "origin=http://inner.test:8443", false),
            ("POST", "origin=null", false),
        ] {
            let pairs = given.split_whitespace().filter_map(|pair| pair.split_once('='));
            let pairs = pairs.chain([("host", "inner.test:8443")]);
            let headers =
                pairs.map(|(name, value)| (name.parse().unwrap(), value.parse().unwrap()));
            let checked = site.check_origin(&method.parse().unwrap(), &headers.collect());
            assert_eq!(checked.is_ok(), passes, "{method} {given}");
        }
    }
}
