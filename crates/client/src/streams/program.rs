//! A shell or a command in a sandbox, beside any turn, with its input and output as streams.

use std::time::Duration;

use bytes::Bytes;
use remote_llm_link::{Message, Program, ProgramId, REJOIN_TIME, Resumable, Signal, WindowSize};
use remote_llm_protocol::acp::StopReason;
use remote_llm_protocol::extension::{Base64, Event, Stream, TurnEnd};
use remote_llm_protocol::{Failure, FailureKind, SessionId, TurnId};
use tokio::sync::mpsc;
use tokio::time::{Instant, sleep_until, timeout};
use tokio_util::sync::CancellationToken;

use super::mirror::{Mirror, Outcome};
use super::tether::Tether;
use super::warm_up::WarmUp;
use super::{PortOptions, Ports};
use crate::retry::Retry;
use crate::{ChatEvent, ChatOptions, Finished, Http, Project, Siblings};

/// The gateway gives a program a second to end.
const HANG_UP_TIMEOUT: Duration = Duration::from_secs(3);
const BACKLOG: usize = 16;
const CHANGES_COME_LATER: &str =
    "a turn is running in this copy, and the changes come back with it";

/// Controls a program. Dropping every handle hangs up on it.
#[derive(Clone)]
pub struct ProgramHandle {
    input: mpsc::Sender<Message>,
    controls: mpsc::UnboundedSender<Message>,
}

#[derive(Debug)]
#[expect(clippy::large_enum_variant, reason = "nearly all are the large one")]
pub enum ProgramEvent {
    /// Its output is [`Event::Output`].
    Chat(ChatEvent),
    /// The sandbox is ready, and input is taken from now on.
    Started,
    Online,
    /// Answered with [`ProgramHandle::answer_host`].
    AskHost(String),
    /// The program is over. Its changes are yet to come back.
    Stopped,
    /// The last event, with the program's status. It has none if it was hung up on.
    Finished(Result<Option<i32>, Failure>),
}

struct Run {
    http: Http,
    project: Project,
    options: ChatOptions,
    input: mpsc::Receiver<Message>,
    controls: mpsc::UnboundedReceiver<Message>,
    events: mpsc::Sender<ProgramEvent>,
}

impl ProgramHandle {
    /// Runs it in the first of these sessions that a chat or a shell has open, or else in the one
    /// that the next chat would take.
    pub fn start(
        http: Http,
        project: Project,
        among: Siblings,
        program: Program,
        options: ChatOptions,
    ) -> (Self, mpsc::Receiver<ProgramEvent>) {
        let ((typed, input), (told, controls)) = (mpsc::channel(1), mpsc::unbounded_channel());
        let (events, heard) = mpsc::channel(BACKLOG);
        let mut run = Run { http, project, options, input, controls, events: events.clone() };
        tokio::spawn(async move {
            let (chat_events, mut happenings) = mpsc::channel(BACKLOG);
            let pass_on = async {
                while let Some(event) = happenings.recv().await {
                    let _ = events.send(ProgramEvent::Chat(event)).await;
                }
            };
            let (result, ()) = tokio::join!(run.carry_out(among, program, chat_events), pass_on);
            let _ = events.send(ProgramEvent::Finished(result)).await;
        });
        (Self { input: typed, controls: told }, heard)
    }

    /// Blocks while the program is behind. No bytes end the input. False once it is over.
    pub fn write_blocking(&self, bytes: &[u8]) -> bool {
        let data = (!bytes.is_empty()).then(|| Message::Data(Bytes::copy_from_slice(bytes)));
        self.input.blocking_send(data.unwrap_or(Message::End)).is_ok()
    }

    pub fn resize(&self, size: WindowSize) {
        self.tell(Message::Resize(size));
    }

    pub fn signal(&self, signal: Signal) {
        self.tell(Message::Signal(signal));
    }

    /// `Some` is remembered for the project.
    pub fn answer_host(&self, host: String, allowed: Option<bool>) {
        self.tell(Message::AnswerHost(host, allowed));
    }

    pub fn hang_up(&self) {
        self.tell(Message::HangUp);
    }

    /// The end of a program in the form of a turn's, which is what `--json` prints for any `exec`.
    pub fn finished(status: &Result<Option<i32>, Failure>) -> Finished {
        let (turn, failure) = (TurnId::random(), status.as_ref().err().cloned());
        let end = status.as_ref().ok().map(|exit_code| TurnEnd {
            turn: turn.clone(),
            at: std::time::SystemTime::now().try_into().unwrap_or_default(),
            stop_reason: exit_code.map_or(StopReason::Cancelled, |_| StopReason::EndTurn),
            failure: None,
            exit_code: *exit_code,
            usage: Default::default(),
            changes: None,
            open_tasks: Vec::new(),
        });
        Finished { turn, end, failure, me: None }
    }

    fn tell(&self, message: Message) {
        let _ = self.controls.send(message);
    }
}

impl Run {
    async fn carry_out(
        &mut self,
        among: Siblings,
        mut program: Program,
        events: mpsc::Sender<ChatEvent>,
    ) -> Result<Option<i32>, Failure> {
        let (session, joins) = self.project.session_to_share(&among);
        if self.project.is_copied_to(&session) {
            self.project.check_syncable()?;
            program.subfolder.clone_from(&self.project.subfolder);
        }
        program.allow_hosts.clone_from(&self.options.allow_hosts);
        let only = among.only(&session);
        let result = self.run_in(&session, &only, joins, program, events).await;
        if only.ephemeral {
            let _ = self.http.delete_session(&session).await;
            let _ = self.project.forget(&self.http, &session).await;
        }
        result
    }

