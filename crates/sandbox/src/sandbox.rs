use std::io;
use std::net::{Ipv4Addr, SocketAddr, TcpListener};
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::path::Path;
use std::process::Stdio;
use std::sync::{Arc, OnceLock, Weak};

use parking_lot::Mutex;
use remote_llm_protocol::{Failure, PROJECT_ROOT};
use tokio::net::{TcpSocket, TcpStream};
use tokio::sync::watch;

use crate::cgroup::{Cgroup, Cgroups, OutOfMemory};
use crate::control::{Channel, Packet, Plan, Reply, Request, VERSION};
use crate::inside::ENTER;
use crate::launcher::Shared;
use crate::limits::Crossed;
use crate::shares::Shares;
use crate::{Layout, SandboxSettings, view};

/// A running sandbox. All in it ends when it is stopped, its last clone drops, or the server dies.
#[derive(Clone)]
pub struct Sandbox {
    pub(crate) control: Arc<Channel>,
    pub(crate) ending: Ending,
    launcher: Arc<Shared>,
    layout: Arc<Layout>,
    user: Arc<str>,
    /// Why it ended, or is being stopped.
    verdict: Arc<OnceLock<Failure>>,
    restriction: Arc<Mutex<Option<Failure>>>,
}

/// Reaches a sandbox without keeping it alive.
#[derive(Clone)]
pub struct WeakSandbox {
    control: Weak<Channel>,
    ending: Ending,
    launcher: Arc<Shared>,
    layout: Arc<Layout>,
    user: Arc<str>,
    verdict: Arc<OnceLock<Failure>>,
    restriction: Arc<Mutex<Option<Failure>>>,
}

/// Learns why a sandbox ended, without keeping it alive.
#[derive(Clone)]
pub(crate) struct Ending(watch::Receiver<Option<Failure>>);

impl Sandbox {
    /// As programs inside see it, like the next two.
    pub fn project_path(&self) -> &Path {
        self.inside(PROJECT_ROOT, &self.layout.project)
    }

    pub fn home_path(&self) -> &Path {
        self.inside(view::HOME, &self.layout.home)
    }

    pub fn own_program(&self) -> &Path {
        self.inside(view::OWN_PROGRAM, &self.launcher.program)
    }

    pub fn memory_path(&self) -> Option<&Path> {
        self.layout.memory.as_ref().map(|path| self.inside(view::MEMORY, path))
    }

    /// Whether the project is mounted read-only.
    pub fn is_read_only(&self) -> bool {
        self.layout.read_only
    }

    /// False with `SANDBOX=off`, where programs have the host's files and network.
    pub fn is_isolated(&self) -> bool {
        self.launcher.settings.enabled
    }

    /// Against whose share it counts.
    pub fn user(&self) -> &str {
        &self.user
    }

    /// The PATH that programs get. It starts with the place of the server's wrapper for git.
    pub fn search_path(&self) -> String {
        let path = self.launcher.variables.iter().find(|(name, _)| name == "PATH");
        let history = self.layout.history.as_ref().map(|path| self.inside(view::HISTORY, path));
        let wrappers = history.map(|path| format!("{}/bin:", path.display())).unwrap_or_default();
        wrappers + path.map_or("", |(_, value)| value)
    }

    pub fn downgrade(&self) -> WeakSandbox {
        let Self { control, ending, launcher, layout, user, verdict, restriction } = self.clone();
        let control = Arc::downgrade(&control);
        WeakSandbox { control, ending, launcher, layout, user, verdict, restriction }
    }

    /// Listens on a free port of the sandbox's loopback. The listener does not block.
    pub async fn listen(&self) -> Result<TcpListener, Failure> {
        let socket = self.socket().await?;
        socket
            .bind(SocketAddr::from((Ipv4Addr::LOCALHOST, 0)))
            .and_then(|()| socket.listen(1024)?.into_std())
            .map_err(|error| Failure::because("cannot listen in the sandbox", &error))
    }

    /// Connects to a port of the sandbox's loopback.
    pub async fn connect(&self, port: u16) -> Result<TcpStream, Failure> {
        self.connect_to((Ipv4Addr::LOCALHOST, port).into()).await
    }

    /// Connects as a program inside would.
    pub async fn connect_to(&self, address: SocketAddr) -> Result<TcpStream, Failure> {
        let family = if address.is_ipv4() { Request::Socket } else { Request::Socket6 };
        let connected = self.socket_of(&family).await?.connect(address).await;
        connected.and_then(|stream| stream.set_nodelay(true).map(|()| stream)).map_err(|error| {
            let port = address.port();
            Failure::because(format!("cannot connect to port {port} in the sandbox"), &error)
        })
    }

