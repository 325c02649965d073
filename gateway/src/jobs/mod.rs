//! Turns that nobody stays attached to. A job is a session with one chat, and a record of what is
//! still to be run in it. The gateway submits its turns as a client would.

mod driver;
mod routes;
mod starting;
mod transcript;

use std::sync::Arc;

use remote_llm_protocol::jobs::{JobInfo, JobState};
use remote_llm_protocol::{ChatId, Failure, Mode, SessionId, TurnId, Usage};
use remote_llm_storage::{Key, Record, Storage, Stored};
use remote_llm_store::Identity;
use serde::{Deserialize, Serialize};

pub use self::driver::spawn;
pub use self::routes::routes;
use crate::chat::stored_chats;
use crate::session::Session;

#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Job {
    /// Until the job is over, `state` is `Queued`. `unapplied` says that it may have changed files.
    info: JobInfo,
    /// The token that started it, and whose revocation ends it. Damage to the record loses it.
    identity: Option<Identity>,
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

impl Record for Job {
    const NAME: &str = "job.json";
}

impl Job {
    /// A job whose record is damaged comes back as failed, so that its log and its edits stay in
    /// reach. Its chat has some of what the record said.
    pub async fn read(
        storage: &Storage,
        session: &Key,
        id: &SessionId,
    ) -> Result<Option<Self>, Failure> {
        let stored = storage.read(session).await?;
        let Stored::Damaged = stored else { return Ok(stored.whole()) };
        let (chat, settings, created_at) = match stored_chats(storage, session).await?.pop() {
            Some(chat) => (chat.id, chat.record.unwrap_or_default(), chat.active_at),
            None => (ChatId::random(), Default::default(), Default::default()),
        };
        let failure = Failure::other("the job's record was damaged on the server's disk")
            .hint("its log and its edits are kept; `remote-llm jobs apply` takes the edits");
        let info = JobInfo {
            id: id.clone(),
            chat,
            project: None,
            title: settings.title.unwrap_or_default(),
            model: settings.model.unwrap_or_else(|| "unknown".parse().expect("a plain name")),
            mode: Mode::ReadOnly,
            state: JobState::Failed,
            created_at,
            usage: Usage::default(),
            seconds: 0.0,
            unapplied: true,
            failure: Some(failure),
            answer: None,
            check: None,
        };
        Ok(Some(Self {
            info,
            identity: None,
            effort: None,
            subfolder: settings.subfolder,
            allow_hosts: Vec::new(),
            check: None,
            step: None,
            interruptions: 0,
            cancelled: false,
        }))
    }

    pub fn is_over(&self) -> bool {
        self.step.is_none()
    }

    async fn describe(&self, session: &Session) -> JobInfo {
        let mut info = JobInfo { id: session.id.clone(), ..self.info.clone() };
        info.project = info.project.or_else(|| session.record.lock().project.clone());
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
    session.storage.write(&session.key, &job).await?;
    session.job.send_replace(Some(job.clone()));
    Ok(job)
}
