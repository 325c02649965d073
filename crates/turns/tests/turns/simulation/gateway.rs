//! A gateway around the real session states: its disk, its connections and the work of a turn.

use std::collections::{BTreeMap, VecDeque};

use fastrand::Rng;
use remote_llm_protocol::extension::{ChatOpened, Event as LogEvent, OpenChat, TurnEnd, TurnReply};
use remote_llm_protocol::files::{ChangeSet, Confirmed, Offer, SyncRefusal};
use remote_llm_protocol::{ChatId, Failure, Mode, TurnId};
use remote_llm_turns::client::Answer;
use remote_llm_turns::session::*;

use crate::end_of;

#[derive(Clone)]
pub struct Prompt {
    pub turn: TurnId,
    pub may_queue: bool,
    pub awaits_upload: bool,
}

pub enum Up {
    Open(OpenChat),
    SetMode(Mode),
    Prompt(Prompt),
    Cancel(TurnId),
    Answer(Answer),
}

pub enum Down {
    Opened(ChatOpened, Mode),
    ModeSet(Mode),
    Logged(u64, LogEvent),
    Asked(String),
    Reply(Result<Box<TurnReply>, Failure>),
}

pub struct Socket {
    pub chat: ChatId,
    pub up: VecDeque<Up>,
    pub down: VecDeque<Down>,
    /// The last event that it was sent, once the chat is open.
    position: Option<usize>,
    claims: Vec<ClaimId>,
}

#[derive(Default)]
pub struct Chat {
    pub log: Vec<LogEvent>,
    mode: Mode,
}

#[derive(Default)]
pub struct Session {
    pub state: State<Request>,
    pub chats: BTreeMap<ChatId, Chat>,
    /// By the number of their user.
    pub sockets: BTreeMap<usize, Socket>,
    pub change_sets: Vec<ChangeSet>,
    /// Every start of a turn, with its mode.
    pub starts: Vec<(TurnId, Mode)>,
    pub work: Option<Work>,
    question: Option<String>,
    claims: u64,
}

#[derive(Clone)]
pub struct Request(TurnKey, Mode);

pub enum Work {
    Preparing(Request),
    Running(TurnKey, Option<Stop>),
    StoppingSandbox,
}

impl Socket {
    pub fn new(chat: ChatId) -> Self {
        Self { chat, up: VecDeque::new(), down: VecDeque::new(), position: None, claims: vec![] }
    }
}

impl Session {
    pub fn step(&mut self, event: Event<Request>, prepared: Option<Request>) {
        for effect in self.state.step(event) {
            match effect {
                Effect::Answer(claim, result) => self.answer(claim, result),
                Effect::Prepare(request) => self.begin(Work::Preparing(request)),
                Effect::Run => {
                    let Request(key, mode) = prepared.clone().expect("only a prepared turn runs");
                    let (turn, at) = (key.turn.clone(), end_of("any").at);
                    self.starts.push((turn.clone(), mode));
                    self.log(
                        &key.chat,
                        LogEvent::TurnStarted { turn, at, model: None, mode, by_agent: false },
                    );
                    self.begin(Work::Running(key, None));
                }
                Effect::StopRun(stop) => match &mut self.work {
                    Some(Work::Running(_, reason)) => drop(reason.get_or_insert(stop)),
                    _ => panic!("no turn runs"),
                },
                Effect::StopSandbox => self.begin(Work::StoppingSandbox),
                // A preparation may end in any way, interrupted or not.
                Effect::InterruptPreparation | Effect::Save(_) => {}
            }
        }
    }

    /// Takes the work one step further. Without `faults`, it only moves towards its end.
    pub fn work(&mut self, random: &mut Rng, faults: bool) {
        match self.work.take() {
            None if self.state.timer().is_some() => self.step(Event::TimedOut, None),
            None => {}
            Some(Work::StoppingSandbox) => self.step(Event::SandboxStopped, None),
            Some(Work::Preparing(request)) => {
                let is_interrupted = matches!(self.state.phase(), Phase::Preparing(Some(_)));
                let result = match random.u8(..12) {
                    0..6 if is_interrupted => Err(TurnResult::Withdrawn),
                    0..2 if faults => Err(TurnResult::NotSynced(SyncRefusal::Incomplete.into())),
                    2 if faults => Err(Failure::other("no room").into()),
                    3..6 if self.state.timer().is_some() => {
                        self.work = Some(Work::Preparing(request));
                        return self.step(Event::TimedOut, None);
                    }
                    _ => Ok(()),
                };
                self.step(Event::Prepared(result), Some(request));
            }
            Some(Work::Running(key, stop)) => {
                match random.u8(..6) {
                    _ if self.question.is_some() && stop.is_none() => {}
                    0 => self.offer_changes(&key),
                    1 => self.log(&key.chat, LogEvent::Notice { text: String::new() }),
                    2 if stop.is_none() => self.ask(&key),
                    _ => {
                        let end = self.end(&key, stop.and_then(Stop::failure));
                        return self.step(Event::Ran(TurnResult::Ended(end.into())), None);
                    }
                }
                self.work = Some(Work::Running(key, stop));
            }
        }
    }