    /// With a reason, the programs that start from now on can only delete files.
    pub fn restrict(&self, reason: Option<Failure>) {
        *self.restriction.lock() = reason;
    }

    /// Fails while programs can only delete files.
    pub async fn room(&self) -> Result<(), Failure> {
        self.own_room().await?;
        self.restriction.lock().clone().map_or(Ok(()), Err)
    }

    /// Begins to stop a sandbox that has taken too much disk.
    pub fn stop_for_disk(&self, reason: Failure) {
        self.launcher.over_disk_limit.lock().insert(self.layout.home.clone());
        let _ = self.verdict.set(reason);
        self.control.close();
    }

    /// It costs nothing for a session that never was over its disk limit.
    async fn own_room(&self) -> Result<(), Failure> {
        if !self.launcher.over_disk_limit.lock().contains(&self.layout.home) {
            return Ok(());
        }
        let limits = &self.launcher.settings.limits;
        if let Reply::DiskBytes(used) = self.ask(&Request::MeasureDisk).await?.message
            && used >= limits.disk_bytes
        {
            return Err(limits.no_room(used));
        }
        self.launcher.over_disk_limit.lock().remove(&self.layout.home);
        Ok(())
    }

    /// Waits until the sandbox has ended, and says why. If it crossed a limit, this names which.
    pub async fn failed(&self) -> Failure {
        self.ending.reason().await
    }

    pub fn is_alive(&self) -> bool {
        self.ending.0.borrow().is_none()
    }

    /// Returns when nothing runs in the sandbox any more.
    pub async fn stop(&self) {
        self.control.close();
        self.failed().await;
    }

    pub(crate) async fn start(
        launcher: Arc<Shared>,
        user: Arc<str>,
        layout: Layout,
    ) -> Result<Self, Failure> {
        let cannot_start = |error| Failure::because("cannot start the sandbox", &error);
        let (control, theirs) = Channel::open().map_err(cannot_start)?;
        let child = tokio::process::Command::new(&launcher.program)
            .args([ENTER, &VERSION.to_string()])
            .env_clear()
            .envs(std::env::var_os("PATH").map(|path| ("PATH", path)))
            .stdin(theirs)
            .stdout(Stdio::null())
            .stderr(Stdio::piped())
            .spawn()
            .map_err(cannot_start)?;
        // It waits for its plan, so it has started nothing yet.
        let SandboxSettings { share, limits, .. } = &launcher.settings;
        let enter = |(cgroups, id): (&Cgroups, u32)| cgroups.enter(id, &user, share, limits);
        let cgroup = launcher.cgroups.as_ref().zip(child.id()).map(enter).transpose();
        let cgroup = cgroup.map_err(cannot_start)?;
        let (ended, ending) = watch::channel(None);
        let (shared, layout) = (launcher.clone(), Arc::new(layout));
        let (verdict, restriction) = (Arc::new(OnceLock::new()), Arc::default());
        let (home, reason) = (layout.home.clone(), verdict.clone());
        tokio::spawn(async move {
            let own = explain(child.wait_with_output().await, cgroup.as_ref(), &shared, &home);
            ended.send_replace(Some(reason.get_or_init(|| own).clone()));
            if let Some(cgroup) = cgroup {
                cgroup.remove().await;
            }
        });

        let (control, ending) = (Arc::new(control), Ending(ending));
        let sandbox = Self { control, ending, launcher, layout, user, verdict, restriction };
        sandbox.begin().await.map_err(|failure| Failure {
            message: failure.message.replace(ENDED, "cannot start the sandbox"),
            hint: failure.hint.or_else(|| Some(NEEDS_NAMESPACES.to_owned())),
            ..failure
        })?;
        if sandbox.launcher.settings.enabled {
            let (user, control) = (sandbox.user.to_string(), Arc::downgrade(&sandbox.control));
            Shares::add(&sandbox.launcher, user, control, sandbox.verdict.clone());
        }
        Ok(sandbox)
    }

