//! Serves a router on one address, with TLS if there is a certificate.

mod anonymous;

use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use axum::Router;
use axum::extract::{ConnectInfo, Request};
use hyper::body::Incoming;
use hyper_util::rt::{TokioIo, TokioTimer};
use remote_llm_protocol::Failure;
use remote_llm_web::UserCounts;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::{TcpListener, TcpStream};
use tokio_rustls::TlsAcceptor;
use tokio_util::sync::CancellationToken;
use tower::ServiceExt;

use self::anonymous::{AnonymousSlot, AnonymousSlots};
use crate::settings::TlsFiles;

const MAX_HEADER_BYTES: usize = 32 << 10;
/// For the TLS handshake and the first header together.
const FIRST_REQUEST_LIMIT: Duration = Duration::from_secs(10);
/// Longer than the idle time of clients' and proxies' pools, so that they close first.
const IDLE_LIMIT: Duration = Duration::from_secs(120);

pub struct Listener {
    service: &'static str,
    address: SocketAddr,
    socket: TcpListener,
    tls: Option<TlsAcceptor>,
}

impl Listener {
    pub async fn bind(
        service: &'static str,
        address: SocketAddr,
        tls: Option<TlsAcceptor>,
    ) -> Result<Self, Failure> {
        let failed = |error: std::io::Error| {
            Failure::because(format_args!("the {service} cannot listen on {address}"), &error)
                .hint(format!("set {}_ADDR to another address", service.to_ascii_uppercase()))
        };
        let socket = TcpListener::bind(address).await.map_err(failed)?;
        Ok(Self { service, address: socket.local_addr().map_err(failed)?, socket, tls })
    }

    pub fn address(&self) -> SocketAddr {
        self.address
    }

    pub async fn serve(mut self, router: Router) {
        tracing::info!(service = %self.service, address = %self.address, "listening");
        let (mut anonymous, counts) = (AnonymousSlots::default(), UserCounts::default());
        loop {
            let (stream, peer) = axum::serve::Listener::accept(&mut self.socket).await;
            let _ = stream.set_nodelay(true);
            let (router, counts, tls) = (router.clone(), counts.clone(), self.tls.clone());
            let place = anonymous.admit().await;
            let (evicted, first_header) = (place.evicted.clone(), CancellationToken::new());
            let connection =
                Connection { peer, router, counts, place, first_header: first_header.clone() };
            let silent = async move {
                if tokio::time::timeout(FIRST_REQUEST_LIMIT, first_header.cancelled()).await.is_ok()
                {
                    std::future::pending::<()>().await;
                }
            };
            tokio::spawn(async move {
                tokio::select! {
                    () = connection.serve(stream, tls) => {}
                    () = evicted.cancelled() => {}
                    () = silent => {}
                }
            });
        }
    }
}

pub fn acceptor(files: &TlsFiles) -> Result<TlsAcceptor, Failure> {
    let unreadable = |name: &str, path: &std::path::Path, error| {
        Failure::invalid(format!(
            "{name} is {}, which cannot be read as PEM: {error}",
            path.display()
        ))
    };
    let chain = CertificateDer::pem_file_iter(&files.certificate)
        .and_then(Iterator::collect)
        .map_err(|error| unreadable("TLS_CERT", &files.certificate, error))?;
    let key = PrivateKeyDer::from_pem_file(&files.key)
        .map_err(|error| unreadable("TLS_KEY", &files.key, error))?;
    let provider = Arc::new(rustls::crypto::aws_lc_rs::default_provider());
    let config = rustls::ServerConfig::builder_with_provider(provider)
        .with_safe_default_protocol_versions()
        .and_then(|builder| builder.with_no_client_auth().with_single_cert(chain, key));
    let config =
        config.map_err(|error| Failure::because("TLS_CERT and TLS_KEY are no pair", &error))?;
    Ok(TlsAcceptor::from(Arc::new(config)))
}

/// Takes the visitor's address from the proxy in front, in place of the proxy's own.
pub async fn trust_proxy(mut request: Request) -> Request {
    let header = request.headers().get("x-real-ip").and_then(|value| value.to_str().ok());
    if let Some(address) = header.and_then(|text| text.parse().ok()) {
        request.extensions_mut().insert(ConnectInfo(SocketAddr::new(address, 0)));
    }
    request
}

struct Connection {
    peer: SocketAddr,
    router: Router,
    counts: UserCounts,
    place: AnonymousSlot,
    /// Set by the first whole header.
    first_header: CancellationToken,
}

impl Connection {
    async fn serve(self, stream: TcpStream, tls: Option<TlsAcceptor>) {
        let Some(tls) = tls else { return self.serve_http(stream).await };
        if let Ok(stream) = tls.accept(stream).await {
            self.serve_http(stream).await;
        }
    }

    async fn serve_http(self, stream: impl AsyncRead + AsyncWrite + Unpin + Send + 'static) {
        let Self { peer, router, counts, place, first_header } = self;
        let on_token = Arc::new(move || place.release());
        let service = hyper::service::service_fn(move |mut request: Request<Incoming>| {
            first_header.cancel();
            let slot = counts.slot(on_token.clone());
            request.extensions_mut().insert(ConnectInfo(peer));
            request.extensions_mut().insert(slot.clone());
            let response = router.clone().oneshot(request);
            async move {
                let _slot = slot;
                response.await
            }
        });
        let connection = hyper::server::conn::http1::Builder::new()
            .timer(TokioTimer::new())
            .header_read_timeout(IDLE_LIMIT)
            .max_header_size(MAX_HEADER_BYTES)
            .serve_connection(TokioIo::new(stream), service);
        if let Err(error) = connection.with_upgrades().await {
            tracing::debug!(%error, "a connection broke");
        }
    }
}
