//! Whether a command may reach a host, and at which addresses.
//!
//! A name is resolved only once it is allowed, since a lookup alone can carry data out.

use std::net::IpAddr;
use std::sync::Arc;

use futures_util::FutureExt;
use remote_llm_protocol::{Failure, FailureKind};
use remote_llm_store::{HostPattern, NetworkPolicy, Settings, Store, UserId};
use tokio::sync::oneshot;
use url::Host;

use super::address::{is_own, is_public};
use crate::gate::{Gate, Scope};
use crate::turn::{BrokerEvent, Turn};

const MAX_QUESTIONS: usize = 32;

/// What to connect to, in order of preference. A refusal has the kind `Invalid`.
pub(super) async fn destinations(
    gate: &Gate,
    settings: &Settings,
    host: &Host,
    port: u16,
) -> Result<Vec<Host>, Failure> {
    let listed = match &gate.0.scope {
        Scope::Session { .. } => &settings.allowed_hosts,
        Scope::Hosts(hosts) => hosts,
    };
    // Anybody may get a name below some domains, so a wildcard does not vouch for its addresses.
    let vouched_for = |host: &Host| {
        listed.iter().any(|it| it.matches(host, port) && !it.to_string().starts_with('*'))
    };
    let inside = || {
        Failure::invalid(format!("{host} is the server itself, or a private or link-local address"))
            .hint(format!("the admin can list {host}:{port} among the allowed hosts"))
    };
    if vouched_for(host) {
        return Ok(vec![host.clone()]);
    } else if address_of(host).is_some_and(|address| !is_public(address)) {
        return Err(inside());
    } else if !any_matches(listed, host, port) {
        consent(gate, settings.network_policy, host, port).await?;
    }
    let found = tokio::net::lookup_host(format!("{host}:{port}")).await;
    let found =
        found.map_err(|error| Failure::because(format!("cannot resolve {host}"), &error))?;
    let mut addresses: Vec<_> = found.map(|found| found.ip().to_canonical()).collect();
    addresses.retain(|&address| {
        is_public(address) && !is_own(address) || vouched_for(&host_of(address))
    });
    // Many servers and proxies have no route to IPv6.
    addresses.sort_by_key(IpAddr::is_ipv6);
    match addresses.is_empty() {
        true => Err(inside()),
        false => Ok(addresses.into_iter().map(host_of).collect()),
    }
}

pub(super) fn is_refusal(failure: &Failure) -> bool {
    failure.kind == FailureKind::Invalid
}

async fn consent(
    gate: &Gate,
    policy: NetworkPolicy,
    host: &Host,
    port: u16,
) -> Result<(), Failure> {
    let refuse = |hint: &str| {
        Err(Failure::invalid(format!("commands are not allowed to reach {host}")).hint(hint))
    };
    let user = match (&gate.0.scope, policy) {
        (Scope::Hosts(_), _) => return refuse("the operator can list it in MCP_CONFIG"),
        (_, NetworkPolicy::Off) => return refuse("the admin can list it among the allowed hosts"),
        (_, NetworkPolicy::Open) => return Ok(()),
        (Scope::Session { user, .. }, NetworkPolicy::Ask) => user,
    };
    match gate.latest_turn() {
        Some(turn) if user_allows(&gate.0.broker.store, user, &turn, host, port).await? => Ok(()),
        _ => refuse(&format!("run remote-llm with --allow-host {host}")),
    }
}

async fn user_allows(
    store: &Store,
    user: &UserId,
    turn: &Arc<Turn>,
    host: &Host,
    port: u16,
) -> Result<bool, Failure> {
    if turn.is_running() && any_matches(&turn.allowed_hosts, host, port) {
        return Ok(true);
    }
    let name = host.to_string();
    let remembered = async || match &turn.access.project {
        Some(project) => Ok(store.project(user, project).await?.hosts.get(&name).copied()),
        None => Ok::<_, Failure>(None),
    };
    if let Some(allowed) = remembered().await? {
        return Ok(allowed);
    }
    let answer = {
        let mut answers = turn.answers.lock();
        if !answers.contains_key(&name) && turn.is_running() && answers.len() < MAX_QUESTIONS {
            // On a task of its own, so that the answer counts after the command has given up.
            let asking =
                turn.calls.spawn(ask(store.clone(), user.clone(), turn.clone(), name.clone()));
            answers.insert(name.clone(), asking.map(|it| it.unwrap_or(false)).boxed().shared());
        }
        answers.get(&name).cloned()
    };
    Ok(match answer {
        Some(answer) => answer.await || remembered().await? == Some(true),
        None => false,
    })
}

/// True only for a yes that the store does not have. One that it has is always read from there,
/// since the user can withdraw it.
async fn ask(store: Store, user: UserId, turn: Arc<Turn>, host: String) -> bool {
    let (answer, answered) = oneshot::channel();
    turn.send(BrokerEvent::AskHost { host: host.clone(), answer });
    let answer = tokio::select! {
        biased;
        answer = answered => answer.ok().flatten(),
        () = turn.ended.cancelled() => None,
    };
    if let (Some(allowed), Some(project)) = (answer, &turn.access.project) {
        let remembered = store.change_project(&user, project, |settings| {
            settings.hosts.insert(host.clone(), allowed);
        });
        let Err(failure) = remembered.await else { return false };
        turn.notice("the answers", format!("Your answer for {host} is not kept: {failure}"));
    }
    answer == Some(true)
}

fn any_matches(patterns: &[HostPattern], host: &Host, port: u16) -> bool {
    patterns.iter().any(|pattern| pattern.matches(host, port))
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
