//! A retry is a job that starts from an earlier prompt's files. The user sees both results, and
//! keeps one.

use std::collections::BTreeMap;
use std::sync::Arc;

use remote_llm_delegation::{Delegator, UnifiedDiff};
use remote_llm_protocol::files::RelativePath;
use remote_llm_protocol::jobs::JobInfo;
use remote_llm_protocol::rewind::{NewRetry, NewRewind, RewindScope, TurnOutcome};
use remote_llm_protocol::{Failure, FailureKind, Model, SessionId, TurnId, Usage};
use remote_llm_sync::writeback::{Content, Selection, WriteBack};
use reqwest::Method;
use serde::Serialize;
use ts_rs::TS;

use super::{Rewound, Timeline, place_of};
use crate::LocalWorkspace;
use crate::jobs::patches;

#[derive(Debug, Serialize, TS)]
#[serde(rename_all = "camelCase")]
pub struct Comparison {
    pub original: Attempt,
    pub retried: Attempt,
    /// Keeping the retry drops these too, with their changes.
    pub later_prompts: usize,
}

/// What one model made of the prompt.
#[derive(Debug, Serialize, TS)]
#[serde(rename_all = "camelCase")]
pub struct Attempt {
    pub model: Model,
    /// The agent's last message, in Markdown.
    pub answer: String,
    pub failure: Option<Failure>,
    pub usage: Usage,
    pub seconds: f64,
    pub files: usize,
    /// Lines.
    pub added: usize,
    pub removed: usize,
    /// A unified diff. `None` if the changes are not kept on this machine.
    pub patch: Option<String>,
}

impl Timeline {
    /// Starts the job, and gives its id. It runs beside the chat and changes nothing here. A prompt
    /// that ran in the mode `ask` is refused unless its commands may run `unasked`.
    pub async fn retry(
        &self,
        turn: &TurnId,
        model: Model,
        unasked: bool,
    ) -> Result<SessionId, Failure> {
        let retry = NewRetry { turn: turn.clone(), model, unasked };
        let request = self.request(Method::POST, "retries").json(&retry);
        Ok(self.http.json_whenever::<JobInfo>(request).await?.id)
    }

    /// Waits for the job to end. Dropping this leaves the job running.
    pub async fn compare(&self, turn: &TurnId, job: &SessionId) -> Result<Comparison, Failure> {
        let jobs = self.jobs();
        let info = jobs.wait(job, None).await?;
        let changes = jobs.changes(&info).await?;
        let retried = Attempt {
            model: info.model,
            answer: info.answer.unwrap_or_default(),
            failure: info.failure,
            usage: info.usage,
            seconds: info.seconds,
            files: changes.files,
            added: changes.added.unwrap_or_default(),
            removed: changes.removed.unwrap_or_default(),
            patch: changes.patch,
        };

        let (past, outcome) = tokio::try_join!(self.past(), self.outcome(turn))?;
        let since = &past.turns[place_of(&past.turns, turn)?..];
        let prompt = since[0].prompt.clone().expect("that is how it was found");
        let id = turn.clone();
        let diff = self.with_history(move |history| diff_of(history, &id)).await?;
        let diff = diff.or_else(|| (!since[0].has_changes).then(UnifiedDiff::default));
        let (added, removed) = diff.as_ref().map(|it| (it.added, it.removed)).unwrap_or_default();
        let TurnOutcome { answer, failure, usage, seconds, .. } = outcome;
        let (model, files, patch) = (prompt.model, prompt.files, diff.map(|diff| diff.text));
        Ok(Comparison {
            original: Attempt {
                model,
                answer,
                failure,
                usage,
                seconds,
                files,
                added,
                removed,
                patch,
            },
            retried,
            later_prompts: since[1..].iter().filter(|it| it.prompt.is_some()).count(),
        })
    }

    /// Ends and deletes the job, which leaves the chat and the files as they are.
    pub async fn keep_original(&self, job: &SessionId) -> Result<(), Failure> {
        self.jobs().delete(job).await
    }

    /// Rewinds the chat and the files to the prompt, and puts the job's turn and changes there.
    pub async fn keep_retry(
        &self,
        turn: &TurnId,
        job: &SessionId,
        force: bool,
    ) -> Result<Rewound, Failure> {
        let (jobs, turns) = (self.jobs(), self.past().await?.turns);
        let prompt = &turns[place_of(&turns, turn)?].prompt;
        if !prompt.as_ref().is_some_and(|prompt| prompt.retries.contains(job)) {
            return Err(Failure::new(FailureKind::NotFound, "that prompt has no such retry"));
        }
        if !jobs.job(job).await?.state.is_over() {
            let failure = Failure::new(FailureKind::Busy, "the retry has not ended");
            return Err(failure.hint("wait for it"));
        }
        let (before, adopt) = (turn.clone(), Some(job.clone()));
        let rewound =
            self.take_back(NewRewind { before, scope: RewindScope::Both, adopt }, force).await?;
        if rewound.needs_force {
            return Ok(rewound);
        }
        let apply = async {
            let offer = self.http.offer(job).await?.offer;
            self.project.followed()?.settle(&self.http, job, offer, false).await
        };
        let hint = format!("`remote-llm jobs apply {job}` fetches them");
        let settled = apply.await.map_err(|failure| {
            failure.context("the retry's changes have not come back").hint(hint)
        })?;
        let (chat, numbers) = (self.chat.clone(), settled.reports.iter().map(|it| it.number));
        let numbers = numbers.collect();
        self.with_history(move |history| history.note_replacements(&chat, numbers)).await?;
        // A job that has files which did not come back stays, so that they can be fetched by name.
        self.http.confirm(job, settled.confirmed).await?;
        if settled.withheld.is_empty() {
            jobs.discard(job).await;
        }
        Ok(Rewound { applied: settled.reports, ..rewound })
    }

    fn jobs(&self) -> Delegator {
        let workspace = LocalWorkspace::new(self.http.clone(), self.project.clone(), false, drop);
        Delegator::new(Arc::new(self.http.clone()), Some(Arc::new(workspace)))
    }
}

/// What all of a turn's change sets come to. `None` if none is kept.
fn diff_of(history: &WriteBack, turn: &TurnId) -> Result<Option<UnifiedDiff>, Failure> {
    let mut net: BTreeMap<RelativePath, [Option<Content>; 2]> = BTreeMap::new();
    let mut kept = history.kept_turns()?;
    kept.retain(|(id, _)| id == turn);
    for (_, number) in &kept {
        for diff in history.diff(&Selection::whole(*number), |_| true)? {
            let diff = diff?;
            net.entry(diff.file.path).or_insert([diff.before, None])[1] = diff.after;
        }
    }
    Ok((!kept.is_empty()).then(|| patches::of_versions(&net)))
}
