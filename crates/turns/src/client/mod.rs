//! A client's decisions in one chat: what is sent when, what is sent again after a lost
//! connection, and when changes are written back.

mod messages;
mod opening;
mod own_turn;
mod so_far;
mod steering;

use std::collections::{BTreeSet, HashMap, VecDeque};
use std::mem;

use remote_llm_protocol::conversation::TaskState;
use remote_llm_protocol::extension::{ChatOpened, Event as LogEvent, OpenChat};
use remote_llm_protocol::{Failure, FailureKind, SessionId, TurnId};

pub use self::messages::{
    Answer, Asked, Changes, Effect, Event, Finished, OptionChange, Permission, Question, Request,
};
use self::opening::Opening;
pub use self::opening::Standing;
use self::own_turn::OwnTurn;
pub use self::own_turn::{MAX_SYNC_ROUNDS, never_in_step};
pub use self::so_far::Wish;

pub struct State<P, R> {
    phase: Phase<P, R>,
    /// Prompts and option changes take effect in the order in which the user gave them.
    queue: VecDeque<Queued<P>>,
    /// It waits until nothing else does, and a prompt makes it needless.
    rehearsal: Option<(TurnId, P)>,
    /// It has left the queue, and holds up the rest until the gateway has answered.
    option_in_flight: Option<OptionChange>,
    messages: VecDeque<steering::Message<P>>,
    /// Each is sent on every connection, until the log says that the task has ended.
    tasks_to_stop: BTreeSet<String>,
    so_far: so_far::SoFar<P, R>,
    opening: Opening,
    is_connected: bool,
    /// A turn that runs, and that another client or the agent started.
    other_turn: Option<OtherTurn>,
    /// Such turns that have ended, and whose changes are yet to be fetched.
    other_turns_ended: VecDeque<Box<Finished>>,
    /// The sessions that offer changes, if those or an earlier client's open turns are to be fetched.
    leftovers: Option<BTreeSet<SessionId>>,
    /// The questions that the user has seen, each with their answer once there is one.
    questions: HashMap<String, Option<Answer>>,
    effects: Vec<Effect<P, R>>,
}

/// Only one thing at a time reads or writes the project.
enum Phase<P, R> {
    Idle,
    OwnTurn(OwnTurn<P, R>),
    /// A script leaves once its turn has finished, so that is told after the write-back.
    WritingBack(Box<Finished>),
    FetchingLeftovers(Option<Box<Finished>>),
    /// Stores what a rehearsal has brought the copy to.
    Remembering,
}

struct OtherTurn {
    id: TurnId,
    /// The log has announced some, or we have not seen all of it.
    may_have_changes: bool,
}

enum Queued<P> {
    Prompt(TurnId, P),
    Option(OptionChange),
}

impl<P: Clone, R: Clone> State<P, R> {
    /// `has_leftovers` says that an earlier client went away before its turn was settled.
    pub fn new(standing: Standing, settings: OpenChat, has_leftovers: bool) -> Self {
        Self {
            phase: Phase::Idle,
            queue: VecDeque::new(),
            rehearsal: None,
            option_in_flight: None,
            messages: VecDeque::new(),
            tasks_to_stop: BTreeSet::new(),
            so_far: so_far::SoFar::default(),
            opening: Opening::new(standing, settings),
            is_connected: false,
            other_turn: None,
            other_turns_ended: VecDeque::new(),
            leftovers: has_leftovers.then(BTreeSet::new),
            questions: HashMap::new(),
            effects: Vec::new(),
        }
    }

