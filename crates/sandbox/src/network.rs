//! What programs in a sandbox send to other hosts without asking a proxy.

use std::net::{Ipv4Addr, SocketAddrV4, TcpListener, UdpSocket};

use remote_llm_protocol::Failure;

use crate::Sandbox;
use crate::control::{Packet, Reply, Request};

/// Where both sockets listen. No command can take a port that is this low.
pub const INTERCEPT_ADDRESS: SocketAddrV4 = SocketAddrV4::new(Ipv4Addr::new(127, 0, 0, 53), 53);
/// It stands for 127.0.0.1 there.
pub const HOST_NAME: &str = "sandbox";

/// Neither socket blocks.
pub struct Intercept {
    /// Takes each TCP connection to an IPv4 address outside the loopback. The local address of the
    /// accepted socket is the one that the program has asked for.
    pub connections: TcpListener,
    /// Takes the DNS queries.
    pub queries: UdpSocket,
}

impl Sandbox {
    /// Only the first call gets the sockets. The inner error says why this sandbox has none.
    pub async fn intercept(&self) -> Result<Result<Intercept, String>, Failure> {
        let Packet { message, descriptors } = self.ask(&Request::Intercept).await?;
        if let Reply::Unable(reason) = message {
            return Ok(Err(reason));
        }
        let [connections, queries] = <[_; 2]>::try_from(descriptors)
            .map_err(|_| Failure::other("the server has too many open files"))?;
        Ok(Ok(Intercept { connections: connections.into(), queries: queries.into() }))
    }
}
