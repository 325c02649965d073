//! How a client reaches what runs for a chat: its turn with a message, and its agent's tasks.

use parking_lot::Mutex;
use remote_llm_agents::FrameSender;
use remote_llm_protocol::conversation::{Steering, StopTask};
use remote_llm_protocol::methods::Request;
use remote_llm_protocol::{TurnId, acp};
use tokio::sync::{mpsc, oneshot};

/// The id of the request that stops a task.
pub const STOP_TASK: &str = "stop-task";
const MAX_WAITING_MESSAGES: usize = 4;

#[derive(Default)]
pub struct Lines {
    turn: Mutex<Option<mpsc::Sender<Message>>>,
    /// With the agent's own id of the chat.
    agent: Mutex<Option<(FrameSender, String)>>,
    holding_back: tokio::sync::Mutex<()>,
}

pub struct Message {
    pub id: TurnId,
    pub prompt: Vec<acp::ContentBlock>,
    /// Dropped, it tells the client to make a prompt of the message.
    pub taken: oneshot::Sender<()>,
}

impl Lines {
    /// The turn takes messages for as long as it holds the result.
    pub fn open_turn(&self) -> mpsc::Receiver<Message> {
        let (sender, messages) = mpsc::channel(MAX_WAITING_MESSAGES);
        *self.turn.lock() = Some(sender);
        messages
    }

    pub fn set_agent(&self, agent: Option<(FrameSender, String)>) {
        *self.agent.lock() = agent;
    }

    /// The agent starts no turn by itself for as long as the result is held.
    pub async fn hold_agent_back(&self) -> tokio::sync::MutexGuard<'_, ()> {
        self.holding_back.lock().await
    }

    pub fn is_agent_held_back(&self) -> bool {
        self.holding_back.try_lock().is_err()
    }

    /// Messages reach the turn in the order of these calls.
    pub fn steer(
        &self,
        id: TurnId,
        prompt: Vec<acp::ContentBlock>,
    ) -> impl Future<Output = Steering> + use<> {
        let (taken, is_taken) = oneshot::channel();
        let message = Message { id, prompt, taken };
        drop(self.turn.lock().as_ref().map(move |turn| turn.try_send(message)));
        async { is_taken.await.map_or(Steering::PromptRequired, |()| Steering::Injected) }
    }

    /// Without an agent, no task runs.
    pub fn stop_task(&self, task: String) -> impl Future<Output = ()> + use<> {
        let agent = self.agent.lock().clone();
        async {
            if let Some((agent, session_id)) = agent {
                let request = Request::StopTask(StopTask { session_id, task });
                let _ = agent.send(request.frame(&STOP_TASK)).await;
            }
        }
    }
}
