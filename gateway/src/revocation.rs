//! Ties sockets, turns and sandboxes to the token that started them.

use std::collections::HashMap;
use std::sync::{Arc, Weak};

use parking_lot::Mutex;
use remote_llm_protocol::{Failure, FailureKind};
use remote_llm_store::{Identity, Store};
use tokio_util::sync::CancellationToken;

/// Is cancelled when its token is no longer accepted. The token is checked while this is held.
pub type Revocation = Arc<CancellationToken>;

#[derive(Default)]
pub struct Revocations(Mutex<HashMap<Identity, Weak<CancellationToken>>>);

impl Revocations {
    pub fn watch(&self, identity: Identity) -> Revocation {
        let mut watched = self.0.lock();
        let slot = watched.entry(identity).or_default();
        let revocation = slot.upgrade().filter(|it| !it.is_cancelled()).unwrap_or_default();
        *slot = Arc::downgrade(&revocation);
        revocation
    }

    /// Asks the store, since the admin may be another process.
    pub async fn check(&self, store: &Store) -> Result<(), Failure> {
        let (mut identities, mut revocations) = (Vec::new(), Vec::new());
        self.0.lock().retain(|identity, revocation| {
            let Some(revocation) = revocation.upgrade() else { return false };
            identities.push(identity.clone());
            revocations.push(revocation);
            true
        });
        if identities.is_empty() {
            return Ok(());
        }
        for (revocation, valid) in revocations.iter().zip(store.still_valid(&identities).await?) {
            if !valid {
                revocation.cancel();
            }
        }
        Ok(())
    }
}

pub fn revoked() -> Failure {
    Failure::new(
        FailureKind::Unauthorized,
        "the token was revoked or has expired, or its user has no access",
    )
    .hint("run `remote-llm login`; you may need a new token from your admin")
}
