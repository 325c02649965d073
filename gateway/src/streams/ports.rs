//! Connections between the sandbox's loopback and the client's.

use std::sync::Arc;
use std::time::Duration;

use remote_llm_link::{Channel, MAX_PORTS, Message, splice};
use remote_llm_protocol::Failure;
use remote_llm_store::Switch;
use tokio::sync::mpsc;
use tokio::task::JoinSet;

use super::{Peer, no_sandbox};
use crate::session::Session;

const LOOK_INTERVAL: Duration = Duration::from_millis(500);
/// From here on Linux picks ports itself, for the gate, for agents' insides and for tests.
const FIRST_PICKED_PORT: u16 = 32768;

pub async fn connect(peer: &Peer, port: u16, channel: Channel) {
    let connected = async {
        admit_forwarding(peer, port).await?;
        peer.session.sandbox.running().ok_or_else(no_sandbox)?.connect_to_localhost(port).await
    };
    match connected.await {
        Ok(socket) => tokio::select! {
            _ = splice(channel, socket) => {}
            _ = peer.streams.turned_off(Switch::PortsOut) => {}
        },
        Err(failure) => peer.refuse(channel, failure).await,
    }
}

pub async fn forward(peer: &Peer, port: u16, channel: &mut Channel) -> Result<(), Failure> {
    admit_forwarding(peer, port).await?;
    let _ = channel.send(Message::Ready).await;
    Ok(())
}

/// Says nothing of any port while forwarding is turned off, so that none is offered.
pub async fn watch(peer: &Peer, channel: &mut Channel) -> Result<(), Failure> {
    let mut told = None;
    loop {
        let mut ports = peer.session.sandbox.listening_ports().await;
        ports.retain(|port| *port < FIRST_PICKED_PORT);
        ports.truncate(MAX_PORTS);
        if !ports.is_empty() && check(peer, Switch::PortsOut).await.is_err() {
            ports.clear();
        }
        if told.replace(ports.clone()).as_ref() != Some(&ports)
            && channel.send(Message::Listening(ports)).await.is_err()
            || tokio::time::timeout(LOOK_INTERVAL, channel.next()).await.is_ok()
        {
            return Ok(());
        }
    }
}

pub async fn expose(peer: &Arc<Peer>, port: u16, channel: &mut Channel) -> Result<(), Failure> {
    let too_many = |_| Failure::invalid(format!("at most {MAX_PORTS} ports can be exposed"));
    let _place = peer.exposed.try_acquire().map_err(too_many)?;
    if port == 0 {
        return Err(Failure::invalid("0 is not a port"));
    }
    record_use(peer, Switch::PortsIn, port).await?;
    let _withdrawal = Withdrawal(peer.session.clone(), port);
    let (taker, mut connections) = mpsc::channel(1);
    peer.session.sandbox.expose(port, taker).await;
    let _ = channel.send(Message::Ready).await;

    let mut carried = JoinSet::new();
    let mut turned_off = std::pin::pin!(peer.streams.turned_off(Switch::PortsIn));
    loop {
        let next = async {
            let slot = peer.connections.clone().acquire_owned().await;
            Some((slot, connections.recv().await?))
        };
        tokio::select! {
            Some((slot, connection)) = next => match connection {
                Ok(socket) => {
                    let peer = peer.clone();
                    carried.spawn(async move {
                        let _places = (slot, peer.enter()?);
                        splice(peer.link.open(Message::Connect(port)).await?, socket).await
                    });
                }
                Err(failure) => drop(channel.send(Message::Notice(failure.message)).await),
            },
            Some(_) = carried.join_next() => {}
            _ = channel.next() => return Ok(()),
            failure = &mut turned_off => return Err(failure),
        }
    }
}

async fn admit_forwarding(peer: &Peer, port: u16) -> Result<(), Failure> {
    let mut forwarded = peer.forwarded.lock().await;
    if forwarded.contains(&port) {
        drop(forwarded);
        return check(peer, Switch::PortsOut).await;
    }
    if forwarded.len() >= MAX_PORTS {
        return Err(Failure::invalid(format!("at most {MAX_PORTS} ports can be forwarded")));
    }
    forwarded.insert(port);
    record_use(peer, Switch::PortsOut, port).await.inspect_err(|_| _ = forwarded.remove(&port))
}

async fn record_use(peer: &Peer, switch: Switch, port: u16) -> Result<(), Failure> {
    let subject = format!("{port} of {}", peer.session.id);
    peer.streams.sessions.store.use_switch(&peer.session.user, switch, &subject).await
}

async fn check(peer: &Peer, switch: Switch) -> Result<(), Failure> {
    switch.check(&peer.streams.sessions.store.settings().await?.turned_off)
}

/// Must be dropped after its port's receiver.
struct Withdrawal(Arc<Session>, u16);

impl Drop for Withdrawal {
    fn drop(&mut self) {
        let (session, port) = (self.0.clone(), self.1);
        tokio::spawn(async move { session.sandbox.withdraw(port).await });
    }
}