    async fn run_in(
        &mut self,
        session: &SessionId,
        only: &Siblings,
        joins: bool,
        program: Program,
        events: mpsc::Sender<ChatEvent>,
    ) -> Result<Option<i32>, Failure> {
        let (http, project) = (self.http.clone(), self.project.clone());
        let _shared = project.share(session)?;
        // Ports have a link of their own, so that no download stands before a key's echo.
        let (expose, watches) = (self.options.expose.clone(), program.terminal.is_some());
        let ports = PortOptions { expose, watches, mirror_with_review: None };
        let ports = Ports::if_needed(&http, &project, session, ports, &events)?;
        let pool = http.clone();
        let on_loss = move || drop(pool.abandon_connections());
        let tether = Tether::open(http.clone(), session.clone(), Default::default(), on_loss);
        tether.first_attempt().await?;
        if let Some(ports) = &ports {
            ports.exposed().await;
        }
        let (review, options) = (self.options.review, &self.options);
        let mut mirror =
            Mirror::new(http.clone(), project.clone(), session.clone(), review, events.clone());
        let warm_up =
            WarmUp { http: &http, project: &project, session: only, options, events: &events };
        warm_up.run(&mut mirror, joins).await?;

        let _typing = project.mark_program(session)?;
        let stop = CancellationToken::new();
        let converse = async {
            let status = self.converse(&tether, program).await;
            let _ = self.events.send(ProgramEvent::Stopped).await;
            stop.cancel();
            status
        };
        let (status, ()) = tokio::join!(converse, mirror.follow(tether.clone(), &stop));
        drop(ports);
        let collected = collect(&mut mirror, status.is_ok(), &events).await;
        let hint = "the server keeps them, and the next run fetches them";
        let status = status?;
        collected.map_err(|it| it.context("the changes have not come back").hint(hint))?;
        Ok(status)
    }

    async fn converse(
        &mut self,
        tether: &Tether,
        program: Program,
    ) -> Result<Option<i32>, Failure> {
        let id = ProgramId(TurnId::random());
        // It is asked for only once. Should that be lost, the rejoin fails, and nothing runs twice.
        let run = Message::Run(id.clone(), Box::new(program));
        let mut conversation = Resumable::new(tether.channel(run).await?);
        let _ = self.events.send(ProgramEvent::Started).await;
        let mut lost_at = None;
        let outcome = loop {
            let (has_room, is_lost) = (conversation.has_room(), !conversation.is_connected());
            if is_lost && lost_at.is_none() {
                lost_at = Some(Instant::now());
                self.tell(ChatEvent::Offline { reason: "the connection broke".to_owned() }).await;
            }
            let deadline = lost_at.unwrap_or_else(Instant::now) + REJOIN_TIME;
            tokio::select! {
                message = conversation.next() => match message {
                    Some(Message::Exited(status)) => break Ok(Some(status)),
                    Some(Message::Failed(failure)) => break Err(failure),
                    Some(message) => conversation.take(self.show(message).await),
                    None => {}
                },
                control = self.controls.recv() => match control {
                    None | Some(Message::HangUp) => break Ok(None),
                    Some(control) => conversation.push(control),
                },
                Some(data) = self.input.recv(), if has_room => conversation.push(data),
                channel = tether.channel(Message::Rejoin(id.clone())), if is_lost => {
                    conversation.resume(channel?);
                    lost_at = None;
                    let _ = self.events.send(ProgramEvent::Online).await;
                }
                () = sleep_until(deadline), if is_lost => {
                    let message = format!("the connection has been down for {} s", REJOIN_TIME.as_secs());
                    return Err(Failure::new(FailureKind::Unavailable, message)
                        .hint("the program has been ended; the next run fetches its changes"));
                }
            }
        };
        conversation.push(Message::HangUp);
        let closed = async {
            while conversation.is_connected() {
                conversation.next().await;
            }
        };
        let _ = timeout(HANG_UP_TIMEOUT, closed).await;
        outcome
    }

    /// Gives how many bytes of output that was.
    async fn show(&self, message: Message) -> usize {
        let (stream, bytes) = match message {
            Message::Data(bytes) => (Stream::Stdout, bytes),
            Message::ErrorData(bytes) => (Stream::Stderr, bytes),
            Message::Notice(text) => {
                self.tell(ChatEvent::Log(Event::Notice { text })).await;
                return 0;
            }
            Message::AskHost(host) => {
                let _ = self.events.send(ProgramEvent::AskHost(host)).await;
                return 0;
            }
            _ => return 0,
        };
        self.tell(ChatEvent::Log(Event::Output { stream, data: Base64(bytes.to_vec()) })).await;
        bytes.len()
    }

    async fn tell(&self, event: ChatEvent) {
        let _ = self.events.send(ProgramEvent::Chat(event)).await;
    }
}

/// The link may have been lost at the very end, and then that is waited out if `is_patient`.
async fn collect(
    mirror: &mut Mirror,
    is_patient: bool,
    events: &mpsc::Sender<ChatEvent>,
) -> Result<(), Failure> {
    let mirror = tokio::sync::Mutex::new(mirror);
    let attempt = || async {
        let mut mirror = mirror.lock().await;
        match mirror.collect().await? {
            Outcome::Done => {}
            Outcome::NoSandbox => mirror.collect_offer().await?,
            Outcome::Busy => {
                let text = CHANGES_COME_LATER.to_owned();
                let _ = events.send(ChatEvent::Log(Event::Notice { text })).await;
            }
        }
        Ok(())
    };
    if is_patient { Retry::alone().run(attempt).await } else { attempt().await }
}
