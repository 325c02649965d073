//! What is stored of a job, and how each step's end decides the next.

pub mod output;

use remote_llm_protocol::extension::TurnEnd;
use remote_llm_protocol::jobs::{CheckResult, JobInfo, JobState};
use remote_llm_protocol::{
    ChatId, Failure, FailureKind, Mode, SessionId, TurnId, Usage, acp, shell_command,
};
use remote_llm_storage::{Key, Record, Storage, Stored};
use remote_llm_store::Identity;
use serde::{Deserialize, Serialize};

use self::output::StepOutput;
use crate::chat::stored_chats;

/// A job that brings the server down must not do so for ever.
const MAX_INTERRUPTIONS: u32 = 3;
const GO_ON: &str = "The server restarted while you were working. Go on with the task.";

#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Job {
    /// Until the job is over, `state` is `Queued`. `unapplied` says that it may have changed files.
    pub info: JobInfo,
    /// The token that started it, and whose revocation ends it. Damage to the record loses it.
    pub identity: Option<Identity>,
    pub effort: Option<String>,
    pub subfolder: String,
    pub allow_hosts: Vec<String>,
    pub check: Option<String>,
    /// What goes with the present prompt beside its text.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub attachments: Vec<acp::ContentBlock>,
    /// What runs or is to run next.
    pub step: Option<Step>,
    /// How often a restart has cut the present prompt.
    pub interruptions: u32,
    pub cancelled: bool,
}

/// Its turn id is stored before it is submitted, so it runs once however often the server stops.
#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Step {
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
            attachments: Vec::new(),
            step: None,
            interruptions: 0,
            cancelled: false,
        }))
    }

    pub fn is_over(&self) -> bool {
        self.step.is_none()
    }

    /// Takes in how `step` ended, and decides the next.
    pub fn advance(&mut self, step: Step, end: TurnEnd, output: StepOutput) {
        self.info.usage += end.usage;
        self.info.unapplied |= end.changes.is_some();
        if matches!(step, Step::Prompt { .. }) {
            let took = output.started_at.map(|start| end.at.duration_since(start));
            self.info.seconds += took.unwrap_or_default().as_secs_f64();
            self.info.model = output.model.unwrap_or_else(|| self.info.model.clone());
        }
        let turn = TurnId::random();
        let interrupted =
            end.failure.as_ref().is_some_and(|it| it.kind == FailureKind::Interrupted);
        if interrupted && !self.cancelled && self.interruptions < MAX_INTERRUPTIONS {
            self.interruptions += 1;
            self.step = Some(match step {
                Step::Check { command, .. } => Step::Check { turn, command },
                // The agent may not have stored the prompt before it was killed.
                Step::Prompt { text, .. }
                    if shell_command::in_text(&text).is_some() || text.ends_with(GO_ON) =>
                {
                    Step::Prompt { turn, text }
                }
                Step::Prompt { text, .. } => {
                    Step::Prompt { turn, text: format!("{text}\n\n{GO_ON}") }
                }
            });
            return;
        }
        self.cancelled |= end.failure.is_none() && end.stop_reason == acp::StopReason::Cancelled;
        match step {
            Step::Check { command, .. } => {
                let (exit_code, output) = (end.exit_code, output.text);
                self.info.check = Some(CheckResult { command, exit_code, output });
            }
            Step::Prompt { .. } => {
                let left = end.open_tasks.iter().map(|task| {
                    format!("\n\n[This still ran when the agent's turn ended: {}]", task.title)
                });
                self.info.answer = Some(output.text + &String::from_iter(left));
                if let Some(command) =
                    self.check.clone().filter(|_| end.failure.is_none() && !self.cancelled)
                {
                    self.step = Some(Step::Check { turn, command });
                    return;
                }
            }
        }
        self.end(end.failure);
    }

    pub fn end(&mut self, failure: Option<Failure>) {
        (self.step, self.attachments) = (None, Vec::new());
        self.info.state = match &failure {
            _ if self.cancelled => JobState::Cancelled,
            Some(failure) if failure.kind == FailureKind::Unauthorized => JobState::Cancelled,
            Some(_) => JobState::Failed,
            None => JobState::Done,
        };
        self.info.failure = failure;
    }
}
