//! Carries an agent's calls to its user's machine, and waits for that machine's client.

use std::collections::HashSet;
use std::sync::{Arc, Weak};
use std::time::Duration;

use futures_util::FutureExt;
use futures_util::future::BoxFuture;
use parking_lot::Mutex;
use remote_llm_agents::{LocalRelay, LocalTools};
use remote_llm_protocol::local::{self, LocalCall, LocalServer};
use remote_llm_protocol::{Failure, TurnId};
use remote_llm_store::{Store, Switch};
use tokio::time::{Instant, timeout};

use crate::chat::local::LocalWait;
use crate::session::{Origin, Session, Turn};

/// Long enough for a client to come back after a lost link or a restart.
const CLIENT_PATIENCE: Duration = Duration::from_secs(90);
/// Codex gives up on a tool after 300 s, and takes no other limit for a server that ACP names.
const LONGEST_CALL: Duration = Duration::from_secs(240);
const CHECK_INTERVAL: Duration = Duration::from_secs(1);

const NOBODY_TO_ASK: &str = "A command on your machine needs your consent, and nobody can be asked \
    here. Chat in a terminal or an editor to allow one.";
const CALL_AGAIN: &str = "there is no result yet. To go on waiting, call this tool again with \
    exactly the same arguments: that starts nothing anew. Ending your turn withdraws the request";

struct Relay {
    /// The session keeps its agent, and so this.
    session: Weak<Session>,
    store: Store,
    /// A server's use is audited once in a turn.
    audited: Mutex<HashSet<(TurnId, String)>>,
}

/// `None` if no machine stands behind the turn, as in a job.
pub async fn tools_for(
    store: &Store,
    session: &Arc<Session>,
    turn: &Turn,
) -> Result<Option<LocalTools>, Failure> {
    let has_machine = turn.request.recipient.is_some() || session.record.lock().recipient.is_some();
    if !has_machine || !turn.is_for_agent() || turn.origin == Origin::Job {
        return Ok(None);
    }
    let turned_off = store.settings().await?.turned_off.clone();
    let servers_are_on = Switch::LocalMcpServers.check(&turned_off);
    let mut servers = turn.chat.local.servers.lock();
    if let Some(named) = turn.request.local_servers.as_deref().filter(|it| **it != **servers) {
        check_servers(named)?;
        *servers = named.into();
        if let Err(off) = &servers_are_on {
            turn.chat.record.lock().notices.push(format!("Some tools are missing: {off}"));
        }
    }
    Ok(Some(LocalTools {
        has_commands: Switch::LocalCommands.check(&turned_off).is_ok(),
        servers: if servers_are_on.is_ok() { servers.clone() } else { Arc::default() },
        relay: Arc::new(Relay {
            session: Arc::downgrade(session),
            store: store.clone(),
            audited: Mutex::default(),
        }),
    }))
}

fn check_servers(servers: &[LocalServer]) -> Result<(), Failure> {
    let bytes = servers.iter().map(|it| it.name.len() + it.instructions.len() + it.tools.len());
    if servers.len() > local::MOST_SERVERS || bytes.sum::<usize>() > local::MOST_LISTING_BYTES {
        return Err(Failure::invalid("the prompt names too many MCP servers or tools"));
    }
    Ok(())
}

impl LocalRelay for Relay {
    fn call(&self, call: LocalCall) -> BoxFuture<'_, Result<String, Failure>> {
        self.relay(call).boxed()
    }
}

impl Relay {
    async fn relay(&self, call: LocalCall) -> Result<String, Failure> {
        let session = self.session.upgrade().ok_or_else(no_turn)?;
        let turn = session.status().turns.first().cloned();
        let turn = turn.filter(|turn| runs(turn)).ok_or_else(no_turn)?;
        let (chat, id) = (&turn.chat, &turn.request.turn);
        let wait = match chat.rejoin_local(id, &call) {
            Some(wait) => wait,
            None => {
                self.admit(&session, &turn, &call).await?;
                chat.ask_local(id, call)?
            }
        };
        result_of(wait, || runs(&turn)).await
    }

