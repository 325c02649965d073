//! Turns that nobody stays attached to. A job is a session with one chat, and a record of what is
//! still to be run in it. The gateway submits its turns as a client would.

mod driver;
mod starting;

use std::sync::Arc;

use remote_llm_protocol::jobs::{JobInfo, JobState};
use remote_llm_protocol::{Failure, FailureKind, SessionId};
use remote_llm_store::UserId;
use remote_llm_turns::session::{Phase, Selection};

pub use self::starting::Earlier;
use crate::disk_limits::DiskLimits;
use crate::job_record::{Job, Step};
use crate::models::Models;
use crate::revocation::Revocations;
use crate::session::{Session, Sessions};

#[derive(Clone)]
pub struct Jobs {
    pub sessions: Arc<Sessions>,
    pub models: Arc<Models>,
    pub revocations: Arc<Revocations>,
    pub disk: DiskLimits,
}

impl Jobs {
    pub async fn find(
        &self,
        user: &UserId,
        id: &SessionId,
    ) -> Result<(Arc<Session>, Job), Failure> {
        let session = self.sessions.open(user, id).await?;
        let job = session.job.borrow().clone();
        let missing = || Failure::new(FailureKind::NotFound, "there is no such job");
        Ok((session, job.ok_or_else(missing)?))
    }

    pub async fn describe(&self, user: &UserId, id: &SessionId) -> Result<JobInfo, Failure> {
        let (session, job) = self.find(user, id).await?;
        let mut info = JobInfo { id: id.clone(), ..job.info };
        info.project = info.project.or_else(|| session.record.lock().project.clone());
        let is_running = session.status().phase == Phase::Running;
        if job.step.is_some_and(|step| is_running || matches!(step, Step::Check { .. })) {
            info.state = JobState::Running;
        }
        info.unapplied = info.unapplied && session.copy.has_unconfirmed().await;
        Ok(info)
    }

    pub async fn cancel(&self, user: &UserId, id: &SessionId) -> Result<(), Failure> {
        let (session, job) = self.find(user, id).await?;
        if !job.is_over() {
            session.update_job(|now| Ok(Job { cancelled: true, ..now.unwrap_or(job) })).await?;
            session.cancel(Selection::All);
        }
        Ok(())
    }
}
