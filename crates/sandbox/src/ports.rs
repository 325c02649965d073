//! The ports of a sandbox's loopback, in both of its address families.

use std::io;
use std::net::{Ipv4Addr, Ipv6Addr, SocketAddr};

use remote_llm_protocol::Failure;
use tokio::net::{TcpListener, TcpSocket, TcpStream};

use crate::Sandbox;
use crate::control::{Reply, Request};

impl Sandbox {
    /// The ports that listen on the loopback or on every address, in order.
    pub async fn listening_ports(&self) -> Result<Vec<u16>, Failure> {
        match self.ask(&Request::ListeningPorts).await?.message {
            Reply::Ports(ports) => Ok(ports),
            _ => Err(Failure::other("the sandbox does not say which ports listen")),
        }
    }

    /// Connects to what a program inside would call `localhost`.
    pub async fn connect_to_localhost(&self, port: u16) -> Result<TcpStream, Failure> {
        let failure = match self.connect(port).await {
            Ok(stream) => return Ok(stream),
            Err(failure) => failure,
        };
        let Ok(socket) = self.socket_of(&Request::Socket6).await else { return Err(failure) };
        socket.connect((Ipv6Addr::LOCALHOST, port).into()).await.map_err(|_| failure)
    }

    /// Listens as `localhost`. A host without IPv6 gives one listener.
    pub async fn listen_as_localhost(&self, port: u16) -> Result<Vec<TcpListener>, Failure> {
        let cannot = |error| {
            Failure::because(format!("cannot listen on port {port} in the sandbox"), &error)
        };
        let socket = self.socket_of(&Request::Socket).await?;
        let mut listeners = vec![listen(socket, (Ipv4Addr::LOCALHOST, port)).map_err(cannot)?];
        if let Ok(socket) = self.socket_of(&Request::Socket6).await {
            match listen(socket, (Ipv6Addr::LOCALHOST, port)) {
                Err(error) if error.kind() == io::ErrorKind::AddrInUse => {
                    return Err(cannot(error));
                }
                listener => listeners.extend(listener),
            }
        }
        Ok(listeners)
    }
}

fn listen(socket: TcpSocket, address: impl Into<SocketAddr>) -> io::Result<TcpListener> {
    socket.set_reuseaddr(true)?;
    socket.bind(address.into())?;
    socket.listen(1024)
}
