//! The agent that needs no key.

use remote_llm_protocol::{ChatId, Failure, acp};

use super::frame::{BuiltinAgent, Opening};
use super::turn::{BuiltinTurn, prompt_text};

const INTRODUCTION: &str = "\n\nThis is the echo agent: it repeats what you say and calls no \
    model. To see the round trip, start a line with `!`, as in `!date > now.txt`. The command runs \
    in the server's copy of your project, and what it changes comes back to your disk.";

#[derive(Default)]
pub struct Echo {
    introduced: bool,
}

impl BuiltinAgent for Echo {
    async fn open(&mut self, _chat: &ChatId, opening: Opening) -> Result<(), Failure> {
        self.introduced = matches!(opening, Opening::Existing);
        Ok(())
    }

    async fn answer(
        &mut self,
        prompt: acp::PromptRequest,
        turn: &BuiltinTurn,
    ) -> Result<acp::PromptResponse, Failure> {
        turn.say(&format!("echo: {}", prompt_text(&prompt))).await;
        if !std::mem::replace(&mut self.introduced, true) {
            turn.say(INTRODUCTION).await;
        }
        Ok(turn.response(acp::StopReason::EndTurn))
    }
}
