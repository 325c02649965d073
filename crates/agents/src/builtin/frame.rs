//! The agent's side of ACP, which the built-in agents share.

use std::pin::pin;
use std::sync::Arc;

use futures_util::stream::FuturesUnordered;
use futures_util::{FutureExt, StreamExt};
use remote_llm_protocol::conversation::{Steering, TaskState};
use remote_llm_protocol::extension::Event;
use remote_llm_protocol::methods::{ClientMessage, Request};
use remote_llm_protocol::rpc::{self, Frame, RpcError};
use remote_llm_protocol::{ChatId, Failure, FailureKind, acp};
use serde_json::{Value, json};
use tokio::sync::mpsc;

use super::tasks::{Ending, Tasks};
use super::turn::BuiltinTurn;
use crate::AgentLink;

/// What makes one built-in agent differ from another. It has one chat, and one turn at a time.
pub trait BuiltinAgent: Send {
    const TAKES_IMAGES: bool = false;

    /// Makes the chat, or finds it again.
    fn open(
        &mut self,
        _chat: &ChatId,
        _opening: Opening,
    ) -> impl Future<Output = Result<(), Failure>> + Send {
        async { Ok(()) }
    }

    /// Whether a running turn reads such a message.
    fn takes_message(_message: &[acp::ContentBlock]) -> bool {
        false
    }

    /// Runs a turn. The future is never dropped half way: it must end soon after the turn is
    /// cancelled, and only once nothing of it can still write to the project.
    fn answer(
        &mut self,
        prompt: acp::PromptRequest,
        turn: &BuiltinTurn,
    ) -> impl Future<Output = Result<acp::PromptResponse, Failure>> + Send;
}

#[derive(Clone, Copy)]
pub enum Opening {
    New,
    Existing,
}

struct Peer {
    link: AgentLink,
    chat: ChatId,
    tasks: Arc<Tasks>,
    endings: mpsc::UnboundedReceiver<Ending>,
}

/// Answers requests until the other end of `link` is gone.
pub async fn serve(mut agent: impl BuiltinAgent, link: AgentLink) {
    let (tasks, endings) = Tasks::new();
    let mut peer = Peer { link, chat: ChatId::random(), tasks: Arc::new(tasks), endings };
    loop {
        let frame = tokio::select! {
            frame = peer.link.next() => frame,
            Some(ending) = peer.endings.recv() => {
                announce(&peer.new_turn(), ending).await;
                continue;
            }
        };
        let Ok(text) = frame else { break };
        let Ok(ClientMessage::Request { id, request }) = Frame::parse(&text).map(Into::into) else {
            continue;
        };
        let result = async { peer.handle(&mut agent, request?).await }.await;
        if peer.link.send(response(&id, result)).await.is_err() {
            break;
        }
    }
}

impl Peer {
    /// Between turns it serves only to send.
    fn new_turn(&self) -> BuiltinTurn {
        BuiltinTurn::new(self.chat.clone(), self.link.sender(), self.tasks.clone())
    }

    async fn handle<R: BuiltinAgent>(
        &mut self,
        agent: &mut R,
        request: Request,
    ) -> Result<Value, RpcError> {
        match request {
            Request::Initialize(_) => Ok(json!({
                "protocolVersion": 1,
                "agentCapabilities": {
                    "loadSession": true,
                    "promptCapabilities": { "image": R::TAKES_IMAGES, "embeddedContext": true },
                    "sessionCapabilities": { "resume": {} },
                },
                "_meta": { "steering": { "supported": true } },
            })),
            Request::New(_) => self.open(agent, Opening::New).await,
            // The gateway has its own log of the chat, so nothing is replayed.
            Request::Load(open) | Request::Resume(open) => {
                self.chat = open.chat()?.parse().map_err(Failure::from)?;
                self.open(agent, Opening::Existing).await
            }
            Request::Prompt(prompt) => Ok(json!(self.run_turn(agent, prompt).await?)),
            Request::Steer(_) => Ok(json!(Steering::PromptRequired)),
            Request::StopTask(request) => self.stop_task(&request.task),
            other => Err(other.unsupported()),
        }
    }

    async fn open(
        &self,
        agent: &mut impl BuiltinAgent,
        opening: Opening,
    ) -> Result<Value, RpcError> {
        agent.open(&self.chat, opening).await?;
        Ok(json!({ "sessionId": self.chat }))
    }

    fn stop_task(&self, task: &str) -> Result<Value, RpcError> {
        self.tasks.find(task)?.stop.cancel();
        Ok(json!({}))
    }

    async fn run_turn<R: BuiltinAgent>(
        &mut self,
        agent: &mut R,
        prompt: acp::PromptRequest,
    ) -> Result<acp::PromptResponse, Failure> {
        let turn = self.new_turn();
        let mut answer = pin!(agent.answer(prompt, &turn));
        // Waiting here for room on the link would stop the answer, which may be ahead in that queue.
        let mut sending = FuturesUnordered::new();
        let result = loop {
            let frame = tokio::select! {
                result = &mut answer => break result,
                Some(()) = sending.next() => continue,
                frame = self.link.next() => frame,
                Some(ending) = self.endings.recv() => {
                    sending.push(announce(&turn, ending).boxed());
                    continue;
                }
            };
            let Ok(text) = frame else {
                turn.cancel();
                return answer.await;
            };
            match Frame::parse(&text).map(Into::into) {
                Ok(ClientMessage::Cancel(_)) => turn.cancel(),
                Ok(ClientMessage::Answer { id, outcome }) => turn.settle_question(&id, outcome),
                Ok(ClientMessage::Request { id, request }) => {
                    let result =
                        request.and_then(|request| self.handle_in_turn::<R>(&turn, request));
                    sending.push(turn.send(response(&id, result)).boxed());
                }
                _ => {}
            }
        };
        while sending.next().await.is_some() {}
        result
    }

    fn handle_in_turn<R: BuiltinAgent>(
        &self,
        turn: &BuiltinTurn,
        request: Request,
    ) -> Result<Value, RpcError> {
        match request {
            Request::Steer(steer) if !turn.is_cancelled() && R::takes_message(&steer.prompt) => {
                turn.steer(steer.prompt);
                Ok(json!(Steering::Injected))
            }
            Request::Steer(_) => Ok(json!(Steering::PromptRequired)),
            Request::StopTask(request) => self.stop_task(&request.task),
            _ => Err(Failure::new(FailureKind::Busy, "the agent is running a turn").into()),
        }
    }
}

/// The model can see the end at once, so one that is sent before a prompt's response is one that
/// the turn has read.
fn announce(turn: &BuiltinTurn, mut ending: Ending) -> impl Future<Output = ()> {
    use acp::ToolCallStatus::{Completed, Failed};
    let (task, output) = (ending.task.clone(), std::mem::take(&mut ending.output));
    ending.publish();
    let call = acp::ToolCall::new(task.id.clone(), &task.title)
        .kind(acp::ToolKind::Execute)
        .status(if task.state == TaskState::Done { Completed } else { Failed })
        .content(vec![output.into()]);
    let update = json!(acp::SessionUpdate::ToolCall(call));
    async move {
        turn.event(Event::TaskUpdate { task: task.id.clone(), update }).await;
        turn.show_task(task).await;
    }
}

fn response(id: &Value, result: Result<Value, RpcError>) -> String {
    match result {
        Ok(result) => rpc::response(id, &result),
        Err(error) => rpc::error_response(id, &error),
    }
}
