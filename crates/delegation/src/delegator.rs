//! Single jobs, and the two traits through which everything here reaches the world.

use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use http::Method;
use remote_llm_protocol::files::Change;
use remote_llm_protocol::http::Page;
use remote_llm_protocol::jobs::{JobInfo, NewJob};
use remote_llm_protocol::{Failure, FailureKind, ProjectKey, SessionId};
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};
use tokio::time::Instant;

/// Short enough for any proxy on the way.
const LONGEST_POLL: Duration = Duration::from_secs(20);
const LONGEST_OUTAGE: Duration = Duration::from_secs(120);
const RETRY_AFTER: Duration = Duration::from_millis(500);

/// The gateway's `/v1` routes, as one user.
#[async_trait]
pub trait GatewayRoutes: Send + Sync {
    /// `path` has its query. An empty answer is null. A failure that may pass has the kind
    /// [`FailureKind::Unavailable`].
    async fn send(&self, method: Method, path: &str, body: Option<Value>)
    -> Result<Value, Failure>;
}

/// The project on the user's machine.
#[async_trait]
pub trait Workspace: Send + Sync {
    fn key(&self) -> ProjectKey;

    fn name(&self) -> String;

    /// The user's folder below the project's root.
    fn subfolder(&self) -> String;

    /// Brings the session's copy to the project's present state.
    async fn snapshot(&self, session: &SessionId) -> Result<(), Failure>;

    /// The user's change as a unified diff: from the merge base with `base`, or else from HEAD.
    async fn diff(&self, base: Option<&str>) -> Result<String, Failure>;

    /// Changes that the job offers, as a unified diff. Nothing is written or confirmed.
    async fn patch(&self, job: &SessionId, changes: &[Change]) -> Result<UnifiedDiff, Failure>;

    /// With a `branch`, the work becomes a new branch of that name, and no file changes.
    async fn apply(&self, job: &SessionId, branch: Option<&str>) -> Result<Applied, Failure>;
}

#[derive(Default)]
pub struct UnifiedDiff {
    pub text: String,
    /// Lines.
    pub added: usize,
    pub removed: usize,
}

#[derive(Clone, Debug, Serialize)]
pub struct Applied {
    /// Some changes are held or in conflict, and wait for the user.
    pub waiting: bool,
    pub report: Value,
}

#[derive(Clone, Copy, Debug, Default)]
pub struct Paging {
    pub cursor: Option<u64>,
    pub limit: Option<usize>,
}

#[derive(Clone)]
pub struct Delegator {
    gateway: Arc<dyn GatewayRoutes>,
    pub(crate) workspace: Option<Arc<dyn Workspace>>,
}

impl Delegator {
    pub fn new(gateway: Arc<dyn GatewayRoutes>, workspace: Option<Arc<dyn Workspace>>) -> Self {
        Self { gateway, workspace }
    }

    /// Without `from`, the job gets a snapshot of the workspace.
    pub async fn start(&self, mut job: NewJob) -> Result<JobInfo, Failure> {
        if job.from.is_some() {
            return self.post("/v1/jobs", json!(job)).await;
        }
        let session = self.snapshot(&mut job).await?;
        job.id = Some(session.clone());
        let started = self.post("/v1/jobs", json!(job)).await;
        // After a lost answer the job may be running.
        if started.as_ref().is_err_and(|failure| failure.kind != FailureKind::Unavailable) {
            self.discard(&session).await;
        }
        started
    }

    /// Newest first. Without a workspace, they are always those of all projects.
    pub async fn jobs(&self, all_projects: bool, paging: Paging) -> Result<Page<JobInfo>, Failure> {
        let workspace = self.workspace.as_ref().filter(|_| !all_projects);
        let project = workspace.map(|workspace| format!("project={}", workspace.key()));
        self.get(&paging.onto("/v1/jobs", project)).await
    }

    pub async fn job(&self, id: &SessionId) -> Result<JobInfo, Failure> {
        self.get(&format!("/v1/jobs/{id}")).await
    }

