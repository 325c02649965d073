//! One bubblewrap sandbox for each session, and the small init inside it.
//!
//! The server holds one end of a socket, and the init the other. The init starts programs, makes
//! sockets in the sandbox's network, watches the limits, and exits when the socket closes, which
//! ends everything else inside. This crate knows nothing of agents.

pub mod host;

mod cgroup;
mod control;
mod disk;
mod environment;
mod inside;
mod launcher;
mod limits;
mod network;
mod ports;
mod process;
mod sandbox;
mod shares;
mod terminal;
mod view;

pub use disk::disk_use;
pub use environment::shell;
pub use inside::run_init_if_asked;
pub use launcher::{Launcher, Layout, SandboxSettings};
pub use limits::{Limits, Share};
pub use network::{HOST_NAME, Intercept};
pub use process::{Command, Output, Process, Signal};
pub use sandbox::{Sandbox, WeakSandbox};
pub use terminal::Terminal;
pub use view::{HISTORY, HOME, check_mount};