    /// `replies` and `theirs` are the two ends of the socket on which the init answers.
    pub(crate) async fn ask_on(
        &self,
        replies: &Channel,
        theirs: OwnedFd,
        request: &Request,
        descriptors: &[BorrowedFd<'_>],
    ) -> Result<Packet<Reply>, Failure> {
        match self.control.send(request, &[&[theirs.as_fd()], descriptors].concat()).await {
            Err(error) if !is_hang_up(&error) => return Err(cannot_ask(error)),
            _ => drop(theirs),
        }
        match replies.receive().await.map_err(cannot_ask)? {
            Some(Packet { message: Reply::Failed(failure), .. }) => Err(failure),
            Some(packet) => Ok(packet),
            None => {
                self.control.close();
                Err(self.failed().await)
            }
        }
    }

    pub(crate) fn variables(&self) -> Vec<(String, String)> {
        let home = ("HOME".to_owned(), self.home_path().to_string_lossy().into_owned());
        let others = self.launcher.variables.iter().filter(|(name, _)| name != "PATH").cloned();
        others.chain([home, ("PATH".to_owned(), self.search_path())]).collect()
    }

    pub(crate) async fn ask(&self, request: &Request) -> Result<Packet<Reply>, Failure> {
        let (replies, theirs) = Channel::open().map_err(cannot_ask)?;
        self.ask_on(&replies, theirs, request, &[]).await
    }

    async fn begin(&self) -> Result<(), Failure> {
        let settings = &self.launcher.settings;
        let plan = Plan {
            enabled: settings.enabled,
            layout: Layout::clone(&self.layout),
            hidden: settings.hidden.clone(),
            limits: settings.limits,
        };
        // If this fails the sandbox is gone, and the next request learns why.
        let _ = self.control.send(&plan, &[]).await;
        let over_disk_limit = self.launcher.over_disk_limit.lock().contains(&self.layout.home);
        let limits = settings.enabled.then_some((settings.limits, settings.share));
        let allowances = self.launcher.allowances.clone();
        let begun = self.ask(&Request::Begin { limits, allowances, over_disk_limit }).await?;
        if let Reply::Unbounded(limit) = begun.message {
            tracing::warn!(limit, "the host does not let a sandbox set one of its limits");
        }
        Ok(())
    }

    async fn socket(&self) -> Result<TcpSocket, Failure> {
        self.socket_of(&Request::Socket).await
    }

    /// A socket stays in the network in which it was made, whoever binds or connects it.
    pub(crate) async fn socket_of(&self, family: &Request) -> Result<TcpSocket, Failure> {
        let socket: Option<OwnedFd> = self.ask(family).await?.descriptors.pop();
        let socket = socket.ok_or_else(|| Failure::other("the server has too many open files"))?;
        Ok(TcpSocket::from_std_stream(socket.into()))
    }

    fn inside<'a>(&self, sandboxed: &'a str, on_host: &'a Path) -> &'a Path {
        if self.launcher.settings.enabled { Path::new(sandboxed) } else { on_host }
    }
}

impl WeakSandbox {
    pub fn upgrade(&self) -> Option<Sandbox> {
        let Self { control, ending, launcher, layout, user, verdict, restriction } = self.clone();
        let control = control.upgrade()?;
        Some(Sandbox { control, ending, launcher, layout, user, verdict, restriction })
    }
}

impl Ending {
    pub async fn reason(&self) -> Failure {
        let mut ending = self.0.clone();
        let reason = ending.wait_for(Option::is_some).await.ok().and_then(|reason| reason.clone());
        reason.unwrap_or_else(|| Failure::other(ENDED))
    }
}

const ENDED: &str = "the sandbox ended";
const NEEDS_NAMESPACES: &str = "the server needs bubblewrap 0.8 or later and unprivileged user \
    namespaces; run `remote-llm-server doctor`, and see docs/sandbox.md";

fn explain(
    output: io::Result<std::process::Output>,
    cgroup: Option<&Cgroup>,
    launcher: &Shared,
    home: &Path,
) -> Failure {
    let output = match output {
        Ok(output) => output,
        Err(error) => return Failure::because(ENDED, &error),
    };
    let crossed = match cgroup.and_then(Cgroup::out_of_memory) {
        None => output.status.code().and_then(Crossed::from_status),
        Some(OutOfMemory::Sandbox) => Some(Crossed::Memory),
        Some(OutOfMemory::UserOrHost) => {
            return Failure::other("your sessions or the server ran out of memory")
                .hint("run less at once, or ask the operator to raise USER_MEMORY");
        }
    };
    if crossed == Some(Crossed::Disk) {
        launcher.over_disk_limit.lock().insert(home.to_owned());
    }
    match (crossed, String::from_utf8_lossy(&output.stderr).trim()) {
        (Some(crossed), _) => crossed.failure(&launcher.settings.limits),
        (None, "") if output.status.success() => Failure::other(ENDED),
        (None, "") => Failure::other(format!("{ENDED}: {}", output.status)),
        (None, complaint) => Failure::other(format!("{ENDED}: {complaint}")),
    }
}

fn cannot_ask(error: io::Error) -> Failure {
    Failure::because("the sandbox cannot take a request", &error)
}

fn is_hang_up(error: &io::Error) -> bool {
    matches!(error.kind(), io::ErrorKind::BrokenPipe | io::ErrorKind::ConnectionReset)
}
