//! The users whose sessions may be loaded.

use std::collections::HashMap;

use parking_lot::Mutex;
use remote_llm_protocol::{Failure, FailureKind};
use remote_llm_store::UserId;

use crate::saving::Saver;

pub struct Residents {
    /// This is the only gateway and its disk the only storage, so no user can be elsewhere.
    pub has_everyone: bool,
    savers: Mutex<HashMap<UserId, Saver>>,
}

impl Residents {
    pub fn new(has_everyone: bool) -> Self {
        Self { has_everyone, savers: Mutex::default() }
    }

    pub fn add(&self, user: &UserId, saver: Saver) {
        self.savers.lock().insert(user.clone(), saver);
    }

    pub fn remove(&self, user: &UserId) -> Option<Saver> {
        self.savers.lock().remove(user)
    }

    pub fn has(&self, user: &UserId) -> bool {
        self.saver(user).is_ok()
    }

    pub fn saver(&self, user: &UserId) -> Result<Saver, Failure> {
        let added = self.savers.lock().get(user).filter(|saver| !saver.has_ended()).cloned();
        added.or_else(|| self.has_everyone.then(Saver::default)).ok_or_else(|| {
            Failure::new(FailureKind::Unavailable, "the session is changing gateways")
                .hint("try again")
        })
    }

    /// Those who were added, also if their saver has ended since.
    pub fn all(&self) -> Vec<UserId> {
        self.savers.lock().keys().cloned().collect()
    }
}
