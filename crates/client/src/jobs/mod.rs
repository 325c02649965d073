//! The local side of jobs: what `remote_llm_delegation` needs of the gateway and of the project.

pub(crate) mod patches;

use async_trait::async_trait;
use remote_llm_delegation::{Applied, GatewayRoutes, UnifiedDiff, Workspace};
use remote_llm_protocol::extension::Event;
use remote_llm_protocol::files::{Change, SyncRefusal};
use remote_llm_protocol::jobs::JobInfo;
use remote_llm_protocol::{Failure, ProjectKey, SessionId};
use remote_llm_turns::client::{MAX_SYNC_ROUNDS, never_in_step};
use reqwest::Method;
use serde_json::Value;

use crate::personal::Personal;
use crate::retry::Retry;
use crate::transfer::{NewBranch, Prepared, ProjectSync, Purpose};
use crate::{ChatEvent, Http, Project};

#[async_trait]
impl GatewayRoutes for Http {
    async fn send(
        &self,
        method: Method,
        path: &str,
        body: Option<Value>,
    ) -> Result<Value, Failure> {
        let request = self.request(method, path);
        self.json(body.iter().fold(request, reqwest::RequestBuilder::json)).await
    }
}

/// A job's changes reach the project only through [`Workspace::apply`]. Its session's id does not start
/// with the project's key, so no later start collects them.
pub struct LocalWorkspace {
    http: Http,
    project: Project,
    hold: bool,
    tell: Box<dyn Fn(ChatEvent) + Send + Sync>,
}

impl LocalWorkspace {
    /// `tell` hears of progress, of skipped files and of changes, as a chat's face would. With
    /// `hold`, changes wait for review.
    pub fn new(
        http: Http,
        project: Project,
        hold: bool,
        tell: impl Fn(ChatEvent) + Send + Sync + 'static,
    ) -> Self {
        Self { http, project, hold, tell: Box::new(tell) }
    }

    /// An MCP server lives long, so the folder may have moved or been replaced.
    fn syncable(&self) -> Result<Project, Failure> {
        self.project.check_syncable()?;
        self.project.followed()
    }

    async fn bring_up(&self, sync: &ProjectSync, session: &SessionId) -> Result<(), Failure> {
        for _ in 0..MAX_SYNC_ROUNDS {
            // Asking who we are reports a gateway that is down at once, and not after retries.
            let (prepared, _) =
                tokio::try_join!(sync.request(session, Purpose::default()), self.http.me())?;
            let Some(refusal) = Retry::alone().run(|| self.put(session, &prepared)).await? else {
                (self.tell)(ChatEvent::Skipped { files: prepared.skipped });
                for text in sync.finish_history(session).await? {
                    (self.tell)(ChatEvent::Log(Event::Notice { text }));
                }
                return Ok(());
            };
            sync.recover(session, refusal, true).await?;
        }
        Err(never_in_step())
    }

    /// The gateway answers once the upload has come, however long that takes.
    async fn put(
        &self,
        session: &SessionId,
        prepared: &Prepared,
    ) -> Result<Option<SyncRefusal>, Failure> {
        let path = format!("/v1/sessions/{session}/snapshot");
        let request = self.http.request(Method::PUT, &path).json(&prepared.request);
        let upload = async {
            if let Some(upload) = &prepared.upload {
                upload.run(|done, total| (self.tell)(ChatEvent::Upload { done, total })).await?;
            }
            std::future::pending().await
        };
        tokio::select! {
            answer = self.http.json_whenever(request) => answer,
            failed = upload => failed,
        }
    }
}

#[async_trait]
impl Workspace for LocalWorkspace {
    fn key(&self) -> ProjectKey {
        self.project.key.clone()
    }

    fn name(&self) -> String {
        self.project.name()
    }

    fn subfolder(&self) -> String {
        self.project.subfolder.clone()
    }

    async fn snapshot(&self, session: &SessionId) -> Result<(), Failure> {
        let sync = self.syncable()?.sync(&self.http);
        Personal::keep_current(&self.project.state, &self.http).await.map(&self.tell);
        let result = self.bring_up(&sync, session).await;
        // The copy is never synced again, so nothing of it needs remembering.
        result.and(sync.forget(session).await)
    }

    async fn diff(&self, base: Option<&str>) -> Result<String, Failure> {
        let (project, base) = (self.syncable()?, base.map(str::to_owned));
        let diff =
            tokio::task::spawn_blocking(move || patches::of_project(&project, base.as_deref()));
        diff.await.map_err(|error| Failure::because("cannot make the diff", &error))?
    }

    async fn patch(&self, job: &SessionId, changes: &[Change]) -> Result<UnifiedDiff, Failure> {
        let hashes = patches::hashes_to_show(changes);
        let contents = self.project.sync(&self.http).contents(job, hashes).await?;
        Ok(patches::of_changes(changes, &contents))
    }

    async fn apply(&self, job: &SessionId, branch: Option<&str>) -> Result<Applied, Failure> {
        let project = self.syncable()?;
        let info: JobInfo =
            self.http.json(self.http.request(Method::GET, &format!("/v1/jobs/{job}"))).await?;
        if info.project.is_some_and(|project| project != self.project.key) {
            return Err(Failure::invalid(format!(
                "job {job} belongs to another project or machine"
            ))
            .hint(format!("apply it there, or bring it here with `remote-llm fetch {job}`")));
        }
        let offer = self.http.offer(job).await?.offer;
        let settled = match branch {
            None => project.settle(&self.http, job, offer, self.hold).await?,
            Some(name) => {
                let branch = NewBranch { name: name.to_owned(), message: info.title };
                project.sync(&self.http).settle_as_branch(job, offer, branch, self.hold).await?
            }
        };
        let confirmed = self.http.confirm(job, settled.confirmed.clone()).await;
        let waiting = settled.reports.iter().any(|report| report.waits());
        let report = serde_json::json!(settled.reports);
        ChatEvent::of_settled(settled, false).into_iter().for_each(&self.tell);
        confirmed.map(|()| Applied { waiting, report })
    }
}
