//! The routes under `/v1/jobs`.

use std::time::Duration;

use axum::Json;
use axum::extract::State;
use axum::http::StatusCode;
use remote_llm_protocol::http::Page;
use remote_llm_protocol::jobs::{JobInfo, MAX_WAIT_SECONDS, NewJob, ResumeJob};
use remote_llm_protocol::{Failure, ProjectKey, SessionId};
use remote_llm_storage::Key;
use remote_llm_store::UserId;
use remote_llm_web::{
    Answer, ApiError, Authenticated, JsonBody, Paging, PathParameters, QueryParameters,
};
use serde::Deserialize;
use tokio_util::sync::CancellationToken;
use utoipa_axum::router::OpenApiRouter;
use utoipa_axum::routes;

use super::Services;
use super::scope::ListScope;
use super::sessions::{Event, page_of_events};
use crate::job_record::Job;
use crate::jobs::Jobs;

#[derive(Deserialize)]
pub struct Wait {
    #[serde(default)]
    wait: u64,
}

pub fn routes() -> OpenApiRouter<Services> {
    OpenApiRouter::new()
        .routes(routes!(list_jobs, start_job))
        .routes(routes!(get_job))
        .routes(routes!(list_job_events))
        .routes(routes!(cancel_job))
        .routes(routes!(resume_job))
}

/// Start a job on a snapshot of one of your sessions
#[utoipa::path(post, path = "/v1/jobs", tag = "jobs", request_body = NewJob,
    responses((status = CREATED, body = JobInfo)))]
async fn start_job(
    State(jobs): State<Jobs>,
    Authenticated(caller): Authenticated,
    JsonBody(new): JsonBody<NewJob>,
) -> Result<(StatusCode, Json<JobInfo>), ApiError> {
    // A job that has been stored must get its driver, even if the caller goes.
    let created = tokio::spawn(jobs.create(caller, new)).await;
    let info = created.map_err(|error| Failure::because("could not start the job", &error))??;
    Ok((StatusCode::CREATED, Json(info)))
}

/// Your jobs, newest first
#[utoipa::path(get, path = "/v1/jobs", tag = "jobs",
    params(Paging, ("project" = Option<ProjectKey>, Query, nullable = false)),
    responses((status = OK, body = Page<JobInfo>)))]
async fn list_jobs(
    State(jobs): State<Jobs>,
    scope: ListScope,
    paging: Paging,
) -> Answer<Page<JobInfo>> {
    let mut found = Vec::new();
    for id in scope.sessions.iter().map(|session| &session.id) {
        if jobs.sessions.storage().has::<Job>(&Key::user(&scope.user).session(id)).await? {
            found.push(JobInfo { answer: None, ..jobs.describe(&scope.user, id).await? });
        }
    }
    found.sort_by_key(|job| std::cmp::Reverse(job.created_at));
    Ok(Json(paging.page(found)))
}

/// A job and its result
#[utoipa::path(get, path = "/v1/jobs/{job}", tag = "jobs",
    params(("job" = SessionId, Path), ("wait" = Option<u64>, Query, nullable = false,
        description = "Seconds to wait for the job to end, up to 50")),
    responses((status = OK, body = JobInfo)))]
async fn get_job(
    State(jobs): State<Jobs>,
    State(stopped): State<CancellationToken>,
    Authenticated(caller): Authenticated,
    PathParameters(id): PathParameters<SessionId>,
    QueryParameters(Wait { wait }): QueryParameters<Wait>,
) -> Answer<JobInfo> {
    after_waiting(&jobs, &stopped, &caller.user, &id, wait.min(MAX_WAIT_SECONDS)).await
}

/// A job's transcript
#[utoipa::path(get, path = "/v1/jobs/{job}/events", tag = "jobs",
    params(("job" = SessionId, Path), Paging), responses((status = OK, body = Page<Event>)))]
async fn list_job_events(
    State(jobs): State<Jobs>,
    Authenticated(caller): Authenticated,
    PathParameters(id): PathParameters<SessionId>,
    paging: Paging,
) -> Answer<Page<Event>> {
    let (session, job) = jobs.find(&caller.user, &id).await?;
    let log = jobs.sessions.log(&session, &job.info.chat).await?;
    Ok(Json(page_of_events(&log, paging).await?))
}

/// End a job that runs or waits
#[utoipa::path(post, path = "/v1/jobs/{job}/cancel", tag = "jobs",
    params(("job" = SessionId, Path)), responses((status = OK, body = JobInfo)))]
async fn cancel_job(
    State(jobs): State<Jobs>,
    State(stopped): State<CancellationToken>,
    Authenticated(caller): Authenticated,
    PathParameters(id): PathParameters<SessionId>,
) -> Answer<JobInfo> {
    jobs.cancel(&caller.user, &id).await?;
    after_waiting(&jobs, &stopped, &caller.user, &id, 10).await
}

/// Give a finished job another prompt
#[utoipa::path(post, path = "/v1/jobs/{job}/resume", tag = "jobs", request_body = ResumeJob,
    params(("job" = SessionId, Path)), responses((status = OK, body = JobInfo)))]
async fn resume_job(
    State(jobs): State<Jobs>,
    Authenticated(caller): Authenticated,
    PathParameters(id): PathParameters<SessionId>,
    JsonBody(resume): JsonBody<ResumeJob>,
) -> Answer<JobInfo> {
    let resumed = tokio::spawn(jobs.resume(caller, id, resume)).await;
    Ok(Json(resumed.map_err(|error| Failure::because("could not resume the job", &error))??))
}

async fn after_waiting(
    jobs: &Jobs,
    stopped: &CancellationToken,
    user: &UserId,
    id: &SessionId,
    seconds: u64,
) -> Answer<JobInfo> {
    let (session, _) = jobs.find(user, id).await?;
    let mut changes = session.job.subscribe();
    tokio::select! {
        _ = changes.wait_for(|job| job.as_ref().is_none_or(Job::is_over)) => {}
        _ = session.closing() => {}
        () = stopped.cancelled() => {}
        () = tokio::time::sleep(Duration::from_secs(seconds)) => {}
    }
    Ok(Json(jobs.describe(user, id).await?))
}
