//! The tools that ask other models and sum up their answers. One that runs out of time gives a
//! `round`, with which the same tool waits on.

use remote_llm_protocol::jobs::NewJob;
use remote_llm_protocol::{Failure, Model};
use rmcp::handler::server::wrapper::Parameters;
use rmcp::schemars::{self, JsonSchema};
use rmcp::{tool, tool_router};
use serde::{Deserialize, Serialize};
use serde_json::json;

use super::{McpServer, ToolResult, answer, parse, timeout};
use crate::consensus::{self, Consensus};
use crate::{ModelOutcome, Review, ReviewRequest, Round, RoundEntry};

const SECOND_OPINION: &str = "Another engineer wants your own opinion on what follows. Check it \
    against the project's files, say plainly where you disagree and why, and name what they missed.";

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
struct Asking {
    /// Up to 8 of the models of agents_list. By default, some that are ready.
    #[serde(default)]
    models: Vec<String>,
    /// The synced session or job to copy, in place of the local project. Needed over HTTP.
    session: Option<String>,
    /// The `round` of a result that was not `complete`. Waits for the same jobs and starts none.
    round: Option<String>,
    /// By default 40, at most 50.
    wait_seconds: Option<u64>,
}

#[derive(Deserialize, JsonSchema)]
struct Reviewing {
    /// A git ref: reviews all since the merge base with it. By default, what is not committed.
    base: Option<String>,
    /// What to look at most.
    focus: Option<String>,
    #[serde(flatten)]
    asking: Asking,
}

#[derive(Deserialize, JsonSchema)]
struct Question {
    /// With all that the other model needs, as it sees only this and the project.
    #[serde(default)]
    prompt: String,
    #[serde(flatten)]
    asking: Asking,
}

#[derive(Deserialize, JsonSchema)]
struct Comparing {
    /// Lets each agent change its copy, so that one of the jobs can be applied.
    #[serde(default)]
    write: bool,
    /// A shell command to run in each copy afterwards, such as the tests.
    check: Option<String>,
    #[serde(flatten)]
    question: Question,
}

#[tool_router(router = round_tools, vis = "pub(super)")]
impl McpServer {
    /// Has several models review the project's git change. Gives findings by file and line, with
    /// who agreed. A model in `failed` or `pending` has not reviewed it.
    #[tool(annotations(read_only_hint = true))]
    async fn review_changes(&self, Parameters(reviewing): Parameters<Reviewing>) -> ToolResult {
        self.review(reviewing, false).await
    }

    /// Like review_changes, but the models look for ways to break or abuse the change.
    #[tool(annotations(read_only_hint = true))]
    async fn red_team_review(&self, Parameters(reviewing): Parameters<Reviewing>) -> ToolResult {
        self.review(reviewing, true).await
    }

    /// Asks another model, by default one, what it thinks of a plan, a diagnosis or an answer.
    #[tool(annotations(read_only_hint = true))]
    async fn second_opinion(&self, Parameters(question): Parameters<Question>) -> ToolResult {
        let start = async {
            let task = question.task(self, |prompt| format!("{SECOND_OPINION}\n\n{prompt}"))?;
            let (models, notes) = self.delegator.choose(&question.asking.models()?, 1).await?;
            Ok(Round { entries: self.delegator.start_each(task, models).await?, notes })
        };
        let (round, outcomes) = self.follow(&question.asking, start).await?;
        report(json!({ "opinions": outcomes }), &round, &outcomes)
    }

    /// Gives several models the same task. Shows each one's answer, changes, check result, tokens
    /// and time. Nothing reaches the local project until agents_apply.
    #[tool(annotations(read_only_hint = false, destructive_hint = false))]
    async fn compare_answers(&self, Parameters(comparing): Parameters<Comparing>) -> ToolResult {
        let Comparing { write, check, question } = comparing;
        let start = async {
            let task = NewJob { write, check, ..question.task(self, str::to_owned)? };
            self.delegator.start_round(task, &question.asking.models()?).await
        };
        let (round, outcomes) = self.follow(&question.asking, start).await?;
        let mut results = self.delegator.compare(outcomes.clone()).await;
        // agents_status gives a diff, in pages.
        results.iter_mut().flat_map(|result| &mut result.changes).for_each(|it| it.patch = None);
        report(json!({ "results": results }), &round, &outcomes)
    }

