//! The ports in a sandbox that lead to its gate.

use std::convert::Infallible;
use std::io;
use std::net::SocketAddr;
use std::sync::Arc;

use axum::body::Body;
use axum::serve::Listener;
use hyper::body::Incoming;
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper_util::rt::TokioIo;
use remote_llm_protocol::Failure;
use remote_llm_sandbox::{Intercept, Sandbox};
use tokio::net::{TcpListener, TcpStream, UdpSocket};
use tokio::sync::Semaphore;
use tokio_util::sync::{CancellationToken, DropGuard};

use crate::calls;
use crate::gate::Gate;
use crate::proxy::{self, GateConnection, intercepted};

/// Further connections wait, so that one sandbox cannot use up the server's file descriptors.
const MAX_CONNECTIONS: usize = 256;

/// A gate that listens. Dropping it closes its ports and every connection that came through them.
pub struct Serving {
    address: SocketAddr,
    places: Arc<Semaphore>,
    stop: DropGuard,
}

impl Gate {
    /// Serves a port in the sandbox as [`serve`](Self::serve) does, and the programs there that use
    /// no proxy.
    pub async fn serve_in(&self, sandbox: &Sandbox) -> Result<Serving, Failure> {
        if sandbox.is_isolated() {
            self.0.sandbox.get_or_init(|| sandbox.downgrade());
        }
        let serving = self.serve(sandbox.listen().await?)?;
        match sandbox.intercept().await? {
            Ok(intercept) => serving.add(self.clone(), intercept).map_err(cannot_listen)?,
            Err(reason) => tracing::debug!(reason, "only programs that use the proxy reach a host"),
        }
        Ok(serving)
    }

    /// Serves provider calls under `/{provider}/`, and an HTTP proxy, on one port.
    pub fn serve(&self, listener: std::net::TcpListener) -> Result<Serving, Failure> {
        let serving = Serving {
            address: listener.local_addr().map_err(cannot_listen)?,
            places: Arc::new(Semaphore::new(MAX_CONNECTIONS)),
            stop: CancellationToken::new().drop_guard(),
        };
        let gate = self.clone();
        let serve = move |stream, connection| serve(gate.clone(), stream, connection);
        serving.accept(listener, serve).map_err(cannot_listen)?;
        Ok(serving)
    }
}

impl Serving {
    pub fn address(&self) -> SocketAddr {
        self.address
    }

    fn add(&self, gate: Gate, Intercept { connections, queries }: Intercept) -> io::Result<()> {
        let names = Arc::default();
        self.spawn(intercepted::answer_queries(UdpSocket::from_std(queries)?, Arc::clone(&names)));
        self.accept(connections, move |stream, _| {
            intercepted::serve(gate.clone(), names.clone(), stream)
        })
    }

    fn accept<Work: Future + Send + 'static>(
        &self,
        listener: std::net::TcpListener,
        serve: impl Fn(TcpStream, GateConnection) -> Work + Send + 'static,
    ) -> io::Result<()> {
        listener.set_nonblocking(true)?;
        let mut listener = TcpListener::from_std(listener)?;
        let (places, stop) = (self.places.clone(), self.stop.token().clone());
        self.spawn(async move {
            loop {
                let (stream, _) = Listener::accept(&mut listener).await;
                let Ok(place) = places.clone().acquire_owned().await else { return };
                // Fails only if the peer has gone already.
                let _ = stream.set_nodelay(true);
                let connection = GateConnection { stop: stop.clone(), place: Arc::new(place) };
                connection.spawn(serve(stream, connection.clone()));
            }
        });
        Ok(())
    }

    fn spawn(&self, work: impl Future<Output = ()> + Send + 'static) {
        tokio::spawn(self.stop.token().clone().run_until_cancelled_owned(work));
    }
}

fn cannot_listen(error: io::Error) -> Failure {
    Failure::because("cannot listen for the sandbox's traffic", &error)
}

async fn serve(gate: Gate, stream: TcpStream, connection: GateConnection) -> io::Result<()> {
    let service = service_fn(|request: http::Request<Incoming>| {
        let (gate, connection) = (gate.clone(), connection.clone());
        async move {
            let request = request.map(Body::new);
            // Only a request to a proxy names a host in its first line.
            Ok::<_, Infallible>(match request.uri().authority() {
                Some(_) => proxy::handle(&gate, request, &connection).await,
                None => calls::handle(&gate, request, calls::CallOrigin::Sandbox).await,
            })
        }
    });
    let served = http1::Builder::new().serve_connection(TokioIo::new(stream), service);
    served.with_upgrades().await.map_err(io::Error::other)
}
