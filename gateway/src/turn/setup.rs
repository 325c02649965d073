//! Runs the project's setup script when the copy is new, or the script or a lockfile has changed.

use remote_llm_agents::ShellRequest;
use remote_llm_protocol::{Failure, Mode};

use super::relay::Relay;
use super::run;
use super::workshop::{Terms, Workshop};
use crate::Gateway;
use crate::session::Session;

const SCRIPT: &str = ".remote-llm/setup";

/// A script that fails does not fail the turn, since the user may want the agent to mend it.
pub async fn set_up(
    gateway: &Gateway,
    session: &Session,
    relay: &mut Relay<'_>,
    workshop: &Workshop,
    terms: &Terms,
) -> Result<(), Failure> {
    let fingerprint = session.copy.setup_fingerprint().await?;
    let due = fingerprint.is_some() && fingerprint != session.record.lock().set_up;
    if !due || terms.mode == Mode::ReadOnly || workshop.sandbox.room().await.is_err() {
        return Ok(());
    }
    if terms.mode == Mode::Ask && !relay.confirm(&format!("Run {SCRIPT}")).await? {
        return Ok(());
    }
    // A checkout may lack the executable bit, or have CRLF and a byte order mark.
    let line = format!(
        r#"s=$(mktemp) && sed '1s/^\xef\xbb\xbf//;s/\r$//' {SCRIPT} >"$s" && chmod +x "$s" && "$s""#
    );
    let request = ShellRequest { title: Some(SCRIPT.to_owned()), ..ShellRequest::default() };
    let end = run::execute(gateway, relay, workshop, terms, line, request).await?;
    relay.check()?;
    match end.exit_code {
        Some(0) => session.record.lock().set_up = fingerprint,
        code => relay.turn.chat.notice(format!(
            "{SCRIPT} failed with status {}. It runs again before the next turn.",
            code.unwrap_or(1)
        )),
    }
    Ok(())
}
