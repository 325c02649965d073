//! Background jobs, which the gateway answers.

use axum::response::Response;
use remote_llm_protocol::http::Page;
use remote_llm_protocol::jobs::{JobInfo, NewJob, ResumeJob};
use remote_llm_protocol::{ProjectKey, SessionId};
use remote_llm_web::Paging;
use utoipa_axum::router::OpenApiRouter;
use utoipa_axum::routes;

use crate::Api;
use crate::chats::Event;
use crate::forward::Forward;

pub fn routes() -> OpenApiRouter<Api> {
    OpenApiRouter::new()
        .routes(routes!(list_jobs, start_job))
        .routes(routes!(get_job))
        .routes(routes!(list_job_events))
        .routes(routes!(cancel_job))
        .routes(routes!(resume_job))
}

/// Your jobs, newest first
#[utoipa::path(get, path = "/v1/jobs", tag = "jobs",
    params(Paging, ("project" = Option<ProjectKey>, Query, nullable = false)),
    responses((status = OK, body = Page<JobInfo>)))]
async fn list_jobs(forward: Forward) -> Response {
    forward.send().await
}

/// Start a job on a snapshot of one of your sessions
#[utoipa::path(post, path = "/v1/jobs", tag = "jobs", request_body = NewJob,
    responses((status = CREATED, body = JobInfo)))]
async fn start_job(forward: Forward) -> Response {
    forward.send().await
}

/// A job and its result
#[utoipa::path(get, path = "/v1/jobs/{job}", tag = "jobs",
    params(("job" = SessionId, Path), ("wait" = Option<u64>, Query, nullable = false,
        description = "Seconds to wait for the job to end, up to 50")),
    responses((status = OK, body = JobInfo)))]
async fn get_job(forward: Forward) -> Response {
    forward.send().await
}

/// A job's transcript
#[utoipa::path(get, path = "/v1/jobs/{job}/events", tag = "jobs",
    params(("job" = SessionId, Path), Paging), responses((status = OK, body = Page<Event>)))]
async fn list_job_events(forward: Forward) -> Response {
    forward.send().await
}

/// End a job that runs or waits
#[utoipa::path(post, path = "/v1/jobs/{job}/cancel", tag = "jobs",
    params(("job" = SessionId, Path)), responses((status = OK, body = JobInfo)))]
async fn cancel_job(forward: Forward) -> Response {
    forward.send().await
}

/// Give a finished job another prompt
#[utoipa::path(post, path = "/v1/jobs/{job}/resume", tag = "jobs", request_body = ResumeJob,
    params(("job" = SessionId, Path)), responses((status = OK, body = JobInfo)))]
async fn resume_job(forward: Forward) -> Response {
    forward.send().await
}
