//! Brings a turn's changes to the project while it runs.

use std::mem;

use remote_llm_protocol::Failure;

use super::messages::{Changes, Effect};
use super::own_turn::OwnTurn;
use super::{Phase, State};

/// Names one wish for the changes so far. Each is answered once.
pub type Wish = u64;

pub(super) struct SoFar<P, R> {
    /// They came after the present fetch began, which may lack what they are after.
    waiting: Vec<Wish>,
    /// Those that the present fetch serves.
    fetching: Vec<Wish>,
    /// The work on the project that was decided meanwhile.
    postponed: Option<Effect<P, R>>,
}

impl<P, R> Default for SoFar<P, R> {
    fn default() -> Self {
        Self { waiting: Vec::new(), fetching: Vec::new(), postponed: None }
    }
}

impl<P: Clone, R: Clone> State<P, R> {
    pub(super) fn want_so_far(&mut self, wish: Wish) {
        self.so_far.waiting.push(wish);
    }

    pub(super) fn is_fetching_so_far(&self) -> bool {
        !self.so_far.fetching.is_empty()
    }

    pub(super) fn fetched_so_far(&mut self, result: &Result<(), Failure>) {
        let served = mem::take(&mut self.so_far.fetching);
        self.effects.extend(served.iter().map(|wish| Effect::Fetched(*wish, result.clone())));
        self.effects.extend(self.so_far.postponed.take());
    }

    /// Ends each step, so that the rest of the state need not know of a fetch.
    pub(super) fn serve_wishes(&mut self) {
        if self.is_fetching_so_far() {
            let is_work =
                |it: &Effect<P, R>| matches!(it, Effect::Scan { .. } | Effect::WriteBack(_));
            if let Some(place) = self.effects.iter().position(is_work) {
                self.so_far.postponed = Some(self.effects.remove(place));
            }
            return;
        }
        if self.so_far.waiting.is_empty() || self.opening.is_replaying() {
            return;
        }
        let is_project_free =
            matches!(self.phase, Phase::Idle) || self.own_turn().is_some_and(OwnTurn::is_requested);
        let is_own = match (&self.phase, &mut self.other_turn) {
            (Phase::OwnTurn(turn), _) if turn.has_started() => true,
            // Ours may wait at the gateway, behind the turn that runs.
            (_, Some(other)) if is_project_free => {
                other.may_have_changes = true;
                false
            }
            (Phase::Idle | Phase::OwnTurn(_), None) => {
                let waiting = mem::take(&mut self.so_far.waiting).into_iter();
                return self.effects.extend(waiting.map(|wish| Effect::Fetched(wish, Ok(()))));
            }
            _ => return,
        };
        self.so_far.fetching = mem::take(&mut self.so_far.waiting);
        self.effects.push(Effect::WriteBack(Changes::SoFar { is_own }));
    }
}
