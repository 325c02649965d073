//! The chat's task. It tells [`State`] what happens, and carries out what that decides.

use std::collections::VecDeque;

use remote_llm_protocol::conversation::Steering;
use remote_llm_protocol::extension::{OpenChat, Welcome};
use remote_llm_protocol::http::Me;
use remote_llm_protocol::{Failure, TurnId, rpc};
use remote_llm_turns::client::{Asked, Effect, Standing, State};
use tokio::sync::mpsc;
use tokio::task::JoinSet;

use super::connection::{Connection, ConnectionEvent};
use super::frames::{self, Incoming};
use super::local::Local;
use super::readiness::Readiness;
use super::so_far::{self, Wishes};
use super::workspace::{Done, Outgoing, Queued, Workspace};
use super::{ChatEvent, ChatOptions, Command, Event, Opened, Target};
use crate::transfer::ProjectSync;
use crate::{Http, Offered, Project, Whose};

pub struct Driver {
    state: State<Queued, Outgoing>,
    workspace: Workspace,
    connection: Connection,
    /// The scan or write-back that runs. Neither it nor the upload may hold up the socket.
    work: JoinSet<Done>,
    upload: JoinSet<Result<(), Failure>>,
    events: mpsc::Sender<ChatEvent>,
    me: Option<Me>,
    wishes: Wishes,
    local: Local,
    readiness: Readiness,
}

impl Driver {
    pub fn new(
        http: Http,
        project: Project,
        target: Target,
        options: ChatOptions,
        local: Local,
        events: mpsc::Sender<ChatEvent>,
    ) -> Result<Self, Failure> {
        // Asked before this chat takes a session, which then no longer counts as abandoned.
        let has_leftovers = project.has_abandoned_turns();
        let standing = match target {
            Target::New(_) => Standing::New,
            Target::Existing { history, .. } => Standing::Existing { with_history: history },
        };
        let (model, effort) = (options.model.clone(), options.effort.clone());
        let settings = OpenChat { model, mode: options.mode, effort, ..OpenChat::default() };
        let workspace = Workspace::new(http, project, target, options, events.clone())?;
        Ok(Self {
            state: State::new(standing, settings, has_leftovers && workspace.takes_leftovers()),
            connection: workspace.connect(),
            workspace,
            work: JoinSet::new(),
            upload: JoinSet::new(),
            events,
            me: None,
            local,
            wishes: Wishes::default(),
            readiness: Readiness::default(),
        })
    }

    pub async fn run(mut self, mut commands: mpsc::UnboundedReceiver<Command>) {
        let result = self.serve(&mut commands).await;
        self.local.close().await;
        self.work.shutdown().await;
        self.upload.shutdown().await;
        self.connection.close().await;
        // The end of the events tells a face that the session is free.
        self.workspace.leave(result.is_ok() && self.state.was_opened()).await;
        if let Err(failure) = result {
            let _ = self.events.send(ChatEvent::Failed(failure)).await;
        }
    }

