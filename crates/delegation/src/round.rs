//! One task given to several models, each as a job on the same snapshot.

use std::time::Duration;

use futures_util::future::join_all;
use remote_llm_protocol::http::{Me, ModelInfo, Page};
use remote_llm_protocol::jobs::{JobInfo, JobState, NewJob};
use remote_llm_protocol::{Failure, Model, SessionId};
use serde::Serialize;

use crate::Delegator;

pub(crate) const MAX_MODELS: usize = 8;
const DEFAULT_MODELS: usize = 3;

#[derive(Clone, Debug, Serialize)]
pub struct Round {
    pub entries: Vec<RoundEntry>,
    /// Why the models are not those that were asked for.
    pub notes: Vec<String>,
}

#[derive(Clone, Debug, Serialize)]
pub struct RoundEntry {
    pub model: Model,
    pub job: Result<SessionId, Failure>,
}

/// How far one model has come. With no failure and a job that is not over, it is still at work.
#[derive(Clone, Debug, Serialize)]
pub struct ModelOutcome {
    pub model: Model,
    pub job: Option<JobInfo>,
    /// It did not start, failed, was cancelled or cannot be reached.
    pub failure: Option<Failure>,
}

#[derive(Clone, Debug, Serialize)]
pub struct FailedModel {
    pub model: Model,
    pub job: Option<SessionId>,
    pub failure: Failure,
}

/// The outcomes of a round, sorted so that only an answer that was understood can be counted.
pub(crate) struct Answers<T> {
    pub given: Vec<(Model, T)>,
    pub failed: Vec<FailedModel>,
    pub pending: Vec<Model>,
}

impl Delegator {
    /// With no `models`, it takes one of each agent that is ready. A model that cannot start is an
    /// entry with a failure, and does not stop the others.
    pub async fn start_round(&self, task: NewJob, models: &[Model]) -> Result<Round, Failure> {
        let (models, notes) = self.choose(models, DEFAULT_MODELS).await?;
        Ok(Round { entries: self.start_each(task, models).await?, notes })
    }

    pub async fn wait_round(&self, round: &Round, timeout: Option<Duration>) -> Vec<ModelOutcome> {
        let wait = async |entry: &RoundEntry| match &entry.job {
            Ok(id) => ModelOutcome::new(&entry.model, self.wait(id, timeout).await),
            Err(failure) => ModelOutcome::new(&entry.model, Err(failure.clone())),
        };
        join_all(round.entries.iter().map(wait)).await
    }

    /// Tries every job, and gives the first failure.
    pub async fn cancel_round(&self, round: &Round) -> Result<(), Failure> {
        let jobs = round.entries.iter().filter_map(|entry| entry.job.as_ref().ok());
        join_all(jobs.map(|id| self.cancel(id))).await.into_iter().try_for_each(|job| job.map(drop))
    }

    pub(crate) async fn models(&self) -> Result<Vec<ModelInfo>, Failure> {
        Ok(self.get::<Page<_>>("/v1/models?limit=1000").await?.items)
    }

    /// The models to use, at most `by_default` if none is asked for, and notes on the choice.
    pub(crate) async fn choose(
        &self,
        asked: &[Model],
        by_default: usize,
    ) -> Result<(Vec<Model>, Vec<String>), Failure> {
        if asked.len() > MAX_MODELS {
            return Err(Failure::invalid(format!("at most {MAX_MODELS} models can take part")));
        }
        if asked.is_empty() {
            return Ok((one_of_each_agent(self.models().await?, by_default), Vec::new()));
        }
        Ok(within_pin(asked, self.get::<Me>("/v1/me").await?.pinned_model))
    }

    pub(crate) async fn start_each(
        &self,
        mut task: NewJob,
        models: Vec<Model>,
    ) -> Result<Vec<RoundEntry>, Failure> {
        // A session that no agent works in, so that a quick writer cannot change the others' start.
        let scratch = match task.from {
            Some(_) => None,
            None => Some(self.snapshot(&mut task).await?),
        };
        task.from = task.from.or(scratch.clone());
        let start = async |model: Model| {
            let job = self.start(NewJob { model: Some(model.clone()), ..task.clone() }).await;
            RoundEntry { model, job: job.map(|job| job.id) }
        };
        let entries = join_all(models.into_iter().map(start)).await;
        if let Some(scratch) = &scratch {
            self.discard(scratch).await;
        }
        Ok(entries)
    }
}

impl ModelOutcome {
    pub fn is_pending(&self) -> bool {
        self.job.as_ref().is_some_and(|job| !job.state.is_over())
    }

