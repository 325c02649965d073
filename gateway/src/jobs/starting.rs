//! Gives a job its first prompt, or a further one. Neither may be dropped half way, or a job
//! would be stored without a driver.

use std::sync::Arc;

use jiff::Timestamp;
use remote_llm_protocol::jobs::{JobInfo, JobState, NewJob, ResumeJob};
use remote_llm_protocol::{ChatId, Failure, FailureKind, Mode, SessionId, TurnId, Usage, acp};
use remote_llm_store::{Identity, UserId};

use super::Jobs;
use crate::chat::{ChatRecord, title_from};
use crate::job_record::{Job, Step};
use crate::session::{Session, UNNAMED_JOB, check_subfolder};

const MAX_UNFINISHED_JOBS: usize = 200;

/// What a job needs to start where an earlier prompt did.
pub struct Earlier {
    /// Of the session that the job is from.
    pub checkpoint: String,
    pub attachments: Vec<acp::ContentBlock>,
    /// For the agent.
    pub notes: Vec<String>,
}

impl Jobs {
    pub async fn create(self, caller: Identity, new: NewJob) -> Result<JobInfo, Failure> {
        self.create_from(caller, new, None).await
    }

    pub async fn create_from(
        self,
        caller: Identity,
        new: NewJob,
        earlier: Option<Earlier>,
    ) -> Result<JobInfo, Failure> {
        let id = new.id.clone().unwrap_or_else(SessionId::random);
        let session = self.sessions.open(&caller.user, &id).await?;
        if session.job.borrow().is_some() {
            return self.describe(&caller.user, &id).await;
        }
        check_prompt(&new.prompt)?;
        check_subfolder(&new.subfolder)?;
        self.check_count(&caller.user)?;
        let catalog = self.models.read_catalog(&caller.user).await?;
        let mut settings = ChatRecord::default();
        new.model.as_ref().map_or(Ok(()), |model| catalog.check(model))?;
        new.effort.as_ref().map_or(Ok(()), |effort| settings.set_effort(effort))?;
        let model = catalog.choose_to_run(new.model.as_ref())?;

        let source = match &new.from {
            Some(from) => Some(self.sessions.open(&caller.user, from).await?),
            None => None,
        };
        // A job's changes are taken only on request, so it cannot live in a session that chats use.
        let is_new = session.record.lock().label.is_none() && session.status().turns.is_empty();
        if !is_new || (source.is_some() && session.is_stored().await?) {
            return Err(Failure::new(FailureKind::Conflict, "a session with that id is in use"));
        }
        if !source.as_ref().unwrap_or(&session).is_stored().await? {
            let failure =
                Failure::new(FailureKind::NotFound, "the job has no synced session to start from");
            return Err(failure.hint("give `from`, the id of one of your sessions"));
        }
        let filling = self.disk.fill(&session).await?;
        let title = title_from(new.title.as_ref().unwrap_or(&new.prompt));
        let project = new.project.or_else(|| source.as_ref()?.record.lock().project.clone());
        let name = new.project_name.or_else(|| source.as_ref()?.record.lock().project_name());
        let label =
            name.map_or(UNNAMED_JOB.to_owned(), |name| format!("{} (job)", title_from(&name)));
        {
            let mut record = session.record.lock();
            // Admins see labels, so the title, which comes from the prompt, is not in it.
            (record.project, record.label) = (project.clone(), Some(label));
        }
        session.save().await?;
        let chat = ChatId::random();
        let fill = async {
            let Some(source) = source else { return Ok(()) };
            let Some(earlier) = &earlier else { return source.copy.fork(&session.copy).await };
            source.copy.fork_at(earlier.checkpoint.clone(), &session.copy).await?;
            let chat = session.chats.open(&chat).await?;
            chat.record.lock().title = Some(title.clone());
            earlier.notes.iter().for_each(|note| chat.record.lock().add_note(note.clone()));
            chat.save().await
        };
        if let Err(failure) = fill.await {
            // A deletion waits for whoever has the copy.
            drop(filling);
            self.sessions.delete(&caller.user, &id).await?;
            return Err(failure);
        }

        let job = Job {
            info: JobInfo {
                id,
                chat,
                project,
                title,
                model,
                mode: if new.write { Mode::Auto } else { Mode::ReadOnly },
                state: JobState::Queued,
                created_at: Timestamp::now(),
                usage: Usage::default(),
                seconds: 0.0,
                unapplied: false,
                failure: None,
                answer: None,
                check: None,
            },
            identity: Some(caller),
            effort: settings.effort,
            subfolder: new.subfolder,
            allow_hosts: new.allow_hosts,
            check: new.check,
            attachments: earlier.map(|it| it.attachments).unwrap_or_default(),
            step: Some(Step::Prompt { turn: TurnId::random(), text: new.prompt }),
            interruptions: 0,
            cancelled: false,
        };
        let taken = || Failure::new(FailureKind::Conflict, "the job was started twice at once");
        let job = session.update_job(move |other| other.map_or(Ok(job), |_| Err(taken()))).await?;
        session.publish();
        self.spawn_driver(&session);
        Ok(job.info)
    }

    pub async fn resume(
        self,
        caller: Identity,
        id: SessionId,
        ResumeJob { prompt, turn }: ResumeJob,
    ) -> Result<JobInfo, Failure> {
        let (session, job) = self.find(&caller.user, &id).await?;
        if let Some(turn) = &turn {
            let is_next =
                matches!(&job.step, Some(Step::Prompt { turn: next, .. }) if next == turn);
            if is_next || session.chats.open(&job.info.chat).await?.ending_of(turn).is_some() {
                return self.describe(&caller.user, &id).await;
            }
        }
        let turn = turn.unwrap_or_else(TurnId::random);
        check_prompt(&prompt)?;
        self.check_count(&caller.user)?;
        let again = move |now: Option<Job>| {
            let job = now.unwrap_or(job);
            if !job.is_over() {
                let failure = Failure::new(FailureKind::Conflict, "the job has not finished");
                return Err(failure.hint("wait for it, or cancel it first"));
            }
            let info = JobInfo {
                state: JobState::Queued,
                failure: None,
                answer: None,
                check: None,
                ..job.info
            };
            let step = Some(Step::Prompt { turn, text: prompt });
            Ok(Job {
                info,
                identity: Some(caller),
                step,
                interruptions: 0,
                cancelled: false,
                ..job
            })
        };
        session.update_job(again).await?;
        session.publish();
        self.spawn_driver(&session);
        self.describe(&session.user, &id).await
    }

    fn check_count(&self, user: &UserId) -> Result<(), Failure> {
        let unfinished =
            |session: &&Arc<Session>| session.job.borrow().as_ref().is_some_and(|it| !it.is_over());
        if self.sessions.of(user).iter().filter(unfinished).count() >= MAX_UNFINISHED_JOBS {
            let message =
                format!("you have {MAX_UNFINISHED_JOBS} unfinished jobs, which is the limit");
            return Err(
                Failure::new(FailureKind::Conflict, message).hint("wait for some, or cancel them")
            );
        }
        Ok(())
    }
}

fn check_prompt(prompt: &str) -> Result<(), Failure> {
    match prompt.trim() {
        "" => Err(Failure::invalid("the prompt is empty")),
        _ => Ok(()),
    }
}
