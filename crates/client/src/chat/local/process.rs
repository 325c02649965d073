//! A program on this machine, together with all that it starts.

use std::io;
use std::process::{ExitStatus, Stdio};
use std::time::Duration;

use remote_llm_mcp::Secrets;
use tokio::process::{Child, Command};

/// How long a program has to clean up after it is told to end.
const GRACE: Duration = Duration::from_secs(2);

/// Dropping it tells all of it to end, unless the program has exited by itself.
pub struct Process(pub Child);

impl Process {
    /// Its output is piped. It has no terminal, so a question for a password fails at once and
    /// cannot take the chat's keys.
    pub fn start(command: &mut Command) -> io::Result<Self> {
        detach(command);
        command.env_remove("GATEWAY_TOKEN").stdout(Stdio::piped()).stderr(Stdio::piped());
        command.spawn().map(Self)
    }

    pub async fn wait(&mut self) -> io::Result<ExitStatus> {
        self.0.wait().await
    }

    pub async fn end(&mut self) {
        let Some(id) = self.0.id() else { return };
        signal_all(id, false);
        // Its children may outlast it. While any does, the group's number is given to no other.
        let _ = tokio::time::timeout(GRACE, self.0.wait()).await;
        signal_all(id, true);
        let _ = self.0.wait().await;
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        self.0.id().inspect(|id| signal_all(*id, false));
    }
}

/// Those of our environment, which a program inherits.
pub fn inherited_secrets() -> Secrets {
    let mut secrets = Secrets::default();
    for (name, value) in std::env::vars_os() {
        let name = name.to_string_lossy();
        if !name.starts_with("GIT_AUTHOR_") {
            secrets.add_named(&name, &value.to_string_lossy());
        }
    }
    secrets
}

#[cfg(unix)]
#[expect(unsafe_code)]
fn detach(command: &mut Command) {
    // SAFETY: `setsid` is one system call, which neither allocates nor takes a lock.
    unsafe { command.pre_exec(|| Ok(rustix::process::setsid().map(drop)?)) };
}

#[cfg(windows)]
fn detach(command: &mut Command) {
    const CREATE_NO_WINDOW: u32 = 0x0800_0000;
    command.creation_flags(CREATE_NO_WINDOW);
}

#[cfg(unix)]
fn signal_all(leader: u32, force: bool) {
    use rustix::process::{Pid, Signal, kill_process_group};
    if let Some(group) = i32::try_from(leader).ok().and_then(Pid::from_raw) {
        let _ = kill_process_group(group, if force { Signal::KILL } else { Signal::TERM });
    }
}

/// Windows has no gentle way, so the first call ends all.
#[cfg(windows)]
fn signal_all(leader: u32, force: bool) {
    if !force {
        let mut taskkill = std::process::Command::new("taskkill");
        let _ = taskkill.args(["/T", "/F", "/PID", &leader.to_string()]).output();
    }
}
