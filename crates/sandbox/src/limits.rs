use remote_llm_protocol::Failure;
use remote_llm_protocol::figures::binary_bytes;
use serde::{Deserialize, Serialize};

use crate::host;

/// Of one sandbox. A host usually has 3,072 for all of them.
pub const MOST_TERMINALS: usize = 128;

/// What one sandbox may use.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Limits {
    /// Threads count as processes.
    pub processes: u64,
    /// Of all its processes, with what its memory filesystems hold.
    pub memory_bytes: u64,
    /// The copy, HOME and `/tmp` together.
    pub disk_bytes: u64,
}

/// What all sandboxes of one user may use together.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Share {
    pub processes: u64,
    pub memory_bytes: u64,
    /// One sandbox gets half of these, and of the next.
    pub inotify_instances: u64,
    pub inotify_watches: u64,
}

impl Share {
    /// Half of the host, and at least what one sandbox may use.
    pub fn usual(limits: &Limits) -> Self {
        Self {
            processes: limits.processes.saturating_mul(4),
            memory_bytes: limits.memory_bytes.max(host::memory().total / 2),
            inotify_instances: host::inotify("instances") / 2,
            inotify_watches: host::inotify("watches") / 2,
        }
    }

    /// What one sandbox may have of the things that the kernel counts for all of them together, by
    /// their names in `/proc/sys/user`.
    pub(crate) fn allowances(&self) -> Vec<(String, u64)> {
        let inotify = [("instances", self.inotify_instances), ("watches", self.inotify_watches)];
        let inotify = inotify.map(|(what, most)| (format!("max_inotify_{what}"), most / 2));
        // The usual number of sessions then takes half.
        let namespaces = host::namespaces().map(|(name, most)| (name, most.div_ceil(32)));
        namespaces.chain(inotify).map(|(name, most)| (name, most.min(i32::MAX as u64))).collect()
    }
}

impl Limits {
    pub fn no_room(&self, used_bytes: u64) -> Failure {
        let (used, limit) = (binary_bytes(used_bytes), binary_bytes(self.disk_bytes));
        Failure::other(format!(
            "the session holds {used}, over its disk limit of {limit}, so it can only delete files"
        ))
        .hint(HOW_TO_FREE_DISK)
    }
}

impl Default for Limits {
    fn default() -> Self {
        Self { processes: 2048, memory_bytes: 8 << 30, disk_bytes: 20 << 30 }
    }
}

/// Which limit was crossed. The init exits with it as its status.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Crossed {
    Processes = 81,
    Memory = 82,
    Disk = 83,
    Terminals = 84,
}

impl Crossed {
    pub fn from_status(status: i32) -> Option<Self> {
        [Self::Processes, Self::Memory, Self::Disk, Self::Terminals]
            .into_iter()
            .find(|kind| *kind as i32 == status)
    }

    pub fn failure(self, limits: &Limits) -> Failure {
        let stopped = |limit: String, hint: &str| {
            Failure::other(format!("the session crossed its {limit}, so its programs were stopped"))
                .hint(hint)
        };
        match self {
            Self::Processes => stopped(
                format!("limit of {} processes and threads", limits.processes),
                "run fewer jobs at once, or ask the operator to raise SESSION_PROCESSES",
            ),
            Self::Memory => stopped(
                format!("memory limit of {}", binary_bytes(limits.memory_bytes)),
                "run fewer jobs at once, or ask the operator to raise SESSION_MEMORY",
            ),
            Self::Terminals => stopped(
                format!("limit of {MOST_TERMINALS} pseudo-terminals"),
                "close terminals that are no longer used",
            ),
            Self::Disk => stopped(
                format!("disk limit of {}", binary_bytes(limits.disk_bytes)),
                HOW_TO_FREE_DISK,
            ),
        }
    }
}

/// The kernel's ceiling lies above a limit, so that crossing the limit can be seen.
pub fn process_ceiling(limit: u64) -> u64 {
    limit.saturating_add(limit / 4 + 16)
}

const HOW_TO_FREE_DISK: &str = "delete what is not needed in the copy or in $HOME, as in \
    `remote-llm exec -- rm -rf target`, or a long chat with `remote-llm chats delete ID`; or ask \
    the operator to raise SESSION_DISK";
