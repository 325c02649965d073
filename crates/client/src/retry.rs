//! How long the client keeps trying.

use std::time::Duration;

use remote_llm_protocol::{Failure, FailureKind};
use tokio::sync::watch;

/// How often a transfer is repeated while the socket is up. The pauses add up to 12.7 s.
const TRANSFER_RETRIES: u32 = 7;

/// Lets a transfer outlast the loss of the link.
#[derive(Clone)]
pub struct Retry(watch::Receiver<bool>);

impl Retry {
    /// `online` says whether the socket is up.
    pub fn beside(online: watch::Receiver<bool>) -> Self {
        Self(online)
    }

    /// For work that has no socket.
    pub fn alone() -> Self {
        Self(watch::channel(true).1)
    }

    /// Repeats `attempt` after passing faults. Time without a socket uses up no retry.
    pub async fn run<T, F>(mut self, mut attempt: impl FnMut() -> F) -> Result<T, Failure>
    where
        F: Future<Output = Result<T, Failure>>,
    {
        let mut retries = 0;
        loop {
            match attempt().await {
                Err(failure)
                    if failure.kind == FailureKind::Unavailable && retries < TRANSFER_RETRIES => {}
                result => return result,
            }
            tokio::time::sleep(Duration::from_millis(100) * (1 << retries)).await;
            let link_changed = self.0.has_changed().unwrap_or(false);
            retries = if link_changed { 0 } else { retries + 1 };
            let _ = self.0.wait_for(|online| *online).await;
        }
    }
}
