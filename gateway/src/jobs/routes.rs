//! The routes under `/v1/jobs`.

use std::sync::Arc;
use std::time::Duration;

use axum::extract::State;
use axum::http::StatusCode;
use axum::routing::{get, post};
use axum::{Json, Router};
use remote_llm_protocol::http::Page;
use remote_llm_protocol::jobs::{JobInfo, MAX_WAIT_SECONDS, NewJob, ResumeJob};
use remote_llm_protocol::{Failure, FailureKind, SessionId};
use remote_llm_storage::Key;
use remote_llm_store::UserId;
use remote_llm_web::{ApiError, Authenticated, JsonBody, Paging, PathParameters, QueryParameters};
use serde::Deserialize;
use serde_json::value::RawValue;

use super::{Job, starting, update};
use crate::Gateway;
use crate::http::{ListScope, sessions};
use crate::session::Session;
use crate::turn::Stop;

type Answer<T> = Result<Json<T>, ApiError>;

#[derive(Deserialize)]
struct Wait {
    #[serde(default)]
    wait: u64,
}

pub fn routes() -> Router<Gateway> {
    Router::new()
        .route("/v1/jobs", get(list).post(start))
        .route("/v1/jobs/{id}", get(show))
        .route("/v1/jobs/{id}/events", get(events))
        .route("/v1/jobs/{id}/cancel", post(cancel))
        .route("/v1/jobs/{id}/resume", post(resume))
}

async fn start(
    State(gateway): State<Gateway>,
    Authenticated(caller): Authenticated,
    JsonBody(new): JsonBody<NewJob>,
) -> Result<(StatusCode, Json<JobInfo>), ApiError> {
    // A job that has been stored must get its driver, even if the caller goes.
    let created = tokio::spawn(starting::create(gateway, caller, new)).await;
    let info = created.map_err(|error| Failure::because("could not start the job", &error))??;
    Ok((StatusCode::CREATED, Json(info)))
}

async fn list(
    State(gateway): State<Gateway>,
    scope: ListScope,
    paging: Paging,
) -> Answer<Page<JobInfo>> {
    let (sessions, mut jobs) = scope.gather::<JobInfo>(&gateway).await?;
    for id in sessions.iter().map(|session| &session.id) {
        if gateway.storage().has::<Job>(&Key::user(&scope.user).session(id)).await? {
            let (session, job) = find(&gateway, &scope.user, id).await?;
            jobs.push(JobInfo { answer: None, ..job.describe(&session).await });
        }
    }
    jobs.sort_by_key(|job| std::cmp::Reverse(job.created_at));
    Ok(Json(paging.page(jobs)))
}

async fn show(
    State(gateway): State<Gateway>,
    Authenticated(caller): Authenticated,
    PathParameters(id): PathParameters<SessionId>,
    QueryParameters(Wait { wait }): QueryParameters<Wait>,
) -> Answer<JobInfo> {
    after_waiting(&gateway, &caller.user, &id, Duration::from_secs(wait.min(MAX_WAIT_SECONDS)))
        .await
}

async fn events(
    State(gateway): State<Gateway>,
    Authenticated(caller): Authenticated,
    PathParameters(id): PathParameters<SessionId>,
    paging: Paging,
) -> Answer<Page<Box<RawValue>>> {
    let (session, job) = find(&gateway, &caller.user, &id).await?;
    let log = session.log(&job.info.chat, &gateway.closed_logs).await?;
    Ok(Json(sessions::page_of_events(&log, paging).await?))
}

async fn cancel(
    State(gateway): State<Gateway>,
    Authenticated(caller): Authenticated,
    PathParameters(id): PathParameters<SessionId>,
) -> Answer<JobInfo> {
    let (session, job) = find(&gateway, &caller.user, &id).await?;
    if !job.is_over() {
        update(&session, |now| Ok(Job { cancelled: true, ..now.unwrap_or(job) })).await?;
        session.queue.stop(|_| true, &Stop::Cancelled);
    }
    after_waiting(&gateway, &caller.user, &id, Duration::from_secs(10)).await
}

async fn resume(
    State(gateway): State<Gateway>,
    Authenticated(caller): Authenticated,
    PathParameters(id): PathParameters<SessionId>,
    JsonBody(ResumeJob { prompt }): JsonBody<ResumeJob>,
) -> Answer<JobInfo> {
    let (session, job) = find(&gateway, &caller.user, &id).await?;
    let resumed = tokio::spawn(starting::resume(gateway, caller, session, job, prompt)).await;
    Ok(Json(resumed.map_err(|error| Failure::because("could not resume the job", &error))??))
}

async fn after_waiting(
    gateway: &Gateway,
    user: &UserId,
    id: &SessionId,
    wait: Duration,
) -> Answer<JobInfo> {
    let (session, _) = find(gateway, user, id).await?;
    let mut changes = session.job.subscribe();
    tokio::select! {
        _ = changes.wait_for(|job| job.as_ref().is_none_or(Job::is_over)) => {}
        () = session.closed.cancelled() => {}
        () = gateway.stopped.cancelled() => {}
        () = tokio::time::sleep(wait) => {}
    }
    let (session, job) = find(gateway, user, id).await?;
    Ok(Json(job.describe(&session).await))
}

async fn find(
    gateway: &Gateway,
    user: &UserId,
    id: &SessionId,
) -> Result<(Arc<Session>, Job), Failure> {
    let session = gateway.session(user, id).await?;
    let job = session.job.borrow().clone();
    Ok((session, job.ok_or_else(|| Failure::new(FailureKind::NotFound, "there is no such job"))?))
}
