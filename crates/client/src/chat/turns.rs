//! Which turns wait, run and have ended in a chat.

use std::collections::{BTreeSet, VecDeque};

use remote_llm_protocol::extension::TurnEnd;
use remote_llm_protocol::files::Skipped;
use remote_llm_protocol::{Failure, FailureKind, SessionId, TurnId};
use tokio::task::AbortHandle;

use super::{Finished, Prompt};
use crate::transfer::Upload;

pub struct Turns {
    pub queue: VecDeque<(TurnId, Prompt)>,
    pub own: Option<Own>,
    /// A turn that another client started, and that runs.
    pub watched: Option<TurnId>,
    /// Watched turns that have ended, and whose changes are yet to be fetched.
    pub over: VecDeque<Box<Finished>>,
    /// Earlier clients have left turns open, or sessions are `offering` changes.
    pub leftovers_due: bool,
    pub offering: BTreeSet<SessionId>,
    /// What the face was last told does not travel.
    pub skipped: Vec<Skipped>,
}

/// The turn that this client drives.
pub struct Own {
    pub id: TurnId,
    pub prompt: Prompt,
    /// The prompt, from the end of the scan until the gateway replies.
    pub frame: Option<String>,
    /// The gateway may have that frame.
    pub sent: bool,
    /// What that frame waits for, and the task that sends it.
    pub upload: Option<(Upload, AbortHandle)>,
    pub cancelled: bool,
    /// Why we cancelled it ourselves.
    pub failure: Option<Failure>,
    pub rounds: u32,
    /// How often the link was lost with that frame on its way. `None` once it has arrived.
    pub cuts: Option<u32>,
}

impl Turns {
    pub fn new(leftovers_due: bool) -> Self {
        let (queue, over, offering, skipped) = Default::default();
        Self { queue, own: None, watched: None, over, leftovers_due, offering, skipped }
    }

    pub fn is_busy(&self) -> bool {
        self.own.is_some() || self.watched.is_some() || !self.queue.is_empty()
    }

    pub fn enqueue(&mut self, turn: TurnId, prompt: Prompt) {
        self.queue.push_back((turn, prompt));
    }

    pub fn started(&mut self, turn: &TurnId) {
        match self.own.as_mut().filter(|own| own.id == *turn) {
            Some(own) => own.cuts = None,
            None => self.watched = Some(turn.clone()),
        }
    }

    pub fn ended(&mut self, end: &TurnEnd) {
        if self.watched.take_if(|turn| *turn == end.turn).is_some() {
            self.over.push_back(Finished::ran(end.clone(), None));
        }
    }

    /// The gateway has said which turn runs, after all the events that it has.
    pub fn found_running(&mut self, running: Option<&TurnId>, waiting: bool) {
        if let Some(turn) = self.watched.take_if(|turn| running != Some(turn)) {
            let failure = Failure::new(FailureKind::Interrupted, "the turn was interrupted");
            self.over.push_back(Finished::never_ran(turn, Some(failure)));
        }
        if let Some(turn) =
            running.filter(|turn| !waiting || self.own.as_ref().is_some_and(|own| own.id == **turn))
        {
            self.started(turn);
        }
    }
}

impl Own {
    pub fn new(id: TurnId, prompt: Prompt) -> Self {
        let (frame, sent, upload, cancelled, failure, rounds) = Default::default();
        Self { id, prompt, frame, sent, upload, cancelled, failure, rounds, cuts: Some(0) }
    }

    pub fn stop_upload(&mut self) -> Option<Upload> {
        let (upload, task) = self.upload.take()?;
        task.abort();
        Some(upload)
    }
}