    /// Asks several models whether the claim in `prompt` is true. The `result` is allAgree,
    /// allDisagree, none, or incomplete if a model gave no verdict.
    #[tool(annotations(read_only_hint = true))]
    async fn consensus_check(&self, Parameters(question): Parameters<Question>) -> ToolResult {
        let start = async {
            let task = question.task(self, consensus::prompt)?;
            self.delegator.start_round(task, &question.asking.models()?).await
        };
        let (round, outcomes) = self.follow(&question.asking, start).await?;
        report(Consensus::of(&outcomes), &round, &outcomes)
    }
}

impl McpServer {
    async fn review(&self, reviewing: Reviewing, red_team: bool) -> ToolResult {
        let Reviewing { base, focus, asking } = reviewing;
        let start = async {
            let request = ReviewRequest { base, red_team, focus, models: asking.models()? };
            let task = self.task(String::new(), asking.session.as_deref())?;
            self.delegator.start_review(request, task).await?.ok_or_else(|| {
                Failure::invalid("there is no change to review").hint("give a base, such as main")
            })
        };
        let (round, outcomes) = self.follow(&asking, start).await?;
        report(Review::of(&outcomes), &round, &outcomes)
    }

    /// Starts a round unless the caller names one, and waits for it.
    async fn follow(
        &self,
        asking: &Asking,
        start: impl Future<Output = Result<Round, Failure>>,
    ) -> Result<(Round, Vec<ModelOutcome>), Failure> {
        let round = match asking.round.as_deref().filter(|handle| !handle.is_empty()) {
            Some(handle) => from_handle(handle)?,
            None => start.await?,
        };
        let outcomes = self.delegator.wait_round(&round, timeout(asking.wait_seconds)).await;
        Ok((round, outcomes))
    }
}

impl Asking {
    fn models(&self) -> Result<Vec<Model>, Failure> {
        self.models.iter().map(|model| parse(model)).collect()
    }
}

impl Question {
    fn task(&self, server: &McpServer, frame: impl Fn(&str) -> String) -> Result<NewJob, Failure> {
        let title = self.prompt.lines().find(|line| !line.trim().is_empty());
        let title = title.ok_or_else(|| Failure::invalid("the prompt is empty"))?;
        let task = server.task(frame(&self.prompt), self.asking.session.as_deref())?;
        Ok(NewJob { title: Some(title.chars().take(80).collect()), ..task })
    }
}

fn report(result: impl Serialize, round: &Round, outcomes: &[ModelOutcome]) -> ToolResult {
    let mut report = json!(result);
    report["complete"] = json!(!outcomes.iter().any(ModelOutcome::is_pending));
    report["round"] = json!(handle(round));
    report["notes"] = json!(round.notes);
    answer(report)
}

/// `model=job,…`. A model that did not start stays in it, so that no later result overlooks it.
fn handle(round: &Round) -> String {
    let entry = |RoundEntry { model, job }: &RoundEntry| {
        format!("{model}={}", job.as_ref().map_or("", |job| job.as_str()))
    };
    round.entries.iter().map(entry).collect::<Vec<_>>().join(",")
}

fn from_handle(handle: &str) -> Result<Round, Failure> {
    let invalid = || Failure::invalid("that is not the `round` of an earlier result");
    let entry = |entry: &str| {
        let (model, job) = entry.split_once('=').ok_or_else(invalid)?;
        let job =
            if job.is_empty() { Err(Failure::other("it did not start")) } else { Ok(parse(job)?) };
        Ok(RoundEntry { model: parse(model)?, job })
    };
    let entries = handle.splitn(crate::round::MAX_MODELS, ',').map(entry);
    Ok(Round { entries: entries.collect::<Result<_, Failure>>()?, notes: Vec::new() })
}
