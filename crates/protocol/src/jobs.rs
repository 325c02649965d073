//! The JSON bodies of the `/v1/jobs` and `/v1/instructions` routes.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::{ChatId, Failure, Mode, Model, ProjectKey, SessionId, TurnId, Usage};

/// The longest that `GET /v1/jobs/{id}?wait=SECONDS` waits.
pub const MAX_WAIT_SECONDS: u64 = 50;

/// `POST /v1/jobs`
#[derive(Clone, Debug, Default, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct NewJob {
    pub prompt: String,
    /// The session whose files the job takes a snapshot of.
    pub from: Option<SessionId>,
    /// Without `from`: the new session that already holds the job's snapshot. A request with the
    /// id of a job that exists gives that job, so it is safe to send again.
    pub id: Option<SessionId>,
    pub model: Option<Model>,
    pub effort: Option<String>,
    /// Without it the job's copy is read-only.
    #[serde(default)]
    pub write: bool,
    /// A shell command to run in the job's copy after the agent.
    pub check: Option<String>,
    /// What lists call the job. By default, the start of the prompt.
    pub title: Option<String>,
    /// By default, that of `from`.
    pub project: Option<ProjectKey>,
    /// What reports of usage call the project. By default, as for `from`.
    pub project_name: Option<String>,
    #[serde(default)]
    pub subfolder: String,
    #[serde(default)]
    pub allow_hosts: Vec<String>,
}

/// `POST /v1/jobs/{id}/resume`
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct ResumeJob {
    pub prompt: String,
    /// An id of your choice. A job runs each id once, so the request is safe to send again.
    #[schema(value_type = Option<String>)]
    pub turn: Option<TurnId>,
}

/// A job is a session with one chat, so its id names that session too.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub struct JobInfo {
    pub id: SessionId,
    pub chat: ChatId,
    pub project: Option<ProjectKey>,
    pub title: String,
    pub model: Model,
    pub mode: Mode,
    pub state: JobState,
    #[schema(value_type = String, format = DateTime)]
    pub created_at: Timestamp,
    /// Over all of its prompts.
    pub usage: Usage,
    /// How long the agent has worked, over all of its prompts.
    pub seconds: f64,
    /// Some of its changes have not been confirmed by a client.
    pub unapplied: bool,
    pub failure: Option<Failure>,
    /// The agent's last message. Lists leave it out.
    pub answer: Option<String>,
    pub check: Option<CheckResult>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub enum JobState {
    /// It waits for the user's other sessions to come under their cap.
    Queued,
    Running,
    Done,
    Failed,
    Cancelled,
}

impl JobState {
    pub fn is_over(self) -> bool {
        !matches!(self, Self::Queued | Self::Running)
    }
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub struct CheckResult {
    pub command: String,
    /// `None` if it did not run to its end.
    pub exit_code: Option<i32>,
    /// The end of what it wrote.
    pub output: String,
}

/// `GET /v1/instructions`, and an item of `GET /v1/instructions/history`, newest first.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub struct Instructions {
    /// From 1. A user who has never written any has an empty version 0.
    pub version: u64,
    pub text: String,
    #[schema(value_type = String, format = DateTime)]
    pub saved_at: Timestamp,
}

/// `PUT /v1/instructions`
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct NewInstructions {
    pub text: String,
    /// The version that was edited. If another has been saved since, this one is refused.
    pub replaces: Option<u64>,
}
