//! `jobs`, `review` and `compare`: the terminal's face over [`Delegator`].

mod arguments;
mod compare;
mod describe;
mod review;
mod round;

use std::sync::Arc;
use std::time::{Duration, Instant};

use remote_llm_client::{ChatEvent, LocalWorkspace, Project, Setup, only_match};
use remote_llm_delegation::{Delegator, Paging};
use remote_llm_protocol::jobs::{JobInfo, JobState, NewJob};
use remote_llm_protocol::{Failure, FailureKind, Mode, SessionId};

use self::arguments::JobArgument;
pub use self::arguments::{CompareArguments, JobsAction, ReviewArguments};
pub use self::compare::compare;
pub use self::review::review;
use crate::output::{self, Exit};
use crate::progress::ProgressBar;
use crate::text::visible;
use crate::view::notices;
use crate::{attachments, input};

const FOLLOW_INTERVAL: Duration = Duration::from_millis(300);

pub async fn run(setup: &Setup, action: Option<JobsAction>) -> Result<Exit, Failure> {
    let jobs = &delegator(setup)?;
    let json = setup.options.json;
    let report =
        |job: &JobInfo| if json { output::json(job) } else { output::lines(describe::status(job)) };
    match action.unwrap_or(JobsAction::List { all: false }) {
        JobsAction::Start { prompt, write, check, title } => {
            let job = jobs
                .start(NewJob { check, title, ..task(setup, read_prompt(prompt).await?, write)? })
                .await?;
            if json { output::json(&job) } else { output::lines([job.id.as_str()]) }
        }
        JobsAction::List { all } => output::list(
            setup.options.json,
            &list(jobs, all).await?,
            &describe::HEADING,
            describe::row,
            "No jobs yet.",
        ),
        JobsAction::Status(job) => report(&find(jobs, job).await?),
        JobsAction::Wait { job, timeout } => {
            let job =
                jobs.wait(&find(jobs, job).await?.id, timeout.map(Duration::from_secs)).await?;
            report(&job).and(verdict(&job))
        }
        JobsAction::Logs { job, follow, cursor } => {
            logs(setup, jobs, &find(jobs, job).await?.id, follow, cursor).await
        }
        JobsAction::Result { job, diff } => result(jobs, &find(jobs, job).await?, diff, json).await,
        JobsAction::Cancel(job) => report(&jobs.cancel(&find(jobs, job).await?.id).await?),
        JobsAction::Resume { job, prompt } => {
            report(&jobs.resume(&find(jobs, job).await?.id, read_prompt(prompt).await?).await?)
        }
        JobsAction::Apply { job, branch } => {
            apply(jobs, &find(jobs, job).await?.id, branch.as_deref(), json).await
        }
        JobsAction::Delete(job) => {
            let id = find(jobs, job).await?.id;
            jobs.delete(&id).await?;
            setup.project()?.forget(&setup.http()?, &id).await?;
            output::lines([format!("Deleted job {id}.")])
        }
    }
}

fn delegator(setup: &Setup) -> Result<Delegator, Failure> {
    if setup.options.no_sync {
        return Err(Failure::invalid(
            "a job works on a snapshot of the project, so not with --no-sync",
        ));
    }
    delegator_for(setup, Some(setup.project()?))
}

/// What a snapshot or an apply has to tell goes to standard error.
pub fn delegator_for(setup: &Setup, project: Option<Project>) -> Result<Delegator, Failure> {
    let http = setup.http()?;
    let progress = ProgressBar::start();
    let tell = move |event: ChatEvent| {
        progress.follow(&event);
        if let Some(text) = notices::of(&event) {
            progress.clear();
            output::tell(&text);
        }
    };
    let workspace = project.map(|project| {
        Arc::new(LocalWorkspace::new(http.clone(), project, setup.options.review, tell)) as _
    });
    Ok(Delegator::new(Arc::new(http), workspace))
}

/// A job with the common options.
fn task(setup: &Setup, prompt: String, write: bool) -> Result<NewJob, Failure> {
    let options = setup.options.clone();
    if options.mode.is_some_and(|mode| mode != if write { Mode::Auto } else { Mode::ReadOnly }) {
        return Err(Failure::invalid("that --mode does not fit here").hint(
            "nobody answers a job's questions; it is read-only unless it is started with --write",
        ));
    }
    let (model, effort, allow_hosts) = (options.model, options.effort, options.allow_host);
    Ok(NewJob { prompt, write, model, effort, allow_hosts, ..NewJob::default() })
}

