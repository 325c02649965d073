use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use parking_lot::Mutex;
use remote_llm_protocol::http::{Page, Problem};
use remote_llm_protocol::{Failure, FailureKind, Secret, VERSION, VERSION_HEADER};
use reqwest::header::{AUTHORIZATION, HeaderMap, HeaderValue};
use reqwest::{Certificate, Method, RequestBuilder, Response, StatusCode};
use serde::de::DeserializeOwned;
use tokio_util::sync::CancellationToken;

use crate::GatewayUrl;

const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);
/// For the small JSON routes. Transfers take as long as the link needs.
const QUERY_TIMEOUT: Duration = Duration::from_secs(30);

/// A gateway, and what it takes to be let in.
#[derive(Clone, Debug)]
pub struct Login {
    pub gateway: GatewayUrl,
    pub token: Secret,
    /// PEM certificates to trust in place of the system's.
    pub ca_cert: Option<PathBuf>,
}

/// Makes every request to one gateway, the WebSocket's handshake too, so that all of them share
/// the token, the trusted certificates and the proxy.
#[derive(Clone, Debug)]
pub struct Http {
    login: Login,
    pool: Arc<Mutex<Pool>>,
}

/// The connections that were made since the link was last lost.
#[derive(Debug)]
struct Pool {
    client: reqwest::Client,
    abandoned: CancellationToken,
}

impl Pool {
    fn new(login: &Login) -> Result<Self, Failure> {
        let bearer = format!("Bearer {}", login.token.expose().trim());
        let mut bearer = HeaderValue::try_from(bearer).map_err(|_| {
            Failure::invalid("the token has characters that no token has")
                .hint("copy it again, as one line")
        })?;
        bearer.set_sensitive(true);
        let mut headers = HeaderMap::from_iter([(AUTHORIZATION, bearer)]);
        headers.insert(VERSION_HEADER, VERSION.into());

        let builder = reqwest::Client::builder()
            .default_headers(headers)
            .user_agent(concat!("remote-llm/", env!("CARGO_PKG_VERSION")))
            .redirect(reqwest::redirect::Policy::none())
            .http1_only()
            .tcp_nodelay(true)
            .connect_timeout(CONNECT_TIMEOUT);
        let builder = match (login.gateway.is_encrypted(), &login.ca_cert) {
            // A proxy would see the token, and loading the system's roots would take longer than
            // a whole warm turn.
            (false, _) => builder.no_proxy().tls_certs_only([]),
            (true, Some(path)) => builder.tls_certs_only(read_certificates(path)?),
            (true, None) => builder,
        };
        let client = builder.build().map_err(|e| Failure::because("cannot set up TLS", &e))?;
        Ok(Self { client, abandoned: CancellationToken::new() })
    }
}

impl Http {
    pub fn new(login: &Login) -> Result<Self, Failure> {
        Ok(Self { login: login.clone(), pool: Arc::new(Mutex::new(Pool::new(login)?)) })
    }

    pub fn gateway(&self) -> &GatewayUrl {
        &self.login.gateway
    }

    /// Starts a request for [`send`](Self::send). `path` begins with a slash.
    pub fn request(&self, method: Method, path: &str) -> RequestBuilder {
        self.pool.lock().client.request(method, format!("{}{path}", self.gateway()))
    }

    /// Gives only a successful response from a gateway of our version. A failure that may pass
    /// has the kind [`FailureKind::Unavailable`].
    pub async fn send(&self, request: RequestBuilder) -> Result<Response, Failure> {
        let response = self.answer_to(request).await?;
        let status = response.status();
        if status.is_success() || status == StatusCode::SWITCHING_PROTOCOLS {
            return Ok(response);
        }
        if status == StatusCode::UNAUTHORIZED {
            return Err(self.token_refused());
        }
        Err(match response.json::<Problem>().await {
            Ok(problem) => problem.into(),
            Err(_) => Failure::other(format!("the gateway answered {status}")),
        })
    }

    /// Any response from a gateway of our version.
    pub(crate) async fn answer_to(&self, request: RequestBuilder) -> Result<Response, Failure> {
        let abandoned = self.pool.lock().abandoned.clone();
        let mut response = self.unless_abandoned(&abandoned, request.send()).await?;
        response.extensions_mut().insert(abandoned);
        let version = response.headers().get(VERSION_HEADER).and_then(|v| v.to_str().ok());
        stranger(self.gateway(), response.status(), version).map_or(Ok(response), Err)
    }

    /// Sends a request with a short JSON answer. An empty one reads as `null`.
    pub async fn json<T: DeserializeOwned>(&self, request: RequestBuilder) -> Result<T, Failure> {
        self.json_whenever(request.timeout(QUERY_TIMEOUT)).await
    }

    /// As [`json`](Self::json), for an answer that waits for other work.
    pub(crate) async fn json_whenever<T: DeserializeOwned>(
        &self,
        request: RequestBuilder,
    ) -> Result<T, Failure> {
        let mut response = self.send(request).await?;
        let mut body = Vec::new();
        while let Some(piece) = self.piece(&mut response).await? {
            body.extend_from_slice(&piece);
        }
        serde_json::from_slice(if body.is_empty() { b"null" } else { &body })
            .map_err(|error| Failure::because("the gateway's answer has the wrong shape", &error))
    }

    /// The next piece of the body of a response from [`send`](Self::send).
    pub async fn piece(&self, response: &mut Response) -> Result<Option<Bytes>, Failure> {
        let abandoned = response.extensions().get().cloned().unwrap_or_default();
        self.unless_abandoned(&abandoned, response.chunk()).await
    }