    pub fn receive(&mut self, user: usize) {
        let Some(socket) = self.sockets.get_mut(&user) else { return };
        let Some(frame) = socket.up.pop_front() else { return };
        let id = socket.chat.clone();
        let chat = self.chats.entry(id.clone()).or_default();
        match frame {
            Up::Open(open) => self.open(user, &id, &open),
            Up::SetMode(mode) => {
                chat.mode = mode;
                socket.down.push_back(Down::ModeSet(mode));
            }
            Up::Prompt(Prompt { turn, may_queue, awaits_upload }) => {
                self.claims += 1;
                let (claim, key) = (ClaimId(self.claims), TurnKey { chat: id, turn });
                socket.claims.push(claim);
                let logged = chat.log.iter().find_map(|event| match event {
                    LogEvent::TurnEnded(end) if end.turn == key.turn => Some(Box::new(end.clone())),
                    _ => None,
                });
                let request = Request(key.clone(), chat.mode);
                let submission =
                    Submission { key, request, may_queue, awaits_upload, is_rehearsal: false };
                self.step(Event::Submitted { claim, submission, logged }, None);
            }
            Up::Cancel(turn) => {
                let selection = Selection::Turn(TurnKey { chat: id, turn });
                self.step(Event::Stop(selection, Stop::Cancelled), None);
            }
            Up::Answer(Answer { request, result }) => {
                if self.question.take_if(|open| *open == request).is_some() {
                    let allowed = result == true;
                    self.log(&id, LogEvent::PermissionSettled { request, allowed });
                }
            }
        }
    }

    pub fn cut(&mut self, user: usize) {
        for claim in self.sockets.remove(&user).into_iter().flat_map(|socket| socket.claims) {
            self.step(Event::Released(claim), None);
        }
    }

    /// Only the disk is left, and a chat without a turn is not on it. The cut turn gets its end.
    pub fn crash(&mut self) {
        self.sockets.clear();
        if let Some(Work::Running(key, _)) = self.work.take() {
            self.offer_changes(&key);
            self.end(&key, Some(interrupted()));
        }
        self.chats.retain(|_, chat| !chat.log.is_empty());
        self.state = State::default();
    }

    /// Says whether a turn of the chat runs, and so has offered one more set.
    pub fn capture(&mut self, chat: &ChatId) -> bool {
        let key = match &self.work {
            Some(Work::Running(key, _)) if key.chat == *chat => key.clone(),
            _ => return false,
        };
        self.offer_changes(&key);
        true
    }

    pub fn offer(&self) -> Offer {
        let last = Confirmed { copy: String::new(), number: self.change_sets.len() as u64 };
        Offer { last, change_sets: self.change_sets.clone(), chunk: None }
    }

    fn open(&mut self, user: usize, id: &ChatId, open: &OpenChat) {
        let chat = self.chats.get_mut(id).unwrap();
        if !open.only_if_lost || chat.log.is_empty() {
            chat.mode = open.mode.unwrap_or(chat.mode);
        }
        let (mode, last_event) = (chat.mode, chat.log.len() as u64);
        self.sockets.get_mut(&user).unwrap().position = Some(open.after.unwrap_or(0) as usize);
        self.feed();
        let running =
            self.state.turns().find(|it| it.key.chat == *id).map(|it| it.key.turn.clone());
        let runs = matches!(&self.work, Some(Work::Running(key, _)) if key.chat == *id);
        let opened = ChatOpened {
            last_event,
            waiting: running.is_some() && !runs,
            running,
            subfolder: String::new(),
        };
        let down = &mut self.sockets.get_mut(&user).unwrap().down;
        down.extend(self.question.clone().filter(|_| runs).map(Down::Asked));
        down.push_back(Down::Opened(opened, mode));
    }

    fn begin(&mut self, work: Work) {
        assert!(self.work.replace(work).is_none(), "two things work on the copy at once");
    }

    fn answer(&mut self, claim: ClaimId, result: TurnResult) {
        let reply = match result {
            TurnResult::Ended(end) => {
                Ok(TurnReply::Ended { end: *end, offer: self.offer(), me: None })
            }
            TurnResult::Cancelled => Ok(TurnReply::Cancelled),
            TurnResult::NotSynced(refusal) => Ok(TurnReply::NotSynced { refusal: *refusal }),
            TurnResult::Refused(failure) => Err(failure),
            TurnResult::Withdrawn | TurnResult::Rehearsed => return,
        };
        let socket = self.sockets.values_mut().find(|socket| socket.claims.contains(&claim));
        socket
            .expect("a released claim is answered")
            .down
            .push_back(Down::Reply(reply.map(Box::new)));
    }

    fn ask(&mut self, key: &TurnKey) {
        let id = format!("{}-{}", key.turn, self.chats[&key.chat].log.len());
        for socket in self.sockets.values_mut() {
            if socket.chat == key.chat && socket.position.is_some() {
                socket.down.push_back(Down::Asked(id.clone()));
            }
        }
        self.question = Some(id);
    }

    fn offer_changes(&mut self, key: &TurnKey) {
        let number = self.change_sets.len() as u64 + 1;
        let set = ChangeSet { number, turn: Some(key.turn.clone()), ..ChangeSet::default() };
        self.log(&key.chat, LogEvent::ChangesOffered(set.summary()));
        self.change_sets.push(set);
    }

    fn end(&mut self, key: &TurnKey, failure: Option<Failure>) -> TurnEnd {
        self.question = None;
        let end = TurnEnd { failure, ..end_of(key.turn.as_str()) };
        self.log(&key.chat, LogEvent::TurnEnded(end.clone()));
        end
    }

    fn log(&mut self, chat: &ChatId, event: LogEvent) {
        self.chats.get_mut(chat).unwrap().log.push(event);
        self.feed();
    }

    fn feed(&mut self) {
        for socket in self.sockets.values_mut() {
            let Some(position) = &mut socket.position else { continue };
            for event in &self.chats[&socket.chat].log[*position..] {
                *position += 1;
                socket.down.push_back(Down::Logged(*position as u64, event.clone()));
            }
        }
    }
}