    pub fn step(&mut self, event: Event<P, R>) -> Vec<Effect<P, R>> {
        match event {
            Event::Prompt(turn, prompt) => self.queue.push_back(Queued::Prompt(turn, prompt)),
            Event::Rehearse(turn, prompt) => self.rehearsal = Some((turn, prompt)),
            Event::Steer(id, prompt) => self.steer(id, prompt),
            Event::Steered(outcome) => self.steered(outcome),
            Event::StopTask(task) => {
                self.tasks_to_stop.insert(task.clone());
                self.send(Effect::SendStopTask(task));
            }
            Event::SetOption(change) => self.queue.push_back(Queued::Option(change)),
            Event::Cancel => self.cancel(),
            Event::Answer(answer) => {
                if let Some(unanswered @ None) = self.questions.get_mut(&answer.request) {
                    *unanswered = Some(answer.clone());
                    self.send(Effect::SendAnswer(answer));
                }
            }
            Event::FetchSoFar(wish) => self.want_so_far(wish),
            Event::Connected => self.connected(),
            Event::Disconnected => {
                self.is_connected = false;
                self.count_cut();
            }
            // Our own prompt finds the changes of its session by itself.
            Event::Offering { is_the_chats: true, .. }
                if self.own_turn().is_some_and(|turn| !turn.is_rehearsal) => {}
            Event::Offering { session, .. } => {
                self.leftovers.get_or_insert_default().insert(session);
            }
            Event::Opened(opened, options) => {
                let lost = self.opening.opened(opened.last_event, &options);
                self.effects.extend(lost.map(Effect::Warn));
                self.found_running(opened);
            }
            Event::Saw(number) => self.opening.saw(number),
            Event::Logged(_) if self.opening.is_replaying() => {}
            Event::Logged(event) => self.logged(event),
            Event::Asked(asked) => self.asked(asked),
            Event::OptionSet(options) => {
                self.option_in_flight = None;
                self.opening.note_settings(&options);
            }
            Event::Replied(reply) => self.replied(reply),
            Event::Scanned(request) => self.scanned(request),
            Event::UploadFailed(failure) => self.cancel_own_turn(Some(failure)),
            Event::Moved(result) => self.moved(result),
            Event::WroteBack(result) if self.is_fetching_so_far() => self.fetched_so_far(&result),
            Event::WroteBack(result) => self.wrote_back(result),
        }
        self.start_next();
        self.serve_wishes();
        mem::take(&mut self.effects)
    }

    /// Whether a turn runs or waits, so that somebody would notice a lost connection.
    pub fn is_busy(&self) -> bool {
        self.own_turn().is_some_and(|turn| !turn.is_rehearsal)
            || self.other_turn.is_some()
            || !self.queue.is_empty()
    }

    pub fn was_opened(&self) -> bool {
        self.opening.was_opened()
    }

    /// Changes that wait at the gateway come before the next scan.
    fn start_next(&mut self) {
        self.send_next_message();
        self.send_next_option();
        if !matches!(self.phase, Phase::Idle) || self.opening.is_replaying() {
            return;
        }
        if self.leftovers.is_some() {
            // A gateway that cannot be reached is reported once, by the chat's own connection.
            if self.was_opened() {
                self.fetch_leftovers(None);
            }
        } else if let Some(finished) = self.other_turns_ended.pop_front() {
            self.phase = Phase::WritingBack(finished);
            self.effects.push(Effect::WriteBack(Changes::Announced));
        } else if self.other_turn.is_none() && self.option_in_flight.is_none() {
            self.start_queued();
        }
    }

    fn start_queued(&mut self) {
        let may_rehearse = self.queue.is_empty() && self.is_connected && self.was_opened();
        if let Some(Queued::Prompt(turn, prompt)) =
            self.queue.pop_front_if(|next| matches!(next, Queued::Prompt(..)))
        {
            self.rehearsal = None;
            self.begin_own_turn(turn, prompt, false);
        } else if let Some((turn, prompt)) = self.rehearsal.take_if(|_| may_rehearse) {
            self.begin_own_turn(turn, prompt, true);
        }
    }

    /// A turn takes the options that the chat has when its prompt arrives. Until it has started
    /// that prompt may be sent again, so a later change must wait.
    fn send_next_option(&mut self) {
        if self.option_in_flight.is_none()
            && self.own_turn().is_none_or(|turn| turn.has_started() || turn.is_rehearsal)
            && let Some(Queued::Option(change)) =
                self.queue.pop_front_if(|next| matches!(next, Queued::Option(_)))
        {
            self.option_in_flight = Some(change.clone());
            self.send(Effect::SendOption(change));
        }
    }

    fn connected(&mut self) {
        self.is_connected = true;
        self.effects.push(self.opening.frame());
        self.resend_own_turn();
        self.resend_message();
        self.effects.extend(self.tasks_to_stop.iter().cloned().map(Effect::SendStopTask));
        self.effects.extend(self.option_in_flight.clone().map(Effect::SendOption));
    }

