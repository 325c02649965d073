use std::time::{Duration, SystemTime};

use cap_std::fs::Metadata;
use serde::{Deserialize, Serialize};

use crate::ages::nanoseconds;

/// What changes about a file or directory whenever its content does, unless that happens within
/// one tick of the filesystem's clock.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Stamp {
    size: u64,
    inode: u64,
    modified: i64,
    /// Unlike `modified`, no program can set this back.
    changed: i64,
}

const SECOND: i64 = 1_000_000_000;

impl Stamp {
    #[cfg(unix)]
    pub fn of(metadata: &Metadata) -> Self {
        use cap_std::fs::MetadataExt;
        let time = |seconds: i64, nanos| seconds.wrapping_mul(SECOND).wrapping_add(nanos);
        Self {
            size: metadata.len(),
            inode: metadata.ino(),
            modified: time(metadata.mtime(), metadata.mtime_nsec()),
            changed: time(metadata.ctime(), metadata.ctime_nsec()),
        }
    }

    #[cfg(not(unix))]
    pub fn of(metadata: &Metadata) -> Self {
        let modified = metadata.modified().map_or(i64::MAX, |time| nanoseconds(time.into_std()));
        let created = metadata.created().map_or(0, |time| nanoseconds(time.into_std()));
        Self { size: metadata.len(), inode: created as u64, modified, changed: modified }
    }

    pub fn size(self) -> u64 {
        self.size
    }

    /// In nanoseconds since 1970.
    pub fn modified(self) -> i64 {
        self.modified
    }

    /// When it was last written or moved, in nanoseconds since 1970.
    #[cfg(target_os = "linux")]
    pub fn changed(self) -> i64 {
        self.changed
    }

    /// The stamp, if any change from `time` on is sure to alter it. Only such a stamp is kept.
    pub fn settled_by(self, time: SystemTime) -> Option<Self> {
        // Whole seconds betray a coarse clock. A fine one ticks at least every 16 ms.
        let coarse = self.changed % SECOND == 0;
        let tick = Duration::from_millis(if coarse { 2100 } else { 35 });
        (self.changed < nanoseconds(time - tick)).then_some(self)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_stamp_as_new_as_the_scan_is_not_trusted() {
        let scan = SystemTime::UNIX_EPOCH + Duration::from_millis(100_500);
        let trusted = |millis: i64| {
            let changed = millis * 1_000_000;
            Stamp { size: 1, inode: 1, modified: 0, changed }.settled_by(scan).is_some()
        };
        assert!(trusted(100_400) && !trusted(100_490) && !trusted(200_001));
        assert!(trusted(98_000) && !trusted(99_000));
    }
}
