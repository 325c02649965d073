//! What a running turn has changed so far.

use std::sync::Arc;

use axum::Json;
use axum::extract::State;
use remote_llm_protocol::extension::AddressedOffer;
use remote_llm_protocol::files::Preview;
use remote_llm_protocol::{ChatId, Failure, SessionId, TurnId};
use remote_llm_web::{ApiError, Authenticated, PathParameters};

use crate::chat::ChatHandle;
use crate::session::{Session, Sessions};

pub const ROUTE: &str = "/v1/sessions/{id}/chats/{chat}/changes";

pub async fn show(
    State(sessions): State<Arc<Sessions>>,
    Authenticated(caller): Authenticated,
    PathParameters((id, chat)): PathParameters<(SessionId, ChatId)>,
) -> Result<Json<Preview>, ApiError> {
    let session = sessions.open(&caller.user, &id).await?;
    Ok(Json(match running(&session, &chat) {
        Some((_, turn)) => session.copy.preview(turn).await?,
        None => Preview::default(),
    }))
}

/// Adds them to the session's offer, and gives that.
pub async fn offer(
    State(sessions): State<Arc<Sessions>>,
    Authenticated(caller): Authenticated,
    PathParameters((id, chat)): PathParameters<(SessionId, ChatId)>,
) -> Result<Json<AddressedOffer>, ApiError> {
    let session = sessions.open(&caller.user, &id).await?;
    // A capture that a lost connection cut short would not be announced.
    let capture = tokio::spawn(async move {
        if let Some((chat, turn)) = running(&session, &chat) {
            session.offer_changes(&chat, &turn).await?;
            chat.log.flush()?;
        }
        session.offer().await
    });
    Ok(Json(capture.await.map_err(|error| Failure::because("the capture stopped", &error))??))
}

fn running(session: &Session, chat: &ChatId) -> Option<(ChatHandle, TurnId)> {
    let chat = session.chats.if_open(chat)?;
    let (turn, _) = chat.open_turn()?;
    Some((chat, turn))
}
