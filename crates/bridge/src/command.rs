//! What the editor asks of an open chat. `id` is that of the request to answer.

use std::collections::HashMap;
use std::sync::Arc;

use parking_lot::Mutex;
use remote_llm_protocol::conversation::Steer;
use remote_llm_protocol::rpc::RpcError;
use remote_llm_protocol::{ChatId, Failure, FailureKind, TurnId, acp};
use serde::Deserialize;
use serde_json::Value;
use tokio::sync::mpsc;

use crate::calls::ChatCall;

pub enum ChatCommand {
    Prompt {
        id: Value,
        blocks: Vec<acp::ContentBlock>,
        options: PromptOptions,
    },
    Steer {
        id: Value,
        steer: Steer,
    },
    StopTask(String),
    Call {
        id: Value,
        call: ChatCall,
    },
    Cancel,
    Answer {
        request: String,
        outcome: Result<Value, RpcError>,
    },
    SetOption {
        id: Value,
        option: String,
        value: String,
    },
    /// With `detach`, a turn that runs goes on.
    Close {
        id: Option<Value>,
        detach: bool,
    },
}

/// Our fields on a prompt.
#[derive(Default, Deserialize)]
pub struct PromptOptions {
    pub turn: Option<TurnId>,
    pub review: Option<bool>,
}

/// The way to each open chat.
#[derive(Clone, Default)]
pub struct Inboxes(Arc<Mutex<HashMap<ChatId, mpsc::UnboundedSender<ChatCommand>>>>);

impl Inboxes {
    pub fn register(&self, chat: ChatId, inbox: mpsc::UnboundedSender<ChatCommand>) {
        let mut open = self.0.lock();
        open.retain(|_, inbox| !inbox.is_closed());
        open.insert(chat, inbox);
    }

    pub fn send(&self, chat: &str, command: ChatCommand) -> Result<(), Failure> {
        let inbox = chat.parse().ok().and_then(|chat: ChatId| self.0.lock().get(&chat).cloned());
        inbox.and_then(|inbox| inbox.send(command).ok()).ok_or_else(|| {
            Failure::new(FailureKind::NotFound, "that chat is not open")
                .hint("open it again from the history, or start a new one")
        })
    }

    /// Waits until the chat has let go of its session, so that the next opening can take it.
    /// Without `detach`, its turn is cancelled and the changes come back first.
    pub async fn leave(&self, chat: &ChatId, detach: bool) {
        let inbox = self.0.lock().remove(chat);
        if let Some(inbox) = inbox {
            let _ = inbox.send(ChatCommand::Close { id: None, detach });
            inbox.closed().await;
        }
    }

    pub fn leave_all(&self) {
        self.0.lock().clear();
    }
}
