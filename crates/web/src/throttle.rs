//! Slows those who guess at a secret, or make the server keep something without a token.

use std::collections::HashMap;
use std::convert::Infallible;
use std::fmt;
use std::net::{IpAddr, SocketAddr};

use axum::extract::{ConnectInfo, FromRequestParts};
use axum::http::StatusCode;
use axum::http::request::Parts;
use jiff::{SignedDuration, Timestamp};
use parking_lot::Mutex;

use crate::ApiError;

const WINDOW: SignedDuration = SignedDuration::from_mins(1);

/// The address of the connection. Headers that name another are not believed.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct PeerAddress(Option<IpAddr>);

pub struct Throttle {
    most: u32,
    /// For each address, when its window began and how many attempts have counted since.
    windows: Mutex<HashMap<PeerAddress, (Timestamp, u32)>>,
}

impl Throttle {
    /// Lets each address make `most` attempts that count in a minute.
    pub fn new(most: u32) -> Self {
        Self { most, windows: Mutex::default() }
    }

    pub fn count(&self, peer: PeerAddress, now: Timestamp, what: &str) -> Result<(), ApiError> {
        self.check(peer, false, now, what)
    }

    /// Counts a guess that is not `correct`. A throttled address is refused the right one too, or
    /// the refusal would tell right from wrong.
    pub fn check(
        &self,
        peer: PeerAddress,
        correct: bool,
        now: Timestamp,
        what: &str,
    ) -> Result<(), ApiError> {
        let mut windows = self.windows.lock();
        windows.retain(|_, (start, _)| now.duration_since(*start) < WINDOW);
        if windows.get(&peer).is_some_and(|(_, count)| *count >= self.most) {
            let message = format!("too many {what} came from this address; wait a minute");
            return Err(ApiError::new(StatusCode::TOO_MANY_REQUESTS, message));
        }
        if !correct {
            windows.entry(peer).or_insert((now, 0)).1 += 1;
        }
        Ok(())
    }
}

impl fmt::Display for PeerAddress {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.0 {
            Some(address) => address.fmt(formatter),
            None => formatter.write_str("unknown"),
        }
    }
}

impl<S: Sync> FromRequestParts<S> for PeerAddress {
    type Rejection = Infallible;

    async fn from_request_parts(parts: &mut Parts, _: &S) -> Result<Self, Infallible> {
        Ok(Self(parts.extensions.get().map(|peer: &ConnectInfo<SocketAddr>| peer.ip())))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn failures_block_their_address_until_the_window_ends() {
        let (throttle, now) = (Throttle::new(10), Timestamp::UNIX_EPOCH);
        let admits = |peer, correct, now| throttle.check(peer, correct, now, "tokens").is_ok();
        let [guesser, other] = [1, 2].map(|last| PeerAddress(Some([192, 0, 2, last].into())));
        for _ in 0..10 {
            assert!(admits(guesser, true, now));
            assert!(admits(guesser, false, now));
        }
        assert!(!admits(guesser, true, now));
        assert!(admits(other, true, now));
        assert!(admits(guesser, true, now + WINDOW));
    }
}