    async fn serve(
        &mut self,
        commands: &mut mpsc::UnboundedReceiver<Command>,
    ) -> Result<(), Failure> {
        loop {
            let mut downloads = self.workspace.sync.as_ref().map(ProjectSync::downloads);
            self.connection.set_in_turn(self.state.is_busy());
            tokio::select! {
                command = commands.recv() => match command {
                    None | Some(Command::Close) => return Ok(()),
                    Some(Command::SetReview(review)) => self.workspace.options.review = review,
                    Some(Command::AnswerPort(port, opens)) => self.workspace.joined.answer(port, opens),
                    Some(Command::Forward(port, local_port)) => {
                        if let Err(failure) = self.workspace.joined.forward(port, local_port) {
                            self.emit(ChatEvent::Warning(failure)).await;
                        }
                    }
                    Some(Command::Prompt(turn, prompt)) => {
                        let review = self.workspace.options.review;
                        self.step(Event::Prompt(turn, Queued { prompt: Some(prompt), review })).await;
                    }
                    Some(Command::GetReady) => {
                        if self.readiness.ask() {
                            self.step(self.rehearsal()).await;
                        }
                    }
                    Some(Command::Steer(id, prompt)) => {
                        let review = self.workspace.options.review;
                        self.step(Event::Steer(id, Queued { prompt: Some(prompt), review })).await;
                    }
                    Some(Command::AnswerLocal(id, answer)) => self.local.answer(&id, answer),
                    Some(Command::ShowSoFar(reply)) => self.workspace.show_so_far(reply),
                    Some(Command::FetchSoFar(reply)) if !self.workspace.is_home() => {
                        let _ = reply.send(Err(so_far::for_another()));
                    }
                    Some(Command::FetchSoFar(reply)) => {
                        let wish = self.wishes.add(reply);
                        self.step(Event::FetchSoFar(wish)).await;
                    }
                    Some(Command::Event(event)) => self.step(event).await,
                },
                event = self.connection.next() => match event? {
                    ConnectionEvent::Connected => {
                        self.connection.send(frames::initialize(&self.workspace.hello));
                        self.step(Event::Connected).await;
                    }
                    ConnectionEvent::Frame(text) => self.receive(frames::read(&text)?).await?,
                    ConnectionEvent::Lost(reason) => {
                        self.emit(ChatEvent::Offline { reason }).await;
                        self.step(Event::Disconnected).await;
                    }
                },
                Some((done, total)) = async {
                    let downloads = downloads.as_mut()?;
                    downloads.changed().await.ok()?;
                    Some(*downloads.borrow())
                } => drop(self.events.try_send(ChatEvent::Download { done, total })),
                Some(done) = self.work.join_next() => self.take(done.map_err(stopped)?).await,
                Some(uploaded) = self.upload.join_next() => {
                    if let Err(failure) = uploaded.map_err(stopped)? {
                        self.step(Event::UploadFailed(failure)).await;
                    }
                }
            }
        }
    }

    async fn step(&mut self, event: Event) {
        self.local.follow(&event, self.state.was_opened(), || self.workspace.place());
        let rehearsal = self.readiness.follow(&event).then(|| self.rehearsal());
        let events = [event].into_iter().chain(rehearsal);
        let mut effects = VecDeque::from_iter(events.flat_map(|event| self.state.step(event)));
        while let Some(effect) = effects.pop_front() {
            if let Some(event) = self.perform(effect).await {
                effects.extend(self.state.step(event));
            }
        }
    }

    fn rehearsal(&self) -> Event {
        let review = self.workspace.options.review;
        Event::Rehearse(TurnId::random(), Queued { prompt: None, review })
    }

    /// Gives the event that follows, if that is known at once.
    async fn perform(&mut self, effect: Effect<Queued, Outgoing>) -> Option<Event> {
        let (chat, connection) = (&self.workspace.chat, &self.connection);
        match effect {
            Effect::OpenNew(open) => connection.send(frames::open_any(chat, open)),
            Effect::OpenExisting { open, with_history } => {
                connection.send(frames::open_existing(chat, with_history, &open));
            }
            Effect::SendOption(it) => connection.send(frames::set_option(chat, it.id, it.value)),
            Effect::SendPrompt(outgoing) => connection.send(outgoing.frame.to_string()),
            Effect::SendCancel(turn) => connection.send(frames::cancel(chat, turn)),
            Effect::SendMessage(id, queued) => {
                match queued.prompt.and_then(|it| frames::steer(chat, id, it)) {
                    Some(frame) => connection.send(frame),
                    None => return Some(Event::Steered(Steering::PromptRequired)),
                }
            }
            Effect::SendStopTask(task) => connection.send(frames::stop_task(chat, task)),
            Effect::SendAnswer(it) => {
                connection.send(rpc::response(&it.request.into(), &it.result))
            }
            Effect::Scan { turn, prompt, may_queue } => {
                self.work.spawn(self.workspace.scan(turn, prompt, may_queue, &self.local));
            }
            Effect::Upload(outgoing) => {
                self.upload = JoinSet::new();
                let (upload, retry) = (outgoing.upload?, connection.retry());
                let events = self.events.clone();
                let progress =
                    move |done, total| drop(events.try_send(ChatEvent::Upload { done, total }));
                self.upload.spawn(async move { retry.run(|| upload.run(&progress)).await });
            }
            Effect::StopUpload => self.upload = JoinSet::new(),
            Effect::MoveToSibling => {
                let moved = self.workspace.move_to_sibling();
                return Some(Event::Moved(moved.map(|connection| self.connection = connection)));
            }
            Effect::MarkSettled => self.workspace.mark_settled(),
            Effect::WriteBack(changes) => {
                match self.workspace.write_back(changes, connection.retry()) {
                    Some(work) => drop(self.work.spawn(work)),
                    None => return Some(Event::WroteBack(Ok(()))),
                }
            }
            Effect::Ask(Asked::Permission(it)) => self.emit(ChatEvent::Permission(it)).await,
            Effect::Ask(Asked::Question(it)) => self.emit(ChatEvent::Question(it)).await,
            Effect::Fetched(wish, result) => self.wishes.answer(wish, result),
            Effect::Warn(failure) => self.emit(ChatEvent::Warning(failure)).await,
            Effect::Finished(finished) => self.emit(ChatEvent::Finished(finished)).await,
        }
        None
    }

