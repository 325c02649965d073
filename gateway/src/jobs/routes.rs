//! The routes under `/v1/jobs`.

use std::sync::Arc;
use std::time::Duration;

use axum::extract::State;
use axum::http::StatusCode;
use axum::routing::{get, post};
use axum::{Json, Router};
use jiff::Timestamp;
use remote_llm_api::web::{
    ApiError, Authenticated, JsonBody, Paging, PathParameters, QueryParameters,
};
use remote_llm_protocol::http::Page;
use remote_llm_protocol::jobs::{JobInfo, JobState, MAX_WAIT_SECONDS, NewJob, ResumeJob};
use remote_llm_protocol::{ChatId, Failure, FailureKind, Mode, SessionId, TurnId, Usage};
use remote_llm_store::{Identity, UserId};
use serde::Deserialize;
use serde_json::value::RawValue;

use super::{Job, Step, spawn, update};
use crate::Gateway;
use crate::chat::{ChatRecord, title_from};
use crate::http::{ListScope, sessions};
use crate::models::Menu;
use crate::session::Session;
use crate::turn::{Stop, check_subfolder};

const MAX_UNFINISHED_JOBS: usize = 200;

type Answer<T> = Result<Json<T>, ApiError>;

#[derive(Deserialize)]
struct Wait {
    #[serde(default)]
    wait: u64,
}

pub fn routes() -> Router<Gateway> {
    Router::new()
        .route("/v1/jobs", get(list).post(start))
        .route("/v1/jobs/{id}", get(show))
        .route("/v1/jobs/{id}/events", get(events))
        .route("/v1/jobs/{id}/cancel", post(cancel))
        .route("/v1/jobs/{id}/resume", post(resume))
}

async fn start(
    State(gateway): State<Gateway>,
    Authenticated(caller): Authenticated,
    JsonBody(new): JsonBody<NewJob>,
) -> Result<(StatusCode, Json<JobInfo>), ApiError> {
    // A job that has been stored must get its driver, even if the caller goes.
    let created = tokio::spawn(create(gateway, caller, new)).await;
    let info = created.map_err(|error| Failure::because("could not start the job", &error))??;
    Ok((StatusCode::CREATED, Json(info)))
}

async fn create(gateway: Gateway, caller: Identity, new: NewJob) -> Result<JobInfo, Failure> {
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
        || (source.is_some() && session.is_stored())
        || !gateway.claim(&caller.user, &id).await?
    {
        return Err(Failure::new(FailureKind::Conflict, "a session with that id is in use"));
    }
    if !source.as_ref().unwrap_or(&session).is_stored() {
        let failure =
            Failure::new(FailureKind::NotFound, "the job has no synced session to start from");
        return Err(failure.hint("give `from`, the id of one of your sessions"));
    }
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
        identity: caller,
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

async fn list(
    State(gateway): State<Gateway>,
    scope: ListScope,
    paging: Paging,
) -> Answer<Page<JobInfo>> {
    let (sessions, mut jobs) = scope.gather::<JobInfo>(&gateway).await?;
    for id in sessions.iter().map(|session| &session.id) {
        if Job::is_in(&gateway.session_directory(&scope.user, id)) {
            let (session, job) = find(&gateway, &scope.user, id).await?;
            jobs.push(JobInfo { answer: None, ..job.describe(&session).await });
        }
    }
    jobs.sort_by_key(|job| std::cmp::Reverse(job.created_at));
    Ok(Json(paging.page(jobs)))
}

async fn show(
    State(gateway): State<Gateway>,
    Authenticated(caller): Authenticated,
    PathParameters(id): PathParameters<SessionId>,
    QueryParameters(Wait { wait }): QueryParameters<Wait>,
) -> Answer<JobInfo> {
    after_waiting(&gateway, &caller.user, &id, Duration::from_secs(wait.min(MAX_WAIT_SECONDS)))
        .await
}

async fn events(
    State(gateway): State<Gateway>,
    Authenticated(caller): Authenticated,
    PathParameters(id): PathParameters<SessionId>,
    paging: Paging,
) -> Answer<Page<Box<RawValue>>> {
    let (session, job) = find(&gateway, &caller.user, &id).await?;
    Ok(Json(sessions::page_of_events(session.chat(&job.info.chat).await?, paging).await?))
}

async fn cancel(
    State(gateway): State<Gateway>,
    Authenticated(caller): Authenticated,
    PathParameters(id): PathParameters<SessionId>,
) -> Answer<JobInfo> {
    let (session, job) = find(&gateway, &caller.user, &id).await?;
    if !job.is_over() {
        update(&session, |now| Ok(Job { cancelled: true, ..now.unwrap_or(job) })).await?;
        session.queue.stop(|_| true, &Stop::Cancelled);
    }
    after_waiting(&gateway, &caller.user, &id, Duration::from_secs(10)).await
}

async fn resume(
    State(gateway): State<Gateway>,
    Authenticated(caller): Authenticated,
    PathParameters(id): PathParameters<SessionId>,
    JsonBody(ResumeJob { prompt }): JsonBody<ResumeJob>,
) -> Answer<JobInfo> {
    let (session, job) = find(&gateway, &caller.user, &id).await?;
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
        Ok(Job { info, identity: caller, step, interruptions: 0, cancelled: false, ..job })
    };
    let resumed = tokio::spawn(async move {
        let job = update(&session, again).await?;
        spawn(&gateway, &session);
        Ok::<_, Failure>(job.describe(&session).await)
    });
    Ok(Json(resumed.await.map_err(|error| Failure::because("could not resume the job", &error))??))
}

async fn after_waiting(
    gateway: &Gateway,
    user: &UserId,
    id: &SessionId,
    wait: Duration,
) -> Answer<JobInfo> {
    let (session, _) = find(gateway, user, id).await?;
    let mut changes = session.job.subscribe();
    tokio::select! {
        _ = changes.wait_for(|job| job.as_ref().is_none_or(Job::is_over)) => {}
        () = session.closed.cancelled() => {}
        () = gateway.stopped.cancelled() => {}
        () = tokio::time::sleep(wait) => {}
    }
    let (session, job) = find(gateway, user, id).await?;
    Ok(Json(job.describe(&session).await))
}

async fn find(
    gateway: &Gateway,
    user: &UserId,
    id: &SessionId,
) -> Result<(Arc<Session>, Job), Failure> {
    let session = gateway.session(user, id).await?;
    let job = session.job.borrow().clone();
    Ok((session, job.ok_or_else(|| Failure::new(FailureKind::NotFound, "there is no such job"))?))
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
