//! The editor's prompts and steering messages, from its request to the answer.

use remote_llm_client::{Finished, Prompt};
use remote_llm_protocol::conversation::{Steer, Steering};
use remote_llm_protocol::{Failure, FailureKind, TurnId, acp, methods};
use serde_json::{Value, json};

use super::ChatRelay;
use crate::command::PromptOptions;
use crate::stock::{self, Commands, Wording};

impl ChatRelay {
    pub(super) async fn prompt(
        &mut self,
        id: &Value,
        mut blocks: Vec<acp::ContentBlock>,
        options: PromptOptions,
    ) -> Result<(), Failure> {
        if let Some(stock) = &self.stock {
            stock::unwrap_prompt(&mut blocks);
            if let Some((name, rest)) = stock::slash_command(&blocks) {
                return self.start_slash_command(id, stock.wording, name, rest);
            }
        }
        self.paths.map_prompt(&mut blocks);
        let turn = self.unused_id(options.turn)?;
        if let Some(review) = options.review {
            self.chat.set_review(review);
        }
        self.chat.prompt_as(turn.clone(), Prompt::Content(blocks));
        self.pending.prompts.insert(turn, id.clone());
        Ok(())
    }

    pub(super) async fn steer(&mut self, id: &Value, mut steer: Steer) -> Result<(), Failure> {
        if self.pending.is_idle() {
            self.editor.reply(id, Ok(json!(Steering::PromptRequired))).await;
            return Ok(());
        }
        self.paths.map_prompt(&mut steer.prompt);
        let message = self.unused_id(steer.message)?;
        self.chat.steer(message.clone(), Prompt::Content(steer.prompt));
        self.pending.messages.insert(message, id.clone());
        Ok(())
    }

    /// The log has the prompt or message with this id, and its words follow.
    pub(super) async fn taken(&mut self, words: &TurnId, outcome: Value) {
        let message = self.pending.messages.remove(words);
        self.pending.has_shown_words =
            message.is_some() || self.pending.prompts.contains_key(words);
        if let Some(id) = message {
            self.editor.reply(&id, Ok(outcome)).await;
        }
    }

    pub(super) async fn finished(&mut self, finished: &Finished) {
        if self.pending.running.take_if(|turn| *turn == finished.turn).is_some() {
            self.withdraw_turns_questions().await;
        }
        if let Some(id) = self.pending.messages.remove(&finished.turn) {
            let dropped = Failure::new(FailureKind::Interrupted, "the message was not sent");
            self.editor.reply(&id, Err(finished.failure.clone().unwrap_or(dropped))).await;
        }
        let Some(id) = self.pending.prompts.remove(&finished.turn) else { return };
        let ended = json!({ "stopReason": finished.stop_reason() });
        self.editor.reply(&id, finished.failure.clone().map_or(Ok(ended), Err)).await;
    }

    fn unused_id(&self, given: Option<TurnId>) -> Result<TurnId, Failure> {
        let id = given.unwrap_or_else(TurnId::random);
        if self.pending.prompts.contains_key(&id) || self.pending.messages.contains_key(&id) {
            return Err(Failure::invalid(format!("a prompt for the turn {id} is under way")));
        }
        Ok(id)
    }

    fn start_slash_command(
        &self,
        id: &Value,
        wording: Wording,
        name: &str,
        rest: &str,
    ) -> Result<(), Failure> {
        let commands = match &self.stock {
            Some(stock) if name == "stop" => {
                stock.tasks.named(rest)?.iter().for_each(|task| self.chat.stop_task(task));
                None
            }
            _ => Some(Commands {
                setup: self.setup.clone(),
                project: self.project.clone(),
                chat: self.chat.clone(),
                timeline: self.timeline(),
                personal: self.personal.clone(),
                wording,
                is_in_turn: self.pending.running.is_some(),
                cancelled: self.pending.cancelled.clone(),
            }),
        };
        let (editor, chat) = (self.editor.clone(), self.chat_id().to_owned());
        let (name, rest) = (name.to_owned(), rest.to_owned());
        self.editor.reply_later(id, async move {
            if let Some(commands) = commands {
                let text = commands.run(&name, &rest).await?;
                editor.send(methods::update(&chat, &stock::message(text))).await;
            }
            Ok(json!({ "stopReason": "end_turn" }))
        });
        Ok(())
    }
}
