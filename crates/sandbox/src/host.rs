//! What the host has, and what it has left. Nothing here writes.

use std::fs;
use std::path::{Path, PathBuf};

use remote_llm_protocol::figures::binary_bytes;
use remote_llm_protocol::{Failure, FailureKind};

use crate::cgroup;

/// Generous, so that a filesystem with few inodes is not taken for full.
const BYTES_AN_INODE: u64 = 256 << 10;

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Supply {
    pub total: u64,
    pub free: u64,
}

/// In bytes. In a container or a service with a memory limit, that limit counts too.
pub fn memory() -> Supply {
    let text = fs::read("/proc/meminfo").unwrap_or_default();
    let field = |name| Some(sum(&text, &[name]) << 10).filter(|_| !text.is_empty());
    let (total, free) = (field("MemTotal"), field("MemAvailable"));
    let whole = Supply { total: total.unwrap_or(u64::MAX), free: free.unwrap_or(u64::MAX) };
    own_cgroups().iter().filter_map(|group| cgroup_memory(group)).fold(whole, Supply::least)
}

/// In bytes, of the filesystem that holds `path`. It is also full when its inodes run out.
pub fn disk(path: &Path) -> Supply {
    let Ok(counts) = rustix::fs::statvfs(path) else { return Supply::of(u64::MAX, 0) };
    let inodes = Some(counts.f_favail).filter(|_| counts.f_files > 0).unwrap_or(u64::MAX);
    let free = (counts.f_bavail * counts.f_frsize).min(inodes.saturating_mul(BYTES_AN_INODE));
    Supply { total: counts.f_blocks * counts.f_frsize, free }
}

/// How many inotify `instances` or `watches` the server's user may have, and so all sandboxes
/// together.
pub fn inotify(what: &str) -> u64 {
    let files = [format!("fs/inotify/max_user_{what}"), format!("user/max_inotify_{what}")];
    files.iter().filter_map(|file| setting(file)).min().unwrap_or(i32::MAX as u64)
}

/// How many namespaces of each kind the server's user may have, and so all sandboxes together.
pub(crate) fn namespaces() -> impl Iterator<Item = (String, u64)> {
    ["cgroup", "ipc", "mnt", "net", "pid", "user", "uts"].into_iter().filter_map(|kind| {
        let name = format!("max_{kind}_namespaces");
        setting(&format!("user/{name}")).map(|most| (name, most))
    })
}

/// Fails if the host is too short of memory or processes for more work.
pub(crate) fn check(memory_reserve: u64) -> Result<(), Failure> {
    let busy = |what: String| {
        Failure::new(FailureKind::Unavailable, format!("the server takes no new work, as {what}"))
    };
    if memory().free < memory_reserve {
        return Err(busy(format!(
            "less than {} of its memory is free",
            binary_bytes(memory_reserve)
        ))
        .hint("try again soon; the operator can add memory, or lower HOST_MEMORY_RESERVE"));
    }
    if processes().iter().any(|supply| supply.free < supply.total / 10) {
        return Err(busy("it runs nearly as many processes as it can".to_owned())
            .hint("try again soon; the operator can raise the host's limit on processes"));
    }
    Ok(())
}

/// The whole host's memory that belongs to no process and cannot be dropped.
pub(crate) fn shared_memory() -> u64 {
    sum(&fs::read("/proc/meminfo").unwrap_or_default(), &["Shmem", "Unevictable"]) << 10
}

/// Adds up the named fields of a text with lines such as `RssAnon:  120 kB` or `oom 1`.
pub(crate) fn sum(text: &[u8], names: &[&str]) -> u64 {
    String::from_utf8_lossy(text)
        .lines()
        .filter_map(|line| line.split_once([':', ' ']).filter(|(name, _)| names.contains(name)))
        .filter_map(|(_, value)| value.split_whitespace().next()?.parse::<u64>().ok())
        .sum()
}

impl Supply {
    fn of(total: u64, used: u64) -> Self {
        Self { total, free: total.saturating_sub(used) }
    }

    fn least(self, other: Self) -> Self {
        Self { total: self.total.min(other.total), free: self.free.min(other.free) }
    }
}

/// The kernel's, and that of each cgroup with a limit.
fn processes() -> Vec<Supply> {
    let kernel = || {
        let load = fs::read_to_string("/proc/loadavg").ok()?;
        let threads = load.split_once('/')?.1.split(' ').next()?.parse().ok()?;
        Some(Supply::of(setting("kernel/pid_max")?.min(setting("kernel/threads-max")?), threads))
    };
    let limited = |group: PathBuf| {
        Some(Supply::of(number(&group.join("pids.max"))?, number(&group.join("pids.current"))?))
    };
    own_cgroups().into_iter().filter_map(limited).chain(kernel()).collect()
}

/// Cached files count as free.
fn cgroup_memory(group: &Path) -> Option<Supply> {
    let total = number(&group.join("memory.max"))?;
    let statistics = fs::read(group.join("memory.stat")).ok()?;
    let cached = sum(&statistics, &["active_file", "inactive_file", "slab_reclaimable"]);
    Some(Supply::of(total, number(&group.join("memory.current"))?.saturating_sub(cached)))
}

fn own_cgroups() -> Vec<PathBuf> {
    let own = cgroup::own();
    let groups = own.iter().flat_map(|own| own.ancestors());
    groups.take_while(|group| group.starts_with(cgroup::MOUNT)).map(Path::to_owned).collect()
}

fn setting(name: &str) -> Option<u64> {
    number(&Path::new("/proc/sys").join(name))
}

/// `None` also for `max`.
fn number(file: &Path) -> Option<u64> {
    fs::read_to_string(file).ok()?.trim().parse().ok()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_cgroups_cached_files_are_free_memory() {
        let directory = tempfile::tempdir().unwrap();
        let write = |name: &str, text| fs::write(directory.path().join(name), text).unwrap();
        write("memory.current", "900\n");
        write("memory.stat", "anon 300\nfile 600\nactive_file 100\ninactive_file 400\n");
        write("memory.max", "max\n");
        assert_eq!(cgroup_memory(directory.path()), None);
        write("memory.max", "1000\n");
        assert_eq!(cgroup_memory(directory.path()), Some(Supply { total: 1000, free: 600 }));
    }
}
