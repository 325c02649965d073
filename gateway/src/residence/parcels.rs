//! Joins two directories of one user. A disk that was never saved goes to the object store as a
//! parcel, and the gateway that has the user adds it to the user's directory.

use remote_llm_objects::Mirror;
use remote_llm_protocol::{Failure, SessionId};
use remote_llm_storage::{Key, Storage};
use remote_llm_store::UserId;

use super::Residence;
use super::arriving::unpack;
use crate::saving::{Objects, Saver};

/// Leaves room in an id for the parcel's name.
const STEM_CHARACTERS: usize = 48;

impl Residence {
    pub(super) async fn send_parcel(
        &self,
        objects: &Objects,
        user: &UserId,
    ) -> Result<(), Failure> {
        let parcel = objects.parcels_for(user).child(self.node());
        objects.save_whole(parcel, self.node(), &self.sessions.user_directory(user)).await
    }

    /// Nothing of the user's may be loaded.
    pub(super) async fn adopt_parcels(
        &self,
        objects: &Objects,
        user: &UserId,
        saver: &Saver,
    ) -> Result<(), Failure> {
        let (storage, own, parcels) =
            (self.sessions.storage(), Key::user(user), objects.parcels_for(user));
        for name in parcels.children().await? {
            let mirror = Mirror::read(parcels.child(&name)).await?;
            // Its sender is still at work, and gives an order when it is done.
            if mirror.head().is_none() {
                continue;
            }
            // A try that could not save has added it already.
            if storage.mark(&own).await?.as_ref() != Some(&name) {
                let parcel = unpack(&self.sessions.workspaces, objects, &mirror).await?;
                rename_taken_ids(storage, &parcel, &own, &name).await?;
                move_missing(storage, &parcel, &own).await?;
                storage.set_mark(&own, Some(name.clone())).await?;
                storage.delete(&parcel).await?;
                self.sessions.transfer.forget(&self.sessions.user_directory(user));
            }
            saver.save_everything().await?;
            parcels.child(&name).clear().await?;
            storage.set_mark(&own, None).await?;
            tracing::info!(%user, gateway = name, "added the sessions of another disk");
        }
        Ok(())
    }
}

/// A project's sessions are found by the project, so a new id hides nothing.
async fn rename_taken_ids(
    storage: &Storage,
    parcel: &Key,
    own: &Key,
    name: &str,
) -> Result<(), Failure> {
    for id in storage.ids::<SessionId>(&parcel.sessions()).await? {
        if storage.changed_at(&own.session(&id)).await?.is_some() {
            let stem: String = id.as_str().chars().take(STEM_CHARACTERS).collect();
            let sibling = format!("{stem}-{name}").parse()?;
            storage.rename(&parcel.session(&id), parcel.session(&sibling)).await?;
        }
    }
    Ok(())
}

async fn move_missing(storage: &Storage, from: &Key, to: &Key) -> Result<(), Failure> {
    let (present, groups) = (storage.names(to).await?, storage.ids::<String>(to).await?);
    for name in storage.names(from).await?.iter().filter(|name| !present.contains(name)) {
        storage.rename(&from.child(name), to.child(name)).await?;
    }
    for name in storage.ids::<String>(from).await?.iter().filter(|name| groups.contains(name)) {
        Box::pin(move_missing(storage, &from.child(name), &to.child(name))).await?;
    }
    Ok(())
}
