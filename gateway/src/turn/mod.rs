//! One prompt or command, from the queue to its change set.

mod admission;
mod consent;
mod prompt;
mod relay;
mod run;
mod setup;
mod start;
mod updates;
mod worker;
mod workshop;

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use jiff::Timestamp;
use remote_llm_protocol::extension::{TurnEnd, TurnRequest};
use remote_llm_protocol::files::SyncRefusal;
use remote_llm_protocol::{Failure, Mode, Model, TurnId, Usage, acp};
use tokio::sync::watch;

pub use self::admission::Places;
pub use self::prompt::check_subfolder;
pub use self::worker::work;
use crate::chat::Chat;
use crate::passes::{self, Pass};

pub struct Turn {
    pub id: TurnId,
    pub chat: Arc<Chat>,
    pass: Arc<Pass>,
    started: AtomicBool,
    submission: watch::Sender<Arc<Submission>>,
    stop: watch::Sender<Option<Stop>>,
    outcome: watch::Sender<Option<Outcome>>,
}

/// A prompt as a client sent it, with the chat's settings of that moment.
pub struct Submission {
    pub request: TurnRequest,
    pub prompt: Vec<acp::ContentBlock>,
    pub model: Option<Model>,
    pub mode: Mode,
    pub effort: Option<String>,
    /// It waits for a place under the user's cap, and its model is no choice to remember.
    pub is_job: bool,
    /// The length of the client's frame, which stands for the memory that this takes.
    pub frame_bytes: usize,
}

#[derive(Clone, Debug)]
pub enum Stop {
    Cancelled,
    Failed(Failure),
}

#[derive(Clone, Debug)]
pub enum Outcome {
    Ended(Box<TurnEnd>),
    NotSynced(Box<SyncRefusal>),
    /// Nothing ran, and the user must do something about it.
    Refused(Failure),
    /// Nothing ran, and the client sends the turn again when it has reconnected.
    Withdrawn,
}

/// Held by each client that waits for a turn.
pub struct Ticket(watch::Receiver<Option<Outcome>>);

impl Turn {
    pub fn new(chat: Arc<Chat>, pass: Arc<Pass>, submission: Submission) -> (Arc<Self>, Ticket) {
        let (outcome, ticket) = watch::channel(None);
        let id = submission.request.turn.clone();
        let submission = watch::Sender::new(Arc::new(submission));
        let (started, stop) = Default::default();
        let turn = Self { id, chat, pass, started, submission, stop, outcome };
        (Arc::new(turn), Ticket(ticket))
    }

    /// A turn that has not started takes the newer submission, whose upload is the live one.
    pub fn join(&self, submission: Submission) -> Ticket {
        self.submission.send_replace(Arc::new(submission));
        Ticket(self.outcome.subscribe())
    }

    /// The first reason holds.
    pub fn stop(&self, stop: Stop) {
        self.stop.send_modify(|reason| {
            reason.get_or_insert(stop);
        });
    }

    pub fn settle(&self, outcome: Outcome) {
        self.outcome.send_replace(Some(outcome));
    }

    pub fn frame_bytes(&self) -> usize {
        self.submission.borrow().frame_bytes
    }

    pub fn has_started(&self) -> bool {
        self.started.load(Ordering::Relaxed)
    }

    pub fn is_awaited(&self) -> bool {
        !self.outcome.is_closed()
    }

    /// The outcome of a turn that was stopped before it started.
    pub fn stopped_early(&self, stop: &Stop) -> Outcome {
        match stop {
            Stop::Failed(failure) if *failure == crate::interrupted() => Outcome::Withdrawn,
            Stop::Failed(failure) => Outcome::Refused(failure.clone()),
            Stop::Cancelled => Outcome::Ended(Box::new(self.ending(acp::StopReason::Cancelled))),
        }
    }

    fn ending(&self, stop_reason: acp::StopReason) -> TurnEnd {
        TurnEnd {
            turn: self.id.clone(),
            at: Timestamp::now(),
            stop_reason,
            failure: None,
            exit_code: None,
            usage: Usage::default(),
            changes: None,
        }
    }

    async fn stopped(&self) -> Stop {
        let mut stop = self.stop.subscribe();
        tokio::select! {
            Ok(stop) = stop.wait_for(Option::is_some) => stop.clone().unwrap_or(Stop::Cancelled),
            () = self.pass.withdrawn.cancelled() => Stop::Failed(passes::withdrawn()),
        }
    }
}

impl Ticket {
    pub fn settled(outcome: Outcome) -> Self {
        Self(watch::channel(Some(outcome)).1)
    }

    pub async fn outcome(mut self) -> Outcome {
        let outcome = self.0.wait_for(Option::is_some).await;
        outcome.ok().and_then(|outcome| outcome.clone()).unwrap_or(Outcome::Withdrawn)
    }
}
