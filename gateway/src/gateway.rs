//! Puts the modules together, and gives each only what it needs.

use std::sync::Arc;
use std::time::Duration;

use remote_llm_agents::Agents;
use remote_llm_broker::Broker;
use remote_llm_notify::Notifier;
use remote_llm_protocol::Failure;
use remote_llm_sandbox::Launcher;
use remote_llm_store::{NodeStatus, Store};
use remote_llm_turns::session::Stop;
use remote_llm_web::site::Site;
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

use crate::cluster::Cluster;
use crate::disk_limits::DiskLimits;
use crate::http::{self, Services};
use crate::jobs::Jobs;
use crate::limits::Limits;
use crate::metrics::Metrics;
use crate::models::Models;
use crate::residence::Residence;
use crate::retention::Retention;
use crate::revocation::Revocations;
use crate::saving::Objects;
use crate::session::{Residents, Sessions};
use crate::socket::Sockets;
use crate::streams::Streams;
use crate::transfer::Transfer;
use crate::turn::{TurnServices, TurnSlots, WaitingPlaces};
use crate::upkeep::Upkeep;
use crate::workspaces::Workspaces;

pub struct Gateway {
    router: axum::Router,
    sessions: Arc<Sessions>,
    upkeep: Upkeep,
    /// No turn starts after this.
    draining: CancellationToken,
    /// No turn runs after this, and sockets close.
    stopped: CancellationToken,
    awake_sessions: TaskTracker,
    open_sockets: TaskTracker,
}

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
    /// `None` if the disk is all that holds the sessions.
    pub objects: Option<Objects>,
    /// For the admin's overview.
    pub status: NodeStatus,
    pub site: Site,
}

impl Gateway {
    /// Also ends the turns that a crash cut, and starts the upkeep.
    pub async fn start(parts: Parts, registry: &prometheus::Registry) -> Result<Self, Failure> {
        let Parts { store, launcher, agents, limits, status, .. } = parts;
        let (cluster, metrics) = (parts.cluster.map(Arc::new), Metrics::new(registry)?);
        let (draining, stopped) = (CancellationToken::new(), CancellationToken::new());
        let (awake_sessions, open_sockets) = (TaskTracker::new(), TaskTracker::new());

        let residents = Residents::new(cluster.is_none() && parts.objects.is_none());
        let (sessions, mailboxes) =
            Sessions::new(parts.workspaces, parts.transfer, store.clone(), residents);
        let models = Arc::new(Models::new(agents.clone(), store.clone()));
        let revocations = Arc::new(Revocations::default());
        let retention = Retention { sessions: sessions.clone(), limits };
        let disk = DiskLimits::new(retention.clone(), launcher.clone());
        let jobs = Jobs {
            sessions: sessions.clone(),
            models: models.clone(),
            revocations: revocations.clone(),
            disk: disk.clone(),
        };
        let sockets = Arc::new(Sockets {
            sessions: sessions.clone(),
            models: models.clone(),
            revocations: revocations.clone(),
            most_of_a_user: limits.user_connections,
            of_users: Default::default(),
            gauge: metrics.sockets.clone(),
            open: open_sockets.clone(),
            stopped: stopped.clone(),
        });
        let streams = Arc::new(Streams::new(
            sessions.clone(),
            revocations.clone(),
            parts.broker.clone(),
            disk.clone(),
            limits.user_connections,
            stopped.clone(),
        ));
        let residence = Arc::new(Residence::new(
            jobs.clone(),
            cluster,
            parts.objects,
            draining.clone(),
            metrics.save_seconds.clone(),
        ));
        let notifier = Notifier::new(store.clone(), parts.broker.clone());
        let turns = TurnServices {
            notifier: notifier.clone(),
            slots: TurnSlots::new(sessions.clone(), launcher.clone(), limits.user_sessions),
            places: WaitingPlaces::start(limits.waiting_agents, launcher.clone()),
            sessions: sessions.clone(),
            models: models.clone(),
            disk: disk.clone(),
            broker: parts.broker,
            launcher,
            agents,
            limits,
            metrics,
            draining: draining.clone(),
            awake_sessions: awake_sessions.clone(),
        };
        turns.serve(mailboxes);
        let upkeep = Upkeep {
            residence: residence.clone(),
            draining: draining.clone(),
            stopped: stopped.clone(),
            tasks: TaskTracker::new(),
        };
        upkeep.start(revocations, retention, models.clone(), status).await?;

        let router = http::router(Services {
            sessions: sessions.clone(),
            stopped: stopped.clone(),
            store,
            models,
            jobs,
            sockets,
            streams,
            disk,
            residence,
        });
        let router =
            remote_llm_browser::beside(router, sessions.store.clone(), notifier, parts.site);
        Ok(Self { router, sessions, upkeep, draining, stopped, awake_sessions, open_sockets })
    }

    pub fn router(&self) -> axum::Router {
        self.router.clone()
    }

    /// Lets the running turns finish until `deadline`, then interrupts them and closes all
    /// sockets. Other gateways can then take its users at once. Clients send the turns that had not started again.
    pub async fn drain(&self, deadline: impl Future<Output = ()>) {
        self.draining.cancel();
        self.awake_sessions.close();
        tokio::select! {
            () = self.awake_sessions.wait() => {}
            () = deadline => {}
        }
        for session in self.sessions.all() {
            session.stop_all(Stop::Shutdown);
        }
        self.awake_sessions.wait().await;
        self.sessions.publisher.settled().await;
        if let Err(failure) = self.upkeep.residence.leave().await {
            tracing::error!(%failure, "the latest changes are only on this gateway's disk");
        }
        self.stopped.cancel();
        if let Err(failure) = self.upkeep.give_up_lease().await {
            tracing::warn!(%failure, "could not give up the lease");
        }
        self.open_sockets.close();
        let _ = tokio::time::timeout(Duration::from_secs(2), self.open_sockets.wait()).await;
    }
}
