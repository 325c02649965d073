//! A port of this machine's loopback that leads to one in the sandbox.

use std::collections::BTreeSet;
use std::io;
use std::net::{Ipv4Addr, Ipv6Addr, SocketAddr};
use std::sync::Arc;
use std::time::Duration;

use futures_util::StreamExt;
use futures_util::stream::{self, select_all};
use remote_llm_link::{Message, splice};
use remote_llm_protocol::Failure;
use tokio::net::{TcpListener, TcpSocket};
use tokio::sync::{Semaphore, mpsc};
use tokio::task::JoinSet;

use super::tether::Tether;
use crate::ChatEvent;

/// How many ports after a taken one are tried, before the system picks one.
const NEIGHBOURS: u16 = 10;

pub struct Listener {
    pub port: u16,
    sockets: Vec<TcpListener>,
}

impl Listener {
    /// Takes `wanted`, or another port if that is not free. One that is `exposed` would lead in a
    /// circle.
    pub fn near(wanted: u16, exposed: &BTreeSet<u16>) -> Result<Self, Failure> {
        let near = (wanted..=wanted.saturating_add(NEIGHBOURS)).filter(|it| !exposed.contains(it));
        let found = near.chain([0]).find_map(|port| Self::at(port).ok());
        found
            .map_or_else(|| Self::at(0), Ok)
            .map_err(|error| Failure::because("cannot listen on this machine's loopback", &error))
    }

    /// A browser may take `localhost` for either address, so both must be ours.
    fn at(port: u16) -> io::Result<Self> {
        let first = listen(TcpSocket::new_v4(), (Ipv4Addr::LOCALHOST, port))?;
        let (port, mut sockets) = (first.local_addr()?.port(), vec![first]);
        match listen(TcpSocket::new_v6(), (Ipv6Addr::LOCALHOST, port)) {
            Err(error) if error.kind() == io::ErrorKind::AddrInUse => return Err(error),
            second => sockets.extend(second),
        }
        Ok(Self { port, sockets })
    }

    /// Tells the user why connections fail, each time that the reason changes.
    pub async fn serve(
        self,
        target: u16,
        tether: Tether,
        slots: Arc<Semaphore>,
        events: mpsc::Sender<ChatEvent>,
    ) {
        let mut connections = select_all(
            self.sockets
                .into_iter()
                .map(|socket| stream::poll_fn(move |task| socket.poll_accept(task).map(Some))),
        );
        let (mut carried, mut told) = (JoinSet::new(), None);
        loop {
            let next = async { (slots.clone().acquire_owned().await, connections.next().await) };
            tokio::select! {
                (slot, accepted) = next => match accepted {
                    Some(Ok((socket, _))) => {
                        let tether = tether.clone();
                        carried.spawn(async move {
                            let _slot = slot;
                            splice(tether.channel(Message::Connect(target)).await.ok()?, socket).await
                        });
                    }
                    // The process is out of descriptors.
                    _ => tokio::time::sleep(Duration::from_millis(100)).await,
                },
                Some(ended) = carried.join_next() => {
                    if let Ok(Some(failure)) = ended
                        && told.replace(failure.clone()).as_ref() != Some(&failure)
                    {
                        let _ = events.try_send(ChatEvent::Warning(failure));
                    }
                }
            }
        }
    }
}

fn listen(
    socket: io::Result<TcpSocket>,
    address: impl Into<SocketAddr>,
) -> io::Result<TcpListener> {
    let socket = socket?;
    // Other systems would then let us take a port from a program that listens on every address.
    socket.set_reuseaddr(cfg!(target_os = "linux"))?;
    socket.bind(address.into())?;
    socket.listen(1024)
}
