//! Bounds the agents that wait for a prompt. They give way to each other, and to all real work.

use std::sync::{Arc, Weak};
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use remote_llm_sandbox::Launcher;
use remote_llm_store::UserId;
use tokio_util::sync::{CancellationToken, DropGuard};

const MOST_OF_A_USER: usize = 4;
/// In a rush, agents would otherwise push each other out while they start.
const SAFE_FOR: Duration = Duration::from_secs(10);
const CHECK_INTERVAL: Duration = Duration::from_secs(1);
/// For those that were given up to exit.
const EXIT_TIME: Duration = Duration::from_millis(1500);

pub struct WaitingPlaces {
    most: usize,
    launcher: Launcher,
    /// The oldest first.
    taken: Mutex<Vec<Taken>>,
}

/// Free again when it is dropped.
pub struct Place {
    pub given_up: CancellationToken,
    _held: DropGuard,
}

struct Taken {
    user: UserId,
    since: Instant,
    given_up: CancellationToken,
}

#[derive(Debug, PartialEq)]
enum Admission {
    Free,
    InPlaceOf(usize),
    Refused,
}

impl WaitingPlaces {
    pub fn start(most: usize, launcher: Launcher) -> Arc<Self> {
        let places = Arc::new(Self { most, launcher, taken: Mutex::default() });
        tokio::spawn(watch(Arc::downgrade(&places)));
        places
    }

    pub fn take(&self, user: &UserId) -> Option<Place> {
        if !self.has_room_to_spare(user) {
            return None;
        }
        let mut taken = self.taken.lock();
        taken.retain(|place| !place.given_up.is_cancelled());
        let others = Vec::from_iter(taken.iter().map(|it| (it.user == *user, it.since.elapsed())));
        match admission(&others, self.most) {
            Admission::Free => {}
            Admission::InPlaceOf(other) => taken.remove(other).given_up.cancel(),
            Admission::Refused => return None,
        }
        let given_up = CancellationToken::new();
        taken.push(Taken { user: user.clone(), since: Instant::now(), given_up: given_up.clone() });
        Some(Place { _held: given_up.clone().drop_guard(), given_up })
    }

    /// Comes before a turn asks the host for room.
    pub async fn give_way(&self) {
        let is_any_taken = self.taken.lock().iter().any(|place| !place.given_up.is_cancelled());
        if is_any_taken && self.launcher.check_host().is_err() {
            self.taken.lock().drain(..).for_each(|place| place.given_up.cancel());
            tokio::time::sleep(EXIT_TIME).await;
        }
    }

    fn has_room_to_spare(&self, user: &UserId) -> bool {
        self.launcher.for_user(user.as_str()).has_room_to_spare()
    }
}

async fn watch(places: Weak<WaitingPlaces>) {
    loop {
        tokio::time::sleep(CHECK_INTERVAL).await;
        let Some(places) = places.upgrade() else { return };
        let taken = places.taken.lock();
        let held = taken.iter().filter(|place| !place.given_up.is_cancelled());
        held.filter(|it| !places.has_room_to_spare(&it.user)).for_each(|it| it.given_up.cancel());
    }
}

/// Of each place that is taken, the oldest first: whether it is this user's, and its age.
fn admission(taken: &[(bool, Duration)], most: usize) -> Admission {
    let has_their_share = taken.iter().filter(|(is_own, _)| *is_own).count() >= MOST_OF_A_USER;
    if taken.len() < most && !has_their_share {
        return Admission::Free;
    }
    let gives_way =
        |(is_own, age): &(bool, Duration)| (*is_own || !has_their_share) && *age >= SAFE_FOR;
    taken.iter().position(gives_way).map_or(Admission::Refused, Admission::InPlaceOf)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_oldest_gives_way_unless_it_has_only_just_come() {
        // `o` is the user's own and `x` another's. A capital has only just come.
        for (taken, most, expected) in [
            ("", 0, Admission::Refused),
            ("xo", 3, Admission::Free),
            ("xo", 2, Admission::InPlaceOf(0)),
            ("XO", 2, Admission::Refused),
            ("xoooo", 9, Admission::InPlaceOf(1)),
            ("xOOOO", 9, Admission::Refused),
        ] {
            let describe =
                |it: char| (it.eq_ignore_ascii_case(&'o'), SAFE_FOR * u32::from(it.is_lowercase()));
            assert_eq!(admission(&Vec::from_iter(taken.chars().map(describe)), most), expected);
        }
    }
}
