//! Carries out what admins and other gateways have asked of this one.

use std::sync::Arc;

use remote_llm_protocol::Failure;
use remote_llm_store::{Order, UserId};
use remote_llm_turns::session::Stop;

use super::Residence;

impl Residence {
    /// An order that fails is tried again, and holds up no other.
    pub async fn follow_orders(self: &Arc<Self>) -> Result<(), Failure> {
        let (store, mut result) = (&self.sessions.store, Ok(()));
        for (number, order) in store.orders(self.node()).await? {
            match self.follow(order).await {
                Ok(true) => store.finish_order(&number).await?,
                Ok(false) => {}
                Err(failure) => result = Err(failure),
            }
        }
        result
    }

    /// A session that was deleted while it had no gateway must not come to life first.
    pub(super) async fn follow_deletions(&self, user: &UserId) -> Result<(), Failure> {
        let (sessions, store) = (&self.sessions, &self.sessions.store);
        for (number, order) in store.orders(self.node()).await? {
            if let Order::DeleteSession(owner, id) = &order
                && owner == user
            {
                sessions.delete(user, id).await?;
                sessions.residents.saver(user)?.save_changes().await?;
                store.finish_order(&number).await?;
            }
        }
        Ok(())
    }

    /// False if the order must wait.
    async fn follow(self: &Arc<Self>, order: Order) -> Result<bool, Failure> {
        let sessions = &self.sessions;
        match order {
            Order::DeleteUser(user) => self.delete_user(&user).await?,
            // An admission would make the directory of a deleted user anew.
            order if sessions.store.user(order.user()).await?.is_none() => {}
            order if !sessions.residents.has(order.user()) => {
                return self.admit(order.user()).await.map(|()| false);
            }
            Order::StopSession(user, id) => {
                if let Some(session) = sessions.get(&user, &id) {
                    session.stop_all(Stop::Failed(Failure::other("an admin stopped the session")));
                }
            }
            Order::DeleteSession(user, _) => {
                let _door = self.lock_door(&user).await;
                self.follow_deletions(&user).await?;
            }
            Order::AdoptSessions(user) if self.objects.is_none() || sessions.is_at_work(&user) => {
                return Ok(false);
            }
            Order::AdoptSessions(user) => {
                self.evict(&user).await;
                self.admit(&user).await?;
            }
        }
        Ok(true)
    }

    async fn delete_user(&self, user: &UserId) -> Result<(), Failure> {
        let mut door = self.lock_door(user).await;
        door.is_admitted = false;
        self.sessions.residents.remove(user).unwrap_or_default().end().await;
        self.sessions.delete_user(user).await?;
        match &self.objects {
            Some(objects) => objects.of_user(user).clear().await,
            None => Ok(()),
        }
    }
}