    fn new(model: &Model, job: Result<JobInfo, Failure>) -> Self {
        let failure = match &job {
            Ok(job) => match job.state {
                JobState::Failed => job.failure.clone().or(Some(Failure::other("the job failed"))),
                JobState::Cancelled => Some(Failure::other("the job was cancelled")),
                _ => None,
            },
            Err(failure) => Some(failure.clone()),
        };
        Self { model: model.clone(), job: job.ok(), failure }
    }
}

impl<T> Answers<T> {
    pub fn read(outcomes: &[ModelOutcome], read: impl Fn(&str) -> Result<T, Failure>) -> Self {
        let mut answers = Self { given: Vec::new(), failed: Vec::new(), pending: Vec::new() };
        for outcome in outcomes {
            let (model, job) = (outcome.model.clone(), outcome.job.as_ref());
            if outcome.is_pending() {
                answers.pending.push(model);
                continue;
            }
            let answer = job.and_then(|job| job.answer.as_deref()).unwrap_or_default();
            match outcome.failure.clone().map_or_else(|| read(answer), Err) {
                Ok(understood) => answers.given.push((model, understood)),
                Err(failure) => {
                    answers.failed.push(FailedModel {
                        model,
                        job: job.map(|it| it.id.clone()),
                        failure,
                    });
                }
            }
        }
        answers
    }
}

/// The user's default comes first, also if it is not ready and nothing else is.
fn one_of_each_agent(mut offered: Vec<ModelInfo>, most: usize) -> Vec<Model> {
    offered.sort_by_key(|info| !info.default);
    let mut models: Vec<Model> = Vec::new();
    for ModelInfo { model, problem, .. } in &offered {
        let taken = models.iter().any(|taken| taken.agent() == model.agent());
        if problem.is_none() && model.agent() != "echo" && !taken && models.len() < most {
            models.push(model.clone());
        }
    }
    if models.is_empty() {
        models.extend(offered.into_iter().next().map(|info| info.model));
    }
    models
}

/// One model under two names must not seem to agree with itself.
fn within_pin(asked: &[Model], pin: Option<Model>) -> (Vec<Model>, Vec<String>) {
    let (mut models, mut notes) = (Vec::new(), Vec::new());
    for model in asked {
        let used = match &pin {
            Some(pin) if pin.id().is_some() || pin.agent() != model.agent() => pin,
            _ => model,
        };
        if used != model && (used.agent() != model.agent() || model.id().is_some()) {
            notes.push(format!("You are pinned to {used}, so {model} was not asked."));
        }
        if !models.contains(used) {
            models.push(used.clone());
        }
    }
    (models, notes)
}

#[cfg(test)]
pub(crate) mod tests {
    use serde_json::json;

    use super::*;

    pub fn outcome(model: &str, state: &str, answer: &str) -> ModelOutcome {
        let job = json!({
            "id": "j", "chat": "c", "title": "", "model": model, "mode": "read-only",
            "state": state, "createdAt": "2027-01-01T00:00:00Z", "seconds": 1, "unapplied": false,
            "usage": remote_llm_protocol::Usage::default(), "answer": answer,
        });
        ModelOutcome::new(&model.parse().unwrap(), Ok(serde_json::from_value(job).unwrap()))
    }

    fn names(models: &[Model]) -> String {
        models.iter().map(Model::to_string).collect::<Vec<_>>().join(" ")
    }

    #[test]
    fn a_pinned_user_gets_only_the_pin_and_gets_it_once() {
        for (pin, asked, expected, notes) in [
            ("", "gpt claude gpt", "gpt claude", 0),
            ("gpt/big", "gpt gpt/big gpt/small claude", "gpt/big", 2),
            ("gpt", "gpt/a gpt/b", "gpt/a gpt/b", 0),
            ("gpt", "claude grok", "gpt", 2),
        ] {
            let asked: Vec<Model> = asked.split(' ').map(|it| it.parse().unwrap()).collect();
            let chosen = within_pin(&asked, pin.parse().ok());
            assert_eq!((names(&chosen.0).as_str(), chosen.1.len()), (expected, notes), "{pin}");
        }
    }

    #[test]
    fn by_default_each_ready_agent_takes_part_once_and_echo_only_alone() {
        let offer = |names: &str| -> Vec<_> {
            let info = |name: &str| ModelInfo {
                model: name.trim_matches(['*', '!']).parse().unwrap(),
                title: String::new(),
                default: name.ends_with('*'),
                problem: name.ends_with('!').then(|| Failure::other("no key")),
            };
            names.split(' ').map(info).collect()
        };
        let offered = offer("gpt gpt/a grok! claude claude/b* codex echo");
        assert_eq!(names(&one_of_each_agent(offered.clone(), 3)), "claude/b gpt codex");
        assert_eq!(names(&one_of_each_agent(offered, 1)), "claude/b");
        assert_eq!(names(&one_of_each_agent(offer("gpt! echo*"), 3)), "echo");
    }
}
