//! Learns that git in a sandbox waits. A short command that calls no git then costs no packing.

use std::io;
use std::path::Path;
use std::time::Duration;

use rustix::fs::{CWD, Mode};
use tokio::io::AsyncReadExt;
use tokio::net::unix::pipe;

use crate::transfer::SessionCopy;

/// A new session has no shelf until its turn has begun.
const PAUSE: Duration = Duration::from_millis(20);

impl SessionCopy {
    /// Cancel-safe, since the wrapper asks again and again.
    pub async fn until_history_is_wanted(&self) {
        let demand = self.0.shelf().directory().join("demand");
        while read_a_byte(&demand).await.is_err() {
            tokio::time::sleep(PAUSE).await;
        }
    }
}

/// The wrapper writes to this named pipe, which a read-only mount allows.
async fn read_a_byte(demand: &Path) -> io::Result<u8> {
    let for_all = Mode::from_raw_mode(0o666);
    if rustix::fs::mkfifoat(CWD, demand, for_all).is_ok() {
        rustix::fs::chmod(demand, for_all)?;
    }
    pipe::OpenOptions::new().read_write(true).open_receiver(demand)?.read_u8().await
}