    async fn admit(&self, session: &Session, turn: &Turn, call: &LocalCall) -> Result<(), Failure> {
        let label = session.record.lock().label.clone().unwrap_or_else(|| session.id.to_string());
        match call {
            LocalCall::Command { .. } if turn.request.unattended => {
                turn.chat.notice(NOBODY_TO_ASK);
                Err(Failure::other(
                    "nothing ran, as nobody is there to ask. Tell the user the command",
                ))
            }
            LocalCall::Command { command } => {
                local::check_command(command)?;
                let subject = format!("asked in {label}");
                self.store.use_switch(&session.user, Switch::LocalCommands, &subject).await
            }
            LocalCall::Tool { arguments, .. } if arguments.len() > local::MOST_ARGUMENT_BYTES => {
                let most = local::MOST_ARGUMENT_BYTES;
                Err(Failure::invalid(format!("the arguments have more than {most} bytes")))
            }
            LocalCall::Tool { server, .. } => {
                let (switch, key) =
                    (Switch::LocalMcpServers, (turn.request.turn.clone(), server.clone()));
                if self.audited.lock().contains(&key) {
                    return switch.check(&self.store.settings().await?.turned_off);
                }
                let subject = format!("{server:.80} in {label}");
                self.store.use_switch(&session.user, switch, &subject).await?;
                let mut audited = self.audited.lock();
                audited.retain(|(turn, _)| *turn == key.0);
                audited.insert(key);
                Ok(())
            }
        }
    }
}

async fn result_of(mut wait: LocalWait<'_>, runs: impl Fn() -> bool) -> Result<String, Failure> {
    let began = Instant::now();
    loop {
        let _ = timeout(CHECK_INTERVAL, wait.result.changed()).await;
        if let Some(result) = wait.result.borrow().clone() {
            return Ok(result);
        }
        let (heard_at, started) = wait.progress().filter(|_| runs()).ok_or_else(no_turn)?;
        match standing(heard_at.elapsed(), began.elapsed(), started) {
            Standing::Waits => {}
            Standing::Failed(why) => return Err(Failure::other(why)),
            Standing::Outlasts => {
                wait.leave();
                return Err(Failure::other(CALL_AGAIN));
            }
        }
    }
}

#[derive(Debug, PartialEq)]
enum Standing {
    Waits,
    /// The request stays open, and the agent must hear something before it gives up by itself.
    Outlasts,
    Failed(&'static str),
}

fn standing(silence: Duration, waited: Duration, started: bool) -> Standing {
    match silence > CLIENT_PATIENCE {
        true if started => Standing::Failed(
            "the user's machine was lost after it had begun, so the outcome is unknown",
        ),
        true => Standing::Failed("nothing ran, as no client is open on the user's machine"),
        false if waited > LONGEST_CALL => Standing::Outlasts,
        false => Standing::Waits,
    }
}

fn runs(turn: &Turn) -> bool {
    turn.is_for_agent() && turn.chat.open_turn().is_some_and(|(id, _)| id == turn.request.turn)
}

fn no_turn() -> Failure {
    Failure::other("the user's machine can be reached only during a turn")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_request_waits_only_while_a_client_is_there() {
        for (silence, waited, started, expected) in [
            (89, 89, false, "Waits"),
            (91, 91, false, "nothing ran"),
            (91, 250, true, "the outcome is unknown"),
            (15, 239, true, "Waits"),
            (15, 241, false, "Outlasts"),
        ] {
            let [silence, waited] = [silence, waited].map(Duration::from_secs);
            let found = format!("{:?}", standing(silence, waited, started));
            assert!(found.contains(expected), "{silence:?}, {waited:?}: {found}");
        }
    }
}
