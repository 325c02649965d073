//! The agent's side of ACP, which the built-in agents share.

use std::pin::pin;

use remote_llm_protocol::methods::{self, ClientMessage, Request};
use remote_llm_protocol::rpc::{self, Frame, RpcError};
use remote_llm_protocol::{ChatId, Failure, FailureKind, acp};
use serde_json::{Value, json};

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

/// Answers requests until the other end of `link` is gone.
pub async fn serve(mut agent: impl BuiltinAgent, mut link: AgentLink) {
    while let Ok(text) = link.next().await {
        let Ok(ClientMessage::Request { id, request }) = Frame::parse(&text).map(Into::into) else {
            continue;
        };
        let response = match async { handle(&mut agent, &mut link, request?).await }.await {
            Ok(result) => rpc::response(&id, &result),
            Err(error) => rpc::error_response(&id, &error),
        };
        if link.send(response).await.is_err() {
            break;
        }
    }
}

async fn handle<R: BuiltinAgent>(
    agent: &mut R,
    link: &mut AgentLink,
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
        })),
        Request::New(_) => {
            let chat = ChatId::random();
            agent.open(&chat, Opening::New).await?;
            Ok(json!({ "sessionId": chat }))
        }
        // The gateway has its own log of the chat, so nothing is replayed.
        Request::Load(open) | Request::Resume(open) => {
            agent.open(&open.chat()?.parse().map_err(Failure::from)?, Opening::Existing).await?;
            Ok(json!({}))
        }
        Request::Prompt(prompt) => Ok(json!(run_turn(agent, link, prompt).await?)),
        other => Err(other.unsupported()),
    }
}

async fn run_turn(
    agent: &mut impl BuiltinAgent,
    link: &mut AgentLink,
    prompt: acp::PromptRequest,
) -> Result<acp::PromptResponse, Failure> {
    let turn = BuiltinTurn::new(prompt.session_id.0.parse()?, link.sender());
    let mut answer = pin!(agent.answer(prompt, &turn));
    loop {
        let frame = tokio::select! {
            result = &mut answer => return result,
            frame = link.next() => frame,
        };
        let Ok(text) = frame else {
            turn.cancel();
            return answer.await;
        };
        match Frame::parse(&text).map(Into::into) {
            Ok(ClientMessage::Cancel(_)) => turn.cancel(),
            Ok(ClientMessage::Answer { id, outcome }) => {
                turn.settle_question(&id, methods::chosen(outcome));
            }
            Ok(ClientMessage::Request { id, .. }) => {
                let busy = Failure::new(FailureKind::Busy, "the agent is running a turn");
                turn.send(rpc::error_response(&id, &busy.into())).await;
            }
            _ => {}
        }
    }
}
