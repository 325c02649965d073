//! Has the kernel keep the limits too, in a cgroup v2 that was delegated to the server.
//!
//! ```text
//! server                  the server's own processes
//! users/USER              the user's share; all users have the same CPU weight
//! users/USER/N            one sandbox's limits
//! users/USER/N/inside     its processes, which can see no cgroup above this one
//! ```

use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;
use std::{fs, io};

use crate::host::sum;
use crate::{Limits, Share};

pub const MOUNT: &str = "/sys/fs/cgroup";
const CONTROLLERS: [&str; 3] = ["cpu", "memory", "pids"];

/// The only way to write to a cgroup, and it can be had only for one that is delegated.
pub struct Cgroups {
    users: PathBuf,
    sandboxes: AtomicU64,
}

/// One sandbox's.
pub struct Cgroup(PathBuf);

/// Whose memory limit made the kernel end a sandbox.
#[derive(Debug, PartialEq)]
pub enum OutOfMemory {
    Sandbox,
    UserOrHost,
}

/// This process's cgroup, on a host that has only version 2.
pub fn own() -> Option<PathBuf> {
    locate(&fs::read_to_string("/proc/self/cgroup").ok()?)
}

impl Cgroups {
    /// `group` must belong to `user`, which is how a cgroup is delegated. All sandboxes together
    /// get `memory_bytes`.
    pub fn adopt(group: &Path, user: u32, memory_bytes: u64) -> io::Result<Self> {
        check_delegation(group, user)?;
        // A cgroup that hands controllers down may hold no process. In a container there is also
        // an init to move.
        let (server, users) = (group.join("server"), group.join("users"));
        fs::create_dir_all(&server)?;
        for process in fs::read_to_string(group.join("cgroup.procs"))?.lines() {
            match fs::write(server.join("cgroup.procs"), process) {
                Err(error) if error.raw_os_error() == Some(libc::ESRCH) => {}
                moved => moved?,
            }
        }
        hand_down(group)?;
        fs::create_dir_all(&users)?;
        set(&users, "memory.max", memory_bytes)?;
        hand_down(&users)?;
        Ok(Self { users, sandboxes: AtomicU64::new(0) })
    }

    /// Puts `process`, which must not have started another yet, in a new cgroup.
    pub fn enter(
        &self,
        process: u32,
        user: &str,
        share: &Share,
        limits: &Limits,
    ) -> io::Result<Cgroup> {
        if user.is_empty() || !user.bytes().all(|byte| byte.is_ascii_alphanumeric()) {
            return Err(io::Error::other("the user's id cannot name a cgroup"));
        }
        let user = self.users.join(user);
        fs::create_dir_all(&user)?;
        set_ceilings(&user, share.memory_bytes, share.processes)?;
        hand_down(&user)?;

        let sandbox = user.join(self.sandboxes.fetch_add(1, Ordering::Relaxed).to_string());
        fs::create_dir_all(sandbox.join("inside"))?;
        set_ceilings(&sandbox, limits.memory_bytes, limits.processes)?;
        set(&sandbox, "memory.oom.group", 1)?;
        set(&sandbox, "cgroup.max.descendants", 1)?;
        set(&sandbox.join("inside"), "cgroup.procs", process)?;
        Ok(Cgroup(sandbox))
    }
}

impl Cgroup {
    pub fn out_of_memory(&self) -> Option<OutOfMemory> {
        let events = fs::read(self.0.join("memory.events")).ok()?;
        match (sum(&events, &["oom_kill"]), sum(&events, &["oom"])) {
            (0, _) => None,
            (_, 0) => Some(OutOfMemory::UserOrHost),
            _ => Some(OutOfMemory::Sandbox),
        }
    }

    /// The kernel refuses while the last processes are still exiting.
    pub async fn remove(self) {
        for _ in 0..100 {
            let _ = fs::remove_dir(self.0.join("inside"));
            match fs::remove_dir(&self.0) {
                Err(error) if error.kind() == io::ErrorKind::ResourceBusy => {}
                _ => return,
            }
            tokio::time::sleep(Duration::from_millis(100)).await;
        }
    }
}

/// Reads `/proc/self/cgroup`, which has further lines if any controller is on version 1.
fn locate(membership: &str) -> Option<PathBuf> {
    let path = membership.trim_end().strip_prefix("0::/")?;
    let is_plain = !path.contains('\n') && path.split('/').all(|part| part != "..");
    is_plain.then(|| Path::new(MOUNT).join(path))
}

fn check_delegation(group: &Path, user: u32) -> io::Result<()> {
    let refuse = |reason: &str| Err(io::Error::other(format!("{} {reason}", group.display())));
    if user == 0 {
        return refuse("cannot be told from the host's own, since the server runs as root");
    }
    for name in [".", "cgroup.procs", "cgroup.subtree_control"] {
        if fs::metadata(group.join(name))?.uid() != user {
            return refuse("does not belong to the server's user");
        }
    }
    let offered = fs::read_to_string(group.join("cgroup.controllers"))?;
    if !CONTROLLERS.iter().all(|wanted| offered.split_whitespace().any(|name| name == *wanted)) {
        return refuse("lacks one of the controllers cpu, memory and pids");
    }
    Ok(())
}

/// They lie above the limits, so that the server usually acts first and can say why.
fn set_ceilings(group: &Path, memory_bytes: u64, processes: u64) -> io::Result<()> {
    set(group, "memory.max", memory_bytes.saturating_add(memory_bytes / 8))?;
    // A kernel that does not account for swap has no such file.
    if group.join("memory.swap.max").exists() {
        set(group, "memory.swap.max", memory_bytes / 8)?;
    }
    // The kernel takes no greater number.
    set(group, "pids.max", crate::limits::process_ceiling(processes).min(4 << 20))
}

fn hand_down(group: &Path) -> io::Result<()> {
    set(group, "cgroup.subtree_control", CONTROLLERS.map(|name| format!("+{name}")).join(" "))
}

fn set(group: &Path, name: &str, value: impl ToString) -> io::Result<()> {
    let file = group.join(name);
    fs::write(&file, value.to_string())
        .map_err(|error| io::Error::new(error.kind(), format!("{}: {error}", file.display())))
}

#[cfg(test)]
mod tests;
