//! Decides when a prompt that is being typed is worth a rehearsal.

use std::time::{Duration, Instant};

use remote_llm_protocol::extension::Event as LogEvent;

use super::Event;

/// For this long after its turn, an agent is taken to be still running.
const STAYS_READY: Duration = Duration::from_secs(60);

#[derive(Default)]
pub struct Readiness {
    /// Before that, the user may not have chosen to upload the project.
    was_asked_for: bool,
    is_agents_turn: bool,
    agent_worked_at: Option<Instant>,
}

impl Readiness {
    /// Says whether to rehearse.
    pub fn ask(&mut self) -> bool {
        self.was_asked_for = true;
        !self.is_agents_turn && self.agent_worked_at.is_none_or(|at| at.elapsed() > STAYS_READY)
    }

    /// Says whether this event calls for a rehearsal.
    pub fn follow(&mut self, event: &Event) -> bool {
        match event {
            Event::Logged(LogEvent::TurnStarted { model, .. }) => {
                self.is_agents_turn = model.is_some()
            }
            Event::Logged(LogEvent::TurnEnded(_)) if self.is_agents_turn => {
                (self.is_agents_turn, self.agent_worked_at) = (false, Some(Instant::now()));
            }
            Event::Opened(..) | Event::Logged(LogEvent::Rewound { .. }) => {
                self.agent_worked_at = None
            }
            Event::OptionSet(options) if !options.is_empty() => {
                self.agent_worked_at = None;
                return self.was_asked_for;
            }
            _ => {}
        }
        false
    }
}
