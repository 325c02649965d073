//! Slows the guessing of the admin token, at the sign-in page and the JSON API alike.

use std::collections::HashMap;
use std::net::IpAddr;

use jiff::{SignedDuration, Timestamp};
use parking_lot::Mutex;

const MAX_FAILURES: u32 = 10;
const WINDOW: SignedDuration = SignedDuration::from_mins(1);

/// For each address, when its window began and how often it has failed since.
#[derive(Default)]
pub struct Throttle(Mutex<HashMap<Option<IpAddr>, (Timestamp, u32)>>);

impl Throttle {
    /// Whether the attempt may learn its result. A throttled address is refused the right token
    /// too, or the refusal would tell right from wrong.
    pub fn admits(&self, address: Option<IpAddr>, correct: bool, now: Timestamp) -> bool {
        let mut windows = self.0.lock();
        windows.retain(|_, (start, _)| now.duration_since(*start) < WINDOW);
        if windows.get(&address).is_some_and(|(_, failures)| *failures >= MAX_FAILURES) {
            return false;
        }
        if !correct {
            windows.entry(address).or_insert((now, 0)).1 += 1;
        }
        true
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn failures_block_their_address_until_the_window_ends() {
        let (throttle, now) = (Throttle::default(), Timestamp::UNIX_EPOCH);
        let [guesser, other] = [1, 2].map(|last| Some(IpAddr::from([192, 0, 2, last])));
        for _ in 0..MAX_FAILURES {
            assert!(throttle.admits(guesser, true, now));
            assert!(throttle.admits(guesser, false, now));
        }
        assert!(!throttle.admits(guesser, true, now));
        assert!(throttle.admits(other, true, now));
        assert!(throttle.admits(guesser, true, now + WINDOW));
    }
}
