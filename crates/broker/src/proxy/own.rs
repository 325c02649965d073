//! The addresses that mean the sandbox itself. A dev server prints any of them, and programs do not
//! agree on how `NO_PROXY` could name them all.

use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};

use remote_llm_protocol::Failure;
use remote_llm_sandbox::{HOST_NAME, Sandbox};
use tokio::net::TcpStream;
use url::Host;

const LOOPBACKS: [IpAddr; 2] = [IpAddr::V4(Ipv4Addr::LOCALHOST), IpAddr::V6(Ipv6Addr::LOCALHOST)];

pub(super) fn is_sandboxs_own(host: &Host) -> bool {
    !addresses_inside(host).is_empty()
}

/// `None` if the host may be one outside: it is not the sandbox's, or nothing listens there and the
/// admin could have listed it for a service on the server's own loopback.
pub(super) async fn connect_inside(
    sandbox: &Sandbox,
    host: &Host,
    port: u16,
) -> Option<Result<TcpStream, Failure>> {
    let mut failure = None;
    for address in addresses_inside(host) {
        match sandbox.connect_to((address, port).into()).await {
            Ok(stream) => return Some(Ok(stream)),
            Err(refused) => failure = failure.or(Some(refused)),
        }
    }
    failure.filter(|_| !may_mean_the_server(host)).map(Err)
}

fn addresses_inside(host: &Host) -> Vec<IpAddr> {
    let address = match host {
        Host::Domain(name) if name == HOST_NAME || name.rsplit('.').next() == Some("localhost") => {
            return LOOPBACKS.into();
        }
        Host::Domain(_) => return Vec::new(),
        Host::Ipv4(address) => IpAddr::V4(*address),
        Host::Ipv6(address) => address.to_canonical(),
    };
    Vec::from_iter(Some(address).filter(|it| it.is_loopback() || it.is_unspecified()))
}

fn may_mean_the_server(host: &Host) -> bool {
    match host {
        Host::Domain(name) => name == "localhost",
        _ => addresses_inside(host).iter().all(IpAddr::is_loopback),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_loopback_and_its_names_are_the_sandboxs() {
        let own = "0.0.0.0 [::] 127.0.1.1 [::1] [::ffff:127.0.0.1] sandbox localhost a.b.localhost";
        let other = "10.0.0.1 [::2] sandbox.test localhost.test notlocalhost";
        for (hosts, expected) in [(own, true), (other, false)] {
            for host in hosts.split(' ') {
                assert_eq!(is_sandboxs_own(&Host::parse(host).unwrap()), expected, "{host}");
            }
        }
    }
}
