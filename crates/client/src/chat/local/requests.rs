//! Takes the agent's requests from the gateway, and answers each once.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use remote_llm_protocol::extension::Recipient;
use remote_llm_protocol::local::{
    LocalCall, LocalReport, LocalRequest, MOST_OPEN_REQUESTS, MOST_RESULT_BYTES, POLL_INTERVAL,
};
use remote_llm_protocol::{ChatId, Failure, FailureKind, SessionId};
use reqwest::{Method, RequestBuilder};
use rmcp::model::{CallToolResult, ContentBlock};
use tokio::sync::Notify;
use tokio::task::JoinSet;
use tokio::time::{sleep, timeout};
use tokio_util::sync::CancellationToken;

use super::Shared;
use crate::{Http, Project};

const RETRY_INTERVAL: Duration = Duration::from_millis(500);

/// A chat at its gateway, and its project here.
#[derive(Clone)]
pub struct Place {
    pub http: Http,
    pub project: Project,
    pub session: SessionId,
    pub chat: ChatId,
}

/// The work on one request.
pub struct Task {
    pub shared: Arc<Shared>,
    pub place: Place,
    pub withdrawn: CancellationToken,
    id: String,
}

/// Serves one turn until it is `over`. The `bell` says that its requests have changed.
pub async fn serve(shared: Arc<Shared>, place: Place, bell: Arc<Notify>, over: CancellationToken) {
    // A request stays here for as long as the gateway lists it, so none is carried out twice.
    let mut known: HashMap<String, CancellationToken> = HashMap::new();
    let mut tasks = JoinSet::new();
    let follow = async {
        loop {
            let poll = place.http.json(place.request("").json(&place.sender()));
            let open: Vec<LocalRequest> = match poll.await {
                Ok(open) => open,
                Err(failure) if failure.kind == FailureKind::Unavailable => {
                    sleep(RETRY_INTERVAL).await;
                    continue;
                }
                Err(_) => Vec::new(),
            };
            let gone = known.extract_if(|id, _| open.iter().all(|request| request.id != *id));
            gone.for_each(|(_, withdrawn)| withdrawn.cancel());
            while tasks.try_join_next().is_some() {}
            for LocalRequest { id, call, started } in open.into_iter().take(MOST_OPEN_REQUESTS) {
                // The id goes into a path.
                if known.contains_key(&id) || !id.bytes().all(|it| it.is_ascii_alphanumeric()) {
                    continue;
                }
                let (shared, place, withdrawn) =
                    (shared.clone(), place.clone(), over.child_token());
                known.insert(id.clone(), withdrawn.clone());
                tasks.spawn(Task { shared, place, withdrawn, id }.answer(call, started));
            }
            match known.is_empty() {
                true => bell.notified().await,
                false => drop(timeout(POLL_INTERVAL, bell.notified()).await),
            }
        }
    };
    over.run_until_cancelled(follow).await;
    while tasks.join_next().await.is_some() {}
}

impl Task {
    /// Must come before anything is done, so that a later client does not do it again.
    pub async fn begin(&self) -> Result<(), Failure> {
        self.report(None).await
    }

    pub async fn unless_withdrawn<T>(&self, work: impl Future<Output = T>) -> Result<T, Failure> {
        let done = self.withdrawn.run_until_cancelled(work).await;
        done.ok_or_else(|| Failure::other("cancelled"))
    }

    async fn answer(self, call: LocalCall, started: bool) {
        let result = match call {
            _ if started => Err(Failure::other(
                "the user's client ended after it had begun this, so the outcome is unknown",
            )),
            LocalCall::Command { command } => self.command(&command).await,
            LocalCall::Tool { server, tool, arguments } => {
                self.tool(&server, &tool, &arguments).await
            }
        };
        let as_json = |result: Result<CallToolResult, Failure>| {
            let failed = |it: Failure| CallToolResult::error(vec![ContentBlock::text(it.message)]);
            serde_json::json!(result.unwrap_or_else(failed)).to_string()
        };
        let result = Some(as_json(result)).filter(|result| result.len() <= MOST_RESULT_BYTES);
        let too_large = || Failure::other(format!("the result has over {MOST_RESULT_BYTES} bytes"));
        let _ = self.report(Some(result.unwrap_or_else(|| as_json(Err(too_large()))))).await;
    }

    /// Outlasts a lost link.
    async fn report(&self, result: Option<String>) -> Result<(), Failure> {
        let (place, path) = (&self.place, format!("/{}", self.id));
        let report = LocalReport { sender: place.sender(), result };
        self.unless_withdrawn(async {
            loop {
                match place.http.change(place.request(&path).json(&report)).await {
                    Err(failure) if failure.kind == FailureKind::Unavailable => {}
                    sent => return sent,
                }
                sleep(RETRY_INTERVAL).await;
            }
        })
        .await?
    }
}

impl Place {
    fn request(&self, rest: &str) -> RequestBuilder {
        let Self { http, session, chat, .. } = self;
        http.request(Method::POST, &format!("/v1/sessions/{session}/chats/{chat}/local{rest}"))
    }

    fn sender(&self) -> Recipient {
        Recipient { folder: self.project.mark.clone() }
    }
}
