use std::collections::VecDeque;

use parking_lot::Mutex;
use tokio::io::AsyncReadExt;
use tokio::net::unix::pipe;

const KEPT_BYTES: usize = 2048;

/// The end of what an agent wrote that is not a frame. It may quote a prompt, so it is shown to
/// the user if the agent fails, and never logged.
#[derive(Default)]
pub struct OutputTail(Mutex<VecDeque<u8>>);

impl OutputTail {
    pub fn add(&self, bytes: &[u8]) {
        let mut kept = self.0.lock();
        kept.extend(&bytes[bytes.len().saturating_sub(KEPT_BYTES)..]);
        let excess = kept.len().saturating_sub(KEPT_BYTES);
        kept.drain(..excess);
    }

    pub async fn collect(&self, stream: Option<pipe::Receiver>) {
        let (Some(mut stream), mut buffer) = (stream, vec![0; 8 << 10]) else { return };
        while let Ok(length @ 1..) = stream.read(&mut buffer).await {
            self.add(&buffer[..length]);
        }
    }

    pub fn text(&self) -> String {
        String::from_utf8_lossy(self.0.lock().make_contiguous()).trim().to_owned()
    }
}
