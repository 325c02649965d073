//! A session's decisions: which turn runs, who may change the copy, and how long the sandbox lives.

mod messages;

use std::collections::VecDeque;
use std::mem;

use remote_llm_protocol::{Failure, FailureKind};

pub use self::messages::{
    ClaimId, Effect, Event, Selection, Stop, Submission, Timer, TurnKey, TurnResult, interrupted,
};

const MAX_WAITING: usize = 16;
const MAX_CANCELLED: usize = 64;

pub struct State<R> {
    phase: Phase,
    /// While the phase is `Preparing` or `Running`, it is that of the first.
    turns: VecDeque<QueuedTurn<R>>,
    /// The latest turns that were cancelled before they started. No log has them, and a client
    /// that missed the reply sends its turn again.
    cancelled: VecDeque<TurnKey>,
    sandbox: Sandbox,
    sandbox_claims: Vec<ClaimId>,
    intake: Intake,
}

/// Only one thing at a time works on the copy.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub enum Phase {
    #[default]
    Idle,
    Preparing(Option<Interruption>),
    Running,
    CopyLent(ClaimId),
    StoppingSandbox,
    Closed,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Interruption {
    Abandoned,
    /// The turn was sent again, and only the newer request has a live upload.
    Resubmitted,
    Stopped(Stop),
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Intake {
    Open,
    Draining,
    Closing(Stop),
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Sandbox {
    Down,
    /// From the first preparation, which may start it.
    Up,
    Unwanted,
}

struct QueuedTurn<R> {
    submission: Submission<R>,
    /// Of those who wait for its result. A turn runs whether or not there are any.
    claims: Vec<ClaimId>,
}

type Effects<R> = Vec<Effect<R>>;

impl<R> Default for State<R> {
    fn default() -> Self {
        Self {
            phase: Phase::Idle,
            turns: VecDeque::new(),
            cancelled: VecDeque::new(),
            sandbox: Sandbox::Down,
            sandbox_claims: Vec::new(),
            intake: Intake::Open,
        }
    }
}

impl<R: Clone> State<R> {
    pub fn step(&mut self, event: Event<R>) -> Effects<R> {
        let mut effects = match event {
            Event::Submitted { claim, logged: Some(end), .. } => {
                vec![Effect::Answer(claim, TurnResult::Ended(end))]
            }
            Event::Submitted { claim, submission, .. } => self.submit(claim, submission),
            Event::SandboxWanted(claim) => {
                self.sandbox_claims.push(claim);
                Vec::new()
            }
            Event::CopyWanted(claim) => {
                if self.phase == Phase::Idle {
                    self.phase = Phase::CopyLent(claim);
                }
                Vec::new()
            }
            Event::Released(claim) => {
                self.release(claim);
                Vec::new()
            }
            Event::Stop(selection, stop) => self.stop(&selection, &stop),
            Event::SandboxUnwanted => {
                self.give_up_sandbox();
                Vec::new()
            }
            Event::Drain if self.intake == Intake::Open => {
                self.intake = Intake::Draining;
                self.stop_unstarted(&Selection::All, &Stop::Shutdown)
            }
            Event::Drain => Vec::new(),
            Event::Close(stop) => {
                self.intake = Intake::Closing(stop.clone());
                self.stop(&Selection::All, &stop)
            }
            Event::TimedOut => self.time_out(),
            Event::Prepared(result) => self.prepared(result),
            Event::Ran(result) => self.finish(&result),
            Event::SandboxStopped => {
                (self.phase, self.sandbox) = (Phase::Idle, Sandbox::Down);
                Vec::new()
            }
        };
        effects.extend(self.start_next());
        effects
    }

    pub fn phase(&self) -> &Phase {
        &self.phase
    }

    pub fn intake(&self) -> &Intake {
        &self.intake
    }

    /// In the order in which they run.
    pub fn turns(&self) -> impl Iterator<Item = &Submission<R>> {
        self.turns.iter().map(|turn| &turn.submission)
    }

    /// Whether nothing runs or waits to, so that the session may leave memory.
    pub fn is_asleep(&self) -> bool {
        matches!(self.phase, Phase::Idle | Phase::Closed) && self.sandbox == Sandbox::Down
    }

    /// What the session waits for. The time starts anew whenever this changes.
    pub fn timer(&self) -> Option<Timer> {
        let is_abandoned =
            |turn: &QueuedTurn<R>| turn.submission.awaits_upload && turn.claims.is_empty();
        match self.phase {
            Phase::Idle if self.sandbox == Sandbox::Up && self.sandbox_claims.is_empty() => {
                Some(Timer::Idle)
            }
            Phase::Preparing(None) if is_abandoned(&self.turns[0]) => Some(Timer::Abandoned),
            _ => None,
        }
    }

    fn submit(&mut self, claim: ClaimId, submission: Submission<R>) -> Effects<R> {
        if let Some(place) = self.turns.iter().position(|it| it.submission.key == submission.key) {
            self.turns[place].submission = submission;
            self.turns[place].claims.push(claim);
            let interruption = (place == 0).then(|| self.interrupt(Interruption::Resubmitted));
            return interruption.flatten().into_iter().collect();
        }
        let lets_queue = |other: &Submission<R>| other.is_rehearsal && !submission.is_rehearsal;
        let refusal = if self.cancelled.contains(&submission.key) {
            TurnResult::Cancelled
        } else if self.intake != Intake::Open {
            TurnResult::Withdrawn
        } else if !submission.may_queue && !self.turns().all(lets_queue) {
            Failure::new(FailureKind::Busy, "the session is running another turn").into()
        } else if self.turns.len() > MAX_WAITING {
            let message = format!("{MAX_WAITING} turns already wait in this session");
            Failure::new(FailureKind::Unavailable, message).hint("wait, or cancel some").into()
        } else {
            self.turns.push_back(QueuedTurn { submission, claims: vec![claim] });
            // This turn's upload could otherwise complete a prompt that its user has given up.
            return Vec::from_iter(self.interrupt_if_abandoned());
        };
        vec![Effect::Answer(claim, refusal)]
    }

    fn release(&mut self, claim: ClaimId) {
        let of_turns = self.turns.iter_mut().map(|turn| &mut turn.claims);
        for claims in of_turns.chain([&mut self.sandbox_claims]) {
            claims.retain(|other| *other != claim);
        }
        if self.phase == Phase::CopyLent(claim) {
            self.phase = Phase::Idle;
        }
    }

    fn stop(&mut self, selection: &Selection, stop: &Stop) -> Effects<R> {
        let mut effects = self.stop_unstarted(selection, stop);
        if self.phase == Phase::Running && selection.includes(&self.turns[0].submission.key) {
            effects.push(Effect::StopRun(stop.clone()));
        }
        effects
    }

    fn stop_unstarted(&mut self, selection: &Selection, stop: &Stop) -> Effects<R> {
        let is_selected = |turn: &QueuedTurn<R>| selection.includes(&turn.submission.key);
        let active = usize::from(matches!(self.phase, Phase::Preparing(_) | Phase::Running));
        let mut effects = Vec::new();
        if self.turns.front().is_some_and(is_selected) {
            effects.extend(self.interrupt(Interruption::Stopped(stop.clone())));
        }
        for turn in self.turns.split_off(active) {
            if is_selected(&turn) {
                effects.extend(self.answer(&turn, &stop.clone().before_start()));
            } else {
                self.turns.push_back(turn);
            }
        }
        effects
    }

    /// Does nothing unless a turn is being prepared. The first stop holds against all that follows.
    fn interrupt(&mut self, reason: Interruption) -> Option<Effect<R>> {
        match &mut self.phase {
            Phase::Preparing(Some(Interruption::Stopped(_))) => None,
            Phase::Preparing(earlier) => {
                earlier.replace(reason).is_none().then_some(Effect::InterruptPreparation)
            }
            _ => None,
        }
    }

    fn time_out(&mut self) -> Effects<R> {
        if self.timer() == Some(Timer::Idle) {
            self.give_up_sandbox();
        }
        Vec::from_iter(self.interrupt_if_abandoned())
    }

    fn interrupt_if_abandoned(&mut self) -> Option<Effect<R>> {
        let is_abandoned = self.timer() == Some(Timer::Abandoned);
        is_abandoned.then(|| self.interrupt(Interruption::Abandoned))?
    }

    fn prepared(&mut self, result: Result<(), TurnResult>) -> Effects<R> {
        match (mem::replace(&mut self.phase, Phase::Idle), result) {
            (Phase::Preparing(Some(Interruption::Stopped(stop))), _) => {
                self.finish(&stop.before_start())
            }
            (_, Ok(())) => {
                self.phase = Phase::Running;
                vec![Effect::Run]
            }
            // It is still the first, so it is prepared again.
            (Phase::Preparing(Some(Interruption::Resubmitted)), Err(_)) => Vec::new(),
            (_, Err(result)) => self.finish(&result),
        }
    }

    /// The turn leaves in the step that answers, so a client that has its result finds the session
    /// free.
    fn finish(&mut self, result: &TurnResult) -> Effects<R> {
        self.phase = Phase::Idle;
        let Some(turn) = self.turns.pop_front() else { return Vec::new() };
        let mut effects = self.answer(&turn, result);
        effects.push(Effect::Save(turn.submission.request));
        effects
    }

    fn answer(&mut self, turn: &QueuedTurn<R>, result: &TurnResult) -> Effects<R> {
        if matches!(result, TurnResult::Cancelled) {
            self.cancelled.truncate(MAX_CANCELLED - 1);
            self.cancelled.push_front(turn.submission.key.clone());
        }
        turn.claims.iter().map(|claim| Effect::Answer(*claim, result.clone())).collect()
    }

    fn give_up_sandbox(&mut self) {
        if self.sandbox == Sandbox::Up {
            self.sandbox = Sandbox::Unwanted;
        }
    }

    fn start_next(&mut self) -> Option<Effect<R>> {
        if self.intake != Intake::Open {
            self.give_up_sandbox();
        }
        if self.phase != Phase::Idle {
            return None;
        }
        if let Some(turn) = self.turns.front() {
            self.phase = Phase::Preparing(None);
            if self.sandbox == Sandbox::Down {
                self.sandbox = Sandbox::Up;
            }
            return Some(Effect::Prepare(turn.submission.request.clone()));
        }
        if self.sandbox == Sandbox::Unwanted {
            self.phase = Phase::StoppingSandbox;
            return Some(Effect::StopSandbox);
        }
        if matches!(self.intake, Intake::Closing(_)) {
            self.phase = Phase::Closed;
        }
        None
    }
}
