//! Where the client of a project's own machine takes an agent's requests, and answers them.

use std::sync::Arc;

use axum::extract::{DefaultBodyLimit, State};
use axum::http::StatusCode;
use axum::routing::post;
use axum::{Json, Router};
use remote_llm_protocol::extension::Recipient;
use remote_llm_protocol::local::{LocalReport, LocalRequest, MOST_RESULT_BYTES};
use remote_llm_protocol::{ChatId, Failure, FailureKind, SessionId};
use remote_llm_web::{ApiError, Authenticated, JsonBody, PathParameters};

use super::Services;
use crate::chat::ChatHandle;
use crate::session::{Session, Sessions};

pub fn routes() -> Router<Services> {
    // A result is JSON in a string of JSON, which can double its size.
    let limit = DefaultBodyLimit::max(2 * MOST_RESULT_BYTES + 1024);
    Router::new()
        .route("/v1/sessions/{id}/chats/{chat}/local", post(poll))
        .route("/v1/sessions/{id}/chats/{chat}/local/{request}", post(report).layer(limit))
}

async fn poll(
    State(sessions): State<Arc<Sessions>>,
    Authenticated(caller): Authenticated,
    PathParameters((id, chat)): PathParameters<(SessionId, ChatId)>,
    JsonBody(sender): JsonBody<Recipient>,
) -> Result<Json<Vec<LocalRequest>>, ApiError> {
    let session = sessions.open(&caller.user, &id).await?;
    Ok(Json(chat_for(&session, &chat, &sender).map(|it| it.poll_local()).unwrap_or_default()))
}

async fn report(
    State(sessions): State<Arc<Sessions>>,
    Authenticated(caller): Authenticated,
    PathParameters((id, chat, request)): PathParameters<(SessionId, ChatId, String)>,
    JsonBody(LocalReport { sender, result }): JsonBody<LocalReport>,
) -> Result<StatusCode, ApiError> {
    let session = sessions.open(&caller.user, &id).await?;
    let unknown = || Failure::new(FailureKind::NotFound, "no request waits for this folder");
    chat_for(&session, &chat, &sender).ok_or_else(unknown)?.report_local(&request, result)?;
    Ok(StatusCode::NO_CONTENT)
}

/// Only for the folder that the copy follows.
fn chat_for(session: &Session, chat: &ChatId, sender: &Recipient) -> Option<ChatHandle> {
    let is_home = session.record.lock().recipient.as_ref() == Some(sender);
    session.chats.if_open(chat).filter(|_| is_home)
}
