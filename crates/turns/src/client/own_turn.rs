//! The turn that this client drives, from the scan before it to the gateway's reply.

use std::mem;

use remote_llm_protocol::extension::TurnReply;
use remote_llm_protocol::{Failure, FailureKind, TurnId};

use super::messages::{Changes, Effect, Finished, Request};
use super::{Phase, State};

/// How often a tree is offered to a gateway that finds it out of step.
pub const MAX_SYNC_ROUNDS: u32 = 6;
/// A frame is silent until it is whole. By this many cuts, the connection has had its greatest
/// patience with one that is larger than any sync request.
const MOST_CUTS: u32 = 6;

pub(super) struct OwnTurn<P, R> {
    pub is_rehearsal: bool,
    id: TurnId,
    prompt: P,
    stage: Stage<R>,
    cancellation: Option<Cancellation>,
    sync_rounds: u32,
}

enum Stage<R> {
    /// A scan, a write-back or a move is under way, and the gateway does not have the turn.
    Local,
    Requested(Request<R>, Delivery),
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Delivery {
    Unsent,
    /// The gateway may have it.
    Sent {
        cuts: u32,
    },
    Arrived,
    Started,
}

enum Cancellation {
    ByUser,
    Because(Failure),
}

impl<P, R> OwnTurn<P, R> {
    pub fn has_started(&self) -> bool {
        matches!(self.stage, Stage::Requested(_, Delivery::Started))
    }

    pub fn is_requested(&self) -> bool {
        matches!(self.stage, Stage::Requested(..))
    }

    fn failure(&self) -> Option<Failure> {
        match &self.cancellation {
            Some(Cancellation::Because(failure)) => Some(failure.clone()),
            Some(Cancellation::ByUser) | None => None,
        }
    }
}

impl<P: Clone, R: Clone> State<P, R> {
    pub(super) fn begin_own_turn(&mut self, id: TurnId, prompt: P, is_rehearsal: bool) {
        let turn = OwnTurn {
            is_rehearsal,
            id,
            prompt,
            stage: Stage::Local,
            cancellation: None,
            sync_rounds: 0,
        };
        self.retry(turn, Ok(()));
    }

    /// Scans for the turn, once what stood in its way has been dealt with.
    pub(super) fn retry(&mut self, turn: OwnTurn<P, R>, cleared: Result<(), Failure>) {
        if cleared.is_err() || turn.cancellation.is_some() {
            return self.give_up(turn, cleared.err());
        }
        let may_queue = !self.opening.is_new() && !turn.is_rehearsal;
        let (id, prompt) = (turn.id.clone(), turn.prompt.clone());
        self.effects.push(Effect::Scan { turn: id, prompt, may_queue });
        self.phase = Phase::OwnTurn(turn);
    }

    pub(super) fn scanned(&mut self, request: Result<Request<R>, Failure>) {
        let Some(mut turn) = self.take_own_turn() else { return };
        match request {
            Ok(request) if turn.cancellation.is_none() => {
                // The upload needs no connection of the chat's, so it does not wait for one.
                let (content, mut delivery) = (request.content.clone(), Delivery::Unsent);
                if self.is_connected {
                    delivery = Delivery::Sent { cuts: 0 };
                    self.effects.push(Effect::SendPrompt(content.clone()));
                }
                self.effects.push(Effect::Upload(content));
                turn.stage = Stage::Requested(request, delivery);
                self.phase = Phase::OwnTurn(turn);
            }
            request => self.give_up(turn, request.err()),
        }
    }

    /// The gateway knows the turn by its id, so it runs once however often it is sent. The upload
    /// is checked again too, as the gateway may have lost what had arrived.
    pub(super) fn resend_own_turn(&mut self) {
        let Phase::OwnTurn(turn) = &mut self.phase else { return };
        let Stage::Requested(Request { content, .. }, delivery) = &mut turn.stage else { return };
        self.effects.push(Effect::SendPrompt(content.clone()));
        if turn.cancellation.is_some() {
            self.effects.push(Effect::SendCancel(turn.id.clone()));
        } else if *delivery == Delivery::Unsent {
            *delivery = Delivery::Sent { cuts: 0 };
        } else {
            self.effects.push(Effect::Upload(content.clone()));
        }
    }

    /// Gives up on a prompt that the connection is too slow to carry.
    pub(super) fn count_cut(&mut self) {
        let Some(mut turn) = self.take_own_turn() else { return };
        if let Stage::Requested(Request { is_large: true, .. }, Delivery::Sent { cuts }) =
            &mut turn.stage
        {
            *cuts += 1;
            if *cuts == MOST_CUTS {
                let failure =
                    Failure::other("the link keeps breaking before the prompt has arrived")
                        .hint("put large input or images in the project, whose upload can resume");
                return self.give_up(turn, Some(failure));
            }
        }
        self.phase = Phase::OwnTurn(turn);
    }

