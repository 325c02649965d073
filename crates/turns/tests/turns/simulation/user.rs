//! A person and their machine around the real client state.

use std::collections::{BTreeMap, BTreeSet};

use fastrand::Rng;
use remote_llm_protocol::extension::{Event as LogEvent, OpenChat};
use remote_llm_protocol::files::Offer;
use remote_llm_protocol::{ChatId, Failure, Mode, TurnId};
use remote_llm_turns::client::*;

use super::gateway::{Down, Prompt, Session, Socket, Up};
use crate::{options_with_mode, permission};

pub struct User {
    pub number: usize,
    pub chat: ChatId,
    pub session: usize,
    /// Each prompt that was given, with the mode that had been chosen then.
    pub prompts: BTreeMap<TurnId, Mode>,
    pub finished: Vec<Finished>,
    pub seen: Vec<u64>,
    /// The numbers of the change sets that have reached the project.
    pub applied: BTreeSet<u64>,
    pub allowed: BTreeSet<String>,
    /// How many fetches brought changes of a turn that ran.
    pub early_fetches: usize,
    /// Each open wish for the changes so far, with the sets that it must bring.
    wishes: BTreeMap<Wish, Vec<u64>>,
    state: State<(), Prompt>,
    mode: Mode,
    is_connected: bool,
    asked: BTreeSet<String>,
    unanswered: Vec<String>,
    work: Option<Work>,
    is_uploading: bool,
}

enum Work {
    Scan(TurnId, bool),
    WriteBack(Changes),
}

impl User {
    pub fn new(number: usize, chat: ChatId, session: usize, standing: Standing) -> Self {
        Self {
            number,
            chat,
            session,
            prompts: BTreeMap::new(),
            finished: Vec::new(),
            seen: Vec::new(),
            applied: BTreeSet::new(),
            allowed: BTreeSet::new(),
            early_fetches: 0,
            wishes: BTreeMap::new(),
            state: State::new(standing, OpenChat::default(), false),
            mode: Mode::default(),
            is_connected: false,
            asked: BTreeSet::new(),
            unanswered: Vec::new(),
            work: None,
            is_uploading: false,
        }
    }

    pub fn prompt(&mut self, sessions: &mut [Session]) {
        let turn: TurnId = format!("t{}-{}", self.number, self.prompts.len()).parse().unwrap();
        self.prompts.insert(turn.clone(), self.mode);
        self.step(Event::Prompt(turn, ()), sessions);
    }

    pub fn set_mode(&mut self, mode: Mode, sessions: &mut [Session]) {
        self.mode = mode;
        let change = OptionChange { id: "mode".into(), value: mode.as_str().into() };
        self.step(Event::SetOption(change), sessions);
    }

    pub fn cancel(&mut self, sessions: &mut [Session]) {
        self.step(Event::Cancel, sessions);
    }

    /// It is for the turn that this user has seen to start, if that has not ended for them.
    pub fn want_so_far(&mut self, wish: Wish, sessions: &mut [Session]) {
        let session = &sessions[self.session];
        let log = session.chats.get(&self.chat).map_or(&[][..], |chat| &chat.log);
        let turn = log.iter().take(self.seen.len()).rev().find_map(|event| match event {
            LogEvent::TurnStarted { turn, .. } => Some(Some(turn)),
            LogEvent::TurnEnded(_) => Some(None),
            _ => None,
        });
        let turn = turn.flatten().filter(|_| self.state.was_opened());
        let sets = session.change_sets.iter().filter(|set| set.turn.as_ref() == turn);
        self.wishes.insert(wish, sets.map(|set| set.number).collect());
        self.step(Event::FetchSoFar(wish), sessions);
    }

    pub fn fail_upload(&mut self, sessions: &mut [Session]) {
        if std::mem::take(&mut self.is_uploading) {
            self.step(Event::UploadFailed(Failure::other("upload")), sessions);
        }
    }

    pub fn answer(&mut self, allow: bool, sessions: &mut [Session]) {
        let Some(request) = self.unanswered.pop() else { return };
        self.allowed.extend(allow.then(|| request.clone()));
        self.step(Event::Answer(Answer { request, result: allow.into() }), sessions);
    }

