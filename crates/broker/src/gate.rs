use std::net::SocketAddr;
use std::sync::{Arc, OnceLock, Weak};

use parking_lot::Mutex;
use remote_llm_protocol::{Secret, SessionId};
use remote_llm_sandbox::WeakSandbox;
use remote_llm_store::{HostPattern, UserId};
use tokio::sync::{Semaphore, watch};

use crate::broker::{Broker, BrokerState};
use crate::providers::Cloud;
use crate::turn::{GateTurn, Meter, TurnAccess};
use crate::wire::RecentCalls;

/// Further calls wait before their bodies are read, which bounds the memory of one sandbox.
const MAX_CALLS: usize = 16;

/// One sandbox's way to the providers and the network.
#[derive(Clone)]
pub struct Gate(pub(crate) Arc<GateState>);

/// The gates of one session. A shell beside its turns has one of its own.
#[derive(Clone, Default)]
pub struct SessionGates(Arc<Mutex<Vec<Weak<GateState>>>>);

pub(crate) struct GateState {
    pub broker: Arc<BrokerState>,
    pub scope: Scope,
    pub call_slots: Arc<Semaphore>,
    pub history: Arc<Mutex<RecentCalls>>,
    /// The one that it serves, where some addresses lead back to.
    pub sandbox: OnceLock<WeakSandbox>,
    of_session: OnceLock<SessionGates>,
    key: Secret,
    /// Kept after its end, because a process that it started still belongs to its project.
    latest_turn: Mutex<Option<Arc<GateTurn>>>,
    /// It is also sent when a turn begins.
    expects_turn: watch::Sender<bool>,
}

pub(crate) enum Scope {
    Session { user: UserId, session: SessionId },
    Hosts(Vec<HostPattern>),
}

impl Broker {
    pub fn open_gate(&self, user: UserId, session: SessionId) -> Gate {
        Gate::new(self.0.clone(), Scope::Session { user, session })
    }

    /// A gate for a program that the operator chose. It reaches `hosts` at any time, whatever the
    /// network policy, and nothing else.
    pub fn open_restricted_gate(&self, hosts: Vec<HostPattern>) -> Gate {
        Gate::new(self.0.clone(), Scope::Hosts(hosts))
    }
}

impl Gate {
    /// A connection that names no proxy may then count for any of them.
    #[must_use]
    pub fn among(self, gates: &SessionGates) -> Self {
        let mut all = self.0.of_session.get_or_init(|| gates.clone()).0.lock();
        all.retain(|gate| gate.strong_count() > 0);
        all.push(Arc::downgrade(&self.0));
        drop(all);
        self
    }

    /// What an agent is given in place of a provider's key.
    pub fn key(&self) -> &Secret {
        &self.0.key
    }

    /// The base URL as the provider's own SDK takes it.
    pub fn base_url(&self, address: SocketAddr, provider: &str) -> String {
        let found = self.0.broker.providers.get(provider);
        let version = found.map_or("", |found| found.wire().base_path());
        format!("http://{address}/{provider}{version}")
    }

    /// The cloud through which the server reaches `provider`. Agents shape their requests for it.
    pub fn cloud(&self, provider: &str) -> Option<Cloud> {
        self.0.broker.providers.get(provider).ok()?.cloud
    }

    /// The variables that send a command's traffic to `address`, but for the sandbox's own ports.
    pub fn proxy_variables(&self, address: SocketAddr) -> Vec<(String, String)> {
        let proxy = format!("http://{address}");
        [("HTTP_PROXY", &*proxy), ("HTTPS_PROXY", &proxy), ("NO_PROXY", "localhost,127.0.0.1,::1")]
            .into_iter()
            .flat_map(|(name, value)| {
                [name.to_owned(), name.to_lowercase()].map(|name| (name, value.to_owned()))
            })
            .collect()
    }

    /// Allows what `access` names until the meter is finished or dropped.
    pub fn begin_turn(&self, access: TurnAccess) -> Meter {
        let (turn, meter) = GateTurn::begin(access);
        if let Some(previous) = self.0.latest_turn.lock().replace(turn) {
            previous.end();
        }
        self.0.expects_turn.send_modify(|_| {});
        meter
    }

    /// While a turn is expected, a model call outside one waits for it in place of being refused.
    /// An agent calls its model as soon as a task has ended, before the gateway has heard of that.
    pub fn expect_turn(&self, is_expected: bool) {
        self.0.expects_turn.send_replace(is_expected);
    }

    pub(crate) async fn turn_for_call(&self) -> Option<Arc<GateTurn>> {
        let takes_calls = |turn: Arc<GateTurn>| turn.is_running() && turn.access.provider.is_some();
        let is_decided = |expects: &bool| !expects || self.latest_turn().is_some_and(takes_calls);
        drop(self.0.expects_turn.subscribe().wait_for(is_decided).await);
        self.latest_turn()
    }

    fn new(broker: Arc<BrokerState>, scope: Scope) -> Self {
        Self(Arc::new(GateState {
            broker,
            scope,
            call_slots: Arc::new(Semaphore::new(MAX_CALLS)),
            history: Arc::default(),
            sandbox: OnceLock::new(),
            of_session: OnceLock::new(),
            key: Secret::generate("sandbox-"),
            latest_turn: Mutex::default(),
            expects_turn: watch::Sender::default(),
        }))
    }

    /// The gates of this one's session, newest first.
    pub(crate) fn of_its_session(&self) -> Vec<Self> {
        let Some(SessionGates(all)) = self.0.of_session.get() else { return Vec::new() };
        all.lock().iter().rev().filter_map(Weak::upgrade).map(Self).collect()
    }

    pub(crate) fn latest_turn(&self) -> Option<Arc<GateTurn>> {
        self.0.latest_turn.lock().clone()
    }
}
