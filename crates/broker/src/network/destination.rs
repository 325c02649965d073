//! Where a command's connection goes: to a host that is vouched for, or to a checked address.

use std::net::IpAddr;

use remote_llm_protocol::Failure;
use remote_llm_store::{HostPattern, Settings};
use url::Host;

use super::Outbound;
use super::address::{is_local_name, is_own, is_public};
use super::resolver::{self, Resolver};

/// A host and port that a command asks for.
pub(super) struct Wanted<'a> {
    pub host: &'a Host,
    pub port: u16,
    pub listed: &'a [HostPattern],
}

impl Wanted<'_> {
    /// Refuses a private address that is spelled out, which no consent could open.
    pub fn check_spelling(&self) -> Result<(), Failure> {
        let private = address_of(self.host).is_some_and(|address| !is_public(address));
        if private && !self.is_vouched_for(self.host) { Err(self.inside()) } else { Ok(()) }
    }

    /// What to connect to under `settings`, in order of preference. Only for a host that is
    /// permitted, since a lookup alone can carry data out.
    pub async fn destinations(
        &self,
        outbound: &Outbound,
        settings: &Settings,
    ) -> Result<Vec<Host>, Failure> {
        let name = match self.host {
            host if self.is_vouched_for(host) => return Ok(vec![host.clone()]),
            Host::Domain(name) => name,
            host => return self.checked(address_of(host)),
        };
        let found = match outbound.resolver(settings) {
            Some(Resolver::Server) => resolver::ask_server(name).await,
            Some(Resolver::Https(url)) => {
                resolver::ask_over_https(&outbound.client(settings)?, url, name).await
            }
            Some(Resolver::Proxy) if is_local_name(name) => return Err(self.inside()),
            Some(Resolver::Proxy) => return Ok(vec![self.host.clone()]),
            None => {
                let message =
                    format!("the server cannot look up {name} through its outbound proxy");
                return Err(Failure::other(message).hint(format!(
                    "the admin can list {name} among the allowed hosts, or the operator can set \
                     OUTBOUND_DNS"
                )));
            }
        };
        let unresolved =
            |error: tower::BoxError| Failure::because(format!("cannot resolve {name}"), &*error);
        self.checked(found.map_err(unresolved)?)
    }

    fn checked(&self, addresses: impl IntoIterator<Item = IpAddr>) -> Result<Vec<Host>, Failure> {
        let mut addresses: Vec<_> = addresses.into_iter().map(|it| it.to_canonical()).collect();
        addresses.retain(|&address| {
            is_public(address) && !is_own(address) || self.is_vouched_for(&host_of(address))
        });
        // Many servers and proxies have no route to IPv6.
        addresses.sort_by_key(IpAddr::is_ipv6);
        match addresses.is_empty() {
            true => Err(self.inside()),
            false => Ok(addresses.into_iter().map(host_of).collect()),
        }
    }

    /// Anybody may get a name below some domains, so a wildcard does not vouch for its addresses.
    fn is_vouched_for(&self, host: &Host) -> bool {
        self.listed.iter().any(|it| it.matches(host, self.port) && !it.is_wildcard())
    }

    fn inside(&self) -> Failure {
        let Self { host, port, .. } = self;
        Failure::invalid(format!("{host} is the server itself, or a private or link-local address"))
            .hint(format!("the admin can list {host}:{port} among the allowed hosts"))
    }
}

fn address_of(host: &Host) -> Option<IpAddr> {
    match *host {
        Host::Domain(_) => None,
        Host::Ipv4(address) => Some(address.into()),
        Host::Ipv6(address) => Some(address.into()),
    }
}

fn host_of(address: IpAddr) -> Host {
    match address {
        IpAddr::V4(address) => Host::Ipv4(address),
        IpAddr::V6(address) => Host::Ipv6(address),
    }
}
