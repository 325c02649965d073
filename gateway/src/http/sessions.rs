//! A user's sessions, their chats and the chats' transcripts.

use std::sync::Arc;

use axum::Json;
use axum::extract::State;
use axum::http::StatusCode;
use remote_llm_protocol::http::{ChatInfo, Page, SessionInfo};
use remote_llm_protocol::{ChatId, Failure, FailureKind, SessionId};
use remote_llm_store::UserId;
use remote_llm_web::{ApiError, Authenticated, Paging, PathParameters};

use serde_json::value::RawValue;

use super::ListScope;
use crate::chat::Chat;
use crate::jobs::Job;
use crate::session::stored_chats;
use crate::{Gateway, disk};

/// A page of events ends early rather than grow past this.
const MAX_PAGE_BYTES: usize = 8 << 20;

pub async fn list(
    State(gateway): State<Gateway>,
    Authenticated(caller): Authenticated,
    paging: Paging,
) -> Result<Json<Page<SessionInfo>>, ApiError> {
    Ok(Json(paging.page(sessions_of(&gateway, &caller.user).await?)))
}

pub async fn delete(
    State(gateway): State<Gateway>,
    Authenticated(caller): Authenticated,
    PathParameters(id): PathParameters<SessionId>,
) -> Result<StatusCode, ApiError> {
    let listed = sessions_of(&gateway, &caller.user).await?.iter().any(|session| session.id == id);
    if !listed && !gateway.session_directory(&caller.user, &id).exists() {
        return Err(Failure::new(FailureKind::NotFound, "there is no such session").into());
    }
    gateway.erase_session(&caller.user, &id).await?;
    Ok(StatusCode::NO_CONTENT)
}

pub async fn chats(
    State(gateway): State<Gateway>,
    scope: ListScope,
    paging: Paging,
) -> Result<Json<Page<ChatInfo>>, ApiError> {
    let (sessions, mut chats) = scope.gather::<ChatInfo>(&gateway).await?;
    let read = move || {
        for session in sessions {
            let directory = gateway.session_directory(&scope.user, &session.id);
            if Job::is_in(&directory) {
                continue;
            }
            for chat in stored_chats(&directory)? {
                let Some(record) = chat.record else { continue };
                chats.push(ChatInfo {
                    running: session.running.as_ref() == Some(&chat.id),
                    id: chat.id,
                    session: session.id.clone(),
                    title: record.title.unwrap_or_default(),
                    model: record.model,
                    mode: record.mode,
                    active_at: chat.active_at,
                });
            }
        }
        chats.sort_by_key(|chat| std::cmp::Reverse(chat.active_at));
        Ok(chats)
    };
    Ok(Json(paging.page(disk::blocking("list the chats", read).await?)))
}

/// Each item is a frame as the socket would send it.
pub async fn events(
    State(gateway): State<Gateway>,
    Authenticated(caller): Authenticated,
    PathParameters((session, chat)): PathParameters<(SessionId, ChatId)>,
    paging: Paging,
) -> Result<Json<Page<Box<RawValue>>>, ApiError> {
    let chat = gateway.session(&caller.user, &session).await?.chat(&chat).await?;
    if !chat.has_history() {
        return Err(Failure::new(FailureKind::NotFound, "there is no such chat").into());
    }
    Ok(Json(page_of_events(chat, paging).await?))
}

pub async fn page_of_events(
    chat: Arc<Chat>,
    paging: Paging,
) -> Result<Page<Box<RawValue>>, Failure> {
    let read = move || {
        let mut position = chat.log.position_after(paging.cursor.unwrap_or(0))?;
        let (mut items, mut bytes) = (Vec::new(), 0);
        while position != chat.log.end() {
            let batch = chat.log.read(position)?;
            for line in batch.lines() {
                if items.len() == paging.limit() || bytes > MAX_PAGE_BYTES {
                    return Ok(Page { items, next: Some((line.number - 1).to_string()) });
                }
                bytes += line.frame.len();
                items.push(RawValue::from_string(line.frame.to_owned())?);
            }
            position = batch.end();
        }
        Ok(Page { items, next: None })
    };
    disk::blocking("read the chat", read).await
}

async fn sessions_of(gateway: &Gateway, user: &UserId) -> Result<Vec<SessionInfo>, Failure> {
    gateway.directory.settled().await;
    Ok(gateway.store.sessions(Some(user)).await?.into_iter().map(|record| record.info).collect())
}
