//! Finds the gateway that has a user, and gives them one if they have none that lives.

use std::sync::Arc;

use remote_llm_protocol::{Failure, FailureKind};
use remote_llm_store::{LiveNode, UserId};

use super::Residence;
use crate::cluster::{Cluster, placement};

pub enum Location {
    /// The user has been admitted.
    Here,
    At(LiveNode),
    /// A lease may be about to be renewed, or the user has just changed gateways.
    Undecided,
    /// For a cause that may pass.
    Unreachable(Failure),
}

impl Residence {
    pub async fn locate(self: &Arc<Self>, user: &UserId) -> Result<Location, Failure> {
        let Some(cluster) = &self.cluster else { return Ok(self.settle_here(user).await) };
        // Moving ends the user's sandboxes, so it waits until nothing of theirs is open.
        if self.serves(user) && !(self.sessions.of(user).is_empty() && self.relieve(user).await) {
            return Ok(Location::Here);
        }
        let store = &self.sessions.store;
        let (owner, live) = tokio::try_join!(store.owner(user), store.live_nodes())?;
        let find = |name: &str| live.iter().find(|node| node.name == name).cloned();
        let owner = match owner {
            Some(owner) if owner == self.node() || find(&owner).is_some() => owner,
            Some(_) if !cluster.can_tell_who_failed() => return Ok(Location::Undecided),
            owner => match self.successor(user, &live, owner.is_some()).await {
                Ok(successor) => store.claim(user, &successor).await?,
                Err(failure) => return Ok(Location::Unreachable(failure)),
            },
        };
        // A gateway that returns without its disk has a new name, and its old lease lasts a while.
        let shares_url = |node: &LiveNode| live.iter().filter(|it| it.url == node.url).count() > 1;
        Ok(match find(&owner).filter(|node| !shares_url(node)) {
            _ if owner == self.node() => self.settle_here(user).await,
            Some(node) => Location::At(node),
            None => Location::Undecided,
        })
    }

    /// Hands the user over if this gateway has no room and another has. Says whether it tried.
    pub async fn relieve(self: &Arc<Self>, user: &UserId) -> bool {
        let roomier = |cluster: &Arc<Cluster>| {
            placement::for_relief(self.node(), &cluster.live.borrow()).map(str::to_owned)
        };
        let Some(to) = self.objects.as_ref().and(self.cluster.as_ref()).and_then(roomier) else {
            return false;
        };
        let (residence, user) = (self.clone(), user.clone());
        let handing = tokio::spawn(async move {
            if let Err(failure) = residence.hand_over(&user, &to).await {
                tracing::warn!(%failure, %user, "could not hand a user's sessions over");
            }
        });
        handing.await.is_ok()
    }

    async fn settle_here(self: &Arc<Self>, user: &UserId) -> Location {
        if self.serves(user) {
            return Location::Here;
        }
        match self.admit(user).await {
            Ok(()) if self.has_lease() => Location::Here,
            Ok(()) => Location::Undecided,
            Err(failure) => {
                tracing::warn!(%failure, %user, "could not load a user's sessions");
                Location::Unreachable(
                    Failure::new(FailureKind::Unavailable, "the server cannot load your sessions")
                        .hint("try again; if it lasts, its log has the cause"),
                )
            }
        }
    }

    async fn successor(
        &self,
        user: &UserId,
        live: &[LiveNode],
        had_gateway: bool,
    ) -> Result<String, Failure> {
        let unavailable = |message| Failure::new(FailureKind::Unavailable, message);
        let on_disk = self.sessions_on_disk(user).await?;
        match &self.objects {
            // The gateway may return with work that it could not save while the store was down.
            Some(objects) if had_gateway => {
                objects.parcels_for(user).children().await.map_err(|_| {
                    unavailable("your gateway and the object store are both out of reach")
                        .hint("try again when one of them has returned")
                })?;
            }
            None if had_gateway => {
                let listed = self.sessions.store.sessions(Some(user)).await?;
                if !listed.iter().all(|session| on_disk.contains(&session.info.id)) {
                    return Err(unavailable("the gateway that has your sessions is out of reach")
                        .hint("wait for it; with OBJECT_STORE_URL, another would take over"));
                }
            }
            _ => {}
        }
        // Only this disk may have them.
        let must_stay = self.objects.is_none() && !on_disk.is_empty();
        let here = self.node();
        Ok(if must_stay { here } else { placement::for_new_user(here, live) }.to_owned())
    }
}
