//! How long undo data is kept. A turn with an undecided change is outside these limits.

use jiff::Timestamp;
use remote_llm_protocol::Failure;

use super::WriteBack;

const MAX_TURNS: i64 = 200;
const MAX_SECONDS: i64 = 30 * 24 * 60 * 60;
const MAX_BYTES: i64 = 512 << 20;

pub(super) struct Footprint {
    pub number: u32,
    pub second: i64,
    pub bytes: i64,
}

impl WriteBack {
    pub(super) fn collect_garbage(&self, now: Timestamp) -> Result<(), Failure> {
        let expired = expired(&self.history.footprints()?, now);
        if !expired.is_empty() {
            self.clear_shelves(&expired)?;
            self.history.remove(&expired)?;
        }
        self.history.commit()
    }
}

/// Once a limit is crossed, a quarter of each is freed, so that few turns pay for a sweep.
/// The newest turn always stays.
fn expired(newest_first: &[Footprint], now: Timestamp) -> Vec<u32> {
    let first_past = |quarters: i64| {
        let (mut turns, mut bytes) = (0, 0);
        newest_first.iter().position(|turn| {
            (turns, bytes) = (turns + 1, bytes + turn.bytes);
            let age = now.as_second() - turn.second;
            let uses = [(turns, MAX_TURNS), (age, MAX_SECONDS), (bytes, MAX_BYTES)];
            turns > 1 && uses.iter().any(|(used, limit)| *used > limit * quarters / 4)
        })
    };
    let first = first_past(4).and_then(|_| first_past(3)).unwrap_or(newest_first.len());
    newest_first[first..].iter().map(|turn| turn.number).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Takes each turn's age in days and size in MiB, newest first. Gives how many stay.
    fn kept(turns: &[(i64, i64)]) -> usize {
        let footprint = |(days, size): &(i64, i64)| Footprint {
            number: 0,
            second: -days * 24 * 60 * 60,
            bytes: size << 20,
        };
        let footprints: Vec<_> = turns.iter().map(footprint).collect();
        turns.len() - expired(&footprints, Timestamp::UNIX_EPOCH).len()
    }

    #[test]
    fn crossing_a_limit_frees_a_quarter() {
        assert_eq!(kept(&[(0, 0); 200]), 200);
        assert_eq!(kept(&[(0, 0); 201]), 150);
        assert_eq!(kept(&[(0, 0), (22, 0), (23, 0), (30, 0)]), 4);
        assert_eq!(kept(&[(0, 0), (22, 0), (23, 0), (31, 0)]), 2);
        assert_eq!(kept(&[(0, 128); 4]), 4);
        assert_eq!(kept(&[(0, 128); 5]), 3);
    }

    #[test]
    fn the_newest_turn_stays_whatever_its_age_and_size() {
        assert_eq!(kept(&[(400, 4000), (401, 0)]), 1);
    }
}
