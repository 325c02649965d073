//! A user's sessions, their chats and the chats' transcripts.

use std::sync::Arc;

use axum::Json;
use axum::extract::State;
use axum::http::StatusCode;
use remote_llm_protocol::http::{ChatInfo, Page, SessionInfo};
use remote_llm_protocol::{ChatId, Failure, FailureKind, ProjectKey, SessionId};
use remote_llm_storage::Key;
use remote_llm_web::{ApiError, Authenticated, Paging, PathParameters};

use serde::Serialize;
use serde_json::value::RawValue;
use utoipa::ToSchema;
use utoipa_axum::router::OpenApiRouter;
use utoipa_axum::routes;

use super::Services;
use super::scope::ListScope;
use crate::chat::log::EventLog;
use crate::chat::stored_chats;
use crate::job_record::Job;
use crate::session::Sessions;

/// A page of events ends early rather than grow past this.
const MAX_PAGE_BYTES: usize = 8 << 20;

/// A JSON-RPC notification: ACP's `session/update`, or `_remote-llm/event`.
#[derive(Serialize, ToSchema)]
#[schema(value_type = Object)]
pub struct Event(Box<RawValue>);

pub fn routes() -> OpenApiRouter<Services> {
    OpenApiRouter::new()
        .routes(routes!(list_sessions))
        .routes(routes!(delete_session))
        .routes(routes!(list_chats))
        .routes(routes!(list_events))
}

/// Your sessions, newest first
#[utoipa::path(get, path = "/v1/sessions", tag = "chats", params(Paging),
    responses((status = OK, body = Page<SessionInfo>)))]
async fn list_sessions(
    State(sessions): State<Arc<Sessions>>,
    Authenticated(caller): Authenticated,
    paging: Paging,
) -> Result<Json<Page<SessionInfo>>, ApiError> {
    Ok(Json(paging.page(sessions.listed(&caller.user).await?)))
}

/// Delete a session with its copy and its chats
#[utoipa::path(delete, path = "/v1/sessions/{session}", tag = "chats",
    params(("session" = SessionId, Path)), responses((status = NO_CONTENT)))]
async fn delete_session(
    State(sessions): State<Arc<Sessions>>,
    Authenticated(caller): Authenticated,
    PathParameters(id): PathParameters<SessionId>,
) -> Result<StatusCode, ApiError> {
    let listed = sessions.listed(&caller.user).await?.iter().any(|session| session.id == id);
    let key = Key::user(&caller.user).session(&id);
    if !listed && sessions.storage().changed_at(&key).await?.is_none() {
        return Err(Failure::new(FailureKind::NotFound, "there is no such session").into());
    }
    sessions.delete(&caller.user, &id).await?;
    Ok(StatusCode::NO_CONTENT)
}

/// Your chats, newest first
#[utoipa::path(get, path = "/v1/chats", tag = "chats",
    params(Paging, ("project" = Option<ProjectKey>, Query, nullable = false)),
    responses((status = OK, body = Page<ChatInfo>)))]
async fn list_chats(
    State(sessions): State<Arc<Sessions>>,
    scope: ListScope,
    paging: Paging,
) -> Result<Json<Page<ChatInfo>>, ApiError> {
    let mut chats = Vec::new();
    for session in scope.sessions {
        let key = Key::user(&scope.user).session(&session.id);
        if sessions.storage().has::<Job>(&key).await? {
            continue;
        }
        let loaded = sessions.get(&scope.user, &session.id);
        for chat in stored_chats(sessions.storage(), &key).await? {
            let Some(record) = chat.record else { continue };
            let open = loaded.as_ref().and_then(|session| session.chats.if_open(&chat.id));
            chats.push(ChatInfo {
                asks: open.is_some_and(|chat| chat.questions.any_waits()),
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
    Ok(Json(paging.page(chats)))
}

/// A chat's transcript, as the events that a client is sent
#[utoipa::path(get, path = "/v1/sessions/{session}/chats/{chat}/events", tag = "chats",
    params(("session" = SessionId, Path), ("chat" = ChatId, Path), Paging),
    responses((status = OK, body = Page<Event>)))]
async fn list_events(
    State(sessions): State<Arc<Sessions>>,
    Authenticated(caller): Authenticated,
    PathParameters((session, chat)): PathParameters<(SessionId, ChatId)>,
    paging: Paging,
) -> Result<Json<Page<Event>>, ApiError> {
    let session = sessions.open(&caller.user, &session).await?;
    let log = sessions.log(&session, &chat).await?;
    if log.last() == 0 {
        return Err(Failure::new(FailureKind::NotFound, "there is no such chat").into());
    }
    Ok(Json(page_of_events(&log, paging).await?))
}

pub async fn page_of_events(log: &EventLog, paging: Paging) -> Result<Page<Event>, Failure> {
    let (mut after, until) = (paging.cursor.unwrap_or(0), log.last());
    let (mut items, mut bytes) = (Vec::new(), 0);
    while after < until {
        let events = log.read(after, until).await?;
        for line in events.lines() {
            if items.len() == paging.limit() || bytes > MAX_PAGE_BYTES {
                return Ok(Page { items, next: Some((line.number - 1).to_string()) });
            }
            bytes += line.frame.len();
            let frame = RawValue::from_string(line.frame.to_owned()).map(Event);
            items.push(frame.map_err(|error| Failure::because("an event is not JSON", &error))?);
        }
        after = events.last;
    }
    Ok(Page { items, next: None })
}
