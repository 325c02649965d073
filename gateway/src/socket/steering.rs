//! A client's messages for a turn that runs, and its orders to stop a task.

use remote_llm_protocol::conversation::{Steer, Steering, StopTask};
use remote_llm_protocol::{Failure, TurnId, rpc};
use serde_json::{Value, json};

use super::connection::Connection;
use super::outbox::Outgoing;

impl Connection {
    pub fn steer(&mut self, id: &Value, steer: Steer) -> Result<(), Failure> {
        let chat = self.chat(&steer.session_id)?;
        if steer.prompt.is_empty() {
            return Err(Failure::invalid("the prompt is empty"));
        }
        self.check_replies()?;
        let message = steer.message.unwrap_or_else(TurnId::random);
        let outcome = chat.lines.steer(message.clone(), steer.prompt);
        let (id, outbox) = (id.clone(), self.outbox.clone());
        self.replies.spawn(async move {
            // A turn that has ended may have taken it before a connection was lost.
            let outcome = match outcome.await {
                _ if chat.has_message(&message) => Steering::Injected,
                outcome => outcome,
            };
            let frame = rpc::response(&id, &outcome);
            let _ = outbox.send(Outgoing::AfterEvents(chat.id.clone(), frame)).await;
        });
        Ok(())
    }

    pub fn stop_task(&mut self, stop: StopTask) -> Result<Value, Failure> {
        self.check_replies()?;
        let stopping = self.chat(&stop.session_id)?.lines.stop_task(stop.task);
        self.replies.spawn(stopping);
        Ok(json!({}))
    }
}
