//! Tells a listener whose request it is serving, and bounds how many one user has under way.

use std::collections::HashMap;
use std::sync::{Arc, Weak};

use axum::http::StatusCode;
use parking_lot::Mutex;
use remote_llm_store::UserId;

use crate::ApiError;

/// Each may hold a body in memory.
const MOST_REQUESTS: usize = 256;

/// Counts each user's requests or sockets, each of which holds a clone of its user's mark.
#[derive(Clone, Default)]
pub struct UserCounts(Arc<Mutex<HashMap<UserId, Weak<()>>>>);

/// One request. The listener puts it in the request's extensions, and keeps it until it has the
/// response.
#[derive(Clone)]
pub struct RequestSlot {
    counts: UserCounts,
    mark: Arc<Mutex<Option<Arc<()>>>>,
    on_token: Arc<dyn Fn() + Send + Sync>,
}

impl UserCounts {
    /// Gives the user's mark, unless `most` are held already.
    pub fn enter(&self, user: &UserId, most: usize) -> Option<Arc<()>> {
        let mut users = self.0.lock();
        let known = users.entry(user.clone()).or_default();
        let mark = known.upgrade().unwrap_or_default();
        *known = Arc::downgrade(&mark);
        Some(mark).filter(|mark| Arc::strong_count(mark) <= most)
    }

    /// `on_token` is called if the request turns out to have a valid token.
    pub fn slot(&self, on_token: Arc<dyn Fn() + Send + Sync>) -> RequestSlot {
        RequestSlot { counts: self.clone(), mark: Arc::default(), on_token }
    }
}

impl RequestSlot {
    pub(crate) fn identify(&self, user: &UserId) -> Result<(), ApiError> {
        let mut mark = self.mark.lock();
        *mark = mark.take().or_else(|| self.counts.enter(user, MOST_REQUESTS));
        if mark.is_none() {
            let message =
                format!("you have {MOST_REQUESTS} requests under way, which is the limit");
            return Err(ApiError::new(StatusCode::TOO_MANY_REQUESTS, message));
        }
        (self.on_token)();
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn one_users_requests_are_capped_until_one_ends() {
        let counts = UserCounts::default();
        let [ann, bob] = ["0123456789abcdef", "fedcba9876543210"].map(|id| id.parse().unwrap());
        let slot = |user| {
            let slot = counts.slot(Arc::new(|| {}));
            // A request may be authenticated twice.
            slot.identify(user).and_then(|()| slot.identify(user)).map(|()| slot)
        };
        let mut slots: Vec<_> = (0..MOST_REQUESTS).map(|_| slot(&ann).unwrap()).collect();
        assert!(slot(&ann).is_err() && slot(&bob).is_ok());
        slots.pop();
        assert!(slot(&ann).is_ok());
    }
}
