//! A program with a terminal.

use std::io;
use std::os::fd::{AsFd, OwnedFd};

use remote_llm_protocol::Failure;
use rustix::termios::Winsize;
use tokio::io::Interest;
use tokio::io::unix::AsyncFd;

use crate::control::Request;
use crate::{Command, Process, Sandbox};

/// The outer end. Dropping it hangs up on the programs that use the terminal.
pub struct Terminal(AsyncFd<OwnedFd>);

impl Sandbox {
    /// Starts a program as the leader of a session with a new terminal.
    #[expect(unsafe_code)]
    pub async fn spawn_in_terminal(
        &self,
        command: Command,
        rows: u16,
        columns: u16,
    ) -> Result<(Process, Terminal), Failure> {
        let cannot = |error: io::Error| Failure::because("cannot make a terminal", &error);
        let ends = <[OwnedFd; 2]>::try_from(self.ask(&Request::Terminal).await?.descriptors);
        let [ours, theirs] =
            ends.map_err(|_| Failure::other("the server has too many open files"))?;
        rustix::io::ioctl_fionbio(&ours, true).map_err(|error| cannot(error.into()))?;
        // SAFETY: an `OwnedFd` stays open and the same for as long as it is owned.
        let ours = unsafe { AsyncFd::register(ours) };
        let terminal = Terminal(ours.map_err(|error| cannot(error.into()))?);
        terminal.resize(rows, columns);
        let command = Command { has_terminal: true, ..command };
        Ok((self.spawn_with(command, [theirs.as_fd(); 3]).await?, terminal))
    }
}

impl Terminal {
    /// Gives 0 once no program has the terminal open. Cancel-safe.
    pub async fn read(&self, buffer: &mut [u8]) -> usize {
        let read = |end: &OwnedFd| Ok(rustix::io::read(end, &mut *buffer)?);
        self.0.async_io(Interest::READABLE, read).await.unwrap_or(0)
    }

    /// What has been written so far. The kernel passes that on before it says that there is none.
    pub fn read_now(&self, buffer: &mut [u8]) -> usize {
        rustix::io::read(&self.0, buffer).unwrap_or(0)
    }

    /// Cancel-safe.
    pub async fn write(&self, bytes: &[u8]) -> io::Result<usize> {
        self.0.async_io(Interest::WRITABLE, |end| Ok(rustix::io::write(end, bytes)?)).await
    }

    pub fn resize(&self, rows: u16, columns: u16) {
        let size = Winsize { ws_row: rows, ws_col: columns, ws_xpixel: 0, ws_ypixel: 0 };
        // It fails only for a terminal that has been hung up.
        let _ = rustix::termios::tcsetwinsize(&self.0, size);
    }
}
