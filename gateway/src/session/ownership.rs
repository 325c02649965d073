//! Which gateway of a cluster a session belongs to.

use std::sync::Arc;

use remote_llm_protocol::{Failure, FailureKind, SessionId};
use remote_llm_store::{Order, Owner, UserId};

use super::Sessions;

impl Sessions {
    /// Makes a session this gateway's, unless it is another's.
    pub async fn claim(&self, user: &UserId, id: &SessionId) -> Result<bool, Failure> {
        let node = self.workspaces.node();
        Ok(!self.is_clustered || self.store.claim(user, id, node).await?.node == node)
    }

    /// Deletes a session on a user's or an admin's word. If it came here from a gateway that is
    /// still down, that one deletes what it kept when it returns.
    pub async fn erase(self: &Arc<Self>, user: &UserId, id: &SessionId) -> Result<(), Failure> {
        if let Some(Owner { node, previous: Some(previous) }) = self.owner(user, id).await?
            && node == self.workspaces.node()
            && self.store.live_nodes().await?.iter().all(|(live, _)| *live != previous)
        {
            let order = Order::DeleteSession(user.clone(), id.clone());
            self.store.order_node(&previous, &order).await?;
        }
        self.delete(user, id).await
    }

    /// Says why a chat is not here, if the session was taken over from another gateway.
    pub async fn moved(&self, user: &UserId, id: &SessionId) -> Option<Failure> {
        self.owner(user, id).await.ok()??.previous?;
        let message = "this chat's history is on a gateway that failed, and is out of reach until \
                       that one returns";
        let hint = "`remote-llm chats` lists it again then, with any edits that it had not sent";
        Some(Failure::new(FailureKind::NotFound, message).hint(hint))
    }

    /// `None` outside a cluster.
    pub async fn owner(&self, user: &UserId, id: &SessionId) -> Result<Option<Owner>, Failure> {
        if self.is_clustered { self.store.owner(user, id).await } else { Ok(None) }
    }

    /// Takes a session that is gone from here off the store's list, unless it has moved.
    pub(super) async fn unlist(&self, user: &UserId, id: &SessionId) -> Result<(), Failure> {
        match self.owner(user, id).await? {
            Some(owner) if owner.node != self.workspaces.node() => Ok(()),
            _ => self.store.remove_session(user, id).await,
        }
    }
}
