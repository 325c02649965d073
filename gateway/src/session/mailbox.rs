//! How a session's handles and its task speak to each other.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use futures_util::future::BoxFuture;
use remote_llm_protocol::{Failure, FailureKind};
use remote_llm_turns::session::{ClaimId, Event, Phase, Selection, Stop, TurnResult};
use tokio::sync::{mpsc, oneshot, watch};

use super::{Session, Turn};

/// A message brings its session along, so that it is dealt with even if its sender has gone.
type Envelope = (Arc<Session>, Box<Message>);

pub enum Message {
    Event(Event<Arc<Turn>>),
    Submit(ClaimId, Arc<Turn>, oneshot::Sender<TurnResult>),
    BorrowCopy(ClaimId, oneshot::Sender<bool>),
    /// Done in order, and dropped once the session is closed, so none can follow its deletion.
    Write(BoxFuture<'static, ()>),
}

/// The task's end. It has no more messages when the session has left memory.
pub struct Mailbox {
    pub messages: mpsc::UnboundedReceiver<Envelope>,
    pub status: watch::Sender<Status>,
}

pub(super) struct Address {
    messages: mpsc::UnboundedSender<Envelope>,
    status: watch::Receiver<Status>,
}

/// What the task shows after each of its steps.
#[derive(Clone, Default)]
pub struct Status {
    pub phase: Phase,
    /// The first runs, or is about to. Rehearsals are left out.
    pub turns: Vec<Arc<Turn>>,
    /// Nothing but the idle time keeps it up.
    pub has_unused_sandbox: bool,
    /// As of the last step.
    pub has_tasks: bool,
    /// Why the session is being deleted or unloaded.
    pub closing: Option<Stop>,
}

/// An interest in the session, which ends when this is dropped.
pub struct Claim {
    session: Arc<Session>,
    id: ClaimId,
}

/// Held by each party that waits for a turn.
pub struct Ticket {
    result: oneshot::Receiver<TurnResult>,
    _claim: Claim,
}

pub(super) fn new() -> (Address, Mailbox) {
    let (sender, messages) = mpsc::unbounded_channel();
    let (status, shown) = watch::channel(Status::default());
    (Address { messages: sender, status: shown }, Mailbox { messages, status })
}

impl Session {
    pub fn status(&self) -> watch::Ref<'_, Status> {
        self.task.status.borrow()
    }

    /// Queues a turn, or joins the one with the same id. The status shows it when this returns.
    pub async fn submit(self: &Arc<Self>, turn: Turn) -> Ticket {
        let (claim, (answer, result)) = (self.claim(), oneshot::channel());
        self.send(Message::Submit(claim.id, Arc::new(turn), answer));
        let _ = self.write(async { Ok(()) }).await;
        Ticket { result, _claim: claim }
    }

    pub fn cancel(self: &Arc<Self>, turns: Selection) {
        self.tell(Event::Stop(turns, Stop::Cancelled));
    }

    /// Ends every turn, and then the sandbox.
    pub fn stop_all(self: &Arc<Self>, stop: Stop) {
        self.tell(Event::Stop(Selection::All, stop));
        self.stop_sandbox();
    }

    /// As soon as no turn needs it.
    pub fn stop_sandbox(self: &Arc<Self>) {
        self.tell(Event::SandboxUnwanted);
    }

    /// Keeps the sandbox from idling out between turns.
    pub fn keep_sandbox(self: &Arc<Self>) -> Claim {
        let claim = self.claim();
        self.tell(Event::SandboxWanted(claim.id));
        claim
    }

    /// Lets the caller change the copy. No turn starts meanwhile, and the session does not close.
    pub async fn borrow_copy(self: &Arc<Self>) -> Result<Claim, Failure> {
        let line = self.sandbox.line_for_copy.lock().await;
        self.borrow_copy_briefly(&line).await
    }

    /// Whoever keeps their place in the line meanwhile makes other borrowers wait, and not fail.
    pub async fn borrow_copy_briefly(
        self: &Arc<Self>,
        _line: &tokio::sync::MutexGuard<'_, ()>,
    ) -> Result<Claim, Failure> {
        let (claim, (answer, is_granted)) = (self.claim(), oneshot::channel());
        self.send(Message::BorrowCopy(claim.id, answer));
        match is_granted.await {
            Ok(true) => Ok(claim),
            _ => Err(Failure::new(FailureKind::Busy, "the session is running a turn")),
        }
    }

    /// Returns when the session begins to be deleted or unloaded.
    pub async fn closing(&self) -> Stop {
        let mut status = self.task.status.clone();
        let status = status.wait_for(|status| status.closing.is_some()).await;
        status.ok().and_then(|status| status.closing.clone()).unwrap_or(Stop::Shutdown)
    }

    /// Returns when nothing runs in the session, and nothing will write to it again.
    pub(super) async fn close(self: &Arc<Self>, stop: Stop) {
        self.tell(Event::Close(stop));
        let _ = self.task.status.clone().wait_for(|status| status.phase == Phase::Closed).await;
    }

    pub(super) async fn write<T: Send + 'static>(
        self: &Arc<Self>,
        write: impl Future<Output = Result<T, Failure>> + Send + 'static,
    ) -> Result<T, Failure> {
        let (answer, result) = oneshot::channel();
        self.send(Message::Write(Box::pin(async { drop(answer.send(write.await)) })));
        match result.await {
            Ok(result) => result,
            Err(_) => Err(self.closing().await.failure().expect("no user cancels a session")),
        }
    }

    fn claim(self: &Arc<Self>) -> Claim {
        static NEXT: AtomicU64 = AtomicU64::new(0);
        Claim { session: self.clone(), id: ClaimId(NEXT.fetch_add(1, Ordering::Relaxed)) }
    }

    fn tell(self: &Arc<Self>, event: Event<Arc<Turn>>) {
        self.send(Message::Event(event));
    }

    fn send(self: &Arc<Self>, message: Message) {
        // The task outlives every handle, unless the process is ending.
        let _ = self.task.messages.send((self.clone(), Box::new(message)));
    }
}

impl Ticket {
    pub async fn result(self) -> TurnResult {
        self.result.await.unwrap_or(TurnResult::Withdrawn)
    }
}

impl Drop for Claim {
    fn drop(&mut self) {
        self.session.tell(Event::Released(self.id));
    }
}
