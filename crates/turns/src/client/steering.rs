//! Messages for the turn that runs. One that no turn takes becomes a prompt with the same id.

use remote_llm_protocol::TurnId;
use remote_llm_protocol::conversation::Steering;

use super::messages::{Effect, Finished};
use super::{Queued, State};

pub(super) struct Message<P> {
    id: TurnId,
    prompt: P,
    /// The gateway may have it. Only the first message is ever sent.
    is_sent: bool,
    is_cancelled: bool,
}

impl<P: Clone, R: Clone> State<P, R> {
    pub(super) fn steer(&mut self, id: TurnId, prompt: P) {
        self.messages.push_back(Message { id, prompt, is_sent: false, is_cancelled: false });
    }

    /// A message waits for a turn of ours that is about to start, and for the link.
    pub(super) fn send_next_message(&mut self) {
        let own_turn =
            self.own_turn().filter(|turn| !turn.is_rehearsal).map(|turn| turn.has_started());
        let is_running = own_turn == Some(true) || self.other_turn.is_some();
        match self.messages.front_mut() {
            None | Some(Message { is_sent: true, .. }) => {}
            Some(message) if is_running && self.is_connected => {
                message.is_sent = true;
                self.resend_message();
            }
            Some(_) if is_running || own_turn.is_some() => {}
            Some(_) => {
                let prompts = self.messages.drain(..).map(|it| Queued::Prompt(it.id, it.prompt));
                self.queue.extend(prompts);
            }
        }
    }

    pub(super) fn resend_message(&mut self) {
        if let Some(Message { id, prompt, is_sent: true, .. }) = self.messages.front() {
            self.effects.push(Effect::SendMessage(id.clone(), prompt.clone()));
        }
    }

    pub(super) fn steered(&mut self, outcome: Steering) {
        let Some(message) = self.messages.pop_front_if(|first| first.is_sent) else { return };
        match outcome {
            Steering::Injected => {}
            Steering::PromptRequired if message.is_cancelled => {
                self.effects.push(Effect::Finished(Finished::never_ran(message.id, None)));
            }
            Steering::PromptRequired => {
                self.queue.push_back(Queued::Prompt(message.id, message.prompt));
            }
        }
    }

    pub(super) fn cancel_messages(&mut self) {
        let sent = self.messages.pop_front_if(|first| first.is_sent);
        let unsent = self.messages.drain(..);
        self.effects.extend(unsent.map(|it| Effect::Finished(Finished::never_ran(it.id, None))));
        self.messages.extend(sent.map(|message| Message { is_cancelled: true, ..message }));
    }
}
