//! Keeps the store's list of sessions current, in order and off the path of turns.

use std::sync::Arc;

use jiff::Timestamp;
use remote_llm_protocol::http::SessionInfo;
use remote_llm_store::{ListedSession, Store};
use tokio::sync::{mpsc, oneshot};

use super::Session;
use crate::job_record::Job;

#[derive(Clone)]
pub struct SessionPublisher(mpsc::UnboundedSender<Order>);

enum Order {
    Publish(Arc<Session>),
    Report(oneshot::Sender<()>),
}

impl SessionPublisher {
    pub fn start(store: Store, node: &str) -> Self {
        let (sender, mut orders) = mpsc::unbounded_channel();
        let node = node.to_owned();
        tokio::spawn(async move {
            while let Some(order) = orders.recv().await {
                match order {
                    Order::Report(done) => drop(done.send(())),
                    Order::Publish(session) => {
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

    pub(super) fn publish(&self, session: Arc<Session>) {
        let _ = self.0.send(Order::Publish(session));
    }

    /// Returns when all that was published before is in the store.
    pub async fn settled(&self) {
        let (done, report) = oneshot::channel();
        let _ = self.0.send(Order::Report(done));
        let _ = report.await;
    }
}

async fn describe(session: &Session, node: &str) -> Option<ListedSession> {
    let waiting = session.waiting().await;
    let modified = session.used_at().await?;
    let running = session.status().turns.first().map(|turn| turn.chat.clone());
    let record = session.record.lock().clone();
    let job = session.job.borrow().as_ref().map(Job::is_over);
    (session.status().closing.is_none() && session.saver.is_in_charge()).then(|| ListedSession {
        user: session.user.clone(),
        node: node.to_owned(),
        model: running.as_ref().and_then(|chat| chat.record.lock().model.clone()),
        is_job: job.is_some(),
        is_unfinished_job: job == Some(false),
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