    /// Takes the next frame, or notices that the socket is gone, or makes a new one.
    pub fn listen(&mut self, sessions: &mut [Session]) {
        let sockets = &mut sessions[self.session].sockets;
        let event = match (self.is_connected, sockets.get_mut(&self.number)) {
            (true, None) => {
                self.is_connected = false;
                Event::Disconnected
            }
            (false, _) => {
                self.is_connected = true;
                sockets.insert(self.number, Socket::new(self.chat.clone()));
                Event::Connected
            }
            (true, Some(socket)) => match socket.down.pop_front() {
                None => return,
                Some(Down::Opened(opened, mode)) => {
                    Event::Opened(opened, options_with_mode(mode.as_str()))
                }
                Some(Down::ModeSet(mode)) => Event::OptionSet(options_with_mode(mode.as_str())),
                Some(Down::Asked(id)) => Event::Asked(permission(&id)),
                Some(Down::Reply(reply)) => Event::Replied(reply),
                Some(Down::Logged(number, event)) => {
                    self.seen.push(number);
                    self.step(Event::Saw(number), sessions);
                    Event::Logged(event)
                }
            },
        };
        self.step(event, sessions);
    }

    pub fn work(&mut self, random: &mut Rng, sessions: &mut [Session]) {
        let event = match self.work.take() {
            None => return,
            Some(Work::Scan(turn, may_queue)) => {
                let content = Prompt { turn, may_queue, awaits_upload: random.bool() };
                Event::Scanned(Ok(Request { content, is_large: false }))
            }
            Some(Work::WriteBack(changes)) => {
                let offer = match changes {
                    Changes::OfOwnTurn(offer) => offer,
                    Changes::SoFar { .. } => {
                        self.early_fetches +=
                            usize::from(sessions[self.session].capture(&self.chat));
                        sessions[self.session].offer()
                    }
                    Changes::InTheWay(_) => Offer::default(),
                    Changes::Announced | Changes::Leftovers(_) => sessions[self.session].offer(),
                };
                self.applied.extend(offer.change_sets.iter().map(|set| set.number));
                Event::WroteBack(Ok(()))
            }
        };
        self.step(event, sessions);
    }

    pub fn is_done(&self, sessions: &[Session]) -> bool {
        let socket = sessions[self.session].sockets.get(&self.number);
        socket.is_some_and(|socket| socket.up.is_empty() && socket.down.is_empty())
            && self.work.is_none()
            && self.wishes.is_empty()
            && !self.state.is_busy()
    }

    fn step(&mut self, event: Event<(), Prompt>, sessions: &mut [Session]) {
        for effect in self.state.step(event) {
            let Some(frame) = self.perform(effect, sessions) else { continue };
            assert!(self.is_connected, "a frame is sent without a connection");
            // It is lost if the socket has broken unnoticed.
            if let Some(socket) = sessions[self.session].sockets.get_mut(&self.number) {
                socket.up.push_back(frame);
            }
        }
    }

    fn perform(&mut self, effect: Effect<(), Prompt>, sessions: &mut [Session]) -> Option<Up> {
        match effect {
            Effect::OpenNew(open) | Effect::OpenExisting { open, .. } => {
                return Some(Up::Open(open));
            }
            Effect::SendOption(change) => return Some(Up::SetMode(change.value.parse().unwrap())),
            Effect::SendPrompt(prompt) => return Some(Up::Prompt(prompt)),
            Effect::SendMessage(..) | Effect::SendStopTask(_) => unreachable!("nobody steers"),
            Effect::SendCancel(turn) => return Some(Up::Cancel(turn)),
            Effect::SendAnswer(answer) => return Some(Up::Answer(answer)),
            Effect::Scan { turn, may_queue, .. } => self.begin(Work::Scan(turn, may_queue)),
            Effect::WriteBack(changes) => self.begin(Work::WriteBack(changes)),
            Effect::Upload(prompt) => self.is_uploading = prompt.awaits_upload,
            Effect::StopUpload => self.is_uploading = false,
            Effect::MoveToSibling => {
                sessions[self.session].cut(self.number);
                (self.session, self.is_connected) = (self.session + 1, false);
                self.step(Event::Moved(Ok(())), sessions);
            }
            Effect::Ask(permission) => {
                assert!(self.asked.insert(permission.id().to_owned()), "a question is shown twice");
                self.unanswered.push(permission.id().to_owned());
            }
            Effect::Finished(finished) => {
                let offered = sessions[self.session].change_sets.iter();
                for set in offered.filter(|set| set.turn.as_ref() == Some(&finished.turn)) {
                    assert!(self.applied.contains(&set.number), "finished before its changes");
                }
                self.finished.push(*finished);
            }
            Effect::Fetched(wish, _) => {
                let sets = self.wishes.remove(&wish).expect("a wish is answered once");
                assert!(sets.iter().all(|set| self.applied.contains(set)), "fetched too little");
            }
            Effect::Warn(failure) => panic!("nothing is lost here, but: {failure}"),
            Effect::MarkSettled => {}
        }
        None
    }

    fn begin(&mut self, work: Work) {
        assert!(self.work.replace(work).is_none(), "two things work on the project at once");
    }
}