    pub(super) fn cancel_own_turn(&mut self, failure: Option<Failure>) {
        let Some(mut turn) = self.take_own_turn() else { return };
        turn.cancellation
            .get_or_insert(failure.map_or(Cancellation::ByUser, Cancellation::Because));
        match turn.stage {
            Stage::Local => {}
            Stage::Requested(_, Delivery::Unsent) => return self.give_up(turn, None),
            // It may have started, and then its changes must come back.
            Stage::Requested(..) => {
                self.effects.push(Effect::StopUpload);
                self.send(Effect::SendCancel(turn.id.clone()));
            }
        }
        self.phase = Phase::OwnTurn(turn);
    }

    pub(super) fn own_turn_arrived(&mut self, id: &TurnId) {
        self.note_delivery(id, Delivery::Arrived);
    }

    /// Says whether the turn is this client's.
    pub(super) fn own_turn_started(&mut self, id: &TurnId) -> bool {
        self.note_delivery(id, Delivery::Started)
    }

    pub(super) fn replied(&mut self, reply: Result<Box<TurnReply>, Failure>) {
        let Some(OwnTurn { stage: Stage::Requested(..), .. }) = self.own_turn() else { return };
        let Some(mut turn) = self.take_own_turn() else { return };
        turn.stage = Stage::Local;
        self.effects.push(Effect::StopUpload);
        let next = match reply.map(|reply| *reply) {
            Ok(TurnReply::Ended { end, offer, me }) => {
                let mut finished = Finished::ran(end, me);
                finished.failure = turn.failure().or(finished.failure);
                self.phase = Phase::WritingBack(finished);
                return self.effects.push(Effect::WriteBack(Changes::OfOwnTurn(offer)));
            }
            Ok(TurnReply::Rehearsed { offer }) => {
                self.phase = Phase::Remembering;
                return self.effects.push(Effect::WriteBack(Changes::OfOwnTurn(offer)));
            }
            Ok(TurnReply::Cancelled) => return self.give_up(turn, None),
            _ if turn.cancellation.is_some() => return self.give_up(turn, None),
            Ok(TurnReply::NotSynced { .. }) if turn.sync_rounds == MAX_SYNC_ROUNDS => {
                return self.give_up(turn, Some(never_in_step()));
            }
            Ok(TurnReply::NotSynced { refusal }) => {
                turn.sync_rounds += 1;
                Effect::WriteBack(Changes::InTheWay(refusal))
            }
            Err(failure) if self.opening.is_new() && !turn.is_rehearsal => {
                // No turn of this chat has started, so it has left nothing to fetch.
                self.effects.push(Effect::MarkSettled);
                if failure.kind != FailureKind::Busy {
                    return self.give_up(turn, Some(failure));
                }
                Effect::MoveToSibling
            }
            Err(failure) => return self.give_up(turn, Some(failure)),
        };
        self.effects.push(next);
        self.phase = Phase::OwnTurn(turn);
    }

    pub(super) fn moved(&mut self, result: Result<(), Failure>) {
        if result.is_ok() {
            self.is_connected = false;
            self.opening.moved();
        }
        if let Some(turn) = self.take_own_turn() {
            self.retry(turn, result);
        }
    }

    fn note_delivery(&mut self, id: &TurnId, now: Delivery) -> bool {
        let Phase::OwnTurn(turn) = &mut self.phase else { return false };
        if turn.id == *id
            && let Stage::Requested(_, delivery) = &mut turn.stage
        {
            *delivery = now;
        }
        turn.id == *id
    }

    /// Ends a turn that never started.
    fn give_up(&mut self, turn: OwnTurn<P, R>, failure: Option<Failure>) {
        if matches!(turn.stage, Stage::Requested(..)) {
            self.effects.push(Effect::StopUpload);
        }
        if !turn.is_rehearsal {
            let failure = turn.failure().or(failure);
            self.effects.push(Effect::Finished(Finished::never_ran(turn.id, failure)));
        }
    }

    /// Leaves the client idle, unless the turn is put back.
    fn take_own_turn(&mut self) -> Option<OwnTurn<P, R>> {
        match mem::replace(&mut self.phase, Phase::Idle) {
            Phase::OwnTurn(turn) => Some(turn),
            other => {
                self.phase = other;
                None
            }
        }
    }
}

pub fn never_in_step() -> Failure {
    Failure::other("the server's copy does not come to match the project")
        .hint("stop whatever keeps rewriting files, or ignore them, and try again")
}
