//! Decides what an agent is sent during one turn, and when that turn is over. A turn is one prompt
//! and all that follows from it: the user's messages, subagents, and what the agent does once a
//! task has ended.

use std::collections::VecDeque;
use std::time::Duration;

use remote_llm_protocol::acp::ContentBlock;
use remote_llm_protocol::conversation::{Steering, Task, TaskState};
use tokio::time::Instant;

use super::activity::Activity;

/// How long an agent that goes on by itself may take to begin, after a task has ended.
const TO_GO_ON: Duration = Duration::from_secs(10);
/// It may have the end of a task in its queue as it answers.
const TO_EMPTY_ITS_QUEUE: Duration = Duration::from_millis(300);
/// A job has no later turn in which its agent could go on. Its task may be a server, which never ends.
const JOBS_WAIT_FOR_TASKS: Duration = Duration::from_secs(300);

pub type Prompt = Vec<ContentBlock>;

#[derive(Debug, PartialEq)]
pub enum Next {
    Prompt(Prompt),
    Steer(Prompt),
    /// The agent and its subagents are to stop.
    Cancel,
    /// For the agent or the user, or at most until this time.
    Wait(Option<Instant>),
    End,
}

/// What a dialogue must know of its agent and its user.
#[derive(Clone, Copy, Default)]
pub struct Parties {
    pub takes_messages: bool,
    pub goes_on_by_itself: bool,
    pub is_job: bool,
}

pub struct Dialogue {
    parties: Parties,
    pub is_prompted: bool,
    /// What the agent has yet to be sent, in order.
    pub waiting: VecDeque<Prompt>,
    steering: Option<Prompt>,
    /// The prompt that runs takes no messages.
    is_deaf: bool,
    /// It has taken a message after its prompt had ended.
    took_late_message: bool,
    course: Course,
    /// Since when nothing has been at work.
    quiet_since: Option<Instant>,
}

#[derive(Clone, Copy, PartialEq)]
enum Course {
    Going,
    ToCancel,
    Cancelled,
}

impl Dialogue {
    pub fn new(waiting: VecDeque<Prompt>, parties: Parties) -> Self {
        Self {
            parties,
            is_prompted: false,
            waiting,
            steering: None,
            is_deaf: false,
            took_late_message: false,
            course: Course::Going,
            quiet_since: None,
        }
    }

    pub fn cancel(&mut self) {
        if self.course == Course::Going {
            self.course = Course::ToCancel;
        }
    }

    /// After a cancel that was only meant to end one prompt.
    pub fn go_on_with(&mut self, prompt: Prompt) {
        self.course = Course::Going;
        self.waiting.push_front(prompt);
    }

    pub fn steered(&mut self, outcome: Steering) {
        let Some(message) = self.steering.take() else { return };
        match outcome {
            Steering::Injected => self.took_late_message |= !self.is_prompted,
            Steering::PromptRequired => {
                self.is_deaf = true;
                self.waiting.push_front(message);
            }
        }
    }

    pub fn next(&mut self, activity: &mut Activity, now: Instant) -> Next {
        if self.course == Course::ToCancel {
            self.course = Course::Cancelled;
            return Next::Cancel;
        }
        if self.course == Course::Going
            && self.steering.is_none()
            && let Some(next) = self.next_to_send(activity)
        {
            self.quiet_since = None;
            return next;
        }
        let has_subagents = activity.subagents().next().is_some();
        if self.is_prompted || self.steering.is_some() || activity.is_busy || has_subagents {
            self.quiet_since = None;
            return Next::Wait(None);
        }
        let end = *self.quiet_since.get_or_insert(now) + self.patience(activity);
        if now < end {
            return Next::Wait(Some(end));
        }
        activity.take_unheeded();
        Next::End
    }

    fn next_to_send(&mut self, activity: &mut Activity) -> Option<Next> {
        if self.is_prompted {
            self.steering = self.waiting.pop_front_if(|_| !self.is_deaf);
            return self.steering.clone().map(Next::Steer);
        }
        if self.waiting.is_empty() && activity.has_unheeded() && !self.parties.goes_on_by_itself {
            self.waiting.push_back(vec![news_of(&activity.take_unheeded()).into()]);
        }
        let prompt = self.waiting.pop_front()?;
        activity.take_unheeded();
        (self.is_prompted, self.is_deaf) = (true, !self.parties.takes_messages);
        Some(Next::Prompt(prompt))
    }

    fn patience(&self, activity: &Activity) -> Duration {
        if self.course != Course::Going {
            Duration::ZERO
        } else if self.parties.is_job && !activity.running().is_empty() {
            JOBS_WAIT_FOR_TASKS
        } else if activity.has_unheeded() {
            TO_GO_ON
        } else if self.parties.goes_on_by_itself && (activity.may_go_on() || self.took_late_message)
        {
            TO_EMPTY_ITS_QUEUE
        } else {
            Duration::ZERO
        }
    }
}

fn news_of(ended: &[Task]) -> String {
    let line = |task: &Task| {
        let how = if task.state == TaskState::Done { "ended" } else { "failed" };
        format!("This task of yours has {how}: {}\n", task.title)
    };
    let lines = String::from_iter(ended.iter().map(line));
    format!(
        "<context>\nThis is not from the user.\n{lines}Go on, if anything is left to do.\n</context>"
    )
}

#[cfg(test)]
mod tests;
