//! Makes the sandbox's network lead to two sockets, for the programs that use no proxy. The network
//! has only a loopback device, so nothing here can let a packet out.

mod filter;
mod netlink;

use std::io;
use std::net::{Ipv4Addr, SocketAddr, UdpSocket};
use std::os::fd::OwnedFd;

use rustix::thread::UnshareFlags;
use socket2::{Domain, Socket, Type};

use self::netlink::{Messages, attribute};
use super::while_doing;
use crate::network::INTERCEPT_ADDRESS;

/// Of the loopback, in every network.
const DEVICE: u32 = 1;

/// Gives the listener for connections and the socket for name queries. After the inner error the
/// sandbox works without them. It must be called before the init has a second thread.
pub fn intercept() -> io::Result<io::Result<[OwnedFd; 2]>> {
    if let Err(error) = make_own_network() {
        return Ok(Err(while_doing("make a network namespace")(error)));
    }
    start_loopback().map_err(while_doing("start the loopback device"))?;
    Ok(divert())
}

/// Bubblewrap's belongs to an outer user namespace, in which the init has no capability.
#[expect(unsafe_code)]
fn make_own_network() -> rustix::io::Result<()> {
    // SAFETY: the danger of `unshare` is a table of descriptors that other threads do not see.
    // Only the network is unshared here.
    unsafe { rustix::thread::unshare_unsafe(UnshareFlags::NEWNET) }
}

fn start_loopback() -> io::Result<()> {
    let (any_kind, up) = (0, libc::IFF_UP as u32);
    let link = [any_kind, DEVICE, up, up].map(u32::to_ne_bytes);
    Messages::default().request(libc::RTM_SETLINK, &[link.as_flattened()]).send(None)
}

fn divert() -> io::Result<[OwnedFd; 2]> {
    let listener = listen().map_err(while_doing("listen for connections"))?;
    let queries = UdpSocket::bind(INTERCEPT_ADDRESS).map_err(while_doing("listen for names"))?;
    queries.set_nonblocking(true)?;
    filter::divert_to(INTERCEPT_ADDRESS).map_err(while_doing("add an nftables rule"))?;
    route_all_to_loopback().map_err(while_doing("add a route"))?;
    Ok([listener.into(), queries.into()])
}

fn listen() -> io::Result<Socket> {
    let listener = Socket::new(Domain::IPV4, Type::STREAM.nonblocking(), None)?;
    listener.set_ip_transparent_v4(true)?;
    listener.bind(&SocketAddr::from(INTERCEPT_ADDRESS).into())?;
    listener.listen(1024).map(|()| listener)
}

/// As `ip route add local default dev lo src 127.0.0.1 table main`. With that source, the rule lets
/// the answers pass, and a program that asks the routes for its own address gets one that answers.
fn route_all_to_loopback() -> io::Result<()> {
    let everywhere = [libc::AF_INET as u8, 0, 0, 0];
    let local = [libc::RT_TABLE_MAIN, libc::RTPROT_BOOT, libc::RT_SCOPE_HOST, libc::RTN_LOCAL];
    let (flags, device) = ([0; 4], attribute(libc::RTA_OIF, &DEVICE.to_ne_bytes()));
    let source = attribute(libc::RTA_PREFSRC, &Ipv4Addr::LOCALHOST.octets());
    let route: [&[u8]; 5] = [&everywhere, &local, &flags, &device, &source];
    Messages::default().request(libc::RTM_NEWROUTE, &route).send(None)
}
