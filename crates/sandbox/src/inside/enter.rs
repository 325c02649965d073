//! Leaves behind all that the server has, then becomes bubblewrap.

use std::ffi::OsString;
use std::fs::{self, File};
use std::io::{self, Seek, Write};
use std::os::fd::{AsRawFd, IntoRawFd};
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::Command;

use remote_llm_protocol::PROJECT_ROOT;
use rustix::fs::{Gid, MemfdFlags, Mode, OFlags, Uid};
use rustix::mount::{MountFlags, MountPropagationFlags};
use rustix::thread::UnshareFlags;

use super::{INIT, init, while_doing};
use crate::control::{self, Plan, VERSION};
use crate::environment::shell;
use crate::launcher::UNPRIVILEGED_ID;
use crate::network::{HOST_NAME, INTERCEPT_ADDRESS};
use crate::view::{HISTORY, HOME, MEMORY, OWN_PROGRAM, TEMPORARY, USER, View};

/// The user and group as they look from inside.
const INNER_ID: &str = "1000";
/// Covered only in this process's own mount namespace.
const STAGE: &str = "/tmp";

struct Bind {
    source: PathBuf,
    target: PathBuf,
    writable: bool,
}

pub fn run() -> io::Result<()> {
    let Some(packet) = control::receive::<Plan>(io::stdin())? else { return Ok(()) };
    let (plan, layout) = (&packet.message, &packet.message.layout);
    leave_the_server()?;
    if !plan.enabled {
        return init::run();
    }

    let view = View::new(&layout.mounts, &plan.hidden).map_err(while_doing("list the mounts"))?;
    let bind = |source: &Path, target: &Path, writable| Bind {
        source: source.to_owned(),
        target: target.to_owned(),
        writable,
    };
    let mut binds: Vec<_> = view.binds.iter().map(|path| bind(path, path, false)).collect();
    binds.push(bind(&std::env::current_exe()?, OWN_PROGRAM.as_ref(), false));
    binds.push(bind(&layout.home, HOME.as_ref(), true));
    binds.extend(layout.memory.iter().map(|path| bind(path, MEMORY.as_ref(), true)));
    binds.extend(layout.history.iter().map(|path| bind(path, HISTORY.as_ref(), false)));
    binds.push(bind(&layout.project, PROJECT_ROOT.as_ref(), !layout.read_only));

    // When the host runs out of memory, the kernel is to kill a sandbox and not the server.
    fs::write("/proc/self/oom_score_adj", "1000").map_err(while_doing("set the OOM score"))?;
    if rustix::process::geteuid().is_root() {
        for directory in
            [&layout.project, &layout.home].into_iter().chain(&layout.history).chain(&layout.memory)
        {
            std::os::unix::fs::chown(directory, Some(UNPRIVILEGED_ID), Some(UNPRIVILEGED_ID))
                .map_err(while_doing(format!("give away {directory:?}")))?;
        }
        stage(&mut binds).map_err(while_doing("prepare the mounts as root"))?;
        stop_being_root().map_err(while_doing("stop being root"))?;
    }
    let error = Command::new("bwrap").args(arguments(plan, &binds, &view)?).exec();
    Err(while_doing("run bwrap")(error))
}

/// Drops the terminal, inherited descriptors and kernel keyring, which namespaces do not hide.
#[expect(unsafe_code)]
fn leave_the_server() -> io::Result<()> {
    rustix::process::setsid()?;
    // SAFETY: nothing in this process owns a descriptor above standard error yet, and the null
    // pointer asks for a keyring without a name.
    let closed = unsafe {
        // Where this is forbidden, as in most containers, commands cannot use keyrings either.
        libc::syscall(libc::SYS_keyctl, libc::KEYCTL_JOIN_SESSION_KEYRING, std::ptr::null::<u8>());
        libc::syscall(libc::SYS_close_range, 3, u32::MAX, 0)
    };
    if closed == 0 { Ok(()) } else { Err(io::Error::last_os_error()) }
}