    fn cancel(&mut self) {
        self.rehearsal = None;
        self.cancel_messages();
        for queued in mem::take(&mut self.queue) {
            match queued {
                Queued::Prompt(turn, _) => {
                    self.effects.push(Effect::Finished(Finished::never_ran(turn, None)));
                }
                option => self.queue.push_back(option),
            }
        }
        if let Some(turn) = &self.other_turn {
            self.send(Effect::SendCancel(turn.id.clone()));
        }
        self.cancel_own_turn(None);
    }

    fn logged(&mut self, event: LogEvent) {
        match event {
            LogEvent::TurnStarted { turn, mode, .. } => {
                self.opening.turn_started(mode);
                self.started(OtherTurn { id: turn, may_have_changes: false });
            }
            LogEvent::ChangesOffered(_) => {
                self.other_turn.iter_mut().for_each(|turn| turn.may_have_changes = true);
            }
            LogEvent::TurnEnded(end) => {
                self.questions.clear();
                match self.other_turn.take_if(|turn| turn.id == end.turn) {
                    Some(OtherTurn { may_have_changes: false, .. }) => {
                        self.effects.push(Effect::Finished(Finished::ran(end, None)));
                    }
                    Some(_) => self.other_turns_ended.push_back(Finished::ran(end, None)),
                    None => {}
                }
            }
            LogEvent::PermissionSettled { request, .. } => drop(self.questions.remove(&request)),
            LogEvent::Task { task } if task.state != TaskState::Running => {
                self.tasks_to_stop.remove(&task.id);
            }
            _ => {}
        }
    }

    /// The gateway has said which turn runs, after all the events that it has.
    fn found_running(&mut self, ChatOpened { running, waiting, .. }: ChatOpened) {
        if let Some(turn) = self.other_turn.take_if(|turn| running.as_ref() != Some(&turn.id)) {
            let failure = Failure::new(FailureKind::Interrupted, "the turn was interrupted");
            self.other_turns_ended.push_back(Finished::never_ran(turn.id, Some(failure)));
        }
        match running {
            Some(turn) if waiting => self.own_turn_arrived(&turn),
            Some(id) => self.started(OtherTurn { id, may_have_changes: true }),
            None => {}
        }
    }

    fn started(&mut self, turn: OtherTurn) {
        if !self.own_turn_started(&turn.id) {
            self.other_turn = Some(turn);
        }
    }

    fn asked(&mut self, asked: Asked) {
        match self.questions.get(asked.id()) {
            // The answer was lost with the connection.
            Some(Some(answer)) => self.effects.push(Effect::SendAnswer(answer.clone())),
            Some(None) => {}
            None => {
                self.questions.insert(asked.id().to_owned(), None);
                self.effects.push(Effect::Ask(asked));
            }
        }
    }

    fn wrote_back(&mut self, result: Result<(), Failure>) {
        match (mem::replace(&mut self.phase, Phase::Idle), result) {
            (Phase::OwnTurn(turn), result) => self.retry(turn, result),
            (Phase::WritingBack(finished), Ok(())) if self.leftovers.is_some() => {
                self.fetch_leftovers(Some(finished));
            }
            (Phase::WritingBack(mut finished), result) => {
                finished.failure = result.err().map(not_fetched).or(finished.failure);
                self.effects.push(Effect::Finished(finished));
            }
            (Phase::FetchingLeftovers(finished), result) => {
                self.effects.extend(result.err().map(Effect::Warn));
                self.effects.extend(finished.map(Effect::Finished));
            }
            (Phase::Idle | Phase::Remembering, _) => {}
        }
    }

    fn fetch_leftovers(&mut self, finished: Option<Box<Finished>>) {
        self.phase = Phase::FetchingLeftovers(finished);
        let sessions = self.leftovers.take().unwrap_or_default();
        self.effects.push(Effect::WriteBack(Changes::Leftovers(sessions)));
    }

    /// What must arrive is sent again on the next connection.
    fn send(&mut self, frame: Effect<P, R>) {
        if self.is_connected {
            self.effects.push(frame);
        }
    }

    fn own_turn(&self) -> Option<&OwnTurn<P, R>> {
        match &self.phase {
            Phase::OwnTurn(turn) => Some(turn),
            _ => None,
        }
    }
}

fn not_fetched(failure: Failure) -> Failure {
    let mut failure = failure.context("the turn's changes have not come back");
    failure
        .hint
        .get_or_insert_with(|| "the server keeps them, and the next run fetches them".into());
    failure
}
