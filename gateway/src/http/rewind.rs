//! The routes that take a chat back to an earlier prompt.

use axum::extract::FromRequestParts;
use axum::http::StatusCode;
use axum::http::request::Parts;
use axum::routing::{get, post};
use axum::{Json, Router};
use remote_llm_protocol::jobs::JobInfo;
use remote_llm_protocol::rewind::{
    NewFork, NewRetry, NewRewind, PastTurns, RewindUndone, TurnOutcome,
};
use remote_llm_protocol::{ChatId, Failure, SessionId, TurnId};
use remote_llm_web::{Answer, ApiError, Authenticated, JsonBody, PathParameters};
use serde::Deserialize;

use super::Services;
use crate::rewind::Past;

pub fn routes() -> Router<Services> {
    let path = |end: &str| format!("/v1/sessions/{{id}}/chats/{{chat}}/{end}");
    Router::new()
        .route(&path("turns"), get(list))
        .route(&path("turns/{turn}"), get(show))
        .route(&path("rewind"), post(rewind).delete(undo))
        .route(&path("forks"), post(fork))
        .route(&path("retries"), post(retry))
}

async fn list(past: Past) -> Answer<PastTurns> {
    Ok(Json(past.turns().await?))
}

async fn show(
    past: Past,
    PathParameters((_, _, turn)): PathParameters<(SessionId, ChatId, TurnId)>,
) -> Answer<TurnOutcome> {
    Ok(Json(past.outcome(&turn).await?))
}

async fn rewind(past: Past, JsonBody(new): JsonBody<NewRewind>) -> Result<StatusCode, ApiError> {
    to_the_end(past.rewind(new)).await.map(|_| StatusCode::NO_CONTENT)
}

async fn undo(past: Past) -> Answer<RewindUndone> {
    to_the_end(past.undo_rewind()).await
}

async fn fork(past: Past, JsonBody(new): JsonBody<NewFork>) -> Result<StatusCode, ApiError> {
    to_the_end(past.fork(new)).await.map(|_| StatusCode::NO_CONTENT)
}

async fn retry(
    past: Past,
    JsonBody(new): JsonBody<NewRetry>,
) -> Result<(StatusCode, Json<JobInfo>), ApiError> {
    Ok((StatusCode::CREATED, to_the_end(past.retry(new)).await?))
}

/// None of these may stop half way because its caller has gone.
async fn to_the_end<T: Send + 'static>(
    work: impl Future<Output = Result<T, Failure>> + Send + 'static,
) -> Answer<T> {
    let done = tokio::spawn(work).await;
    Ok(Json(done.map_err(|error| Failure::because("could not change the chat", &error))??))
}

impl FromRequestParts<Services> for Past {
    type Rejection = ApiError;

    async fn from_request_parts(parts: &mut Parts, services: &Services) -> Result<Self, ApiError> {
        #[derive(Deserialize)]
        struct Named {
            id: SessionId,
            chat: ChatId,
        }
        let Authenticated(caller) = Authenticated::from_request_parts(parts, services).await?;
        let PathParameters(Named { id, chat }) =
            PathParameters::from_request_parts(parts, services).await?;
        Ok(Self::open(services.jobs.clone(), caller, &id, &chat).await?)
    }
}
