//! The tools for single jobs.

use remote_llm_protocol::jobs::{JobInfo, NewJob};
use rmcp::handler::server::wrapper::Parameters;
use rmcp::schemars::{self, JsonSchema};
use rmcp::{tool, tool_router};
use serde::Deserialize;
use serde_json::json;

use super::{McpServer, PageArguments, ToolResult, answer, parse, timeout};

const PATCH_PAGE_BYTES: usize = 32 << 10;

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Spawn {
    /// The whole task. The agent sees the project, and nothing of your conversation.
    prompt: String,
    /// One of the models of agents_list. By default the user's own.
    model: Option<String>,
    /// Lets the agent change its copy. By default it can only read.
    #[serde(default)]
    write: bool,
    /// A shell command to run in the copy afterwards, such as the tests.
    check: Option<String>,
    /// The synced session or job to copy, in place of the local project. Needed over HTTP.
    session: Option<String>,
}

#[derive(Deserialize, JsonSchema)]
struct Job {
    job: String,
}

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
struct Status {
    job: String,
    /// Also gives a page of the job's diff: 0 for the first, then the last `nextPatchOffset`.
    patch_offset: Option<usize>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
struct Wait {
    job: String,
    /// By default 40, at most 50.
    wait_seconds: Option<u64>,
}

#[derive(Deserialize, JsonSchema)]
struct Logs {
    job: String,
    /// The `cursor` of the last result, to get only what is new.
    #[serde(default)]
    cursor: u64,
}

#[derive(Deserialize, JsonSchema)]
struct Resume {
    job: String,
    prompt: String,
}

#[tool_router(router = job_tools, vis = "pub(super)")]
impl McpServer {
    /// Lists the models that can take a job, and the jobs so far, newest first.
    #[tool(annotations(read_only_hint = true))]
    async fn agents_list(&self, Parameters(page): Parameters<PageArguments>) -> ToolResult {
        let jobs = self.delegator.jobs(false, page.paging()?);
        let (models, jobs) = tokio::try_join!(self.delegator.models(), jobs)?;
        answer(json!({ "models": models, "jobs": jobs.items, "next": jobs.next }))
    }

    /// Starts a job on a snapshot of the project and returns at once. Follow it with agents_wait.
    #[tool(annotations(read_only_hint = false, destructive_hint = false))]
    async fn agents_spawn(&self, Parameters(spawn): Parameters<Spawn>) -> ToolResult {
        let task = self.task(spawn.prompt, spawn.session.as_deref())?;
        let model = spawn.model.as_deref().map(parse).transpose()?.or(task.model);
        let job = NewJob { model, write: spawn.write, check: spawn.check, ..task };
        answer(self.delegator.start(job).await?)
    }

    /// Gives a job's state and, once it is over, its answer, check result, usage and changes.
    #[tool(annotations(read_only_hint = true))]
    async fn agents_status(&self, Parameters(status): Parameters<Status>) -> ToolResult {
        self.describe(self.delegator.job(&parse(&status.job)?).await?, status.patch_offset).await
    }

    /// Like agents_status, after waiting for the job to end. Call it again while the job runs.
    #[tool(annotations(read_only_hint = true))]
    async fn agents_wait(&self, Parameters(wait): Parameters<Wait>) -> ToolResult {
        let job = self.delegator.wait(&parse(&wait.job)?, timeout(wait.wait_seconds)).await?;
        self.describe(job, None).await
    }

    /// Gives a page of what a job has said and done. `more` means that the next page is ready.
    #[tool(annotations(read_only_hint = true))]
    async fn agents_logs(&self, Parameters(logs): Parameters<Logs>) -> ToolResult {
        answer(self.delegator.log(&parse(&logs.job)?, logs.cursor).await?)
    }

    /// Stops a job. What it has changed so far can still be applied.
    #[tool(annotations(read_only_hint = false, destructive_hint = true, idempotent_hint = true))]
    async fn agents_cancel(&self, Parameters(Job { job }): Parameters<Job>) -> ToolResult {
        answer(self.delegator.cancel(&parse(&job)?).await?)
    }

    /// Gives a job that is over another prompt. It keeps its copy and its memory.
    #[tool(annotations(read_only_hint = false, destructive_hint = false))]
    async fn agents_resume(&self, Parameters(resume): Parameters<Resume>) -> ToolResult {
        answer(self.delegator.resume(&parse(&resume.job)?, resume.prompt).await?)
    }

    /// Merges a job's changes into the local project; `remote-llm undo` reverts that. If `waiting`
    /// is true, some are held or in conflict until the user decides with `remote-llm apply`.
    #[tool(annotations(read_only_hint = false, destructive_hint = true))]
    async fn agents_apply(&self, Parameters(Job { job }): Parameters<Job>) -> ToolResult {
        answer(self.delegator.apply(&parse(&job)?, None).await?)
    }
}

impl McpServer {
    async fn describe(&self, job: JobInfo, patch_offset: Option<usize>) -> ToolResult {
        let mut described = json!(job);
        if job.state.is_over() && job.unapplied {
            let mut changes = self.delegator.changes(&job).await?;
            if let Some((patch, offset)) = changes.patch.take().zip(patch_offset) {
                let rest = &patch[patch.floor_char_boundary(offset)..];
                let (page, after) = rest.split_at(rest.floor_char_boundary(PATCH_PAGE_BYTES));
                changes.patch = Some(page.into());
                let next = (!after.is_empty()).then(|| patch.len() - after.len());
                described["nextPatchOffset"] = json!(next);
            }
            described["changes"] = json!(changes);
        }
        answer(described)
    }
}