    async fn take(&mut self, done: Done) {
        match done {
            Done::Scanned(Ok((request, skipped))) => {
                self.step(Event::Scanned(Ok(request))).await;
                if self.workspace.skipped != skipped {
                    self.workspace.skipped.clone_from(&skipped);
                    self.emit(ChatEvent::Skipped { files: skipped }).await;
                }
            }
            Done::Scanned(Err(failure)) => self.step(Event::Scanned(Err(failure))).await,
            Done::WroteBack(Ok(written)) => {
                if let Some(confirmed) = written.confirmed {
                    self.connection.send(frames::confirm(confirmed));
                }
                for event in written.events {
                    self.wishes.note(&event);
                    self.emit(event).await;
                }
                self.step(Event::WroteBack(Ok(()))).await;
            }
            Done::WroteBack(Err(failure)) => self.step(Event::WroteBack(Err(failure))).await,
        }
    }

    async fn receive(&mut self, incoming: Incoming) -> Result<(), Failure> {
        match incoming {
            Incoming::Welcome(welcome) => self.welcomed(welcome?).await,
            Incoming::Opened(opened) => {
                let (opened, options) = opened?;
                let shown = Opened {
                    session: self.workspace.session.clone(),
                    chat: self.workspace.chat.clone(),
                    synced: self.workspace.sync.is_some(),
                    me: self.me.clone(),
                    options: options.clone(),
                    running: opened.running.clone().filter(|_| !opened.waiting),
                };
                self.step(Event::Opened(opened, options)).await;
                self.emit(ChatEvent::Opened(shown)).await;
                if let Some(notice) = self.workspace.joined.notice.take() {
                    self.emit(ChatEvent::Log(notice)).await;
                }
            }
            Incoming::Reply(reply) => self.step(Event::Replied(reply)).await,
            Incoming::OptionSet(result) => {
                let failure = result.as_ref().err().cloned();
                let options = result.unwrap_or_default();
                self.emit(ChatEvent::OptionSet { options: options.clone(), failure }).await;
                self.step(Event::OptionSet(options)).await;
            }
            Incoming::Update(number, update) => {
                self.saw(number).await;
                self.emit(ChatEvent::Update(update)).await;
            }
            Incoming::Log(number, event) => {
                self.saw(number).await;
                self.emit(ChatEvent::Log(event.clone())).await;
                self.step(Event::Logged(event)).await;
            }
            Incoming::Asked(asked) => self.step(Event::Asked(asked)).await,
            Incoming::Steered(outcome) => self.step(Event::Steered(outcome)).await,
            Incoming::NotStopped(failure) => self.emit(ChatEvent::Warning(failure)).await,
            Incoming::HistoryWanted => {
                self.workspace
                    .sync
                    .iter()
                    .for_each(|sync| sync.hurry_history(&self.workspace.session));
            }
            Incoming::Unknown(answer) => self.connection.send(answer),
            Incoming::Deleted(_) | Incoming::Ignored => {}
        }
        Ok(())
    }

    /// Notes which of the project's sessions have changes to collect.
    async fn welcomed(&mut self, welcome: Welcome) {
        let is_first = self.me.replace(welcome.me).is_none();
        for Offered { whose, session, files, .. } in self.workspace.offered(&welcome.offering) {
            match whose {
                Whose::Here => {
                    let is_the_chats = session == self.workspace.session;
                    self.step(Event::Offering { session, is_the_chats }).await;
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

    async fn saw(&mut self, number: Option<u64>) {
        self.connection.made_progress();
        if let Some(number) = number {
            self.step(Event::Saw(number)).await;
        }
    }

    /// Events that nobody reads any more are dropped; the chat then ends with its last handle.
    async fn emit(&mut self, event: ChatEvent) {
        let _ = self.events.send(event).await;
    }
}

fn stopped(error: tokio::task::JoinError) -> Failure {
    Failure::because("sync stopped", &error)
}
