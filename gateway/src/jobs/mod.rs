//! Turns that nobody stays attached to. A job is a session with one chat, and a record of what is
//! still to be run in it. The gateway submits its turns as a client would.

mod driver;
mod routes;
mod starting;
mod transcript;

use std::io;
use std::path::Path;
use std::sync::Arc;

use remote_llm_protocol::jobs::{JobInfo, JobState};
use remote_llm_protocol::{Failure, TurnId};
use remote_llm_store::Identity;
use serde::{Deserialize, Serialize};

pub use self::driver::spawn;
pub use self::routes::routes;
use crate::disk;
use crate::session::Session;

const RECORD_FILE: &str = "job.json";

#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Job {
    /// Until the job is over, `state` is `Queued`. `unapplied` says that it may have changed files.
    info: JobInfo,
    /// The token that started it, and whose revocation ends it.
    identity: Identity,
    effort: Option<String>,
    subfolder: String,
    allow_hosts: Vec<String>,
    check: Option<String>,
    /// What runs or is to run next.
    step: Option<Step>,
    /// How often a restart has cut the present prompt.
    interruptions: u32,
    cancelled: bool,
}

/// Its turn id is stored before it is submitted, so it runs once however often the server stops.
#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
enum Step {
    Prompt { turn: TurnId, text: String },
    Check { turn: TurnId, command: String },
}

impl Job {
    pub fn read(session_directory: &Path) -> io::Result<Option<Self>> {
        disk::read_record(&session_directory.join(RECORD_FILE))
    }

    pub fn is_in(session_directory: &Path) -> bool {
        session_directory.join(RECORD_FILE).exists()
    }

    pub fn is_over(&self) -> bool {
        self.step.is_none()
    }

    async fn describe(&self, session: &Session) -> JobInfo {
        let mut info = JobInfo { id: session.id.clone(), ..self.info.clone() };
        let started = session.queue.running().is_some_and(|turn| turn.has_started());
        if !self.is_over() && (started || matches!(self.step, Some(Step::Check { .. }))) {
            info.state = JobState::Running;
        }
        info.unapplied = info.unapplied && session.copy.has_unconfirmed().await;
        info
    }
}

/// Stores what `change` makes of the session's job, and only then shows it.
async fn update(
    session: &Arc<Session>,
    change: impl FnOnce(Option<Job>) -> Result<Job, Failure>,
) -> Result<Job, Failure> {
    let _alone = session.job_change.lock().await;
    session.close_reason.get().cloned().map_or(Ok(()), Err)?;
    let job = change(session.job.borrow().clone())?;
    let path = session.directory.join(RECORD_FILE);
    let job = disk::blocking("save the job", move || disk::write_record(&path, &job).map(|()| job))
        .await?;
    session.job.send_replace(Some(job.clone()));
    Ok(job)
}
