//! One session as a reader wants it who has no copy of the project.

use axum::Json;
use axum::extract::State;
use jiff::Timestamp;
use remote_llm_protocol::jobs::JobInfo;
use remote_llm_protocol::{Failure, FailureKind, SessionId};
use remote_llm_web::{Answer, Authenticated, PathParameters};
use serde::Serialize;

use crate::jobs::Jobs;

pub const ROUTE: &str = "/v1/sessions/{id}/details";

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct SessionDetails {
    label: String,
    /// When a client last brought the copy to its own files.
    synced_at: Option<Timestamp>,
    /// Some changes have not been collected.
    waits: bool,
    job: Option<JobInfo>,
}

pub async fn show(
    State(jobs): State<Jobs>,
    Authenticated(caller): Authenticated,
    PathParameters(id): PathParameters<SessionId>,
) -> Answer<SessionDetails> {
    let session = jobs.sessions.open(&caller.user, &id).await?;
    if !session.is_stored().await? {
        return Err(Failure::new(FailureKind::NotFound, "there is no such session").into());
    }
    let is_job = session.job.borrow().is_some();
    let job = if is_job { Some(jobs.describe(&caller.user, &id).await?) } else { None };
    let label = session.record.lock().label.clone();
    Ok(Json(SessionDetails {
        label: label.unwrap_or_else(|| id.to_string()),
        synced_at: session.copy.synced_at().await,
        waits: session.copy.waiting().await.is_some(),
        job: job.map(|job| JobInfo { answer: None, ..job }),
    }))
}
