//! Runs the project's setup script when the copy is new, or the script or a lockfile has changed.

mod sharing;

use remote_llm_agents::ShellRequest;
use remote_llm_protocol::{Failure, Mode};

use super::TurnServices;
use super::command::{self, Command};
use super::relay::Relay;
use super::running_agent::AgentSettings;
use super::runtime::SessionRuntime;
use crate::session::Session;
use crate::setup_results::SetupResult;

const SCRIPT: &str = ".remote-llm/setup";

/// A script that fails does not fail the turn, since the user may want the agent to mend it.
pub async fn set_up(
    services: &TurnServices,
    session: &Session,
    relay: &mut Relay<'_>,
    runtime: &SessionRuntime,
    settings: &AgentSettings,
) -> Result<(), Failure> {
    let (fingerprint, sandbox) = (session.copy.setup_fingerprint().await?, &runtime.sandbox);
    let due = fingerprint.is_some() && fingerprint != session.record.lock().set_up;
    if !due || settings.mode.is_read_only() || sandbox.room().await.is_err() {
        return Ok(());
    }
    let shared = shared_result(services, session, runtime, settings).await?;
    if let Some(shared) = &shared {
        if relay.during(sharing::restore(shared, sandbox)).await? {
            relay.turn.chat.notice(format!("This copy has what {SCRIPT} made in an earlier one."));
            session.record.lock().set_up = fingerprint;
            return Ok(());
        }
        sharing::mark_start(sandbox).await;
    }
    if settings.mode == Mode::Ask && !relay.confirm(&format!("Run {SCRIPT}")).await? {
        return Ok(());
    }
    let (_, exit_code) =
        command::execute(&services.agents, relay, runtime, settings, script()).await?;
    relay.check()?;
    if exit_code != Some(0) {
        let status = exit_code.unwrap_or(1);
        let notice =
            format!("{SCRIPT} failed with status {status}. It runs again before the next turn.");
        relay.turn.chat.notice(notice);
        return Ok(());
    }
    session.record.lock().set_up = fingerprint;
    if let Some(shared) = shared
        && is_untouched(session, runtime)
        && !session.record.lock().ephemeral
        // Files that travel would come back from every copy, as its own changes.
        && session.copy.preview(relay.turn.request.turn.clone()).await?.changes.is_empty()
        && let Err(error) = relay.during(sharing::keep(shared, sandbox)).await?
    {
        tracing::warn!(%error, "could not keep what a setup script made");
    }
    Ok(())
}

fn script() -> Command {
    // A checkout may lack the executable bit, or have CRLF and a byte order mark.
    let line = format!(
        r#"s=$(mktemp) && sed '1s/^\xef\xbb\xbf//;s/\r$//' {SCRIPT} >"$s" && chmod +x "$s" && REMOTE_LLM_SETUP=1 "$s""#
    );
    Command { line, request: ShellRequest { title: Some(SCRIPT.to_owned()), ..Default::default() } }
}

/// `None` for a copy that neither takes from others nor gives to them.
async fn shared_result(
    services: &TurnServices,
    session: &Session,
    runtime: &SessionRuntime,
    settings: &AgentSettings,
) -> Result<Option<SetupResult>, Failure> {
    let project = session.record.lock().project.clone();
    let may_share = is_untouched(session, runtime) && runtime.sandbox.is_isolated();
    let Some(project) = project.filter(|_| may_share) else { return Ok(None) };
    let inputs = sharing::inputs(session.copy.setup_inputs().await?, &settings.variables);
    Ok(Some(SetupResult::of(&services.sessions.workspaces, &session.user, &project, inputs)))
}

/// Whether nothing but this turn has ever run in the session.
fn is_untouched(session: &Session, runtime: &SessionRuntime) -> bool {
    runtime.is_the_first && session.sandbox.is_first_visit()
}
