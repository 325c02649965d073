//! Sends the project's repository beside a turn, after its files.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use futures_util::{StreamExt, TryStreamExt, stream};
use remote_llm_history::home::{Children, Outbox, Packing, State};
use remote_llm_history::wire::{Delivery, FileId, Question};
use remote_llm_protocol::files::ContentHash;
use remote_llm_protocol::{Failure, FailureKind};
use remote_llm_sync::chunk::Packer;
use tokio::runtime::Handle;
use tokio::sync::{oneshot, watch};
use tokio_util::sync::CancellationToken;
use tokio_util::task::AbortOnDropHandle;

use super::routes::SyncRoutes;
use crate::retry::Retry;

/// A command that ends within this time and calls no git costs no packing and no connection.
const PATIENCE: Duration = Duration::from_secs(2);
/// Git in the copy stops waiting after a minute without a word.
const HEARTBEAT: Duration = Duration::from_secs(15);
const LOCK_PAUSE: Duration = Duration::from_millis(100);
const CHUNKS_AT_ONCE: usize = 6;
/// Packs are compressed already.
const LEVEL: i32 = 1;
/// The server may have collected a piece before the last one arrived.
const MOST_ROUNDS: usize = 3;

/// The upload of one state to one session. Dropping it ends the upload.
pub struct HistoryUpload {
    pub version: ContentHash,
    /// `None` until it has succeeded or failed. After a lost link it is tried again.
    outcome: watch::Receiver<Option<Result<(), Failure>>>,
    hurried: CancellationToken,
    children: Children,
    task: AbortOnDropHandle<()>,
}

#[derive(Clone)]
struct Work {
    link: SyncRoutes,
    state: Arc<State>,
    children: Children,
}

impl HistoryUpload {
    /// It begins when `files_sent` is cancelled, and it has been hurried or has waited a while.
    pub fn start(link: SyncRoutes, state: State, files_sent: Option<CancellationToken>) -> Self {
        let hurried = CancellationToken::new();
        let until_hurried = hurried.clone().cancelled_owned();
        let (version, children) = (state.id().version, Children::default());
        let work = Work { link, state: Arc::new(state), children: children.clone() };
        let (report, outcome) = watch::channel(None);
        let task = AbortOnDropHandle::new(tokio::spawn(async move {
            if let Some(files_sent) = files_sent {
                files_sent.cancelled().await;
            }
            tokio::time::timeout(PATIENCE, until_hurried).await.ok();
            loop {
                let outcome = Retry::alone().run(|| work.attempt()).await;
                let may_pass =
                    outcome.as_ref().is_err_and(|it| it.kind == FailureKind::Unavailable);
                report.send_replace(Some(outcome));
                if !may_pass {
                    return;
                }
            }
        }));
        Self { version, outcome, hurried, children, task }
    }

    pub fn hurry(&self) {
        self.hurried.cancel();
    }

    pub fn is_running(&self) -> bool {
        !self.task.is_finished()
    }

    pub fn has_arrived(&self) -> bool {
        matches!(*self.outcome.borrow(), Some(Ok(())))
    }

    pub async fn outcome(&self) -> Result<(), Failure> {
        let outcome = self.outcome.clone().wait_for(Option::is_some).await.map(|it| it.clone());
        outcome.ok().flatten().unwrap_or_else(|| Err(stopped()))
    }
}

impl Drop for HistoryUpload {
    fn drop(&mut self) {
        self.children.stop();
    }
}

impl Work {
    async fn attempt(&self) -> Result<(), Failure> {
        let heartbeat = async {
            let question = Question { state: self.state.id(), known: Default::default() };
            loop {
                tokio::time::sleep(HEARTBEAT).await;
                self.link.layers(&question).await.ok();
            }
        };
        tokio::select! {
            outcome = self.deliver() => outcome,
            never = heartbeat => never,
        }
    }

