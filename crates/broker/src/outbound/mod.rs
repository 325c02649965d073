//! The one route out of the server: through the outbound proxy if there is one, else direct. The
//! proxy variables of the server's own environment play no part.

pub mod client;
pub mod resolver;

use std::net::SocketAddr;
use std::str::FromStr;
use std::sync::Arc;
use std::time::{Duration, Instant};

use http::Uri;
use hyper_util::client::legacy::connect::HttpConnector;
use hyper_util::client::legacy::connect::proxy::{SocksV5, Tunnel};
use hyper_util::client::proxy::matcher::Matcher;
use hyper_util::rt::TokioIo;
use parking_lot::Mutex;
use remote_llm_protocol::Failure;
use remote_llm_store::{ProxyUrl, Settings};
use rustls_platform_verifier::ConfigVerifierExt;
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::TcpStream;
use tower::{BoxError, ServiceExt};
use url::{Host, Url};

use self::resolver::Resolver;

const CONNECT_TIMEOUT: Duration = Duration::from_secs(15);
/// A model may reason for minutes before it sends anything.
const SILENCE_TIMEOUT: Duration = Duration::from_secs(600);

/// Asks for `target` through `proxy`, without any key, and gives the time that an answer took.
pub async fn test_proxy(proxy: &ProxyUrl, target: &Url) -> Result<Duration, Failure> {
    let client = build_client(Some(proxy))?;
    let what = format!("cannot reach {} through {proxy}", target.host_str().unwrap_or_default());
    // Anything else passes through a tunnel, in which only the target can answer.
    let is_relayed = target.scheme() == "http" && proxy.expose().scheme().starts_with("http");
    let started = Instant::now();
    let failure = match client.head(target.clone()).timeout(CONNECT_TIMEOUT).send().await {
        Ok(response) if is_relayed && !is_from_a_provider(response.status()) => {
            Failure::other(format!("{what}: the answer was {}", response.status()))
        }
        Ok(_) => return Ok(started.elapsed()),
        Err(error) => Failure::because(what, &error.without_url()),
    };
    Err(failure
        .hint("check the proxy's address, user name and password, and that it allows the host"))
}

/// What providers answer to a request without a key. A proxy refuses with other statuses.
fn is_from_a_provider(status: http::StatusCode) -> bool {
    status.is_success() || matches!(status.as_u16(), 401 | 404 | 405)
}

pub(crate) struct Outbound {
    configured: Option<ProxyUrl>,
    resolver: Option<Resolver>,
    /// The last client with its proxy. Calls in flight keep theirs after a change.
    client: Mutex<Option<(Option<ProxyUrl>, reqwest::Client)>>,
    /// For an https proxy, and for a user's own address.
    tls: Mutex<Option<Arc<rustls::ClientConfig>>>,
}

pub trait Stream: AsyncRead + AsyncWrite + Send + Unpin {}

impl<T: AsyncRead + AsyncWrite + Send + Unpin> Stream for T {}

impl Outbound {
    pub fn new(proxy: Option<&str>, resolver: Option<&str>) -> Result<Self, Failure> {
        let configured = variable("OUTBOUND_PROXY", proxy)?;
        let resolver = variable("OUTBOUND_DNS", resolver)?;
        Ok(Self { configured, resolver, client: Mutex::default(), tls: Mutex::default() })
    }

    pub fn proxy<'a>(&'a self, settings: &'a Settings) -> Option<&'a ProxyUrl> {
        settings.proxy.as_ref().or(self.configured.as_ref())
    }

    pub fn client(&self, settings: &Settings) -> Result<reqwest::Client, Failure> {
        let (proxy, mut last) = (self.proxy(settings), self.client.lock());
        match &*last {
            Some((known, client)) if known.as_ref() == proxy => Ok(client.clone()),
            _ => Ok(last.insert((proxy.cloned(), build_client(proxy)?)).1.clone()),
        }
    }

