//! Whether a command may reach a host: by the admin's list, the policy or the user's answer.

use std::sync::Arc;

use futures_util::FutureExt;
use remote_llm_protocol::{Failure, FailureKind};
use remote_llm_store::{HostPattern, NetworkPolicy, Settings, Store, UserId};
use tokio::sync::oneshot;
use url::Host;

use crate::gate::{Gate, Scope};
use crate::turn::{BrokerEvent, GateTurn};

const MAX_QUESTIONS: usize = 32;

/// The hosts that the admin, or for an MCP server the operator, has listed.
pub(super) fn listed<'a>(gate: &'a Gate, settings: &'a Settings) -> &'a [HostPattern] {
    match &gate.0.scope {
        Scope::Session { .. } => &settings.allowed_hosts,
        Scope::Hosts(hosts) => hosts,
    }
}

pub(super) fn is_refusal(failure: &Failure) -> bool {
    failure.kind == FailureKind::Invalid
}

pub(super) async fn permit(
    gate: &Gate,
    settings: &Settings,
    host: &Host,
    port: u16,
) -> Result<(), Failure> {
    if any_matches(listed(gate, settings), host, port) {
        return Ok(());
    }
    let refuse = |hint: &str| {
        Err(Failure::invalid(format!("commands are not allowed to reach {host}")).hint(hint))
    };
    let user = match (&gate.0.scope, settings.network_policy) {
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
    turn: &Arc<GateTurn>,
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
async fn ask(store: Store, user: UserId, turn: Arc<GateTurn>, host: String) -> bool {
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
