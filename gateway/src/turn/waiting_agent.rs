//! An agent that is started before its prompt. It belongs to no chat until it is taken, and it is
//! taken only once it has read just what an agent that started now would.

use std::sync::Arc;
use std::time::SystemTime;

use remote_llm_agents::{Agent, Agents, Launch, OwnChat, StartedAgent};
use remote_llm_protocol::Failure;
use remote_llm_storage::blocking;
use remote_llm_store::Store;
use remote_llm_sync::copy::Fingerprints;
use tokio::sync::watch;
use tokio_util::sync::CancellationToken;
use tokio_util::task::AbortOnDropHandle;

use super::running_agent::AgentSettings;
use crate::project_memory;
use crate::session::Session;

/// Dropping it stops the agent.
pub struct WaitingAgent {
    settings: AgentSettings,
    order: watch::Sender<Order>,
    task: AbortOnDropHandle<Option<Result<Agent, Failure>>>,
}

/// All that it takes to start an agent in a session's sandbox.
pub struct Starter {
    pub agents: Agents,
    pub store: Store,
    pub session: Arc<Session>,
    pub launch: Launch,
    pub has_personal_setup: bool,
}

#[derive(Clone)]
enum Order {
    /// The copy is not whole yet.
    Start,
    Open(OwnChat),
    HandOver(OwnChat),
}

/// What an agent may have read as it opened a chat.
#[derive(Clone, PartialEq)]
struct Sight {
    chat: OwnChat,
    copy: Fingerprints,
    /// Stands for what the copy's fingerprints miss: ignored files, and HOME.
    visits: Option<u64>,
    memory: Option<SystemTime>,
}

impl WaitingAgent {
    pub fn start(starter: Starter, settings: AgentSettings, given_up: CancellationToken) -> Self {
        let (order, orders) = watch::channel(Order::Start);
        let task = tokio::spawn(given_up.run_until_cancelled_owned(wait(starter, orders)));
        Self { settings, order, task: AbortOnDropHandle::new(task) }
    }

    pub fn suits(&self, settings: &AgentSettings) -> bool {
        self.settings == *settings && !self.task.is_finished()
    }

    /// Has it read the copy as it is now, unless it has.
    pub fn open(&self, chat: OwnChat) {
        self.order.send_replace(Order::Open(chat));
    }

    /// Nothing, if it has failed or was given up. An agent that is started anew then tells why.
    pub async fn take(self, chat: OwnChat) -> Option<Agent> {
        self.order.send_replace(Order::HandOver(chat));
        self.task.await.ok()??.ok()
    }
}

impl Starter {
    pub async fn start(&self) -> Result<StartedAgent, Failure> {
        let mut launch = self.launch.clone();
        if self.has_personal_setup {
            launch.personal = self.store.personal_setup(&self.session.user).await?;
        }
        self.agents.start(launch).await
    }

    async fn sight(&self, chat: OwnChat) -> Result<Sight, Failure> {
        let Launch { layout, model, .. } = &self.launch;
        let (folder, agent) = (layout.memory.clone(), model.agent().to_owned());
        let changed_at = move || Ok(folder.and_then(|it| project_memory::changed_at(&it, &agent)));
        Ok(Sight {
            chat,
            visits: self.session.sandbox.visits(),
            memory: blocking("look at the project's memory", changed_at).await?,
            copy: self.session.copy.fingerprints().await?,
        })
    }
}

async fn wait(starter: Starter, mut orders: watch::Receiver<Order>) -> Result<Agent, Failure> {
    let (mut started, mut seen) = (starter.start().await?, None::<Sight>);
    loop {
        let order = orders.borrow_and_update().clone();
        if let Order::Open(chat) | Order::HandOver(chat) = &order {
            let sight = starter.sight(chat.clone()).await?;
            let is_current = seen.as_ref() == Some(&sight) && sight.visits.is_some();
            // Its process may keep what it has once read of the agents' own folders.
            let is_outdated = |seen: &mut Sight| seen.copy.settings != sight.copy.settings;
            if seen.take_if(is_outdated).is_some() || started.has_ended() {
                drop(started);
                (started, seen) = (starter.start().await?, None);
                continue;
            }
            let is_wanted = matches!(order, Order::HandOver(_));
            if !is_current && (is_wanted || may_open_early(&started, &sight).await) {
                started.open(chat.clone()).await?;
                seen = Some(sight);
            }
            if is_wanted {
                return Ok(started.into_agent());
            }
            if !is_current {
                tracing::info!(session = %starter.session.id, "an agent is ready");
            }
        }
        orders.changed().await.map_err(|_| Failure::other("the agent is no longer wanted"))?;
    }
}

/// A chat that is opened early may never be used, so opening it must leave no trace.
async fn may_open_early(started: &StartedAgent, sight: &Sight) -> bool {
    sight.visits.is_some()
        && !matches!(sight.chat, OwnChat::From(_))
        && started.opens_quietly().await
}
