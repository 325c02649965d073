//! The chat's task: what it does on each command, frame and change of the link.

use std::collections::{HashMap, VecDeque};
use std::fs::File;

use remote_llm_protocol::extension::{ChatOpened, Event, Hello, OpenChat, Welcome};
use remote_llm_protocol::http::Me;
use remote_llm_protocol::{ChatId, Failure, SessionId, TurnId, acp};
use tokio::sync::mpsc;
use tokio::task::JoinSet;

use super::frames::{self, Incoming};
use super::link::{Link, LinkEvent};
use super::steps::Done;
use super::turns::Turns;
use super::{ChatEvent, ChatOptions, Command, Opened, Target};
use crate::transfer::ProjectSync;
use crate::{Http, Offered, Project, Whose};

pub struct Driver {
    pub http: Http,
    pub project: Project,
    pub options: ChatOptions,
    pub events: mpsc::Sender<ChatEvent>,
    pub link: Link,
    pub session: SessionId,
    pub chat: ChatId,
    /// Missing if another process uses the session, or if it is not this machine's.
    pub claim: Option<File>,
    /// Where a new chat can still move to. Its first turn ties it to its session.
    pub siblings: Option<std::vec::IntoIter<SessionId>>,
    pub sync: Option<ProjectSync>,
    pub hello: Hello,
    /// For a chat that the gateway has, until it is open: whether its history is wanted.
    pub reopening: Option<bool>,
    pub was_opened: bool,
    pub turns: Turns,
    /// Scans, uploads and write-back, which must not hold up the socket.
    pub work: JoinSet<Done>,
    /// The settings are sent until the gateway has stored the chat with them.
    open: OpenChat,
    me: Option<Me>,
    /// The siblings that were not tried, as they kept changes for another folder.
    passed_over: Vec<SessionId>,
    /// The requests that the face has seen, each with our answer once there is one.
    permissions: HashMap<String, Option<String>>,
    /// The first of them is in flight.
    option_changes: VecDeque<(String, String)>,
}

impl Driver {
    pub fn new(
        http: Http,
        project: Project,
        target: Target,
        options: ChatOptions,
        events: mpsc::Sender<ChatEvent>,
    ) -> Result<Self, Failure> {
        let has_leftovers = project.has_abandoned_turns();
        let mut hello =
            Hello { project: project.key.clone(), label: project.name(), ephemeral: false };
        let mut passed_over = Vec::new();
        let (session, chat, claim, siblings, reopening) = match target {
            Target::New(siblings) => {
                let mut ids = siblings.ids().collect::<Vec<_>>().into_iter();
                let usable = ids.by_ref().filter(|id| {
                    let is_kept = project.is_kept_for_another(id);
                    passed_over.extend(is_kept.then(|| id.clone()));
                    !is_kept
                });
                let (session, claim) = project.claim_first(usable)?;
                (hello.label, hello.ephemeral) = (siblings.label, siblings.ephemeral);
                (session, ChatId::random(), Some(claim), Some(ids), None)
            }
            Target::Existing { session, chat, history } => {
                let claim =
                    if project.is_copied_to(&session) { project.claim(&session)? } else { None };
                (session, chat, claim, None, Some(history))
            }
        };
        let mut sync = None;
        if project.is_copied_to(&session) {
            project.check_syncable()?;
            sync = Some(open_sync(&project, &http, &options));
        }
        let (model, effort) = (options.model.clone(), options.effort.clone());
        Ok(Self {
            link: Link::new(http.clone(), session.clone(), options.give_up_after),
            open: OpenChat { model, mode: options.mode, effort, ..OpenChat::default() },
            turns: Turns::new(sync.is_some() && !hello.ephemeral && has_leftovers),
            http,
            project,
            options,
            events,
            session,
            chat,
            claim,
            siblings,
            sync,
            hello,
            reopening,
            was_opened: false,
            work: JoinSet::new(),
            me: None,
            passed_over,
            permissions: HashMap::new(),
            option_changes: VecDeque::new(),
        })
    }

    pub async fn run(mut self, mut commands: mpsc::UnboundedReceiver<Command>) {
        let result = self.serve(&mut commands).await;
        self.work.shutdown().await;
        self.link.close().await;
        // The end of the events tells a face that the session is free.
        drop(self.claim);
        if self.hello.ephemeral {
            // The gateway deletes it by itself a little later, should this fail.
            if result.is_ok() && self.was_opened {
                let _ = self.http.delete_session(&self.session).await;
            }
            let _ = self.project.forget(&self.http, &self.session).await;
        }
        if let Err(failure) = result {
            let _ = self.events.send(ChatEvent::Failed(failure)).await;
        }
    }

