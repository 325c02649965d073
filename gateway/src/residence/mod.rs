//! Which users this gateway serves. All of a user's sessions are on one gateway, so they share
//! their content, and one gateway counts the user's caps.

mod arriving;
mod backup;
mod leaving;
mod locating;
mod orders;
mod parcels;
mod recovery;

use std::collections::HashMap;
use std::sync::Arc;

use futures_util::future::join_all;
use parking_lot::Mutex;
use prometheus::HistogramVec;
use remote_llm_protocol::{Failure, FailureKind};
use remote_llm_storage::Key;
use remote_llm_store::UserId;
use tokio::sync::{OwnedMutexGuard, Semaphore};
use tokio_util::sync::CancellationToken;

pub use self::backup::{back_up_sessions, restore_sessions};
pub use self::locating::Location;
use crate::cluster::Cluster;
use crate::jobs::Jobs;
use crate::saving::{Objects, Saver};
use crate::session::Sessions;

pub struct Residence {
    pub sessions: Arc<Sessions>,
    pub cluster: Option<Arc<Cluster>>,
    pub objects: Option<Objects>,
    jobs: Jobs,
    draining: CancellationToken,
    save_seconds: HistogramVec,
    /// Locked while the user arrives or leaves.
    doors: Mutex<HashMap<UserId, Arc<tokio::sync::Mutex<Door>>>>,
    /// Reading copies takes long, so it is done for one user at a time.
    relisting: Semaphore,
}

#[derive(Default)]
struct Door {
    is_admitted: bool,
}

impl Residence {
    pub fn new(
        jobs: Jobs,
        cluster: Option<Arc<Cluster>>,
        objects: Option<Objects>,
        draining: CancellationToken,
        save_seconds: HistogramVec,
    ) -> Self {
        let (sessions, doors, relisting) =
            (jobs.sessions.clone(), Mutex::default(), Semaphore::new(1));
        Self { sessions, cluster, objects, jobs, draining, save_seconds, doors, relisting }
    }

    pub fn node(&self) -> &str {
        self.sessions.workspaces.node()
    }

    pub fn has_lease(&self) -> bool {
        self.cluster.as_ref().is_none_or(|cluster| cluster.has_lease())
    }

    /// The user's requests can be served here now.
    pub fn serves(&self, user: &UserId) -> bool {
        self.has_lease()
            && self.door(user).try_lock().is_ok_and(|door| door.is_admitted)
            && self.sessions.residents.has(user)
    }

    /// The users who have a directory here, whether they are served here or not.
    pub async fn users_on_disk(&self) -> Result<Vec<UserId>, Failure> {
        self.sessions.storage().ids(&Key::ROOT).await
    }

    /// Brings the user's directory up to date, and takes up their work. In a cluster, the user
    /// must be this gateway's or nobody's. It goes on if its caller does not.
    pub async fn admit(self: &Arc<Self>, user: &UserId) -> Result<(), Failure> {
        let (residence, user) = (self.clone(), user.clone());
        let admission = tokio::spawn(async move {
            let mut door = residence.lock_door(&user).await;
            if door.is_admitted && residence.sessions.residents.has(&user) {
                return Ok(());
            }
            // A saver that has met a successor's commit leaves sessions behind.
            residence.put_out(&user, &mut door).await;
            residence.check_owner(&user).await?;
            let saver = residence.bring_directory(&user).await?;
            residence.sessions.residents.add(&user, saver);
            let recovered = residence.recover(&user).await;
            match recovered {
                Ok(()) => door.is_admitted = true,
                Err(_) => residence.put_out(&user, &mut door).await,
            }
            recovered
        });
        admission.await.map_err(|error| Failure::because("could not load the sessions", &error))?
    }

    /// Interrupts all that runs for the user. Their directory stays.
    pub async fn evict(&self, user: &UserId) {
        self.put_out(user, &mut *self.lock_door(user).await).await;
    }

    pub async fn evict_all(&self) {
        let users: Vec<_> = self.doors.lock().keys().cloned().collect();
        join_all(users.iter().map(|user| self.evict(user))).await;
    }

    async fn put_out(&self, user: &UserId, door: &mut Door) {
        self.unload(user, door).await.end().await;
    }

    /// Gives the user's saver, which still works.
    async fn unload(&self, user: &UserId, door: &mut Door) -> Saver {
        door.is_admitted = false;
        let Some(saver) = self.sessions.residents.remove(user) else { return Saver::default() };
        self.sessions.unload_all(user).await;
        saver
    }

    async fn check_owner(&self, user: &UserId) -> Result<(), Failure> {
        let (store, here) = (&self.sessions.store, self.node());
        let owner = store.owner(user).await?;
        let may_claim = self.cluster.is_none() || owner.is_none_or(|owner| owner == here);
        // The only gateway claims its users too, since orders go to a user's owner.
        let is_ours = self.has_lease()
            && may_claim
            && (store.claim(user, here).await? == here || self.cluster.is_none());
        let elsewhere =
            Failure::new(FailureKind::Unavailable, "the sessions are changing gateways");
        if is_ours { Ok(()) } else { Err(elsewhere.hint("try again")) }
    }

    async fn lock_door(&self, user: &UserId) -> OwnedMutexGuard<Door> {
        self.door(user).lock_owned().await
    }

    fn door(&self, user: &UserId) -> Arc<tokio::sync::Mutex<Door>> {
        self.doors.lock().entry(user.clone()).or_default().clone()
    }
}