    /// Gives the job once it is over, or as it is at the timeout. Rides out a server's restart.
    pub async fn wait(
        &self,
        id: &SessionId,
        timeout: Option<Duration>,
    ) -> Result<JobInfo, Failure> {
        let start = Instant::now();
        let left = || timeout.map_or(Duration::MAX, |all| all.saturating_sub(start.elapsed()));
        let mut last_heard = start;
        loop {
            let seconds = left().min(LONGEST_POLL).as_secs_f64().ceil();
            let answer = self.get::<JobInfo>(&format!("/v1/jobs/{id}?wait={seconds}")).await;
            match &answer {
                _ if left().is_zero() => return answer,
                Ok(job) if !job.state.is_over() => last_heard = Instant::now(),
                Err(Failure { kind: FailureKind::Unavailable, .. })
                    if last_heard.elapsed() < LONGEST_OUTAGE => {}
                _ => return answer,
            }
            // A server that is shutting down answers at once.
            tokio::time::sleep(RETRY_AFTER.min(left())).await;
        }
    }

    pub async fn cancel(&self, id: &SessionId) -> Result<JobInfo, Failure> {
        self.post(&format!("/v1/jobs/{id}/cancel"), json!({})).await
    }

    pub async fn resume(&self, id: &SessionId, prompt: String) -> Result<JobInfo, Failure> {
        self.post(&format!("/v1/jobs/{id}/resume"), json!({ "prompt": prompt })).await
    }

    /// Deletes a job or any other session, with its copy and what it still offers.
    pub async fn delete(&self, id: &SessionId) -> Result<(), Failure> {
        self.gateway.send(Method::DELETE, &format!("/v1/sessions/{id}"), None).await.map(drop)
    }

    pub async fn apply(&self, id: &SessionId, branch: Option<&str>) -> Result<Applied, Failure> {
        let job = self.job(id).await?;
        let Some(workspace) = &self.workspace else {
            return Err(Failure::invalid("there is no local project here to apply the job to")
                .hint(format!("run `remote-llm jobs apply {id}` in the project")));
        };
        if !job.state.is_over() {
            return Err(Failure::new(FailureKind::Busy, format!("job {id} has not ended"))
                .hint("wait for it, or cancel it"));
        }
        workspace.apply(id, branch).await
    }

    /// Makes a new session that holds the workspace, and tells `job` whose files they are.
    pub(crate) async fn snapshot(&self, job: &mut NewJob) -> Result<SessionId, Failure> {
        let workspace = self.workspace.as_ref().ok_or_else(|| {
            Failure::invalid("there is no local project here")
                .hint("name a synced `session` from session_list, or run `remote-llm mcp` with --workspace DIR")
        })?;
        (job.project, job.subfolder) = (Some(workspace.key()), workspace.subfolder());
        job.project_name = Some(workspace.name());
        let session = SessionId::random();
        if let Err(failure) = workspace.snapshot(&session).await {
            self.discard(&session).await;
            return Err(failure);
        }
        Ok(session)
    }

    /// For a session that nobody needs. If this fails, the server's retention collects it.
    pub async fn discard(&self, session: &SessionId) {
        _ = self.delete(session).await;
    }

    pub(crate) async fn get<T: DeserializeOwned>(&self, path: &str) -> Result<T, Failure> {
        decode(self.gateway.send(Method::GET, path, None).await?)
    }

    async fn post(&self, path: &str, body: Value) -> Result<JobInfo, Failure> {
        decode(self.gateway.send(Method::POST, path, Some(body)).await?)
    }
}

impl Paging {
    /// `path` with a query that asks for this page.
    pub(crate) fn onto(self, path: &str, filter: Option<String>) -> String {
        let cursor = self.cursor.map(|cursor| format!("cursor={cursor}"));
        let limit = self.limit.map(|limit| format!("limit={limit}"));
        let parameters: Vec<String> = [filter, cursor, limit].into_iter().flatten().collect();
        format!("{path}?{}", parameters.join("&"))
    }
}

fn decode<T: DeserializeOwned>(answer: Value) -> Result<T, Failure> {
    serde_json::from_value(answer)
        .map_err(|error| Failure::because("the gateway's answer has the wrong shape", &error))
}
