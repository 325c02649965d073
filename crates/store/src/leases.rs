//! Which node has a user's sessions. A node holds one lease for all of its users. Leases are timed
//! by the backend's clock, since those of the nodes may differ.

use std::collections::HashMap;
use std::time::Duration;

use jiff::Timestamp;
use remote_llm_protocol::Failure;
use serde::{Deserialize, Serialize};

use crate::backend::Table;
use crate::documents::{delete, put};
use crate::{Store, UserId};

/// What a node with a live lease says of itself.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct LiveNode {
    pub name: String,
    /// Where the other nodes reach it.
    pub url: String,
    /// Its free memory in bytes, or 0 while it takes no new users.
    pub room: u64,
}

#[derive(Serialize, Deserialize)]
struct Owner {
    node: String,
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
struct Lease {
    url: String,
    #[serde(default)]
    room: u64,
    expires_at: Timestamp,
}

impl Store {
    /// False means that the node held no live lease, so others may have taken its users. A
    /// `lifetime` of zero gives the lease up.
    pub async fn renew_node(&self, node: &LiveNode, lifetime: Duration) -> Result<bool, Failure> {
        loop {
            let (held, guard) = self.get_guarded::<Lease>(Table::Leases, &node.name).await?;
            let now = self.backend.time().await?;
            let lease =
                Lease { url: node.url.clone(), room: node.room, expires_at: now + lifetime };
            if self.write_if(vec![guard], vec![put(Table::Leases, &node.name, &lease)]).await? {
                return Ok(held.is_some_and(|held| now < held.expires_at));
            }
        }
    }

    pub async fn live_nodes(&self) -> Result<Vec<LiveNode>, Failure> {
        let leases = self.list::<Lease>(Table::Leases, "").await?;
        let now = self.backend.time().await?;
        let live = leases.into_iter().filter(|(_, lease)| now < lease.expires_at);
        Ok(live.map(|(name, Lease { url, room, .. })| LiveNode { name, url, room }).collect())
    }

    /// The last node to claim the user, whether its lease is live or not. Before any claim, it is
    /// the node of the user's newest session.
    pub async fn owner(&self, user: &UserId) -> Result<Option<String>, Failure> {
        self.or_newest(user, self.get(Table::Owners, &owner_key(user)).await?).await
    }

    /// The [`owner`](Self::owner) of each user who has one.
    pub async fn owners(&self) -> Result<HashMap<UserId, String>, Failure> {
        let oldest_first = self.sessions(None).await?.into_iter().rev();
        let mut owners: HashMap<_, _> = oldest_first.map(|it| (it.user, it.node)).collect();
        for (key, Owner { node }) in self.list(Table::Owners, "").await? {
            let user = key.strip_suffix('/').and_then(|user| user.parse().ok());
            owners.extend(user.map(|user| (user, node)));
        }
        Ok(owners)
    }

    /// The present owner stays while its lease is live. Otherwise `node` takes the user. Gives the
    /// owner.
    pub async fn claim(&self, user: &UserId, node: &str) -> Result<String, Failure> {
        let key = owner_key(user);
        loop {
            let (claimed, guard) = self.get_guarded::<Owner>(Table::Owners, &key).await?;
            let (mut guards, mut writes) = (vec![guard], Vec::new());
            if let Some(present) = self.or_newest(user, claimed).await?.filter(|it| it != node) {
                let (lease, guard) = self.get_guarded::<Lease>(Table::Leases, &present).await?;
                let now = self.backend.time().await?;
                if lease.is_some_and(|lease| now < lease.expires_at) {
                    return Ok(present);
                }
                // A renewal that is already on its way must find that the lease has lapsed.
                guards.push(guard);
                writes.push(delete(Table::Leases, &present));
            }
            writes.push(put(Table::Owners, &key, &Owner { node: node.to_owned() }));
            if self.write_if(guards, writes).await? {
                return Ok(node.to_owned());
            }
        }
    }

    /// Does nothing unless `from` has claimed the user.
    pub async fn hand_over(&self, user: &UserId, from: &str, to: &str) -> Result<(), Failure> {
        let (claimed, guard) = self.get_guarded::<Owner>(Table::Owners, &owner_key(user)).await?;
        if claimed.is_some_and(|owner| owner.node == from) {
            let write = put(Table::Owners, owner_key(user), &Owner { node: to.to_owned() });
            self.write_if(vec![guard], vec![write]).await?;
        }
        Ok(())
    }

    async fn or_newest(
        &self,
        user: &UserId,
        claimed: Option<Owner>,
    ) -> Result<Option<String>, Failure> {
        match claimed {
            Some(owner) => Ok(Some(owner.node)),
            None => Ok(self.sessions(Some(user)).await?.into_iter().next().map(|it| it.node)),
        }
    }
}

/// It starts as the keys of all that belongs to a user do, and so goes with them.
fn owner_key(user: &UserId) -> String {
    format!("{user}/")
}
