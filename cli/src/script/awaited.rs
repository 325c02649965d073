//! When a run is over: after its turn, the tasks that it began, and the agent's turns after those.

use remote_llm_client::{ChatEvent, Finished};
use remote_llm_protocol::conversation::{Task, TaskState};
use remote_llm_protocol::extension::Event;
use remote_llm_protocol::{Failure, TurnId};

use crate::output::Exit;
use crate::view::notices;

pub struct AwaitedWork {
    /// Those that began in this run and have not ended.
    pub tasks: Vec<Task>,
    is_exec: bool,
    /// Those whose end is awaited.
    turns: Vec<TurnId>,
    /// The first of those is known.
    has_turn: bool,
    /// What comes before that turn's start belongs to someone else.
    has_started: bool,
    /// As far as the log has come.
    is_in_turn: bool,
    was_stopped: bool,
    changes_wait: bool,
}

impl AwaitedWork {
    /// Without a turn, that one is awaited which runs when the chat opens.
    pub fn new(turn: Option<TurnId>, is_exec: bool) -> Self {
        let (has_turn, turns) = (turn.is_some(), Vec::from_iter(turn));
        Self {
            tasks: Vec::new(),
            is_exec,
            turns,
            has_turn,
            has_started: false,
            is_in_turn: true,
            was_stopped: false,
            changes_wait: false,
        }
    }

    pub fn waits_only_for_tasks(&self) -> bool {
        self.turns.is_empty() && !self.tasks.is_empty()
    }

    /// How the run has ended, if this event ends it.
    pub fn outcome(&mut self, event: ChatEvent) -> Option<Result<Exit, Failure>> {
        match event {
            ChatEvent::Log(Event::TurnStarted { .. }) => self.is_in_turn = true,
            ChatEvent::Log(Event::TurnEnded(_)) => self.is_in_turn = false,
            _ => {}
        }
        match event {
            ChatEvent::Opened(opened) if !self.has_turn => {
                (self.has_turn, self.has_started) = (true, true);
                self.turns.extend(opened.running);
            }
            ChatEvent::Log(Event::TurnStarted { turn, .. }) if self.turns.contains(&turn) => {
                self.has_started = true
            }
            ChatEvent::Log(Event::TurnStarted { turn, by_agent: true, .. }) if self.has_started => {
                self.turns.push(turn)
            }
            ChatEvent::Log(Event::Task { task }) if self.has_started => {
                let was_awaited = self.tasks.extract_if(.., |it| it.id == task.id).count() > 0;
                // Outside a turn, it was not the agent that gave the task up.
                self.was_stopped |=
                    was_awaited && task.state == TaskState::Stopped && !self.is_in_turn;
                self.tasks.extend((task.state == TaskState::Running).then_some(task));
            }
            ChatEvent::Log(Event::TurnEnded(end)) => {
                self.tasks.retain(|task| end.open_tasks.iter().any(|open| open.id == task.id))
            }
            ChatEvent::Changes { report, .. } => self.changes_wait |= report.waits(),
            ChatEvent::Finished(finished) if self.turns.contains(&finished.turn) => {
                self.turns.retain(|turn| *turn != finished.turn);
                if let Some(early) = self.early_end(*finished) {
                    return Some(early);
                }
            }
            ChatEvent::Failed(failure) => return Some(Err(failure)),
            _ => {}
        }
        let is_over = self.has_turn && self.turns.is_empty() && self.tasks.is_empty();
        is_over.then(|| match self.was_stopped {
            true => Err(Failure::other("background work was stopped before its end")),
            false => Ok(Exit::unless_waiting(self.changes_wait)),
        })
    }

    pub fn unfinished(&self) -> Failure {
        Failure::other(notices::still_running(&self.tasks))
            .hint("`remote-llm --continue` follows that work, and --wait-for-tasks waits longer")
    }

    /// A turn that has not gone well ends the run.
    fn early_end(&self, finished: Finished) -> Option<Result<Exit, Failure>> {
        let stopped_short = notices::stopped_short(finished.stop_reason());
        Some(match (finished.failure, finished.end.and_then(|end| end.exit_code), stopped_short) {
            (Some(failure), ..) => Err(failure),
            (_, Some(status), _) if status != 0 && self.is_exec => Ok(Exit::Status(status)),
            (.., Some(reason)) => Err(Failure::other(reason)),
            (_, Some(status), _) if status != 0 => {
                Err(Failure::other(format!("the command ended with status {status}")))
            }
            _ => return None,
        })
    }
}
