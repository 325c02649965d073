//! Ends the sandbox when it crosses a limit. It needs no cgroup and no privilege.

use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::path::Path;
use std::sync::Arc;
use std::time::{Duration, Instant};
use std::{fs, io, thread};

use parking_lot::Mutex;
use remote_llm_protocol::PROJECT_ROOT;
use rustix::process::{Resource, Rlimit};

use super::census::{Census, message_memory};
use super::fairness::Fairness;
use super::give_up;
use super::nested::Own;
use crate::control::{Busy, Look, Usage};
use crate::limits::{Crossed, MOST_TERMINALS, process_ceiling};
use crate::view::{HOME, MEMORY, TEMPORARY};
use crate::{Limits, Share, disk, host};

const INTERVAL: Duration = Duration::from_millis(250);
/// How much a session that is over its disk limit may grow while it cleans up.
const SLACK_BYTES: u64 = 1 << 20;

pub struct Watch {
    limits: Limits,
    share: Share,
    own: Own,
    disk: Mutex<Disk>,
    fairness: Mutex<(Fairness, Busy)>,
}

/// Walking the files is slow, so it waits until the filesystem's own count, which is free to read,
/// has moved so far that this session may have crossed its limit.
struct Disk {
    ceiling: u64,
    /// What the last walk found. `None` before the first.
    walked: Option<u64>,
    moved_since: u64,
    filesystem_use: u64,
}

impl Watch {
    /// A session that is known to be over its disk limit is measured before anything runs in it.
    pub fn start(limits: Limits, share: Share, over_disk_limit: bool) -> io::Result<Arc<Self>> {
        // The kernel's ceilings hold between two looks. That of processes counts only this sandbox's
        // user namespace.
        lower(Resource::Nproc, process_ceiling(limits.processes))?;
        lower(Resource::Fsize, limits.disk_bytes)?;
        lower(Resource::Core, 0)?;
        let disk = Disk {
            ceiling: if over_disk_limit { u64::MAX } else { limits.disk_bytes },
            walked: None,
            moved_since: 0,
            filesystem_use: filesystem_use(HOME)?,
        };
        let (own, disk, fairness) = (Own::read()?, Mutex::new(disk), Mutex::default());
        let watch = Arc::new(Self { limits, share, own, disk, fairness });
        // On two threads, so that a long walk leaves memory watched.
        watch.repeat(Self::check_processes)?;
        watch.repeat(|watch| watch.disk.lock().check(true))?;
        Ok(watch)
    }

    /// Returns only if no limit is crossed. It does not wait for a walk that is under way.
    pub fn check(&self) {
        enforce(self.disk.try_lock().map_or(Ok(None), |mut disk| disk.check(false)));
        enforce(self.check_processes());
    }

    /// From here on the session may keep what it has, even if that is over the limit.
    pub fn measure_disk_anew(&self) -> u64 {
        let mut disk = self.disk.lock();
        let used = disk.walk().unwrap_or_else(|error| cannot_watch(&error));
        disk.ceiling = self.limits.disk_bytes;
        if used >= disk.ceiling {
            disk.ceiling = used.saturating_add(SLACK_BYTES);
        }
        used
    }

    /// For the server, which adds up a user's sandboxes.
    pub fn look(&self, look: Look) -> Usage {
        let census = Census::take().unwrap_or_else(|error| cannot_watch(&error));
        let usage = match look {
            Look::Quick { .. } => self.usage(&census, self.share.memory_bytes / 16, u64::MAX),
            Look::Thorough => self.usage(&census, 0, 0),
        };
        let mut usage = usage.unwrap_or_else(|error| cannot_watch(&error));
        let (fairness, busy) = &mut *self.fairness.lock();
        match look {
            Look::Quick { others: Some(others) } => *busy = fairness.even_out(&census, others),
            Look::Quick { others: None } => {}
            Look::Thorough => {
                // A process and its forks show the same instance, and the kernel knows better.
                let (instances, watches) = census.inotify();
                usage.inotify_instances = instances.min(self.share.inotify_instances / 2);
                usage.inotify_watches = watches.min(self.share.inotify_watches / 2);
            }
        }
        Usage { busy: *busy, ..usage }
    }

    fn repeat(self: &Arc<Self>, check: fn(&Self) -> io::Result<Option<Crossed>>) -> io::Result<()> {
        let (watch, mut pause) = (self.clone(), INTERVAL);
        let repeat = move || {
            loop {
                thread::sleep(pause);
                let start = Instant::now();
                enforce(check(&watch));
                // Near a limit each look is slow, and should still take little of a core.
                pause = (start.elapsed() * 4).clamp(INTERVAL, INTERVAL * 20);
            }
        };
        thread::Builder::new().spawn(repeat).map(drop)
    }