    /// Events that nobody reads any more are dropped; the chat then ends with its last handle.
    pub async fn emit(&mut self, event: ChatEvent) {
        let _ = self.events.send(event).await;
    }

    /// Takes the next free sibling session, for a chat that has had no turn yet.
    pub fn move_to_sibling(&mut self) -> Result<(), Failure> {
        let (session, claim) = self.project.claim_first(self.siblings.iter_mut().flatten())?;
        self.link = Link::new(self.http.clone(), session.clone(), self.options.give_up_after);
        (self.session, self.claim, self.open.after) = (session, Some(claim), None);
        Ok(())
    }

    /// Goes after the project's folder, and fails if that is gone. Whatever else has taken its path
    /// must be neither read nor written.
    pub fn follow_project(&mut self) -> Result<(), Failure> {
        if self.sync.is_none() {
            return Ok(());
        }
        let project = self.project.followed()?;
        if project.root != self.project.root {
            self.sync = Some(open_sync(&project, &self.http, &self.options));
            let moved = format!("the project has moved to {}", project.root.display());
            let _ = self.events.try_send(ChatEvent::Warning(Failure::other(moved)));
        }
        self.project = project;
        Ok(())
    }

    async fn serve(
        &mut self,
        commands: &mut mpsc::UnboundedReceiver<Command>,
    ) -> Result<(), Failure> {
        loop {
            self.advance();
            let mut downloads = self.sync.as_ref().map(ProjectSync::downloads);
            self.link.set_in_turn(self.turns.is_busy());
            tokio::select! {
                command = commands.recv() => match command {
                    None | Some(Command::Close) => return Ok(()),
                    Some(Command::Prompt(turn, prompt)) => self.turns.enqueue(turn, prompt),
                    Some(Command::SetReview(review)) => self.options.review = review,
                    Some(Command::Cancel) => self.cancel().await,
                    Some(Command::Answer(request, option)) => self.answer(&request, option.as_ref()),
                    Some(Command::SetOption(id, value)) => {
                        self.option_changes.push_back((id, value));
                        if self.option_changes.len() == 1 {
                            self.send_option_change();
                        }
                    }
                },
                event = self.link.next() => match event? {
                    LinkEvent::Connected => self.greet(),
                    LinkEvent::Frame(text) => self.receive(frames::read(&text)?).await?,
                    LinkEvent::Lost(reason) => {
                        self.emit(ChatEvent::Offline { reason }).await;
                        self.count_cut().await;
                    }
                },
                Some((done, total)) = async {
                    let downloads = downloads.as_mut()?;
                    downloads.changed().await.ok()?;
                    Some(*downloads.borrow())
                } => drop(self.events.try_send(ChatEvent::Download { done, total })),
                Some(done) = self.work.join_next() => match done {
                    Ok(done) => self.work_done(done).await,
                    Err(error) if error.is_cancelled() => {}
                    Err(error) => return Err(Failure::because("sync stopped", &error)),
                },
            }
        }
    }

    /// One flight, on the first socket and on every later one.
    fn greet(&mut self) {
        self.link.send(frames::initialize(&self.hello));
        self.link.send(match self.reopening {
            Some(history) => frames::open_existing(&self.chat, history, &self.open),
            None => frames::open_any(&self.chat, self.open.clone()),
        });
        self.send_option_change();
        self.resend_turn();
    }

    async fn receive(&mut self, incoming: Incoming) -> Result<(), Failure> {
        match incoming {
            Incoming::Welcome(welcome) => self.welcomed(welcome?).await,
            Incoming::Opened(opened) => {
                let (opened, options) = opened?;
                self.opened(opened, options).await;
            }
            Incoming::Reply(reply) => self.replied(reply).await,
            Incoming::OptionSet(result) => self.option_set(result).await,
            Incoming::Update(number, update) => {
                self.saw(number);
                self.emit(ChatEvent::Update(update)).await;
            }
            Incoming::Log(number, event) => {
                self.saw(number);
                self.logged(&event);
                self.emit(ChatEvent::Log(event)).await;
            }
            Incoming::Permission(permission) => match self.permissions.get(&permission.id) {
                // The answer was lost with the link.
                Some(Some(answer)) => drop(self.link.send(answer.clone())),
                Some(None) => {}
                None => {
                    self.permissions.insert(permission.id.clone(), None);
                    self.emit(ChatEvent::Permission(permission)).await;
                }
            },
            Incoming::Unknown(answer) => drop(self.link.send(answer)),
            Incoming::Offer(_) | Incoming::Deleted(_) | Incoming::Ignored => {}
        }
        Ok(())
    }

