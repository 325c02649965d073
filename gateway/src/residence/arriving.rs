//! Gives a user's directory the latest state, from the disk or from the object store.

use std::fs::File;
use std::path::Path;

use remote_llm_objects::Mirror;
use remote_llm_protocol::{Failure, SessionId, random_hex};
use remote_llm_storage::{Key, Stored, blocking};
use remote_llm_store::UserId;
use remote_llm_sync::copy::order_rebuilding;

use super::Residence;
use crate::saving::{Lineage, Objects, Saver, Source, Tenure};
use crate::session::SessionRecord;
use crate::transfer::distrust_repository;
use crate::workspaces::Workspaces;

const NOTICE: &str = "This session was restored on the server. Its chats and files are kept. \
                      Its processes have ended, and ignored files such as installed packages \
                      are gone.";

impl Residence {
    /// Nothing of the user's may be loaded.
    pub(super) async fn bring_directory(&self, user: &UserId) -> Result<Saver, Failure> {
        let (storage, key) = (self.sessions.storage(), Key::user(user));
        let Some(objects) = &self.objects else {
            if let Stored::Whole(lineage) = storage.read(&key).await? {
                storage.write(&key, &Lineage { saved: None, ..lineage }).await?;
            }
            return Ok(Saver::default());
        };
        let mut mirror = Mirror::read(objects.of_user(user)).await?;
        let lineage = match self.source(user, &mirror).await? {
            (Source::Disk, Some(lineage)) if mirror.head().is_some() => {
                Lineage { boot: Lineage::this_boot(), ..lineage }
            }
            (Source::Disk, _) => Lineage::new(),
            (source, _) => {
                if source == Source::Both {
                    self.send_parcel(objects, user).await?;
                }
                self.replace_directory(objects, user, &mut mirror).await?
            }
        };
        storage.write(&key, &lineage).await?;
        let tenure = Tenure {
            objects: objects.clone(),
            storage: storage.clone(),
            user: key,
            directory: self.sessions.user_directory(user),
            leased_until: self.cluster.as_ref().map(|cluster| cluster.leased_until.subscribe()),
            seconds: self.save_seconds.clone(),
        };
        let saver = Saver::start(tenure, mirror, lineage);
        if let Err(failure) = self.adopt_parcels(objects, user, &saver).await {
            saver.end().await;
            return Err(failure);
        }
        Ok(saver)
    }

    pub(super) async fn source(
        &self,
        user: &UserId,
        mirror: &Mirror,
    ) -> Result<(Source, Option<Lineage>), Failure> {
        let (lineage, boot) =
            (self.sessions.storage().read(&Key::user(user)).await?, Lineage::this_boot());
        let has_sessions = !self.sessions_on_disk(user).await?.is_empty();
        let source = Source::choose(mirror.head(), has_sessions, &lineage, boot.as_deref());
        Ok((source, lineage.whole()))
    }

    pub async fn sessions_on_disk(&self, user: &UserId) -> Result<Vec<SessionId>, Failure> {
        self.sessions.storage().ids(&Key::user(user).sessions()).await
    }

    /// The directory appears whole, with its lineage.
    async fn replace_directory(
        &self,
        objects: &Objects,
        user: &UserId,
        mirror: &mut Mirror,
    ) -> Result<Lineage, Failure> {
        let (storage, mut lineage) = (self.sessions.storage(), Lineage::new());
        mirror.take_over(&lineage.writer).await?;
        lineage.saved = mirror.head().map(|head| head.number);
        let unpacked = unpack(&self.sessions.workspaces, objects, mirror).await?;
        storage.write(&unpacked, &lineage).await?;
        self.discard_directory(user).await?;
        storage.rename(&unpacked, Key::user(user)).await?;
        tracing::info!(%user, "took a user's sessions from the object store");
        Ok(lineage)
    }
}

/// Writes a mirror to a new scratch directory, whose sessions can then be loaded.
pub async fn unpack(
    workspaces: &Workspaces,
    objects: &Objects,
    mirror: &Mirror,
) -> Result<Key, Failure> {
    let (storage, key) = (workspaces.storage(), Workspaces::scratch().child(&random_hex::<8>()));
    let directory = workspaces.directory(&key);
    let unpack = async {
        let new = directory.clone();
        blocking("make a directory", || std::fs::create_dir_all(new)).await?;
        mirror.restore(&directory, objects.sandbox_user).await?;
        for id in storage.ids(&key.sessions()).await? {
            prepare_session(workspaces, &key.session(&id)).await?;
        }
        Ok(())
    };
    match unpack.await {
        Ok(()) => Ok(key),
        Err(failure) => storage.delete(&key).await.and(Err(failure)),
    }
}

/// This does not count as a use of the session.
async fn prepare_session(workspaces: &Workspaces, session: &Key) -> Result<(), Failure> {
    let (storage, directory) = (workspaces.storage(), workspaces.directory(session));
    let Some(used_at) = storage.changed_at(session).await? else { return Ok(()) };
    if let Stored::Whole(record) = storage.read(session).await? {
        let mut record = SessionRecord { set_up: None, disk_bytes: 0, ..record };
        record.notices.retain(|notice| notice != NOTICE);
        record.notices.push(NOTICE.to_owned());
        storage.write(session, &record).await?;
    }
    let prepare = move |directory: &Path| {
        distrust_repository(directory);
        order_rebuilding(directory)?;
        File::open(directory)?.set_modified(used_at)
    };
    blocking("prepare a restored session", move || prepare(&directory)).await
}
