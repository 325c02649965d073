//! The pieces of work that a session's task hands out. Each borrows the session's runtime, and
//! reports an end even after a panic.

use std::panic::AssertUnwindSafe;
use std::sync::Arc;

use futures_util::FutureExt;
use remote_llm_protocol::Failure;
use remote_llm_turns::session::{Stop, TurnResult};
use tokio::sync::watch;

use super::prepare::{self, Prepared};
use super::rehearsal::rehearse;
use super::relay::stopped;
use super::runtime::SessionRuntime;
use super::{TurnServices, run};
use crate::session::{Session, Turn, TurnKind};

pub struct Work {
    pub services: Arc<TurnServices>,
    pub session: Arc<Session>,
    pub runtime: Option<Box<SessionRuntime>>,
    pub stop: watch::Receiver<Option<Stop>>,
}

pub enum Done {
    Prepared(Result<Box<Prepared>, TurnResult>),
    Ran(TurnResult),
    SandboxStopped,
}

type Returned = (Done, Option<Box<SessionRuntime>>);

impl Work {
    pub async fn prepare(mut self, turn: Arc<Turn>) -> Returned {
        let (services, session, runtime) = (&self.services, &self.session, &mut self.runtime);
        let prepare = async {
            match turn.kind {
                TurnKind::Rehearsal => {
                    rehearse(services, session, &turn, runtime).await?;
                    Err(TurnResult::Rehearsed)
                }
                _ => prepare::prepare(services, session, &turn, runtime).await,
            }
        };
        let prepared = tokio::select! {
            biased;
            stop = stopped(&mut self.stop, &turn) => Ok(Err(stop.before_start())),
            prepared = AssertUnwindSafe(prepare).catch_unwind() => prepared,
        };
        let prepared = match prepared {
            Ok(prepared) => prepared.map(Box::new),
            Err(_) => Err(self.end_after_panic(&turn).await),
        };
        if let (Err(result), TurnKind::ByAgent) = (&prepared, &turn.kind) {
            self.give_up_agent(&turn, result).await;
        }
        (Done::Prepared(prepared), self.runtime)
    }

    pub async fn run(mut self, prepared: Box<Prepared>) -> Returned {
        let turn = prepared.turn.clone();
        let (runtime, stop) = (&mut self.runtime, self.stop.clone());
        let run = run::run(&self.services, &self.session, *prepared, runtime, stop);
        let result = match AssertUnwindSafe(run).catch_unwind().await {
            Ok(result) => result,
            Err(_) => self.end_after_panic(&turn).await,
        };
        (Done::Ran(result), self.runtime)
    }

    pub async fn stop_sandbox(self) -> Returned {
        let Self { services, session, runtime, .. } = self;
        let stop = async {
            let Some(runtime) = runtime else { return Ok(()) };
            runtime.stop().await;
            if session.status().closing.is_some() {
                return Ok(());
            }
            // What background processes wrote is offered like any edit, and kept as long.
            session.copy.capture(None).await?;
            session.copy.release().await;
            if !services.draining.is_cancelled() {
                services.disk.measure(&session, true).await;
            }
            session.save().await.map(|()| session.saver.note_change(&session.id))
        };
        if let Ok(Err(failure)) = AssertUnwindSafe(stop).catch_unwind().await {
            tracing::warn!(%failure, "could not put a session to rest");
        }
        (Done::SandboxStopped, None)
    }

    /// An agent that is refused its own turn would ask again at once.
    async fn give_up_agent(&mut self, turn: &Turn, result: &TurnResult) {
        if let TurnResult::Refused(failure) = result {
            let cause = self.services.sessions.workspaces.conceal(failure.clone()).message;
            turn.chat.notice(format!("The agent could not go on after its task: {cause}"));
        }
        if let Some(runtime) = &mut self.runtime {
            runtime.stop_agent().await;
        }
        let _ = turn.chat.log.flush();
    }

    /// A turn that had started ends as one that a crash cut, so that its followers see an end.
    async fn end_after_panic(&mut self, turn: &Turn) -> TurnResult {
        let failure = Failure::other("the server met a fault of its own in this turn")
            .hint("try again, and ask the operator to report the server's log");
        turn.chat.questions.close();
        if let Some(runtime) = self.runtime.take() {
            runtime.stop().await;
        }
        let end = async {
            let store = &self.services.sessions.store;
            self.session.end_cut_turn(store, &turn.chat, failure.clone()).await?;
            self.session.mark_running(None).await
        };
        if let Ok(Err(failure)) = AssertUnwindSafe(end).catch_unwind().await {
            tracing::warn!(%failure, "could not log the end of a turn that panicked");
        }
        let end = turn.chat.ending_of(&turn.request.turn);
        end.map_or(TurnResult::Refused(failure), |end| TurnResult::Ended(Box::new(end)))
    }
}
