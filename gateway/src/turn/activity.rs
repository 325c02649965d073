//! What an agent does beside answering a prompt: its tasks, and the work that it begins by itself.

use remote_llm_protocol::conversation::{Task, TaskKind, TaskState};

const MAX_RUNNING: usize = 64;
const MAX_TEXT_BYTES: usize = 1024;

#[derive(Default)]
pub struct Activity {
    /// It says that it is at work. Only agents that can go on by themselves say so.
    pub is_busy: bool,
    running: Vec<Task>,
    /// These ended while the agent did nothing, so it has yet to deal with them.
    unheeded: Vec<Task>,
    /// A task has run since the last turn began.
    has_had_tasks: bool,
}

impl Activity {
    /// Says whether this is news. `is_prompted` is whether the agent is answering a prompt.
    pub fn note(&mut self, task: &Task, is_prompted: bool) -> bool {
        let place = self.running.iter().position(|running| running.id == task.id);
        match (place, task.state) {
            _ if task.id.len() + task.title.len() > MAX_TEXT_BYTES && place.is_none() => {
                return false;
            }
            (None, TaskState::Running) if self.running.len() < MAX_RUNNING => {
                self.running.push(task.clone());
            }
            (None, _) | (_, TaskState::Running) => return false,
            (Some(place), state) => {
                let ended = Task { state, ..self.running.remove(place) };
                let is_heeded = is_prompted || self.is_busy || state == TaskState::Stopped;
                if !is_heeded && self.unheeded.len() < MAX_RUNNING {
                    self.unheeded.push(ended);
                }
            }
        }
        self.has_had_tasks = true;
        true
    }

    pub fn set_busy(&mut self, is_busy: bool) {
        self.is_busy = is_busy;
        if is_busy {
            self.unheeded.clear();
        }
    }

    pub fn forget_past_tasks(&mut self) {
        self.has_had_tasks = !self.running.is_empty() || !self.unheeded.is_empty();
    }

    pub fn running(&self) -> &[Task] {
        &self.running
    }

    pub fn subagents(&self) -> impl Iterator<Item = &Task> {
        self.running.iter().filter(|task| task.kind == TaskKind::Subagent)
    }

    pub fn has_unheeded(&self) -> bool {
        !self.unheeded.is_empty()
    }

    pub fn take_unheeded(&mut self) -> Vec<Task> {
        std::mem::take(&mut self.unheeded)
    }

    /// Only a task is a reason to go on without a prompt.
    pub fn may_go_on(&self) -> bool {
        self.has_had_tasks
    }

    pub fn has_only_past_tasks(&self) -> bool {
        self.has_had_tasks && self.running.is_empty()
    }

    pub fn wants_turn(&self) -> bool {
        self.may_go_on()
            && (self.is_busy || self.has_unheeded() || self.subagents().next().is_some())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// A step is `busy`, `turn`, or a state of the one task.
    fn after(steps: &str) -> Activity {
        let mut activity = Activity::default();
        for step in steps.split_whitespace() {
            match step {
                "busy" => activity.set_busy(true),
                "turn" => activity.forget_past_tasks(),
                state => {
                    let task = serde_json::json!({"id": "1", "kind": "background", "title": "", "state": state});
                    activity.note(&serde_json::from_value(task).unwrap(), false);
                }
            }
        }
        activity
    }

    #[test]
    fn only_a_task_lets_an_agent_start_a_turn() {
        for (steps, wants_turn) in [
            ("busy", false),
            ("done", false),
            ("running", false),
            ("running done", true),
            ("running failed", true),
            ("running stopped", false),
            ("running turn busy", true),
            ("running stopped busy", true),
            ("running stopped turn busy", false),
        ] {
            assert_eq!(after(steps).wants_turn(), wants_turn, "{steps}");
        }
    }
}
