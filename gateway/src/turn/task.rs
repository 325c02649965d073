//! The task that owns a session. It tells [`State`] what happens, and carries out what that decides.

use std::collections::HashMap;
use std::future::pending;
use std::sync::Arc;
use std::time::Duration;

use remote_llm_protocol::files::Manifest;
use remote_llm_turns::session::{
    ClaimId, Effect, Event, Intake, Phase, State, Stop, Submission, Timer, TurnResult,
};
use tokio::sync::{oneshot, watch};
use tokio::task::JoinSet;
use tokio::time::{Instant, sleep_until};
use tokio_util::task::task_tracker::TaskTrackerToken;

use super::TurnServices;
use super::prepare::Prepared;
use super::runtime::SessionRuntime;
use super::work::{Done, Work};
use crate::limits::Limits;
use crate::session::mailbox::{Mailbox, Message};
use crate::session::{Session, Status, Turn, TurnKind};

/// How long a turn that waits for an upload also waits for its client to come back.
const ABANDONED_AFTER: Duration = Duration::from_secs(5);

/// Waits for a turn that the agent starts.
const NOBODY: ClaimId = ClaimId(u64::MAX);

pub struct SessionTask {
    services: Arc<TurnServices>,
    mailbox: Mailbox,
    state: State<Arc<Turn>>,
    /// Keeps the session in memory, and the server from stopping, until the state is asleep.
    awake: Option<(Arc<Session>, TaskTrackerToken)>,
    /// The work borrows it, and gives it back when it is done.
    runtime: Option<Box<SessionRuntime>>,
    /// At most one piece. It runs apart, so that messages are heard meanwhile.
    work: JoinSet<(Done, Option<Box<SessionRuntime>>)>,
    stop_work: Option<watch::Sender<Option<Stop>>>,
    /// From the end of a preparation to the effect that runs it.
    prepared: Option<Box<Prepared>>,
    timer: Option<(Timer, Instant)>,
    tickets: HashMap<ClaimId, oneshot::Sender<TurnResult>>,
}

impl SessionTask {
    pub fn new(services: Arc<TurnServices>, mailbox: Mailbox) -> Self {
        Self {
            services,
            mailbox,
            state: State::default(),
            awake: None,
            runtime: None,
            work: JoinSet::new(),
            stop_work: None,
            prepared: None,
            timer: None,
            tickets: HashMap::new(),
        }
    }

    /// Thousands of sessions may wait here, so the large futures are boxed.
    pub async fn run(mut self) {
        loop {
            let is_open = *self.state.intake() == Intake::Open;
            let idle_runtime = self.runtime.as_mut().filter(|_| *self.state.phase() == Phase::Idle);
            let watched = async {
                match idle_runtime {
                    Some(runtime) => Box::pin(runtime.watch_between_turns()).await,
                    None => pending().await,
                }
            };
            let deadline = self.timer.map_or_else(Instant::now, |(_, deadline)| deadline);
            let event = tokio::select! {
                biased;
                () = self.services.draining.cancelled(), if is_open => Event::Drain,
                Some(Ok((done, runtime))) = self.work.join_next() => {
                    self.runtime = runtime;
                    self.event_after(done)
                }
                envelope = self.mailbox.messages.recv() => {
                    let Some((session, message)) = envelope else { return };
                    Box::pin(self.receive(session, *message)).await;
                    continue;
                }
                turn = watched => match turn {
                    Some(turn) => Event::Submitted {
                        claim: NOBODY,
                        submission: submission_of(Arc::new(turn)),
                        logged: None,
                    },
                    None => Event::SandboxUnwanted,
                },
                () = sleep_until(deadline), if self.timer.is_some() => Event::TimedOut,
            };
            Box::pin(self.step(event)).await;
        }
    }

    async fn receive(&mut self, session: Arc<Session>, message: Message) {
        let (event, borrower) = match message {
            Message::Write(_) if *self.state.phase() == Phase::Closed => return,
            Message::Write(write) => return write.await,
            Message::Event(event) => (event, None),
            Message::BorrowCopy(claim, answer) => (Event::CopyWanted(claim), Some((claim, answer))),
            Message::Submit(claim, turn, answer) => {
                self.tickets.retain(|_, ticket| !ticket.is_closed());
                self.tickets.insert(claim, answer);
                let logged = turn.chat.ending_of(&turn.request.turn).map(Box::new);
                (Event::Submitted { claim, submission: submission_of(turn), logged }, None)
            }
        };
        self.awake.get_or_insert_with(|| (session, self.services.awake_sessions.token()));
        self.step(event).await;
        if let Some((claim, answer)) = borrower {
            let _ = answer.send(*self.state.phase() == Phase::CopyLent(claim));
        }
    }