    fn check_processes(&self) -> io::Result<Option<Crossed>> {
        let most = self.limits.memory_bytes;
        let usage = self.usage(&Census::take()?, most, most)?;
        Ok(if usage.threads > self.limits.processes {
            Some(Crossed::Processes)
        } else if usage.memory_bytes >= most {
            Some(Crossed::Memory)
        } else if terminals()? > MOST_TERMINALS {
            Some(Crossed::Terminals)
        } else {
            None
        })
    }

    /// Two steps are slow. Memory files are sought only if they could bring the memory to
    /// `sought_from`, and pages that processes share are told apart only from `exact_from`.
    fn usage(&self, census: &Census, sought_from: u64, exact_from: u64) -> io::Result<Usage> {
        let (nested, mapped) = (self.own.nested(census), census.memory_at_most());
        let mut shared_bytes = temporary_use()? + nested.bytes;
        let messages = message_memory();
        if shared_bytes + messages + mapped + host::shared_memory() >= sought_from {
            shared_bytes += census.unmapped_memory()?;
        }
        let unmapped = shared_bytes + messages;
        let mapped = if unmapped + mapped >= exact_from { census.memory() } else { mapped };
        Ok(Usage {
            threads: census.threads,
            memory_bytes: unmapped + mapped,
            shared_bytes,
            has_blind_spot: nested.has_blind_spot,
            ..Usage::default()
        })
    }
}

impl Disk {
    fn check(&mut self, may_walk_first: bool) -> io::Result<Option<Crossed>> {
        let now = filesystem_use(HOME)?;
        // Freed space counts too, since another session's deleting can hide this one's writing.
        self.moved_since += std::mem::replace(&mut self.filesystem_use, now).abs_diff(now);
        let room = self.ceiling.saturating_sub(temporary_use()?);
        let at_most = self.walked.unwrap_or_default().saturating_add(self.moved_since);
        let due = at_most >= room || (may_walk_first && self.walked.is_none());
        Ok((due && self.walk()? >= room).then_some(Crossed::Disk))
    }

    fn walk(&mut self) -> io::Result<u64> {
        self.moved_since = 0;
        let deleted = Census::take()?.deleted_files(fs::metadata(HOME)?.dev());
        let trees = [PROJECT_ROOT, HOME, MEMORY].map(|root| measure_all(root.as_ref(), 0));
        Ok(*self.walked.insert(trees.into_iter().fold(deleted, u64::saturating_add)))
    }
}

/// Opens directories whose mode shuts their owner out. What still cannot be read, such as a path
/// longer than the kernel takes, counts as a terabyte: it could hold anything.
fn measure_all(root: &Path, attempt: u32) -> u64 {
    let open = |directory: &Path| {
        let mode = fs::symlink_metadata(directory).ok().filter(fs::Metadata::is_dir)?.mode();
        let readable = fs::Permissions::from_mode(mode | 0o500);
        (mode & 0o500 != 0o500).then(|| fs::set_permissions(directory, readable))
    };
    disk::measure(root, |path| match path.parent().and_then(open).or_else(|| open(path)) {
        // A read-only copy does not grow.
        Some(Err(error)) if error.kind() == io::ErrorKind::ReadOnlyFilesystem => 0,
        // Also when there was nothing to open, as a command may have done that just now.
        _ if attempt < 32 => measure_all(path, attempt + 1),
        _ => 1 << 40,
    })
}

fn filesystem_use(path: &str) -> io::Result<u64> {
    Ok(disk::used_bytes(&rustix::fs::statvfs(path)?))
}

/// The directory also holds `ptmx`.
fn terminals() -> io::Result<usize> {
    Ok(fs::read_dir("/dev/pts")?.count().saturating_sub(1))
}

fn temporary_use() -> io::Result<u64> {
    TEMPORARY.into_iter().map(filesystem_use).sum()
}

fn lower(resource: Resource, value: u64) -> io::Result<()> {
    let value = Some(value.min(rustix::process::getrlimit(resource).maximum.unwrap_or(u64::MAX)));
    Ok(rustix::process::setrlimit(resource, Rlimit { current: value, maximum: value })?)
}

fn enforce(finding: io::Result<Option<Crossed>>) {
    match finding {
        Ok(None) => {}
        Ok(Some(crossed)) => std::process::exit(crossed as i32),
        Err(error) => cannot_watch(&error),
    }
}

fn cannot_watch(error: &io::Error) -> ! {
    give_up(format!("cannot watch its limits: {error}"))
}
