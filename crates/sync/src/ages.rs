//! Keeps files in the order of their modification times, which is all that `make` looks at.
//!
//! The times themselves do not travel. The two clocks may differ, and a file with new content must
//! not look older than what was built from its old content. So the receiver gives the files times
//! that end at its own present, in the sender's order.

use std::collections::{BTreeMap, HashMap};
use std::time::{Duration, SystemTime};

use remote_llm_protocol::Failure;
use remote_llm_protocol::files::RelativePath;

use crate::tree::Tree;

/// The finest that NTFS keeps.
const STEP: Duration = Duration::from_nanos(100);
/// What one file's two numbers can take in a packed order.
const MOST_BYTES_A_FILE: usize = 10;

/// The times that some files are to get.
pub struct Ages {
    /// How many steps before `now` each is.
    steps: HashMap<RelativePath, u32>,
    now: SystemTime,
}

impl Ages {
    /// `ranks` count up from the oldest file.
    pub fn new(ranks: impl IntoIterator<Item = (RelativePath, u32)>) -> Self {
        let mut steps: HashMap<_, _> = ranks.into_iter().collect();
        let newest = steps.values().copied().max().unwrap_or_default();
        steps.values_mut().for_each(|rank| *rank = newest - *rank);
        Self { steps, now: file_clock() }
    }

    /// Oldest first.
    pub fn of_groups(groups: Vec<Vec<RelativePath>>) -> Self {
        let ranked = |(paths, rank): (Vec<_>, u32)| paths.into_iter().map(move |path| (path, rank));
        Self::new(groups.into_iter().zip(0..).flat_map(ranked))
    }

    /// Reads what [`pack`] made for this tree.
    pub fn unpack(packed: &[u8], tree: &Tree) -> Result<Self, Failure> {
        if packed.is_empty() {
            return Ok(Self::new([]));
        }
        let read = || {
            let most_bytes = (tree.entries().len() + 1) * MOST_BYTES_A_FILE;
            let bytes = zstd::bulk::decompress(packed, most_bytes).ok()?;
            let (mut at, mut rank) = (0usize, 0u32);
            let file = |(gap, rise): (u32, i32)| {
                (at, rank) = (at.checked_add(gap as usize)?, rank.checked_add_signed(rise)?);
                Some((tree.entries().get(at)?.0.clone(), rank))
            };
            postcard::from_bytes::<Vec<_>>(&bytes).ok()?.into_iter().map(file).collect()
        };
        let ranks: Option<Vec<_>> = read();
        ranks.map(Self::new).ok_or_else(|| Failure::invalid("the files' ages are malformed"))
    }

    pub fn time_of(&self, path: &str) -> Option<SystemTime> {
        self.steps.get(path).map(|steps| self.now - STEP * *steps)
    }

    pub fn paths(&self) -> impl Iterator<Item = &RelativePath> {
        self.steps.keys()
    }
}

/// Groups things by their times, oldest first.
pub fn groups<T>(timed: impl IntoIterator<Item = (T, i64)>) -> Vec<Vec<T>> {
    let mut groups: BTreeMap<i64, Vec<T>> = BTreeMap::new();
    timed.into_iter().for_each(|(thing, time)| groups.entry(time).or_default().push(thing));
    groups.into_values().collect()
}

/// Takes places in a tree, in order, with their times. Neighbours are mostly of one age, so their
/// differences pack to next to nothing.
pub fn pack(files: &[(usize, i64)]) -> Vec<u8> {
    if files.is_empty() {
        return Vec::new();
    }
    let mut times: Vec<i64> = files.iter().map(|(_, time)| *time).collect();
    times.sort_unstable();
    times.dedup();
    let mut last = (0, 0);
    let difference = |&(at, time): &(usize, i64)| {
        let rank = times.partition_point(|other| *other < time) as i32;
        let (last_at, last_rank) = std::mem::replace(&mut last, (at, rank));
        ((at - last_at) as u32, rank - last_rank)
    };
    let differences: Vec<(u32, i32)> = files.iter().map(difference).collect();
    let bytes = postcard::to_allocvec(&differences).expect("a list has a known length");
    zstd::bulk::compress(&bytes, crate::chunk::USUAL_LEVEL).expect("zstd takes any bytes")
}

/// The time that a file written now would get. Linux takes it from a clock that lags by some
/// milliseconds, so by the exact clock a source would be newer than what is built from it at once.
pub fn file_clock() -> SystemTime {
    #[cfg(target_os = "linux")]
    {
        let now = rustix::time::clock_gettime(rustix::time::ClockId::RealtimeCoarse);
        SystemTime::UNIX_EPOCH + Duration::new(now.tv_sec as u64, now.tv_nsec as u32)
    }
    #[cfg(not(target_os = "linux"))]
    SystemTime::now()
}

/// Since 1970.
pub fn nanoseconds(time: SystemTime) -> i64 {
    time.duration_since(SystemTime::UNIX_EPOCH).map_or(0, |since| since.as_nanos() as i64)
}

#[cfg(test)]
mod tests {
    use remote_llm_protocol::files::{Edit, Entry};

    use super::*;

    #[test]
    fn the_order_arrives_and_ends_at_the_present() {
        let mut tree = Tree::default();
        let entry = Some(Entry::file(b"", false));
        let edit = |path: &str| Edit { path: path.parse().unwrap(), entry: entry.clone() };
        tree.apply(["a", "b", "c", "d"].map(edit));
        let started = file_clock();
        let ages = Ages::unpack(&pack(&[(0, i64::MAX), (2, -5), (3, -5)]), &tree).unwrap();
        let [a, b, c, d] = ["a", "b", "c", "d"].map(|path| ages.time_of(path));
        assert!(b.is_none() && c == d && c < a);
        assert!((started..=file_clock()).contains(&a.unwrap()));
        assert!(Ages::unpack(&pack(&[(4, 0)]), &tree).is_err());
    }
}