    /// `None` if the operator must choose one first.
    pub fn resolver(&self, settings: &Settings) -> Option<&Resolver> {
        match (self.proxy(settings).map(|proxy| proxy.expose().scheme()), &self.resolver) {
            // `socks5`, unlike `socks5h`, says that the proxy is to be given no names.
            (None, _) | (Some("socks5"), None | Some(Resolver::Proxy)) => Some(&Resolver::Server),
            (Some(_), chosen) => chosen.as_ref(),
        }
    }

    pub async fn connect(
        &self,
        settings: &Settings,
        host: &Host,
        port: u16,
    ) -> Result<Box<dyn Stream>, BoxError> {
        let connecting = async {
            match self.proxy(settings) {
                Some(proxy) => self.connect_through(proxy, host, port).await,
                None => {
                    let stream = TcpStream::connect(format!("{host}:{port}")).await?;
                    stream.set_nodelay(true)?;
                    Ok(Box::new(stream) as Box<dyn Stream>)
                }
            }
        };
        tokio::time::timeout(CONNECT_TIMEOUT, connecting).await?
    }

    async fn connect_through(
        &self,
        proxy: &ProxyUrl,
        host: &Host,
        port: u16,
    ) -> Result<Box<dyn Stream>, BoxError> {
        let scheme = proxy.expose().scheme();
        let mut authority = format!("{host}:{port}");
        if scheme == "socks5" {
            let found = tokio::net::lookup_host(authority).await?.min_by_key(SocketAddr::is_ipv6);
            authority = found.ok_or("the name has no address")?.to_string();
        }
        let target: Uri = format!("https://{authority}").parse()?;
        let route = Matcher::builder().all(with_port(proxy).as_str()).build_strict()?;
        let route = route.intercept(&target).ok_or("the outbound proxy's URL cannot be used")?;
        let mut tcp = HttpConnector::new();
        tcp.enforce_http(false);
        tcp.set_nodelay(true);
        if scheme.starts_with("socks") {
            let mut socks = SocksV5::new(route.uri().clone(), tcp);
            if let Some((user, password)) = route.raw_auth() {
                socks = socks.with_auth(user.to_owned(), password.to_owned());
            }
            return Ok(Box::new(socks.oneshot(target).await?.into_inner()));
        }
        let connector = hyper_rustls::HttpsConnector::from((tcp, self.tls()?));
        let mut tunnel = Tunnel::new(route.uri().clone(), connector);
        if let Some(credentials) = route.basic_auth() {
            tunnel = tunnel.with_auth(credentials.clone());
        }
        Ok(Box::new(TokioIo::new(tunnel.oneshot(target).await?)))
    }

    pub fn tls(&self) -> Result<Arc<rustls::ClientConfig>, rustls::Error> {
        let mut tls = self.tls.lock();
        if let Some(config) = &*tls {
            return Ok(config.clone());
        }
        Ok(tls.insert(Arc::new(rustls::ClientConfig::with_platform_verifier()?)).clone())
    }
}

fn variable<T>(name: &str, value: Option<&str>) -> Result<Option<T>, Failure>
where
    T: FromStr<Err = Failure>,
{
    let parsed = value.filter(|text| !text.trim().is_empty()).map(str::parse).transpose();
    parsed.map_err(|failure: Failure| failure.context(name))
}

fn build_client(proxy: Option<&ProxyUrl>) -> Result<reqwest::Client, Failure> {
    let failed = |error: reqwest::Error| {
        Failure::because("cannot set up the server's HTTP client", &error.without_url())
    };
    let mut builder = reqwest::Client::builder()
        .no_proxy()
        .http1_only()
        .redirect(reqwest::redirect::Policy::none())
        .connect_timeout(CONNECT_TIMEOUT)
        .read_timeout(SILENCE_TIMEOUT);
    if let Some(proxy) = proxy {
        builder = builder.proxy(reqwest::Proxy::all(with_port(proxy)).map_err(failed)?);
    }
    builder.build().map_err(failed)
}

fn with_port(proxy: &ProxyUrl) -> Url {
    let mut url = proxy.expose().clone();
    if url.port_or_known_default().is_none() {
        url.set_port(Some(1080)).expect("a proxy's URL has a host");
    }
    url
}