async fn read_prompt(typed: Option<String>) -> Result<String, Failure> {
    let typed = typed.unwrap_or_default();
    Ok(attachments::join(&typed, &input::piped_with(&typed).await?))
}

async fn list(jobs: &Delegator, all_projects: bool) -> Result<Vec<JobInfo>, Failure> {
    let (mut found, mut cursor) = (Vec::new(), None);
    loop {
        let page = jobs.jobs(all_projects, Paging { cursor, limit: None }).await?;
        found.extend(page.items);
        cursor = page.next.and_then(|next| next.parse().ok());
        if cursor.is_none() {
            return Ok(found);
        }
    }
}

async fn find(jobs: &Delegator, JobArgument { id }: JobArgument) -> Result<JobInfo, Failure> {
    match jobs.job(&id.parse()?).await {
        Err(failure) if failure.kind == FailureKind::NotFound => {}
        found => return found,
    }
    let mut matching = list(jobs, true).await?;
    matching.retain(|job| job.id.as_str().starts_with(&id));
    let job = only_match(matching, "job", &id)
        .map_err(|failure| failure.hint("`remote-llm jobs list --all` lists them"))?;
    jobs.job(&job.id).await
}

/// Fails unless the job and its check have both ended well.
fn verdict(job: &JobInfo) -> Result<Exit, Failure> {
    match (job.state, &job.failure, &job.check) {
        (JobState::Queued | JobState::Running, ..) => Err(Failure::other("the job has not ended")
            .hint(format!("`remote-llm jobs wait {}` waits", job.id))),
        (_, Some(failure), _) => Err(failure.clone()),
        (JobState::Done, _, Some(check)) if check.exit_code != Some(0) => {
            Err(Failure::other(format!("the check failed:\n{}", check.output.trim_end())))
        }
        (JobState::Done, ..) => Ok(Exit::Done),
        _ => Err(Failure::other("the job was cancelled")),
    }
}

async fn logs(
    setup: &Setup,
    jobs: &Delegator,
    id: &SessionId,
    follow: bool,
    mut cursor: u64,
) -> Result<Exit, Failure> {
    let (mut heard_at, mut line_is_open) = (Instant::now(), false);
    let patience = Duration::from_secs(setup.options.reconnect_for);
    loop {
        match jobs.log(id, cursor).await {
            Ok(log) => {
                let is_last = !log.more && (!follow || log.state.is_over());
                if !setup.options.json {
                    line_is_open =
                        log.text.chars().last().map_or(line_is_open, |last| last != '\n');
                    let end = if is_last && line_is_open { "\n" } else { "" };
                    output::write(format!("{}{end}", visible(&log.text)).as_bytes())?;
                } else if is_last || log.cursor != cursor {
                    output::json(&log)?;
                }
                (cursor, heard_at) = (log.cursor, Instant::now());
                if is_last {
                    return Ok(Exit::Done);
                } else if log.more {
                    continue;
                }
            }
            Err(failure)
                if follow
                    && failure.kind == FailureKind::Unavailable
                    && heard_at.elapsed() < patience => {}
            Err(failure) => return Err(failure),
        }
        tokio::time::sleep(FOLLOW_INTERVAL).await;
    }
}

async fn result(jobs: &Delegator, job: &JobInfo, diff: bool, json: bool) -> Result<Exit, Failure> {
    match (job.state.is_over(), diff, json) {
        (false, ..) => return verdict(job),
        (_, true, true) => return output::json(&jobs.changes(job).await?),
        (_, true, false) => {
            return describe::patch(&jobs.changes(job).await?.patch.unwrap_or_default());
        }
        (_, false, true) => output::json(job)?,
        (_, false, false) => {
            output::lines(job.answer.iter().map(|answer| visible(answer.trim_end())))?
        }
    };
    verdict(job)
}

async fn apply(
    jobs: &Delegator,
    id: &SessionId,
    branch: Option<&str>,
    json: bool,
) -> Result<Exit, Failure> {
    let applied = jobs.apply(id, branch).await?;
    if json {
        output::json(&applied)?;
    } else if applied.report.as_array().is_some_and(Vec::is_empty) {
        output::tell("The job has no change left to apply.");
    }
    Ok(Exit::unless_waiting(applied.waiting))
}
