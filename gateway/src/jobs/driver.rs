//! Runs a job's steps until it is over, or the server stops.

use std::sync::Arc;
use std::time::Duration;

use remote_llm_protocol::extension::{TurnEnd, TurnRequest};
use remote_llm_protocol::jobs::{CheckResult, JobState};
use remote_llm_protocol::{Failure, FailureKind, TurnId, acp, shell_command};

use super::transcript::{self, Transcript};
use super::{Job, Step, update};
use crate::Gateway;
use crate::session::Session;
use crate::turn::{Outcome, Stop, Submission};

/// A job that brings the server down must not do so for ever.
const MAX_INTERRUPTIONS: u32 = 3;
const SAVE_RETRY: Duration = Duration::from_secs(2);
const GO_ON: &str = "The server restarted while you were working. Go on with the task.";

pub fn spawn(gateway: &Gateway, session: &Arc<Session>) {
    let (gateway, session) = (gateway.clone(), session.clone());
    tokio::spawn(async move {
        if let Err(failure) = drive(&gateway, &session).await {
            give_up(&session, gateway.workspaces.conceal(failure)).await;
        }
        session.queue.rest();
    });
}

/// Keeps the session loaded until the failure is stored. The disk has the job as unfinished, and
/// one that is read from there has no driver before the next start.
async fn give_up(session: &Arc<Session>, failure: Failure) {
    let Some(mut job) = session.job.borrow().clone() else { return };
    if session.close_reason.get().is_some() {
        return;
    }
    tracing::warn!(%failure, session = %session.id, "a job could not go on");
    job.end(Some(failure));
    job.info.unapplied = true;
    session.job.send_replace(Some(job.clone()));
    while update(session, |now| Ok(now.unwrap_or_else(|| job.clone()))).await.is_err() {
        if tokio::time::timeout(SAVE_RETRY, session.closed.cancelled()).await.is_ok() {
            return;
        }
    }
}

async fn drive(gateway: &Gateway, session: &Arc<Session>) -> Result<(), Failure> {
    let Some(mut job) = session.job.borrow().clone() else { return Ok(()) };
    let Some(identity) = job.identity.clone() else { return Ok(()) };
    let chat = session.chat(&job.info.chat).await?;
    let pass = gateway.passes.issue(identity);
    while let Some(step) = job.step.clone() {
        let submission = job.submission(&step);
        let turn = submission.request.turn.clone();
        let outcome = match session.submit(gateway, &chat, &pass, submission) {
            Err(failure) => Outcome::Refused(failure),
            Ok(ticket) => {
                if session.job.borrow().as_ref().is_some_and(|job| job.cancelled) {
                    session.queue.stop(|_| true, &Stop::Cancelled);
                }
                ticket.outcome().await
            }
        };
        let ended = match outcome {
            Outcome::Withdrawn | Outcome::NotSynced(_) => return Ok(()),
            Outcome::Refused(failure) => Err(gateway.workspaces.conceal(failure)),
            Outcome::Ended(end) => Ok((*end, transcript::of_turn(&chat.log, &turn).await?)),
        };
        if session.closed.is_cancelled() {
            return Ok(());
        }
        let advance = |current: Option<Job>| {
            let mut job = current.unwrap_or(job);
            match ended {
                Ok((end, transcript)) => job.advance(step, end, transcript),
                Err(failure) => job.end(Some(failure)),
            }
            Ok(job)
        };
        job = update(session, advance).await?;
    }
    Ok(())
}

impl Job {
    fn submission(&self, step: &Step) -> Submission {
        let (turn, text, exec) = match step {
            Step::Prompt { turn, text } => (turn, text, None),
            Step::Check { turn, command } => {
                (turn, command, Some(["bash", "-c", command].map(str::to_owned).into()))
            }
        };
        let request = TurnRequest {
            exec,
            subfolder: self.subfolder.clone(),
            allow_hosts: self.allow_hosts.clone(),
            unattended: true,
            ..TurnRequest::new(turn.clone())
        };
        Submission {
            request,
            prompt: vec![text.clone().into()],
            model: Some(self.info.model.clone()),
            mode: self.info.mode,
            effort: self.effort.clone(),
            is_job: true,
            frame_bytes: 0,
        }
    }

    /// Takes in how `step` ended, and decides the next.
    fn advance(&mut self, step: Step, end: TurnEnd, transcript: Transcript) {
        self.info.usage += end.usage;
        self.info.unapplied |= end.changes.is_some();
        if matches!(step, Step::Prompt { .. }) {
            let took = transcript.started_at.map(|start| end.at.duration_since(start));
            self.info.seconds += took.unwrap_or_default().as_secs_f64();
            self.info.model = transcript.model.unwrap_or_else(|| self.info.model.clone());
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
                let (exit_code, output) = (end.exit_code, transcript.text);
                self.info.check = Some(CheckResult { command, exit_code, output });
            }
            Step::Prompt { .. } => {
                self.info.answer = Some(transcript.text);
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

    fn end(&mut self, failure: Option<Failure>) {
        self.step = None;
        self.info.state = match &failure {
            _ if self.cancelled => JobState::Cancelled,
            Some(failure) if failure.kind == FailureKind::Unauthorized => JobState::Cancelled,
            Some(_) => JobState::Failed,
            None => JobState::Done,
        };
        self.info.failure = failure;
    }
}