    /// Notes which of the project's sessions have changes to collect. Our own prompt finds those of
    /// its session by itself.
    async fn welcomed(&mut self, welcome: Welcome) {
        let is_first = self.me.replace(welcome.me).is_none();
        if self.sync.is_none() || self.hello.ephemeral {
            return;
        }
        self.project.drop_receipts(&self.passed_over, &welcome.offering);
        for Offered { whose, session, files, .. } in self.project.offered(&welcome.offering) {
            match whose {
                Whose::Here if session == self.session && self.turns.own.is_some() => {}
                Whose::Here => {
                    self.turns.offering.insert(session);
                    self.turns.leftovers_due = true;
                }
                Whose::Elsewhere if is_first && files > 0 => {
                    let hint = format!("`remote-llm fetch {session}` brings them here too");
                    let failure = Failure::other("changes wait for another folder or machine");
                    self.emit(ChatEvent::Warning(failure.hint(hint))).await;
                }
                _ => {}
            }
        }
    }

    async fn opened(&mut self, opened: ChatOpened, options: Vec<acp::SessionConfigOption>) {
        if opened.last_event == 0 && self.open.after.is_some_and(|after| after > 0) {
            let lost = Failure::other("the server has lost this chat's history");
            self.emit(ChatEvent::Warning(
                lost.hint("the agent starts afresh; your files are untouched"),
            ))
            .await;
        }
        self.open.after = Some(opened.last_event);
        self.note_settings(&options);
        if self.reopening.take().is_some() {
            self.stored();
        }
        self.was_opened = true;
        self.turns.found_running(opened.running.as_ref(), opened.waiting);
        let (session, chat, me) = (self.session.clone(), self.chat.clone(), self.me.clone());
        let (synced, running) = (self.sync.is_some(), opened.running.filter(|_| !opened.waiting));
        self.emit(ChatEvent::Opened(Opened { session, chat, synced, me, options, running })).await;
    }

    fn saw(&mut self, number: Option<u64>) {
        self.open.after = number.or(self.open.after);
        self.link.made_progress();
    }

    fn logged(&mut self, event: &Event) {
        match event {
            _ if self.reopening.is_some() => {}
            Event::TurnStarted { turn, mode, .. } => {
                // Another client may have chosen a stricter mode.
                self.open.mode = Some(self.open.mode.unwrap_or_default().min(*mode));
                self.started(turn);
            }
            Event::TurnEnded(end) => {
                self.permissions.clear();
                self.turns.ended(end);
            }
            Event::PermissionSettled { request, .. } => drop(self.permissions.remove(request)),
            Event::Output { .. } | Event::Notice { .. } => {}
        }
    }

    fn started(&mut self, turn: &TurnId) {
        self.stored();
        self.turns.started(turn);
    }

    fn stored(&mut self) {
        self.siblings = None;
        self.open.only_if_lost = true;
    }

    /// A chat that has to be made again, on a sibling or after a loss, must not get a freer mode.
    fn note_settings(&mut self, options: &[acp::SessionConfigOption]) {
        for option in options {
            let acp::SessionConfigKind::Select(select) = &option.kind else { continue };
            let value = &*select.current_value.0;
            match &*option.id.0 {
                "model" => self.open.model = value.parse().ok(),
                "mode" => self.open.mode = value.parse().ok(),
                "effort" => self.open.effort = Some(value.to_owned()),
                _ => {}
            }
        }
    }

    fn answer(&mut self, request: &str, option: Option<&acp::PermissionOptionId>) {
        if let Some(answer @ None) = self.permissions.get_mut(request) {
            self.link.send(answer.insert(frames::answer(request, option)).clone());
        }
    }

    fn send_option_change(&self) {
        if let Some((id, value)) = self.option_changes.front() {
            self.link.send(frames::set_option(&self.chat, id, value));
        }
    }

    async fn option_set(&mut self, result: Result<Vec<acp::SessionConfigOption>, Failure>) {
        let Some(_) = self.option_changes.pop_front() else { return };
        self.send_option_change();
        self.note_settings(result.as_deref().unwrap_or_default());
        let failure = result.as_ref().err().cloned();
        self.emit(ChatEvent::OptionSet { options: result.unwrap_or_default(), failure }).await;
    }
}

fn open_sync(project: &Project, http: &Http, options: &ChatOptions) -> ProjectSync {
    let sync = project.sync(http);
    if options.long_lived {
        sync.watch();
    }
    sync
}