    fn event_after(&mut self, done: Done) -> Event<Arc<Turn>> {
        match done {
            Done::Prepared(prepared) => {
                Event::Prepared(prepared.map(|it| self.prepared = Some(it)))
            }
            Done::Ran(result) => Event::Ran(result),
            Done::SandboxStopped => Event::SandboxStopped,
        }
    }

    async fn step(&mut self, event: Event<Arc<Turn>>) {
        let effects = self.state.step(event);
        // Whoever has an answer finds the status that goes with it.
        self.show_status();
        if let Some((session, _)) = &self.awake {
            let session = session.clone();
            for effect in effects {
                self.perform(&session, effect).await;
            }
        }
        self.prepared = None;
        self.awake.take_if(|_| self.state.is_asleep());
        if self.state.timer() != self.timer.map(|(timer, _)| timer) {
            let Limits { idle_time, turn_time, .. } = self.services.limits;
            let length = |timer| match timer {
                Timer::Idle if self.has_tasks() => idle_time.max(turn_time),
                Timer::Idle => idle_time,
                Timer::Abandoned => ABANDONED_AFTER,
            };
            self.timer = self.state.timer().map(|timer| (timer, Instant::now() + length(timer)));
        }
    }

    async fn perform(&mut self, session: &Arc<Session>, effect: Effect<Arc<Turn>>) {
        match effect {
            Effect::Answer(claim, result) => {
                self.tickets.remove(&claim).map(|ticket| ticket.send(result));
            }
            Effect::Prepare(turn) => {
                let work = self.lend(session);
                self.work.spawn(work.prepare(turn));
            }
            Effect::Run => {
                let prepared = self.prepared.take().expect("only a prepared turn runs");
                let work = self.lend(session);
                self.work.spawn(work.run(prepared));
            }
            Effect::StopSandbox => {
                let work = self.lend(session);
                self.work.spawn(work.stop_sandbox());
            }
            Effect::InterruptPreparation => self.stop_work(Stop::Cancelled),
            Effect::StopRun(stop) => self.stop_work(stop),
            Effect::Save(turn) => {
                session.publish();
                let saved = turn.chat.save().await.and(session.save_from_task().await);
                let log = turn.chat.log.clone();
                tokio::spawn(async move {
                    if let Err(failure) = saved.and(log.rest().await) {
                        tracing::warn!(%failure, "a turn is not safe on disk");
                    }
                });
            }
        }
    }

    fn lend(&mut self, session: &Arc<Session>) -> Work {
        let stop = self.stop_work.insert(watch::Sender::new(None)).subscribe();
        let (services, runtime) = (self.services.clone(), self.runtime.take());
        Work { services, session: session.clone(), runtime, stop }
    }

    /// The first reason holds.
    fn stop_work(&self, stop: Stop) {
        if let Some(sender) = &self.stop_work {
            sender.send_modify(|reason| *reason = reason.take().or(Some(stop)));
        }
    }

    fn has_tasks(&self) -> bool {
        self.runtime.as_ref().is_some_and(|it| !it.open_tasks().is_empty())
    }

    fn show_status(&self) {
        self.mailbox.status.send_replace(Status {
            phase: self.state.phase().clone(),
            turns: self
                .state
                .turns()
                .filter(|it| !it.is_rehearsal)
                .map(|it| it.request.clone())
                .collect(),
            has_unused_sandbox: self.state.timer() == Some(Timer::Idle),
            has_tasks: self.has_tasks(),
            closing: match self.state.intake() {
                Intake::Closing(stop) => Some(stop.clone()),
                Intake::Open | Intake::Draining => None,
            },
        });
    }
}

fn submission_of(turn: Arc<Turn>) -> Submission<Arc<Turn>> {
    let manifest = turn.request.sync.as_ref().map(|sync| &sync.manifest);
    let awaits_upload = matches!(manifest, Some(Manifest::Paged { .. }));
    Submission {
        key: turn.key(),
        may_queue: !turn.request.no_queue,
        awaits_upload,
        is_rehearsal: matches!(turn.kind, TurnKind::Rehearsal),
        request: turn,
    }
}
