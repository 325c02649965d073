//! Keeps what cannot be rebuilt of a user's directory in the object store, and brings it back.
//! `docs/cluster.md` says what is saved, and when.

mod lineage;
mod roots;
mod saver;

use std::path::Path;
use std::sync::Arc;

use remote_llm_objects::{Bucket, Extent, Mirror};
use remote_llm_protocol::Failure;
use remote_llm_storage::blocking;
use remote_llm_store::UserId;

pub use self::lineage::{Lineage, Source};
use self::roots::Due;
pub use self::saver::{Saver, Tenure};

/// The object store, or a backup's directory.
#[derive(Clone)]
pub struct Objects {
    pub bucket: Bucket,
    /// The paths in a session's HOME where agents keep their chats.
    pub agent_state: Arc<[String]>,
    /// The user and group that get a sandbox's files, if they are not the server's own.
    pub sandbox_user: Option<(u32, u32)>,
}

impl Objects {
    pub(crate) fn of_user(&self, user: &UserId) -> Bucket {
        self.bucket.child(&format!("users/{user}"))
    }

    pub(crate) async fn users(&self) -> Result<Vec<UserId>, Failure> {
        let names = self.bucket.child("users").children().await?;
        Ok(names.iter().filter_map(|name| name.parse().ok()).collect())
    }

    /// Holds a mirror for each disk whose sessions wait to be added to the user's.
    pub(crate) fn parcels_for(&self, user: &UserId) -> Bucket {
        self.of_user(user).child("parcels")
    }

    /// Makes the mirror in `bucket` hold a user's directory and nothing else.
    pub(crate) async fn save_whole(
        &self,
        bucket: Bucket,
        writer: &str,
        directory: &Path,
    ) -> Result<(), Failure> {
        let mut mirror = Mirror::read(bucket).await?;
        self.save(&mut mirror, writer, directory, Due::Everything, Extent::Purged).await
    }

    async fn save(
        &self,
        mirror: &mut Mirror,
        writer: &str,
        directory: &Path,
        due: Due,
        extent: Extent,
    ) -> Result<(), Failure> {
        let (top, agent_state) = (directory.to_owned(), self.agent_state.clone());
        let roots = blocking("list the sessions", move || roots::of(&top, &due, &agent_state));
        mirror.save(writer, directory, roots.await?, extent).await
    }
}