    /// Gets every page of a list.
    pub async fn list<T: DeserializeOwned>(&self, path: &str) -> Result<Vec<T>, Failure> {
        let mut items = Vec::new();
        let mut request = self.request(Method::GET, path);
        loop {
            let page: Page<T> = self.json(request).await?;
            items.extend(page.items);
            let Some(cursor) = page.next else { return Ok(items) };
            request = self.request(Method::GET, path).query(&[("cursor", cursor)]);
        }
    }

    /// Explains an error in sending a request or in reading its response's body.
    pub fn fault(&self, error: reqwest::Error) -> Failure {
        let error: &dyn std::error::Error = &error.without_url();
        let root = std::iter::successors(Some(error), |error| error.source()).last();
        explain_fault(self.gateway(), &root.unwrap_or(error).to_string())
    }

    pub(crate) async fn change(&self, request: RequestBuilder) -> Result<(), Failure> {
        self.send(request.timeout(QUERY_TIMEOUT)).await.map(drop)
    }

    /// Fails the requests in flight and forgets idle connections, which went silent with the link.
    pub(crate) fn abandon_connections(&self) -> Result<(), Failure> {
        let fresh = Pool::new(&self.login)?;
        std::mem::replace(&mut *self.pool.lock(), fresh).abandoned.cancel();
        Ok(())
    }

    async fn unless_abandoned<T>(
        &self,
        abandoned: &CancellationToken,
        step: impl Future<Output = reqwest::Result<T>>,
    ) -> Result<T, Failure> {
        match abandoned.run_until_cancelled(step).await {
            Some(result) => result.map_err(|error| self.fault(error)),
            None => Err(explain_fault(self.gateway(), "the connection was lost")),
        }
    }

    pub(crate) fn token_refused(&self) -> Failure {
        let gateway = self.gateway();
        Failure::new(FailureKind::Unauthorized, format!("{gateway} does not accept your token"))
            .hint(format!(
                "run `remote-llm login {gateway}`; you may need a new token from your admin"
            ))
    }
}

fn read_certificates(path: &Path) -> Result<Vec<Certificate>, Failure> {
    let what = format!("cannot read the certificates in {}", path.display());
    let pem = std::fs::read(path).map_err(|error| Failure::because(&what, &error))?;
    let pem = pem.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&pem);
    match Certificate::from_pem_bundle(pem) {
        Ok(certificates) if !certificates.is_empty() => Ok(certificates),
        _ => Err(Failure::invalid(format!("{what}: it holds no PEM certificate"))
            .hint("--ca-cert takes a file that starts with -----BEGIN CERTIFICATE-----")),
    }
}

/// Why this response is not from a gateway that we can talk to, if it is not.
fn stranger(gateway: &GatewayUrl, status: StatusCode, version: Option<&str>) -> Option<Failure> {
    Some(match (version.and_then(|version| version.parse::<u32>().ok()), status.as_u16()) {
        (Some(VERSION), _) => return None,
        (Some(theirs), _) => {
            Failure::invalid(format!("{gateway} speaks protocol {theirs}, this client {VERSION}"))
                .hint(if theirs > VERSION {
                    "upgrade remote-llm on this machine"
                } else {
                    "ask your admin to upgrade the server, or install the client of its release"
                })
        }
        (None, 502..=504) => {
            let message = format!("the gateway behind {gateway} is down: {status}");
            Failure::new(FailureKind::Unavailable, message)
                .hint("try again shortly, or tell your admin")
        }
        (None, 413) => Failure::other(format!("a proxy in front of {gateway} answered {status}"))
            .hint("ask your admin to raise its limit on request bodies"),
        (None, _) => Failure::other(format!(
            "{gateway} answered {status}, and not as a remote-llm gateway does"
        ))
        .hint("check the address: the gateway's port is 8080 by default"),
    })
}

/// The TLS library's errors reach us wrapped in I/O errors, so they are told apart by their text.
fn explain_fault(gateway: &GatewayUrl, cause: &str) -> Failure {
    if let Some(reason) = cause.strip_prefix("invalid peer certificate: ") {
        let hint = if reason.contains("CaUsedAsEndEntity") {
            "the server shows a CA's certificate; its admin must make one with CA:FALSE"
        } else if reason.contains("UnknownIssuer") || reason.contains("BadSignature") {
            "if your team has its own CA, name that certificate with --ca-cert FILE"
        } else {
            "check the address and this machine's clock, or tell your admin"
        };
        return Failure::other(format!("the certificate of {gateway} is not trusted: {reason}"))
            .hint(hint);
    }
    if cause.contains("corrupt message") {
        return Failure::other(format!("{gateway} does not speak TLS"))
            .hint("for a gateway on this machine, use http:// in place of https://");
    }
    if !gateway.is_encrypted() && cause.contains("invalid HTTP version") {
        return Failure::other(format!("{gateway} does not speak plain HTTP"))
            .hint("if the gateway has a certificate, use https:// in place of http://");
    }
    let hint = if cause.to_ascii_lowercase().contains("proxy") || cause.contains("SOCKS") {
        "check HTTPS_PROXY, ALL_PROXY and NO_PROXY"
    } else {
        "check the address and your network, and that remote-llm-server runs"
    };
    Failure::new(FailureKind::Unavailable, format!("cannot reach {gateway}: {cause}")).hint(hint)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_gateway_of_our_version_is_believed() {
        let gateway = "localhost:1".parse().unwrap();
        let check = |status: u16, version| stranger(&gateway, status.try_into().unwrap(), version);
        assert_eq!(check(404, Some("1")), None);
        assert_eq!(
            check(400, Some("2")).unwrap().hint.unwrap(),
            "upgrade remote-llm on this machine"
        );
        assert!(check(200, None).unwrap().message.contains("not as a remote-llm gateway"));
        assert_eq!(check(502, None).unwrap().kind, FailureKind::Unavailable);
    }
}