/// Mounts the sources where anyone can reach them: they may lie below a directory that only root
/// can enter, and bubblewrap must not run as root, or the sandbox could read root's files.
#[expect(unsafe_code)]
fn stage(binds: &mut [Bind]) -> io::Result<()> {
    // SAFETY: the danger of `unshare` is a table of descriptors that other threads do not see.
    // Only the mount namespace is unshared here.
    unsafe { rustix::thread::unshare_unsafe(UnshareFlags::NEWNS) }?;
    rustix::mount::mount_change("/", MountPropagationFlags::PRIVATE | MountPropagationFlags::REC)?;
    let mut sources = Vec::new();
    for bind in binds.iter_mut().filter(|bind| !is_public(&bind.source)) {
        let opened = rustix::fs::open(&bind.source, OFlags::PATH | OFlags::CLOEXEC, Mode::empty())?;
        sources.push((File::from(opened), bind));
    }
    rustix::mount::mount("tmpfs", STAGE, "tmpfs", MountFlags::empty(), c"mode=755")?;
    for (index, (source, bind)) in sources.into_iter().enumerate() {
        bind.source = Path::new(STAGE).join(index.to_string());
        if source.metadata()?.is_dir() {
            fs::create_dir(&bind.source)?;
        } else {
            File::create(&bind.source)?;
        }
        let source = format!("/proc/self/fd/{}", source.as_raw_fd());
        rustix::mount::mount_bind_recursive(source, &bind.source)?;
    }
    Ok(())
}

fn is_public(path: &Path) -> bool {
    path.starts_with("/etc") || path == Path::new("/usr")
}

/// This process has one thread, so the thread's ids are the process's.
fn stop_being_root() -> rustix::io::Result<()> {
    let (user, group) = (Uid::from_raw(UNPRIVILEGED_ID), Gid::from_raw(UNPRIVILEGED_ID));
    rustix::process::chdir("/")?;
    rustix::thread::set_thread_groups(&[])?;
    rustix::thread::set_thread_res_gid(group, group, group)?;
    rustix::thread::set_thread_res_uid(user, user, user)
}

fn arguments(plan: &Plan, binds: &[Bind], view: &View) -> io::Result<Vec<OsString>> {
    fn words<const N: usize>(words: [&str; N]) -> [OsString; N] {
        words.map(OsString::from)
    }
    let mut all = Vec::from(words(["--unshare-all", "--unshare-user", "--as-pid-1"]));
    all.extend(words(["--uid", INNER_ID, "--gid", INNER_ID, "--hostname", HOST_NAME]));
    // For the init to set the sandbox's own limits and network. It gives them up before anything runs.
    for capability in ["CAP_SYS_RESOURCE", "CAP_SYS_ADMIN", "CAP_NET_ADMIN", "CAP_NET_BIND_SERVICE"]
    {
        all.extend(words(["--cap-add", capability]));
    }
    all.extend(words(["--clearenv", "--chdir", "/", "--proc", "/proc", "--dev", "/dev"]));
    let room = plan.limits.disk_bytes.min(plan.limits.memory_bytes).to_string();
    for directory in TEMPORARY {
        all.extend(words(["--size", &room, "--tmpfs", directory]));
    }
    all.extend(words(["--symlink", "../tmp", "/var/tmp"]));
    for bind in binds {
        let option = if bind.writable { "--bind" } else { "--ro-bind" };
        all.extend([option.into(), (&bind.source).into(), (&bind.target).into()]);
    }
    for (link, target) in &view.links {
        all.extend(["--symlink".into(), target.into(), link.into()]);
    }
    for (path, content) in [
        ("/etc/passwd", format!("{USER}:x:{INNER_ID}:{INNER_ID}::{HOME}:{}\n", shell())),
        ("/etc/group", format!("{USER}:x:{INNER_ID}:\n")),
        ("/etc/hosts", format!("127.0.0.1 localhost {HOST_NAME}\n::1 localhost\n")),
        ("/etc/nsswitch.conf", "hosts: files dns\n".to_owned()),
        ("/etc/resolv.conf", format!("nameserver {}\n", INTERCEPT_ADDRESS.ip())),
    ] {
        let mut file = File::from(rustix::fs::memfd_create(path, MemfdFlags::empty())?);
        file.write_all(content.as_bytes())?;
        file.rewind()?;
        all.extend(words(["--file", &file.into_raw_fd().to_string(), path]));
    }
    // Both are in memory and have no limit of their own.
    all.extend(words(["--remount-ro", "/dev", "--remount-ro", "/"]));
    all.extend(words(["--", OWN_PROGRAM, INIT, &VERSION.to_string()]));
    Ok(all)
}
