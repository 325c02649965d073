//! Tells a listener whose request it is serving, and bounds how many one user has under way.

use std::collections::HashMap;
use std::sync::{Arc, Weak};

use axum::http::StatusCode;
use parking_lot::Mutex;
use remote_llm_store::UserId;

use crate::web::ApiError;

/// Each may hold a body in memory.
const MOST_REQUESTS: usize = 256;

/// Counts each user's requests or sockets, each of which holds a clone of its user's mark.
#[derive(Clone, Default)]
pub struct Visitors(Arc<Mutex<HashMap<UserId, Weak<()>>>>);

/// One request. The listener puts it in the request's extensions, and keeps it until it has the
/// response.
#[derive(Clone)]
pub struct Visit {
    visitors: Visitors,
    mark: Arc<Mutex<Option<Arc<()>>>>,
    on_token: Arc<dyn Fn() + Send + Sync>,
}

impl Visitors {
    /// Gives the user's mark, unless `most` are held already.
    pub fn enter(&self, user: &UserId, most: usize) -> Option<Arc<()>> {
        let mut users = self.0.lock();
        let known = users.entry(user.clone()).or_default();
        let mark = known.upgrade().unwrap_or_default();
        *known = Arc::downgrade(&mark);
        Some(mark).filter(|mark| Arc::strong_count(mark) <= most)
    }

    /// `on_token` is called if the request turns out to have a valid token.
    pub fn visit(&self, on_token: Arc<dyn Fn() + Send + Sync>) -> Visit {
        Visit { visitors: self.clone(), mark: Arc::default(), on_token }
    }
}

impl Visit {
    pub(crate) fn identify(&self, user: &UserId) -> Result<(), ApiError> {
        let mut mark = self.mark.lock();
        *mark = mark.take().or_else(|| self.visitors.enter(user, MOST_REQUESTS));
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
        let visitors = Visitors::default();
        let [ann, bob] = ["0123456789abcdef", "fedcba9876543210"].map(|id| id.parse().unwrap());
        let visit = |user| {
            let visit = visitors.visit(Arc::new(|| {}));
            // A request may be authenticated twice.
            visit.identify(user).and_then(|()| visit.identify(user)).map(|()| visit)
        };
        let mut visits: Vec<_> = (0..MOST_REQUESTS).map(|_| visit(&ann).unwrap()).collect();
        assert!(visit(&ann).is_err() && visit(&bob).is_ok());
        visits.pop();
        assert!(visit(&ann).is_ok());
    }
}
