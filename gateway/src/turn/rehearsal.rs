//! Does ahead of a prompt what would hold it up: the upload, and the start of sandbox and agent.
//! The prompt may never come, so this ends nothing that the user could miss.

use std::sync::Arc;

use remote_llm_turns::session::TurnResult;

use super::runtime::SessionRuntime;
use super::{TurnServices, prepare};
use crate::revocation::revoked;
use crate::session::{Session, Turn};

/// The agent goes on starting after this.
pub async fn rehearse(
    services: &TurnServices,
    session: &Arc<Session>,
    turn: &Turn,
    runtime: &mut Option<Box<SessionRuntime>>,
) -> Result<(), TurnResult> {
    let is_unfit = |runtime: &SessionRuntime| !session.has_copy() || !runtime.suits(turn);
    let is_in_the_way = |runtime: &SessionRuntime| {
        !runtime.open_tasks().is_empty() || runtime.has_run && is_unfit(runtime)
    };
    if runtime.as_deref().is_some_and(is_in_the_way)
        || services.disk.shortage(session).await.is_some()
        || session.changes_hands(&turn.request).await?
    {
        return Err(TurnResult::Cancelled);
    }
    let terms = services.sessions.store.terms(&session.user).await?.ok_or_else(revoked)?;
    let (settings, ..) = prepare::settings_for(services, session, turn, &terms).await?;
    if let Some(unfit) = runtime.take_if(|runtime| is_unfit(runtime)) {
        unfit.stop().await;
    }
    session.save().await?;

    let start = async {
        if runtime.is_none() {
            let Some(place) = services.places.take(&session.user) else { return Ok(()) };
            let started = SessionRuntime::start(services, session, turn).await?;
            runtime.insert(Box::new(started)).agents.place = Some(place);
        }
        if let Some(runtime) = runtime {
            runtime.agents.expect(&turn.chat, &settings).await;
        }
        Ok(())
    };
    tokio::try_join!(prepare::sync(session, turn), start)?;
    if let Some(runtime) = runtime {
        session.copy.refresh_git(&runtime.sandbox);
        runtime.agents.open_early(&turn.chat, &settings);
    }
    Ok(())
}