    async fn deliver(&self) -> Result<(), Failure> {
        let cannot_lock = |error| Failure::because("cannot lock the project's history", &error);
        let start =
            || Packing::start(self.state.clone(), self.children.clone()).map_err(cannot_lock);
        let (catalog, packing) = loop {
            let question = self.state.question();
            let catalog = self.link.layers(&question).await?;
            if catalog.has_state {
                return Ok(());
            }
            // Another client of this project may have sent layers since the question.
            if let Some(packing) = start()?
                && self.state.question().known == question.known
            {
                break (catalog, packing);
            }
            while start()?.is_none() {
                tokio::time::sleep(LOCK_PAUSE).await;
            }
        };

        let (done, outcome) = oneshot::channel();
        let (work, runtime) = (self.clone(), Handle::current());
        // The runtime would wait for a blocking task when the process ends.
        std::thread::spawn(move || {
            let send = |delivery: &Delivery, outbox: &Outbox| work.send(&runtime, delivery, outbox);
            let delivered = packing.deliver(&catalog, &send).or_else(|failure| {
                use FailureKind::{Unauthorized, Unavailable};
                if matches!(failure.kind, Unavailable | Unauthorized) || work.children.are_stopped()
                {
                    return Err(failure);
                }
                packing.fall_back(&failure, &catalog, &send)
            });
            drop(packing);
            done.send(delivered).ok();
        });
        outcome.await.unwrap_or_else(|_| Err(stopped()))
    }

    /// This blocks.
    fn send(&self, runtime: &Handle, delivery: &Delivery, outbox: &Outbox) -> Result<(), Failure> {
        let (done, outcome) = oneshot::channel();
        let (work, delivery, outbox) = (self.clone(), delivery.clone(), outbox.clone());
        runtime.spawn(async move {
            done.send(work.send_in_rounds(&delivery, &outbox).await).ok();
        });
        outcome.blocking_recv().unwrap_or_else(|_| Err(stopped()))
    }

    async fn send_in_rounds(&self, delivery: &Delivery, outbox: &Outbox) -> Result<(), Failure> {
        for _ in 0..MOST_ROUNDS {
            let lacking = self.link.deliver(delivery).await?;
            if lacking.is_empty() {
                return Ok(());
            }
            let send = |chunk| self.send_chunk(chunk, outbox.clone());
            let sending = stream::iter(chunks(delivery, &lacking)).map(send);
            sending.buffer_unordered(CHUNKS_AT_ONCE).try_collect::<()>().await?;
        }
        Err(Failure::other("the server does not keep the pieces of the history"))
    }

    async fn send_chunk(
        &self,
        pieces: Vec<(FileId, usize)>,
        outbox: Outbox,
    ) -> Result<(), Failure> {
        if self.children.are_stopped() {
            return Err(stopped());
        }
        let pack = move || {
            let mut packer = Packer::default();
            for (file, position) in pieces {
                packer.add(&outbox.piece(file, position)?);
            }
            Ok::<_, std::io::Error>(packer.finish(LEVEL))
        };
        let chunk = super::blocking(pack).await;
        let chunk = chunk.map_err(|error| Failure::because("cannot read a pack", &error))?;
        self.link.send_chunk(chunk).await
    }
}

/// The places of the pieces that each chunk is to hold. Files of one piece are mostly tiny, and
/// share chunks.
fn chunks(delivery: &Delivery, lacking: &[ContentHash]) -> Vec<Vec<(FileId, usize)>> {
    const SHARING: usize = 7;
    let mut places = HashMap::new();
    for (file, pieces) in &delivery.pieces {
        places.extend(pieces.iter().enumerate().map(|(at, piece)| (piece, (*file, at))));
    }
    let places = lacking.iter().filter_map(|piece| places.remove(piece));
    let (small, large): (Vec<_>, Vec<_>) = places.partition(|it| delivery.pieces[&it.0].len() == 1);
    small.chunks(SHARING).chain(large.chunks(1)).map(<[_]>::to_vec).collect()
}

fn stopped() -> Failure {
    Failure::other("the upload of the history was stopped")
}
