//! Where a command's connection goes: to a host that is vouched for, or to a checked address.

use std::net::IpAddr;

use remote_llm_protocol::Failure;
use remote_llm_store::{HostPattern, Settings};
use url::Host;

use super::address::{is_local_name, is_own, is_public};
use crate::outbound::resolver::{self, Resolver};
use crate::outbound::{Outbound, Stream};

const MAX_ADDRESSES: usize = 4;

/// A host and port that a command asks for.
pub(super) struct RequestedHost<'a> {
    pub host: &'a Host,
    pub port: u16,
    pub listed: &'a [HostPattern],
}

impl RequestedHost<'_> {
    /// Refuses what no consent could open, so that nobody is asked about it: a private address that
    /// is spelled out, and a name that cannot be looked up.
    pub fn check(&self, outbound: &Outbound, settings: &Settings) -> Result<(), Failure> {
        match address_of(self.host) {
            _ if self.is_vouched_for(self.host) => Ok(()),
            Some(address) if !is_public(address) => Err(self.inside()),
            None if outbound.resolver(settings).is_none() => Err(self.no_resolver()),
            _ => Ok(()),
        }
    }

    /// Only for a host that is permitted, since a lookup alone can carry data out.
    pub async fn connect(
        &self,
        outbound: &Outbound,
        settings: &Settings,
    ) -> Result<Box<dyn Stream>, Failure> {
        let Self { host, port, .. } = *self;
        let mut failure = Failure::other(format!("{host} has no address"));
        for destination in self.destinations(outbound, settings).await?.iter().take(MAX_ADDRESSES) {
            match outbound.connect(settings, destination, port).await {
                Ok(stream) => return Ok(stream),
                Err(error) => {
                    failure = Failure::because(format!("cannot reach {host}:{port}"), &*error)
                }
            }
        }
        Err(failure)
    }

    /// What to connect to under `settings`, in order of preference.
    async fn destinations(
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
            None => return Err(self.no_resolver()),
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

    fn no_resolver(&self) -> Failure {
        let host = self.host;
        Failure::other(format!("the server cannot look up {host} through its outbound proxy")).hint(
format!("the admin can list {host} among the allowed hosts, or the operator can set OUTBOUND_DNS"))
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
