//! Runs the project's setup script when the copy is new, or the script or a lockfile has changed.

use remote_llm_agents::{Agents, ShellRequest};
use remote_llm_protocol::{Failure, Mode};

use super::command::{self, Command};
use super::relay::Relay;
use super::running_agent::AgentSettings;
use super::runtime::SessionRuntime;
use crate::session::Session;

const SCRIPT: &str = ".remote-llm/setup";

/// A script that fails does not fail the turn, since the user may want the agent to mend it.
pub async fn set_up(
    agents: &Agents,
    session: &Session,
    relay: &mut Relay<'_>,
    runtime: &SessionRuntime,
    settings: &AgentSettings,
) -> Result<(), Failure> {
    let fingerprint = session.copy.setup_fingerprint().await?;
    let due = fingerprint.is_some() && fingerprint != session.record.lock().set_up;
    if !due || settings.mode.is_read_only() || runtime.sandbox.room().await.is_err() {
        return Ok(());
    }
    if settings.mode == Mode::Ask && !relay.confirm(&format!("Run {SCRIPT}")).await? {
        return Ok(());
    }
    // A checkout may lack the executable bit, or have CRLF and a byte order mark.
    let line = format!(
        r#"s=$(mktemp) && sed '1s/^\xef\xbb\xbf//;s/\r$//' {SCRIPT} >"$s" && chmod +x "$s" && "$s""#
    );
    let request = ShellRequest { title: Some(SCRIPT.to_owned()), ..ShellRequest::default() };
    let command = Command { line, request };
    let (_, exit_code) = command::execute(agents, relay, runtime, settings, command).await?;
    relay.check()?;
    match exit_code {
        Some(0) => session.record.lock().set_up = fingerprint,
        code => relay.turn.chat.notice(format!(
            "{SCRIPT} failed with status {}. It runs again before the next turn.",
            code.unwrap_or(1)
        )),
    }
    Ok(())
}
