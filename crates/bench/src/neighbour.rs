//! Another program's server on a free port of loopback.

use std::net::{Ipv4Addr, SocketAddr, TcpListener, TcpStream};
use std::process::{Child, Command, Stdio};
use std::time::Duration;

use anyhow::{Context, Result, bail};

/// Ends when it is dropped.
pub struct Neighbour {
    pub address: SocketAddr,
    child: Child,
}

impl Neighbour {
    /// Waits until the program listens at the address that `command` is given.
    pub fn start(command: impl FnOnce(SocketAddr) -> Result<Command>) -> Result<Self> {
        let address = TcpListener::bind((Ipv4Addr::LOCALHOST, 0))?.local_addr()?;
        let mut command = command(address)?;
        let name = command.get_program().display().to_string();
        let child =
            command.stdin(Stdio::null()).stdout(Stdio::null()).stderr(Stdio::null()).spawn();
        let mut neighbour =
            Self { address, child: child.with_context(|| format!("cannot run {name}"))? };
        while TcpStream::connect(address).is_err() {
            if let Some(status) = neighbour.child.try_wait()? {
                bail!("{name} has ended with {status}");
            }
            std::thread::sleep(Duration::from_millis(20));
        }
        Ok(neighbour)
    }
}

impl Drop for Neighbour {
    fn drop(&mut self) {
        self.child.kill().ok();
        self.child.wait().ok();
    }
}
