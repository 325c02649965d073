//! Keeps the store's list of sessions current, in order and off the path of turns.

use std::sync::Arc;

use jiff::Timestamp;
use remote_llm_protocol::http::SessionInfo;
use remote_llm_store::{ListedSession, Store};
use tokio::sync::{mpsc, oneshot};

use super::Session;

pub struct Directory(mpsc::UnboundedSender<Job>);

enum Job {
    Publish(Arc<Session>),
    Report(oneshot::Sender<()>),
}

impl Directory {
    pub fn start(store: Store, node: &str) -> Self {
        let (sender, mut jobs) = mpsc::unbounded_channel();
        let node = node.to_owned();
        tokio::spawn(async move {
            while let Some(job) = jobs.recv().await {
                match job {
                    Job::Report(done) => drop(done.send(())),
                    Job::Publish(session) => {
                        if let Some(record) = describe(&session, &node).await
                            && let Err(failure) = store.put_session(&record).await
                        {
                            tracing::warn!(%failure, "could not list a session");
                        }
                    }
                }
            }
        });
        Self(sender)
    }

    pub fn publish(&self, session: &Arc<Session>) {
        let _ = self.0.send(Job::Publish(session.clone()));
    }

    /// Returns when all that was published before is in the store.
    pub async fn settled(&self) {
        let (done, report) = oneshot::channel();
        let _ = self.0.send(Job::Report(done));
        let _ = report.await;
    }
}

async fn describe(session: &Session, node: &str) -> Option<ListedSession> {
    let waiting = session.waiting().await;
    let modified = session.used_at().await?;
    let running = session.queue.running().map(|turn| turn.chat.clone());
    let record = session.record.lock().clone();
    (!session.closed.is_cancelled()).then(|| ListedSession {
        user: session.user.clone(),
        node: node.to_owned(),
        model: running.as_ref().and_then(|chat| chat.record.lock().model.clone()),
        is_job: session.job.borrow().is_some(),
        info: SessionInfo {
            id: session.id.clone(),
            project: record.project,
            label: record.label.unwrap_or_else(|| session.id.to_string()),
            running: running.map(|chat| chat.id.clone()),
            active_at: Timestamp::try_from(modified).unwrap_or_default(),
            disk_bytes: record.disk_bytes,
            waiting,
        },
    })
}
