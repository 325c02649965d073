//! The port in a sandbox that leads to its gate.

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
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::Semaphore;
use tokio_util::sync::{CancellationToken, DropGuard};

use crate::calls;
use crate::gate::Gate;
use crate::proxy::{self, GateConnection};

/// Further connections wait, so that one sandbox cannot use up the server's file descriptors.
const MAX_CONNECTIONS: usize = 256;

/// A gate that listens. Dropping it closes the port and every connection that came through it.
pub struct Serving {
    address: SocketAddr,
    _stop: DropGuard,
}

impl Gate {
    /// Serves provider calls under `/{provider}/`, and an HTTP proxy, on one port.
    pub fn serve(&self, listener: std::net::TcpListener) -> Result<Serving, Failure> {
        Serving::start(self.clone(), listener)
            .map_err(|error| Failure::because("cannot listen for the sandbox's traffic", &error))
    }
}

impl Serving {
    pub fn address(&self) -> SocketAddr {
        self.address
    }

    fn start(gate: Gate, listener: std::net::TcpListener) -> io::Result<Self> {
        listener.set_nonblocking(true)?;
        let address = listener.local_addr()?;
        let stop = CancellationToken::new();
        let accepting = accept(gate, TcpListener::from_std(listener)?, stop.clone());
        tokio::spawn(stop.clone().run_until_cancelled_owned(accepting));
        Ok(Self { address, _stop: stop.drop_guard() })
    }
}

async fn accept(gate: Gate, mut listener: TcpListener, stop: CancellationToken) {
    let places = Arc::new(Semaphore::new(MAX_CONNECTIONS));
    while let Ok(place) = places.clone().acquire_owned().await {
        let (stream, _) = Listener::accept(&mut listener).await;
        let connection = GateConnection { stop: stop.clone(), place: Arc::new(place) };
        connection.spawn(serve(gate.clone(), stream, connection.clone()));
    }
}

async fn serve(gate: Gate, stream: TcpStream, connection: GateConnection) -> io::Result<()> {
    stream.set_nodelay(true)?;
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
