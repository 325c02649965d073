//! The users, groups and settings of one revision, cached so that a model call costs a single step.

use std::collections::HashMap;
use std::sync::Arc;

use parking_lot::Mutex;
use remote_llm_protocol::{Failure, random_hex};

use crate::backend::{Guard, Table, Write};
use crate::documents::put;
use crate::{Group, Settings, Store, Terms, UserId, settings};

const REVISION: &str = "revision";

/// All in it was read after its revision was, so it is current while that revision is.
pub struct Snapshot {
    pub revision: Guard,
    pub settings: Arc<Settings>,
    /// In the order of their names.
    pub groups: Vec<Arc<Group>>,
    users: Mutex<HashMap<UserId, Option<Arc<Terms>>>>,
}

/// Goes with every write of a user, a group or the settings. It is random, not a count, so that a
/// restored backup cannot repeat one.
pub fn new_revision() -> Write {
    put(Table::Server, REVISION, &random_hex::<8>())
}

impl Store {
    pub(crate) async fn current_snapshot(&self) -> Result<Arc<Snapshot>, Failure> {
        let (_, revision) = self.get_guarded::<String>(Table::Server, REVISION).await?;
        let cached = self.snapshot.lock().clone();
        if let Some(cached) = cached.filter(|cached| cached.revision.expected == revision.expected)
        {
            return Ok(cached);
        }
        let settings = Arc::new(self.get(Table::Server, settings::KEY).await?.unwrap_or_default());
        let mut groups: Vec<Arc<Group>> = self.values(Table::Groups, "").await?;
        groups.sort_by_cached_key(|group| group.name.to_lowercase());
        let snapshot = Arc::new(Snapshot { revision, settings, groups, users: Mutex::default() });
        *self.snapshot.lock() = Some(snapshot.clone());
        Ok(snapshot)
    }

    /// May be out of date: use it only in a step that is guarded by its revision.
    pub(crate) async fn last_snapshot(&self) -> Result<Arc<Snapshot>, Failure> {
        let cached = self.snapshot.lock().clone();
        match cached {
            Some(snapshot) => Ok(snapshot),
            None => self.current_snapshot().await,
        }
    }

    pub(crate) async fn terms_in(
        &self,
        snapshot: &Snapshot,
        id: &UserId,
    ) -> Result<Option<Arc<Terms>>, Failure> {
        if let Some(terms) = snapshot.users.lock().get(id) {
            return Ok(terms.clone());
        }
        let terms = self.user(id).await?.map(|user| Arc::new(Terms::new(user, &snapshot.groups)));
        snapshot.users.lock().insert(id.clone(), terms.clone());
        Ok(terms)
    }
}
