//! What a turn may do through its gate, and what the gateway hears about it.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;
use std::time::Duration;

use futures_util::future::{BoxFuture, Shared};
use parking_lot::Mutex;
use remote_llm_protocol::{Failure, Model, ProjectKey, Usage};
use remote_llm_store::HostPattern;
use tokio::sync::{mpsc, oneshot};
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;
use url::Host;

use crate::report::{ProviderError, TurnReport};
use crate::wire::Removal;

/// An agent's side call, such as one for a title, may outlast the turn by this much.
const GRACE: Duration = Duration::from_millis(500);
const MAX_HOST_NOTICES: usize = 32;

#[derive(Clone, Debug, Default)]
pub struct TurnAccess {
    pub model: Option<Model>,
    /// Without one the turn is a command, and makes no model calls.
    pub provider: Option<String>,
    pub project: Option<ProjectKey>,
    /// What the ledger calls the project.
    pub project_name: Option<String>,
    /// Hosts that the user allowed for this turn.
    pub allowed_hosts: Vec<String>,
}

#[derive(Debug)]
pub enum BrokerEvent {
    /// No further call of this turn can work. It is sent before the agent gets its error, because
    /// some agents retry and some report success.
    Refused(Failure),
    Notice(String),
    /// `Some` is remembered for the project. `None`, or no answer, is a no for this turn.
    AskHost {
        host: String,
        answer: oneshot::Sender<Option<bool>>,
    },
}

/// The gateway's end of a turn. Dropping it ends the turn and cuts its calls.
pub struct Meter {
    turn: Arc<GateTurn>,
    events: mpsc::UnboundedReceiver<BrokerEvent>,
}

impl Meter {
    /// Cancel-safe.
    pub async fn next(&mut self) -> BrokerEvent {
        self.events.recv().await.expect("the turn, which the meter keeps, has the sender")
    }

    pub fn try_next(&mut self) -> Option<BrokerEvent> {
        self.events.try_recv().ok()
    }

    /// What the broker has taken out of the turn's requests so far, each once.
    pub fn removed(&self) -> Vec<Removal> {
        self.turn.report.removed.lock().iter().cloned().collect()
    }

    /// The first errors that the provider has given in this turn, in their order.
    pub fn provider_errors(&self) -> Vec<ProviderError> {
        self.turn.report.errors.lock().clone()
    }

    /// Ends the turn, and gives what it used once all of its calls are settled.
    pub async fn finish(&mut self) -> Usage {
        let turn = &self.turn;
        turn.ended.cancel();
        turn.calls.close();
        let _ = tokio::time::timeout(GRACE, turn.calls.wait()).await;
        turn.cut.cancel();
        turn.calls.wait().await;
        *turn.usage.lock()
    }
}

impl Drop for Meter {
    fn drop(&mut self) {
        self.turn.end();
    }
}

pub(crate) struct GateTurn {
    pub access: TurnAccess,
    pub allowed_hosts: Vec<HostPattern>,
    /// Nothing new starts.
    pub ended: CancellationToken,
    /// What has started stops.
    pub cut: CancellationToken,
    pub calls: TaskTracker,
    pub usage: Mutex<Usage>,
    pub report: TurnReport,
    /// The question about each host, answered or not. True is a yes that only this turn knows.
    pub answers: Mutex<HashMap<String, Shared<BoxFuture<'static, bool>>>>,
    topics: Mutex<HashSet<&'static str>>,
    noticed_hosts: Mutex<HashSet<Host>>,
    /// Bounded by the caps on notices and on questions.
    events: mpsc::UnboundedSender<BrokerEvent>,
}

impl GateTurn {
    pub fn begin(access: TurnAccess) -> (Arc<Self>, Meter) {
        let (sender, events) = mpsc::unbounded_channel();
        let mut allowed_hosts = Vec::new();
        for host in &access.allowed_hosts {
            match host.parse::<HostPattern>() {
                Ok(pattern) => allowed_hosts.push(pattern),
                Err(failure) => drop(sender.send(BrokerEvent::Notice(failure.to_string()))),
            }
        }
        let turn = Arc::new(Self {
            access,
            allowed_hosts,
            ended: CancellationToken::new(),
            cut: CancellationToken::new(),
            calls: TaskTracker::new(),
            usage: Mutex::default(),
            report: TurnReport::default(),
            answers: Mutex::default(),
            topics: Mutex::default(),
            noticed_hosts: Mutex::default(),
            events: sender,
        });
        (turn.clone(), Meter { turn, events })
    }

    pub fn is_running(&self) -> bool {
        !self.ended.is_cancelled()
    }

    pub fn end(&self) {
        self.ended.cancel();
        self.cut.cancel();
    }

    pub fn send(&self, event: BrokerEvent) {
        // Nobody listens once the meter is gone.
        let _ = self.events.send(event);
    }

    /// Tells the user, once a turn for each topic.
    pub fn notice(&self, topic: &'static str, text: String) {
        if self.topics.lock().insert(topic) {
            self.send(BrokerEvent::Notice(text));
        }
    }

    /// Commands choose the hosts, so these have a cap, which silences no other notice.
    pub fn notice_host(&self, host: &Host, text: String) {
        let mut hosts = self.noticed_hosts.lock();
        if hosts.len() < MAX_HOST_NOTICES && hosts.insert(host.clone()) {
            self.send(BrokerEvent::Notice(text));
        }
    }

    pub fn refuse(&self, failure: &Failure) {
        if self.topics.lock().insert("the refusal") {
            self.send(BrokerEvent::Refused(failure.clone()));
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn many_refused_hosts_do_not_silence_the_limits_warning() {
        let (turn, mut meter) = GateTurn::begin(TurnAccess::default());
        for index in 0..2 * MAX_HOST_NOTICES {
            turn.notice_host(&Host::Domain(format!("{index}.test")), "refused".to_owned());
        }
        turn.notice("the limit", "near".to_owned());
        let events: Vec<_> = std::iter::from_fn(|| meter.try_next()).collect();
        assert!(matches!(&events[MAX_HOST_NOTICES..], [BrokerEvent::Notice(it)] if it == "near"));
    }
}
