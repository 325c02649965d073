//! A session's turns, one at a time and in order.

use std::collections::VecDeque;
use std::sync::Arc;

use remote_llm_protocol::extension::TurnEnd;
use remote_llm_protocol::{ChatId, Failure, FailureKind, TurnId};
use tokio::sync::watch;

use super::Session;
use crate::Gateway;
use crate::chat::Chat;
use crate::passes::Pass;
use crate::turn::{self, Outcome, Stop, Submission, Ticket, Turn};

const MAX_WAITING: usize = 16;
const MAX_UNLOGGED: usize = 64;

#[derive(Default)]
pub struct Queue(watch::Sender<State>);

#[derive(Default)]
struct State {
    /// The first is the worker's.
    turns: VecDeque<Arc<Turn>>,
    /// The latest turns that were cancelled before they started. No log has them, and a client
    /// that missed the reply sends its turn again.
    unlogged: VecDeque<(ChatId, TurnEnd)>,
    has_worker: bool,
    /// The worker is to stop the sandbox as soon as no turn needs it.
    rest: bool,
}

impl Session {
    /// Queues a turn, or joins the one with the same id.
    pub fn submit(
        self: &Arc<Self>,
        gateway: &Gateway,
        chat: &Arc<Chat>,
        pass: &Arc<Pass>,
        submission: Submission,
    ) -> Result<Ticket, Failure> {
        let mut ticket = Ok(Ticket::settled(Outcome::Withdrawn));
        self.queue.0.send_modify(|state| {
            if self.closed.is_cancelled() {
                return;
            }
            let id = &submission.request.turn;
            ticket = if let Some(end) = chat.ending_of(id).or_else(|| state.ending_of(chat, id)) {
                Ok(Ticket::settled(Outcome::Ended(Box::new(end))))
            } else if let Some(turn) =
                state.turns.iter().find(|it| it.id == *id && it.chat.id == chat.id)
            {
                Ok(turn.join(submission))
            } else if submission.request.no_queue && !state.turns.is_empty() {
                Err(Failure::new(FailureKind::Busy, "the session is running another turn"))
            } else if state.turns.len() > MAX_WAITING {
                let message = format!("{MAX_WAITING} turns already wait in this session");
                Err(Failure::new(FailureKind::Unavailable, message).hint("wait, or cancel some"))
            } else {
                let (turn, ticket) = Turn::new(chat.clone(), pass.clone(), submission);
                state.turns.push_back(turn);
                if !std::mem::replace(&mut state.has_worker, true) {
                    gateway.workers.spawn(turn::work(gateway.clone(), self.clone()));
                }
                Ok(ticket)
            };
        });
        ticket
    }

    /// Ends every turn, and then the sandbox.
    pub fn stop_turns(&self, failure: &Failure) {
        self.queue.stop(|_| true, &Stop::Failed(failure.clone()));
        self.queue.rest();
    }
}

impl Queue {
    /// The turn that runs or is about to.
    pub fn running(&self) -> Option<Arc<Turn>> {
        self.0.borrow().turns.front().cloned()
    }

    /// The chat's first turn that has not ended.
    pub fn first_of(&self, chat: &Chat) -> Option<TurnId> {
        let is_due =
            |turn: &&Arc<Turn>| turn.chat.id == chat.id && chat.ending_of(&turn.id).is_none();
        self.0.borrow().turns.iter().find(is_due).map(|turn| turn.id.clone())
    }

    /// The length of the prompts of all turns but this one.
    pub fn bytes_beside(&self, turn: &TurnId) -> usize {
        self.0.borrow().turns.iter().filter(|it| it.id != *turn).map(|it| it.frame_bytes()).sum()
    }

    pub fn has_worker(&self) -> bool {
        self.0.borrow().has_worker
    }

    /// Tells the worker to stop its turn, if that is chosen. Chosen turns that wait end here.
    pub fn stop(&self, chosen: impl Fn(&Turn) -> bool, stop: &Stop) {
        self.0.send_modify(|state| {
            for (place, turn) in std::mem::take(&mut state.turns).into_iter().enumerate() {
                let is_chosen = chosen(&turn);
                if is_chosen {
                    turn.stop(stop.clone());
                }
                if is_chosen && place > 0 {
                    state.settle(&turn, turn.stopped_early(stop));
                } else {
                    state.turns.push_back(turn);
                }
            }
        });
    }

    pub fn rest(&self) {
        self.0.send_modify(|state| state.rest = state.has_worker);
    }

    pub async fn without_worker(&self) {
        let _ = self.0.subscribe().wait_for(|state| !state.has_worker).await;
    }

    /// For the worker: waits for a turn, or gives `None` when it should rest.
    pub async fn next(&self) -> Option<Arc<Turn>> {
        let mut changes = self.0.subscribe();
        let state = changes.wait_for(|state| state.rest || !state.turns.is_empty()).await.ok()?;
        state.turns.front().cloned()
    }

    /// For the worker. The turn leaves the queue in the same step, so that a client that has its
    /// outcome finds the session free. With `unless_joined`, a turn that a client waits for stays.
    pub fn finish(&self, outcome: Outcome, unless_joined: bool) {
        self.0.send_modify(|state| {
            if let Some(turn) =
                state.turns.pop_front_if(|turn| !(unless_joined && turn.is_awaited()))
            {
                state.settle(&turn, outcome);
            }
        });
    }

    /// For the worker, which may leave only if this says so.
    pub fn retire(&self) -> bool {
        let mut retired = false;
        self.0.send_modify(|state| {
            retired = state.turns.is_empty();
            state.has_worker = !retired;
            state.rest = false;
        });
        retired
    }
}

impl State {
    fn settle(&mut self, turn: &Turn, outcome: Outcome) {
        if let (Outcome::Ended(end), false) = (&outcome, turn.has_started()) {
            self.unlogged.truncate(MAX_UNLOGGED - 1);
            self.unlogged.push_front((turn.chat.id.clone(), TurnEnd::clone(end)));
        }
        turn.settle(outcome);
    }

    fn ending_of(&self, chat: &Chat, turn: &TurnId) -> Option<TurnEnd> {
        let found = self.unlogged.iter().find(|(id, end)| *id == chat.id && end.turn == *turn);
        found.map(|(_, end)| end.clone())
    }
}
