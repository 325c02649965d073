//! Gives a job its first prompt, or a further one. Neither may be dropped half way, or a job
//! would be stored without a driver.

use std::sync::Arc;

use jiff::Timestamp;
use remote_llm_protocol::jobs::{JobInfo, JobState, NewJob};
use remote_llm_protocol::{ChatId, Failure, FailureKind, Mode, SessionId, TurnId, Usage};
use remote_llm_store::{Identity, UserId};

use super::{Job, Step, spawn, update};
use crate::Gateway;
use crate::chat::{ChatRecord, title_from};
use crate::models::Menu;
use crate::session::Session;
use crate::turn::check_subfolder;

const MAX_UNFINISHED_JOBS: usize = 200;

pub async fn create(gateway: Gateway, caller: Identity, new: NewJob) -> Result<JobInfo, Failure> {
    let id = new.id.clone().unwrap_or_else(SessionId::random);
    let session = gateway.session(&caller.user, &id).await?;
    let existing = session.job.borrow().clone();
    if let Some(job) = existing {
        return Ok(job.describe(&session).await);
    }
    check_prompt(&new.prompt)?;
    check_subfolder(&new.subfolder)?;
    check_count(&gateway, &caller.user)?;
    let menu = Menu::read(&gateway, &caller.user).await?;
    let mut settings = ChatRecord::default();
    new.model.as_ref().map_or(Ok(()), |model| menu.check(model))?;
    new.effort.as_ref().map_or(Ok(()), |effort| settings.set_effort(effort))?;
    let model = menu.choose_to_run(new.model.as_ref())?;

    let source = match &new.from {
        Some(from) => Some(gateway.session(&caller.user, from).await?),
        None => None,
    };
    // A job's changes are taken only on request, so it cannot live in a session that chats use.
    let is_new = session.record.lock().label.is_none() && !session.queue.has_worker();
    if !is_new
        || (source.is_some() && session.is_stored().await?)
        || !gateway.claim(&caller.user, &id).await?
    {
        return Err(Failure::new(FailureKind::Conflict, "a session with that id is in use"));
    }
    if !source.as_ref().unwrap_or(&session).is_stored().await? {
        let failure =
            Failure::new(FailureKind::NotFound, "the job has no synced session to start from");
        return Err(failure.hint("give `from`, the id of one of your sessions"));
    }
    let _filling = crate::disk_limits::fill(&gateway, &session).await?;
    let title = title_from(new.title.as_ref().unwrap_or(&new.prompt));
    let project = new.project.or_else(|| source.as_ref()?.record.lock().project.clone());
    {
        let mut record = session.record.lock();
        // Admins see labels, so the title, which comes from the prompt, is not in it.
        (record.project, record.label) = (project.clone(), Some("job".to_owned()));
    }
    session.save().await?;
    if let Some(source) = source
        && let Err(failure) = source.copy.fork(&session.copy).await
    {
        gateway.delete_session(&caller.user, &id).await?;
        return Err(failure);
    }

    let job = Job {
        info: JobInfo {
            id,
            chat: ChatId::random(),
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
        step: Some(Step::Prompt { turn: TurnId::random(), text: new.prompt }),
        interruptions: 0,
        cancelled: false,
    };
    let taken = || Failure::new(FailureKind::Conflict, "the job was started twice at once");
    let job = update(&session, |other| other.map_or(Ok(job), |_| Err(taken()))).await?;
    gateway.directory.publish(&session);
    spawn(&gateway, &session);
    Ok(job.info)
}

pub async fn resume(
    gateway: Gateway,
    caller: Identity,
    session: Arc<Session>,
    job: Job,
    prompt: String,
) -> Result<JobInfo, Failure> {
    check_prompt(&prompt)?;
    check_count(&gateway, &caller.user)?;
    let again = |now: Option<Job>| {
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
        let step = Some(Step::Prompt { turn: TurnId::random(), text: prompt });
        Ok(Job { info, identity: Some(caller), step, interruptions: 0, cancelled: false, ..job })
    };
    let job = update(&session, again).await?;
    spawn(&gateway, &session);
    Ok(job.describe(&session).await)
}

fn check_prompt(prompt: &str) -> Result<(), Failure> {
    match prompt.trim() {
        "" => Err(Failure::invalid("the prompt is empty")),
        _ => Ok(()),
    }
}

fn check_count(gateway: &Gateway, user: &UserId) -> Result<(), Failure> {
    let unfinished =
        |session: &&Arc<Session>| session.job.borrow().as_ref().is_some_and(|it| !it.is_over());
    if gateway.sessions.of(user).iter().filter(unfinished).count() >= MAX_UNFINISHED_JOBS {
        let message = format!("you have {MAX_UNFINISHED_JOBS} unfinished jobs, which is the limit");
        return Err(
            Failure::new(FailureKind::Conflict, message).hint("wait for some, or cancel them")
        );
    }
    Ok(())
}
