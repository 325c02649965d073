//! How hard to compress, by what the chunks so far have shown of the link.

use std::time::Duration;

use remote_llm_sync::chunk::USUAL_LEVEL;

/// The first chunks compete with the scan, so their slowness says little of the link.
const CHUNKS_TO_JUDGE_SLOW: usize = 3;

#[derive(Default)]
pub struct Speed {
    chunks: usize,
    /// Of the quickest chunk. The link carries at least this much.
    megabytes_a_second: f64,
}

impl Speed {
    pub fn note(&mut self, bytes: usize, time: Duration) {
        self.chunks += 1;
        let speed = bytes as f64 / time.as_secs_f64() / 1e6;
        self.megabytes_a_second = self.megabytes_a_second.max(speed);
    }

    /// The highest level at which two cores still pack faster than the link sends.
    pub fn level(&self) -> i32 {
        match self.megabytes_a_second {
            ..20.0 if self.chunks < CHUNKS_TO_JUDGE_SLOW => USUAL_LEVEL,
            ..10.0 => 9,
            ..20.0 => 6,
            ..40.0 => 3,
            ..60.0 => 1,
            ..125.0 => -3,
            // Past a gigabit, sending a byte is cheaper than looking for its like.
            _ => -1000,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn one_quick_chunk_shows_a_fast_link_and_only_several_a_slow_one() {
        let level_after = |milliseconds: &[u64]| {
            let mut speed = Speed::default();
            milliseconds
                .iter()
                .for_each(|time| speed.note(1_000_000, Duration::from_millis(*time)));
            speed.level()
        };
        assert_eq!(level_after(&[]), USUAL_LEVEL);
        assert_eq!(level_after(&[200]), USUAL_LEVEL);
        assert_eq!(level_after(&[200, 200, 200]), 9);
        assert_eq!(level_after(&[200, 2, 200]), -1000);
    }
}
