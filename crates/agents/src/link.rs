pub(crate) mod dense_frames;

use std::sync::Arc;

use remote_llm_protocol::{Failure, MAX_FRAME_BYTES};
use tokio::sync::{OwnedSemaphorePermit, Semaphore, mpsc};

/// How many bytes of frames may wait in each direction. A longer frame waits alone.
const QUEUED_BYTES: usize = 1 << 20;

/// One end of a connection to an ACP peer. Each string is one JSON-RPC frame.
pub struct AgentLink {
    sender: FrameSender,
    incoming: mpsc::UnboundedReceiver<Queued>,
    /// Frames that were taken and put back, the next one last.
    returned: Vec<String>,
    gone: Option<Failure>,
}

/// Sends on a [`AgentLink`] while another task reads it.
#[derive(Clone)]
pub struct FrameSender {
    outgoing: mpsc::UnboundedSender<Queued>,
    room: Arc<Semaphore>,
}

enum Queued {
    Frame { text: String, _room: OwnedSemaphorePermit },
    End(Failure),
}

impl AgentLink {
    pub fn pair() -> (Self, Self) {
        let (to_first, first) = mpsc::unbounded_channel();
        let (to_second, second) = mpsc::unbounded_channel();
        let end = |outgoing, incoming| Self {
            sender: FrameSender { outgoing, room: Arc::new(Semaphore::new(QUEUED_BYTES)) },
            incoming,
            returned: Vec::new(),
            gone: None,
        };
        (end(to_second, first), end(to_first, second))
    }

    pub fn sender(&self) -> FrameSender {
        self.sender.clone()
    }

    pub async fn send(&self, frame: String) -> Result<(), Failure> {
        self.sender.send(frame).await
    }

    /// An error says why the peer is gone, and comes again on each later call. Cancel-safe.
    pub async fn next(&mut self) -> Result<String, Failure> {
        if let Some(frame) = self.try_next() {
            return Ok(frame);
        }
        if self.gone.is_none()
            && let Some(queued) = self.incoming.recv().await
            && let Some(frame) = self.open(queued)
        {
            return Ok(frame);
        }
        Err(self.gone.clone().unwrap_or_else(stopped))
    }

    /// A frame that is ready now.
    pub fn try_next(&mut self) -> Option<String> {
        self.returned.pop().or_else(|| {
            let queued = self.incoming.try_recv().ok()?;
            self.open(queued)
        })
    }

    /// Makes these the next frames.
    pub(crate) fn put_back(&mut self, frames: Vec<String>) {
        self.returned.extend(frames.into_iter().rev());
    }

    /// Tells the other end why no more frames come.
    pub(crate) fn end(self, reason: Failure) {
        // Nobody may be left to tell.
        let _ = self.sender.outgoing.send(Queued::End(reason));
    }

    fn open(&mut self, queued: Queued) -> Option<String> {
        match queued {
            Queued::Frame { text, .. } => Some(text),
            Queued::End(reason) => {
                self.gone = Some(reason);
                None
            }
        }
    }
}

impl FrameSender {
    /// Waits while the peer is behind. A call that is given up has sent nothing.
    pub async fn send(&self, text: String) -> Result<(), Failure> {
        if text.len() > MAX_FRAME_BYTES {
            return Err(too_long());
        }
        let Some(text) = dense_frames::thin(text) else { return Ok(()) };
        let bytes = text.len().clamp(64, QUEUED_BYTES) as u32;
        let room = self.room.clone().acquire_many_owned(bytes).await.map_err(|_| stopped())?;
        self.outgoing.send(Queued::Frame { text, _room: room }).map_err(|_| stopped())
    }
}

pub(crate) fn too_long() -> Failure {
    let limit = MAX_FRAME_BYTES >> 20;
    Failure::other(format!("a message to or from the agent is longer than {limit} MiB"))
}

fn stopped() -> Failure {
    Failure::other("the agent has stopped")
}

#[cfg(test)]
mod tests {
    use futures_util::FutureExt;

    use super::*;

    #[tokio::test]
    async fn a_sender_waits_while_the_reader_is_behind() {
        let (mut reader, writer) = AgentLink::pair();
        writer.send("x".repeat(2 * QUEUED_BYTES)).await.unwrap();
        assert!(writer.send("y".into()).now_or_never().is_none());
        assert_eq!(reader.next().await.unwrap().len(), 2 * QUEUED_BYTES);
        assert!(writer.send("y".into()).now_or_never().is_some());
    }

    #[tokio::test]
    async fn the_reason_for_the_end_follows_the_last_frame_and_stays() {
        let (mut reader, writer) = AgentLink::pair();
        writer.send("last".into()).await.unwrap();
        writer.end(Failure::other("crashed"));
        assert_eq!(reader.try_next().unwrap(), "last");
        assert_eq!(reader.try_next(), None);
        for _ in 0..2 {
            assert_eq!(reader.next().await.unwrap_err().message, "crashed");
        }
    }
}
