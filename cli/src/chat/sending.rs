//! A typed line on its way: as a turn, as a message into the turn that runs, or into the queue.

use remote_llm_client::Prompt;
use remote_llm_protocol::acp::{ContentChunk, SessionUpdate};
use remote_llm_protocol::{Failure, TurnId, shell_command};

use super::App;
use super::queue::Queued;
use super::status::{RunningTurn, TurnPhase};
use crate::attachments;

/// What a line does if a turn runs.
#[derive(Clone, Copy, PartialEq)]
pub enum DuringTurn {
    Steer,
    Queue,
}

/// A message that the log does not have yet.
pub struct Steering {
    pub id: TurnId,
    pub text: String,
}

impl App {
    pub async fn submit(&mut self, during_turn: DuringTurn) -> Result<(), Failure> {
        let text = self.editor.replace(String::new());
        let text = text.trim_end();
        self.is_typing = false;
        if text.is_empty() {
            return Ok(());
        }
        if let Err(failure) = self.history.add(text) {
            self.complain(&failure);
        }
        if self.run_command(text).await? {
            return Ok(());
        }
        let is_command =
            shell_command::in_text(text).is_some() || super::slash::name_in(text).is_some();
        match during_turn {
            DuringTurn::Steer if self.can_steer() && !is_command => self.steer(text.to_owned()),
            _ => self.send(text.to_owned()),
        }
        Ok(())
    }

    pub fn can_steer(&self) -> bool {
        let listens = |turn: &RunningTurn| {
            matches!(
                turn.phase,
                TurnPhase::Starting | TurnPhase::Uploading(..) | TurnPhase::Working
            )
        };
        self.status.turn.as_ref().is_some_and(listens) && !self.transcript.is_command
    }

    /// Starts a turn, or queues the prompt behind the one that runs.
    pub fn send(&mut self, text: String) {
        if self.status.is_busy() {
            return self.queued.push_back(Queued::Prompt(text));
        }
        let Some(prompt) = self.compose(&text) else {
            self.queued.push_front(Queued::Prompt(text));
            return self.unqueue();
        };
        if let Prompt::Content(blocks) = &prompt {
            for block in blocks {
                let chunk = ContentChunk::new(block.clone());
                self.transcript.update(SessionUpdate::UserMessageChunk(chunk));
            }
        }
        self.transcript.end_text();
        self.transcript.is_command = prompt.is_shell_command();
        self.status.turn = Some(RunningTurn::new(self.chat.prompt(prompt), true));
    }

    /// Gives the message with this id, which is then no longer on its way.
    pub fn take_steering(&mut self, id: &TurnId) -> Option<Steering> {
        let position = self.steering.iter().position(|message| message.id == *id)?;
        Some(self.steering.remove(position))
    }

    fn steer(&mut self, text: String) {
        let Some(prompt) = self.compose(&text) else { return drop(self.editor.replace(text)) };
        let id = TurnId::random();
        self.chat.steer(id.clone(), prompt);
        self.steering.push(Steering { id, text });
    }

    /// Tells the user if that fails.
    fn compose(&mut self, text: &str) -> Option<Prompt> {
        if let Ok(project) = self.project.followed() {
            self.project = project;
        }
        let composed = attachments::compose(text, "", &self.project);
        let mut prompt = composed.inspect_err(|failure| self.complain(failure)).ok()?;
        if let Prompt::Content(blocks) = &mut prompt {
            blocks.extend(self.images.named_in(text));
        }
        Some(prompt)
    }
}
