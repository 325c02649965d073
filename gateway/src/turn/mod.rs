//! Runs what a session's [`task`] decides: a turn's preparation, the turn, and the sandbox between.

mod activity;
mod asking;
mod checkpoint;
mod command;
mod conduct;
mod consent;
mod converse;
mod dialogue;
mod launching;
mod local;
mod notifying;
mod permission;
mod places;
mod plan;
mod prepare;
mod prompt;
mod recording;
mod rehearsal;
mod relay;
mod run;
mod running_agent;
mod runtime;
mod saving;
mod session_agents;
mod setup;
mod slots;
mod task;
mod updates;
mod waiting_agent;
mod work;

use std::sync::Arc;

use remote_llm_agents::Agents;
use remote_llm_broker::Broker;
use remote_llm_notify::Notifier;
use remote_llm_sandbox::Launcher;
use tokio::sync::mpsc;
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

pub use self::places::WaitingPlaces;
pub use self::slots::TurnSlots;
use self::task::SessionTask;
use crate::disk_limits::DiskLimits;
use crate::limits::Limits;
use crate::metrics::Metrics;
use crate::models::Models;
use crate::session::Sessions;
use crate::session::mailbox::Mailbox;

/// What turns need of the server.
pub struct TurnServices {
    pub sessions: Arc<Sessions>,
    pub slots: TurnSlots,
    pub places: Arc<WaitingPlaces>,
    pub models: Arc<Models>,
    pub disk: DiskLimits,
    pub broker: Broker,
    pub notifier: Notifier,
    pub launcher: Launcher,
    pub agents: Agents,
    pub limits: Limits,
    pub metrics: Metrics,
    /// No turn starts after this.
    pub draining: CancellationToken,
    pub awake_sessions: TaskTracker,
}

impl TurnServices {
    /// Gives each session that is loaded its task.
    pub fn serve(self, mut mailboxes: mpsc::UnboundedReceiver<Mailbox>) {
        let services = Arc::new(self);
        tokio::spawn(async move {
            while let Some(mailbox) = mailboxes.recv().await {
                tokio::spawn(SessionTask::new(services.clone(), mailbox).run());
            }
        });
    }
}
