//! What went on between the broker and the provider that an agent does not tell.

use std::collections::BTreeSet;

use parking_lot::Mutex;

use crate::wire::Removal;

const MAX_REMOVALS: usize = 128;
const MAX_ERRORS: usize = 20;
const MAX_LOGGED_REMOVALS: usize = 4096;

/// An error of the provider's, without keys or what names the account.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ProviderError {
    /// None if no answer came, and 200 for an error inside a stream.
    pub status: Option<u16>,
    pub message: String,
}

/// Of one turn.
#[derive(Default)]
pub(crate) struct TurnReport {
    pub removed: Mutex<BTreeSet<Removal>>,
    pub errors: Mutex<Vec<ProviderError>>,
}

impl TurnReport {
    /// Gives those that are new in this turn.
    pub fn note_removed(&self, removals: impl Iterator<Item = Removal>) -> Vec<Removal> {
        let mut known = self.removed.lock();
        removals
            .filter(|it| {
                known.len() < MAX_REMOVALS && !known.contains(it) && known.insert(it.clone())
            })
            .collect()
    }

    /// Says whether there was room for it.
    pub fn note_error(&self, error: ProviderError) -> bool {
        let mut errors = self.errors.lock();
        let has_room = errors.len() < MAX_ERRORS;
        errors.extend(has_room.then_some(error));
        has_room
    }
}

/// Logs each removal the first time that this process makes it.
#[derive(Default)]
pub(crate) struct RemovalLog(Mutex<BTreeSet<(String, Removal)>>);

impl RemovalLog {
    pub fn note(&self, provider: &str, removal: Removal) {
        let mut logged = self.0.lock();
        // Names that a command makes up must not keep later ones out of the log.
        if logged.len() == MAX_LOGGED_REMOVALS {
            logged.clear();
        }
        if logged.insert((provider.to_owned(), removal.clone())) {
            drop(logged);
            tracing::info!(provider, "removed {removal} from a request");
        }
    }
}
