use std::collections::HashSet;
use std::io;
use std::path::{self, PathBuf};
use std::sync::Arc;

use parking_lot::Mutex;
use remote_llm_protocol::Failure;
use serde::{Deserialize, Serialize};

use crate::cgroup::{self, Cgroups};
use crate::shares::{SPARE_MEMORY_BYTES, Shares};
use crate::{Limits, Sandbox, Share, environment, host, view};

/// The user and group that a root server's sandboxes run as on the host. It lies within the 16
/// bits that containers map, and distributions give it to no account.
pub const UNPRIVILEGED_ID: u32 = 65529;

#[derive(Clone, Debug)]
pub struct SandboxSettings {
    /// Without it, programs run as the server's user, with no isolation and no limits.
    pub enabled: bool,
    /// Shown read-only in every sandbox.
    pub mounts: Vec<PathBuf>,
    /// Mounted too, and put at the start of PATH.
    pub path: Vec<PathBuf>,
    /// Never shown, even below a mount. They need not exist.
    pub hidden: Vec<PathBuf>,
    pub limits: Limits,
    pub share: Share,
    /// With less of the host's memory free, no work starts. With less than half, sandboxes stop.
    pub memory_reserve: u64,
    /// The operator says that this process's cgroup is delegated to it, and to no other.
    pub cgroup_delegated: bool,
}

/// The host's paths that are particular to one sandbox.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Layout {
    pub project: PathBuf,
    pub home: PathBuf,
    /// The project's git history, which is mounted read-only. Its `bin` starts the PATH.
    pub history: Option<PathBuf>,
    /// A writable folder that the user's other sandboxes for the project have too.
    pub memory: Option<PathBuf>,
    /// Whether the project is mounted read-only.
    pub read_only: bool,
    /// Shown read-only, each at its own path.
    pub mounts: Vec<PathBuf>,
}

/// Starts sandboxes, and knows the user against whose share they count.
#[derive(Clone)]
pub struct Launcher(Arc<Shared>, Arc<str>);

pub(crate) struct Shared {
    pub settings: SandboxSettings,
    pub program: PathBuf,
    pub variables: Vec<(String, String)>,
    /// The HOMEs of the sessions that were last seen over their disk limit.
    pub over_disk_limit: Mutex<HashSet<PathBuf>>,
    pub allowances: Vec<(String, u64)>,
    pub shares: Shares,
    pub cgroups: Option<Cgroups>,
}

impl Launcher {
    /// The running program must call [`run_init_if_asked`](crate::run_init_if_asked) first thing.
    pub fn new(mut settings: SandboxSettings) -> Result<Self, Failure> {
        for paths in [&mut settings.mounts, &mut settings.path] {
            paths.retain(|path| !path.as_os_str().is_empty());
        }
        let variables = environment::variables(&settings);
        settings.mounts.extend(settings.path.clone());
        for mount in &settings.mounts {
            view::check_mount(mount)?;
            mount.metadata().map_err(|error| {
                Failure::because(format!("cannot mount {} in sandboxes", mount.display()), &error)
                    .hint("correct SANDBOX_MOUNTS or SANDBOX_PATH")
            })?;
        }
        settings.hidden.extend(view::personal_secrets());
        settings.hidden.extend(view::registry_settings(&settings.mounts));
        settings.hidden = settings.hidden.iter().flat_map(path::absolute).collect();
        let program = std::env::current_exe()
            .map_err(|error| Failure::because("cannot find the server's own program", &error))?;
        let (cgroups, allowances) = (adopt_cgroup(&settings), settings.share.allowances());
        let (over_disk_limit, shares) = Default::default();
        let shared =
            Shared { settings, program, variables, over_disk_limit, allowances, shares, cgroups };
        Ok(Self(Arc::new(shared), "operator".into()))
    }

    /// `user` has only letters and digits.
    #[must_use]
    pub fn for_user(&self, user: &str) -> Self {
        Self(self.0.clone(), user.into())
    }

    pub fn limits(&self) -> &Limits {
        &self.0.settings.limits
    }

    /// Fails while the host is too short of memory or processes for more work.
    pub fn check_host(&self) -> Result<(), Failure> {
        if self.is_enabled() { host::check(self.0.settings.memory_reserve) } else { Ok(()) }
    }

    /// Whether an agent that nobody has asked for yet would leave the host, this user and each of
    /// their sessions well within their limits.
    pub fn has_room_to_spare(&self) -> bool {
        host::check(self.0.settings.memory_reserve.saturating_add(SPARE_MEMORY_BYTES)).is_ok()
            && self.0.shares.has_room_to_spare(&self.1, &self.0.settings)
    }

    pub fn is_enabled(&self) -> bool {
        self.0.settings.enabled
    }

    /// The user and group to which a root server must give the files that it writes in a copy.
    pub fn owner(&self) -> Option<(u32, u32)> {
        (self.is_enabled() && rustix::process::geteuid().is_root())
            .then_some((UNPRIVILEGED_ID, UNPRIVILEGED_ID))
    }

    /// Makes the layout's directories if they are missing.
    pub async fn start(&self, mut layout: Layout) -> Result<Sandbox, Failure> {
        if layout.read_only && !self.is_enabled() {
            return Err(Failure::invalid("read-only mode needs the sandbox, which is turned off")
                .hint("use the mode `ask`, or start the server without SANDBOX=off"));
        }
        layout.mounts.iter().try_for_each(|mount| view::check_mount(mount))?;
        layout.mounts.extend_from_slice(&self.0.settings.mounts);
        for directory in [&mut layout.project, &mut layout.home]
            .into_iter()
            .chain(&mut layout.history)
            .chain(&mut layout.memory)
        {
            *directory = path::absolute(&directory)
                .map_err(|error| Failure::because("cannot find the session's files", &error))?;
            tokio::fs::create_dir_all(&directory).await.map_err(cannot_make)?;
        }
        Sandbox::start(self.0.clone(), self.1.clone(), layout).await
    }
}

/// The limits hold without a cgroup, so one that cannot be used stops nothing.
fn adopt_cgroup(settings: &SandboxSettings) -> Option<Cgroups> {
    if !settings.enabled || !settings.cgroup_delegated {
        return None;
    }
    let memory_bytes = host::memory().total.saturating_sub(settings.memory_reserve / 4);
    let own = cgroup::own().ok_or_else(|| io::Error::other("the host is not on cgroup v2 alone"));
    own.and_then(|own| Cgroups::adopt(&own, rustix::process::geteuid().as_raw(), memory_bytes))
        .inspect(|_| tracing::info!("sandboxes get cgroups"))
        .inspect_err(
            |error| tracing::warn!(%error, "CGROUP_DELEGATED is on, but no cgroup is used"),
        )
        .ok()
}

fn cannot_make(error: io::Error) -> Failure {
    let failure = Failure::because("cannot make the sandbox's directories", &error);
    match error.kind() {
        io::ErrorKind::StorageFull | io::ErrorKind::QuotaExceeded => {
            failure.hint("ask the operator to free space on the server")
        }
        _ => failure,
    }
}
