//! Sessions, turns, the ACP relay, the event log and the sync endpoints.
//!
//! A turn belongs to its session. Sockets only submit turns and read logs, so any of them can go
//! away at any time. Each session has at most one worker, and only that changes the copy.

pub mod transfer;

mod chat;
mod cluster;
mod disk_limits;
mod http;
mod jobs;
mod metrics;
mod models;
mod passes;
mod session;
mod socket;
mod turn;
mod upkeep;

use std::ops::Deref;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use axum::extract::FromRef;
use remote_llm_agents::Agents;
use remote_llm_broker::Broker;
use remote_llm_protocol::{Failure, FailureKind};
use remote_llm_sandbox::Launcher;
use remote_llm_storage::{Key, Storage};
use remote_llm_store::Store;
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

pub use cluster::Cluster;
pub use session::Workspaces;

use crate::transfer::Transfer;

#[derive(Clone)]
pub struct Gateway(Arc<Shared>);

/// What a gateway is made of.
pub struct Parts {
    pub workspaces: Workspaces,
    pub store: Store,
    pub broker: Broker,
    pub launcher: Launcher,
    pub agents: Agents,
    pub transfer: Transfer,
    pub limits: Limits,
    /// `None` for the only gateway of its store.
    pub cluster: Option<Cluster>,
    /// For the admin's overview.
    pub status: remote_llm_store::NodeStatus,
}

#[derive(Clone, Copy, Debug)]
pub struct Limits {
    pub turn_time: Duration,
    pub turn_output_bytes: u64,
    /// How long a sandbox outlives its last turn.
    pub idle_time: Duration,
    pub retention: Duration,
    pub user_disk_bytes: u64,
    /// For a user who has no cap of their own.
    pub user_sessions: u32,
    pub user_connections: usize,
    /// `None` follows from the size of the disk.
    pub disk_reserve_bytes: Option<u64>,
}

pub struct Shared {
    parts: Parts,
    sessions: session::Registry,
    directory: session::Directory,
    closed_logs: chat::log::ClosedLogs,
    passes: passes::Passes,
    places: turn::Places,
    connected: remote_llm_web::UserCounts,
    disk_totals: disk_limits::Totals,
    offered_models: models::Offered,
    metrics: metrics::Metrics,
    /// No turn starts after this.
    draining: CancellationToken,
    /// No turn runs after this, and sockets close.
    stopped: CancellationToken,
    workers: TaskTracker,
    sockets: TaskTracker,
}

impl Gateway {
    /// Also ends the turns that a crash cut, and starts the upkeep.
    pub async fn start(parts: Parts, registry: &prometheus::Registry) -> Result<Self, Failure> {
        let gateway = Self(Arc::new(Shared {
            directory: session::Directory::start(parts.store.clone(), parts.workspaces.node()),
            metrics: metrics::Metrics::new(registry)?,
            parts,
            sessions: session::Registry::default(),
            closed_logs: Default::default(),
            passes: passes::Passes::default(),
            places: turn::Places::default(),
            connected: Default::default(),
            disk_totals: disk_limits::Totals::default(),
            offered_models: models::Offered::default(),
            draining: CancellationToken::new(),
            stopped: CancellationToken::new(),
            workers: TaskTracker::new(),
            sockets: TaskTracker::new(),
        }));
        upkeep::start(&gateway).await?;
        Ok(gateway)
    }

    pub fn router(&self) -> axum::Router {
        http::router(self.clone())
    }

    /// Lets the running turns finish until `deadline`, then interrupts them and closes all
    /// sockets. Clients send the turns that had not started again.
    pub async fn drain(&self, deadline: impl Future<Output = ()>) {
        self.draining.cancel();
        self.workers.close();
        tokio::select! {
            () = self.workers.wait() => {}
            () = deadline => {}
        }
        for session in self.sessions.all() {
            session.stop_turns(&interrupted());
        }
        self.workers.wait().await;
        self.directory.settled().await;
        self.stopped.cancel();
        self.sockets.close();
        let _ = tokio::time::timeout(Duration::from_secs(2), self.sockets.wait()).await;
    }

    fn storage(&self) -> &Storage {
        self.workspaces.storage()
    }

    fn user_directory(&self, user: &remote_llm_store::UserId) -> PathBuf {
        self.workspaces.directory(&Key::user(user))
    }
}

impl Deref for Gateway {
    type Target = Shared;

    fn deref(&self) -> &Shared {
        &self.0
    }
}

impl Deref for Shared {
    type Target = Parts;

    fn deref(&self) -> &Parts {
        &self.parts
    }
}

impl FromRef<Gateway> for Store {
    fn from_ref(gateway: &Gateway) -> Self {
        gateway.store.clone()
    }
}

fn interrupted() -> Failure {
    Failure::new(FailureKind::Interrupted, "the turn was interrupted because the server stopped")
        .hint("its edits so far are kept; send a prompt to go on")
}
