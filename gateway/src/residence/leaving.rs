//! Lets users go to other gateways, and clears up after them.

use futures_util::{StreamExt, stream};
use remote_llm_objects::Mirror;
use remote_llm_protocol::{Failure, random_hex};
use remote_llm_storage::{Key, Stored, blocking};
use remote_llm_store::{Order, UserId};
use remote_llm_sync::copy::flush_filesystem;

use super::Residence;
use crate::saving::{Lineage, Source};
use crate::workspaces::Workspaces;

const USERS_AT_ONCE: usize = 16;

impl Residence {
    /// Interrupts all that runs for the user. They stay this gateway's unless all of it is saved.
    pub async fn hand_over(&self, user: &UserId, to: &str) -> Result<(), Failure> {
        let mut door = self.lock_door(user).await;
        let saver = self.unload(user, &mut door).await;
        let saved = saver.save_everything().await;
        saver.end().await;
        saved?;
        tracing::info!(%user, to, "handing a user's sessions over");
        self.sessions.store.hand_over(user, self.node(), to).await
    }

    /// For a gateway that stops, when nothing runs any more. Its disk stays good over a boot.
    pub async fn leave(&self) -> Result<(), Failure> {
        if self.objects.is_none() {
            return Ok(());
        }
        let users = self.sessions.residents.all();
        let save = async |user: UserId| {
            let saver = self.unload(&user, &mut *self.lock_door(&user).await).await;
            let saved = saver.save_changes().await;
            saver.end().await;
            saved
        };
        let saves = stream::iter(users.clone()).map(save).buffer_unordered(USERS_AT_ONCE);
        let saved: Vec<_> = saves.collect().await;

        let (storage, disk) = (self.sessions.storage(), self.sessions.workspaces.path().to_owned());
        blocking("flush its disk", move || flush_filesystem(&disk)).await?;
        for key in users.iter().map(Key::user) {
            if let Stored::Whole(lineage) = storage.read(&key).await? {
                storage.write(&key, &Lineage { boot: None, ..lineage }).await?;
            }
        }
        saved.into_iter().collect()
    }

    /// Removes the directory of a user whom another gateway has, once the object store has its work.
    pub async fn clear_up_after(&self, user: &UserId) -> Result<(), Failure> {
        let (store, mut door) = (&self.sessions.store, self.lock_door(user).await);
        let Some(objects) = &self.objects else { return Ok(()) };
        if store.owner(user).await?.is_none_or(|owner| owner == self.node()) {
            return Ok(());
        }
        self.put_out(user, &mut door).await;
        let mirror = Mirror::read(objects.of_user(user)).await?;
        let (source, lineage) = self.source(user, &mirror).await?;
        let was_saved = mirror.head().is_some() && lineage.is_some_and(|it| it.saved.is_some());
        match source {
            // The other gateway has yet to take the sessions, and may never do so.
            Source::Disk if was_saved => return Ok(()),
            Source::Disk | Source::Both if !self.sessions_on_disk(user).await?.is_empty() => {
                self.send_parcel(objects, user).await?;
                store.order(Order::AdoptSessions(user.clone())).await?;
            }
            _ => {}
        }
        self.discard_directory(user).await
    }

    /// It goes in one step, so that no part of it can be taken for the whole.
    pub(super) async fn discard_directory(&self, user: &UserId) -> Result<(), Failure> {
        let (storage, key) = (self.sessions.storage().clone(), Key::user(user));
        if storage.changed_at(&key).await?.is_some() {
            let discarded = Workspaces::scratch().child(&random_hex::<8>());
            storage.rename(&key, discarded.clone()).await?;
            tokio::spawn(async move {
                if let Err(failure) = storage.delete(&discarded).await {
                    tracing::warn!(%failure, "could not remove an outdated directory");
                }
            });
        }
        self.sessions.transfer.forget(&self.sessions.user_directory(user));
        Ok(())
    }
}
