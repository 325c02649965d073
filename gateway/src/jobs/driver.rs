//! Runs a job's steps until it is over, or the server stops.

use std::sync::Arc;
use std::time::Duration;

use remote_llm_protocol::Failure;
use remote_llm_protocol::extension::TurnRequest;
use remote_llm_turns::session::{Selection, TurnResult};

use super::Jobs;
use crate::chat::ChatHandle;
use crate::job_record::{Job, Step, output};
use crate::revocation::Revocation;
use crate::session::{Origin, Session, Turn, TurnKind, TurnSettings};

const SAVE_RETRY: Duration = Duration::from_secs(2);

impl Jobs {
    pub fn spawn_driver(&self, session: &Arc<Session>) {
        let (jobs, session) = (self.clone(), session.clone());
        tokio::spawn(async move {
            if let Err(failure) = jobs.drive(&session).await {
                give_up(&session, jobs.sessions.workspaces.conceal(failure)).await;
            }
            session.publish();
            session.stop_sandbox();
        });
    }

    async fn drive(&self, session: &Arc<Session>) -> Result<(), Failure> {
        let Some(mut job) = session.job.borrow().clone() else { return Ok(()) };
        let Some(identity) = job.identity.clone() else { return Ok(()) };
        let chat = session.chats.open(&job.info.chat).await?;
        let revocation = self.revocations.watch(identity);
        // The check may need what the agent has left running.
        let _sandbox = session.keep_sandbox();
        while let Some(step) = job.step.clone() {
            let ticket = session.submit(turn_of(&job, &step, &chat, &revocation)?).await;
            if session.job.borrow().as_ref().is_some_and(|job| job.cancelled) {
                session.cancel(Selection::All);
            }
            let ran = match ticket.result().await {
                TurnResult::Withdrawn | TurnResult::NotSynced(_) | TurnResult::Rehearsed => {
                    return Ok(());
                }
                TurnResult::Cancelled => Err(None),
                TurnResult::Refused(failure) => {
                    Err(Some(self.sessions.workspaces.conceal(failure)))
                }
                TurnResult::Ended(end) => Ok((output::of_turn(&chat.log, &end.turn).await?, end)),
            };
            if session.status().closing.is_some() {
                return Ok(());
            }
            let advance = |current: Option<Job>| {
                let mut job = current.unwrap_or(job);
                match ran {
                    Ok((output, end)) => job.advance(step, *end, output),
                    Err(failure) => {
                        job.cancelled |= failure.is_none();
                        job.end(failure);
                    }
                }
                Ok(job)
            };
            job = session.update_job(advance).await?;
        }
        Ok(())
    }
}

/// Keeps the session loaded until the failure is stored. The disk has the job as unfinished, and
/// one that is read from there has no driver before the next start.
async fn give_up(session: &Arc<Session>, failure: Failure) {
    let Some(mut job) = session.job.borrow().clone() else { return };
    if session.status().closing.is_some() {
        return;
    }
    tracing::warn!(%failure, session = %session.id, "a job could not go on");
    job.end(Some(failure));
    job.info.unapplied = true;
    session.job.send_replace(Some(job));
    while session.update_job(|now| Ok(now.expect("a session keeps its job"))).await.is_err() {
        if tokio::time::timeout(SAVE_RETRY, session.closing()).await.is_ok() {
            return;
        }
    }
}

fn turn_of(
    job: &Job,
    step: &Step,
    chat: &ChatHandle,
    revocation: &Revocation,
) -> Result<Turn, Failure> {
    let (turn, text, exec) = match step {
        Step::Prompt { turn, text } => (turn, text, None),
        Step::Check { turn, command } => {
            (turn, command, Some(["bash", "-c", command].map(str::to_owned).into()))
        }
    };
    let request = TurnRequest {
        exec,
        subfolder: job.subfolder.clone(),
        allow_hosts: job.allow_hosts.clone(),
        unattended: true,
        ..TurnRequest::new(turn.clone())
    };
    let (mut prompt, model) = (vec![text.clone().into()], Some(job.info.model.clone()));
    prompt.extend(job.attachments.iter().cloned());
    Ok(Turn {
        chat: chat.clone(),
        kind: TurnKind::of(&request, &prompt)?,
        origin: Origin::Job,
        request,
        prompt,
        settings: TurnSettings { model, mode: job.info.mode, effort: job.effort.clone() },
        revocation: revocation.clone(),
    })
}
