//! What a built-in agent can do while it answers a prompt.

use std::collections::HashMap;

use parking_lot::Mutex;
use remote_llm_protocol::extension::{self, Event, EventParams};
use remote_llm_protocol::{ChatId, acp, methods, random_hex, rpc};
use serde_json::json;
use tokio::sync::oneshot;
use tokio_util::sync::CancellationToken;

use crate::FrameSender;

const ALLOW: &str = "allow";

/// One running turn. Sending cannot fail: when the link is gone, the turn is cancelled.
pub struct BuiltinTurn {
    chat: ChatId,
    sender: FrameSender,
    cancellation: CancellationToken,
    questions: Mutex<HashMap<String, oneshot::Sender<bool>>>,
}

/// A tool call that the client has been shown, until it has its result.
pub struct ShownCall<'a> {
    pub turn: &'a BuiltinTurn,
    call: acp::ToolCall,
}

impl BuiltinTurn {
    pub fn new(chat: ChatId, sender: FrameSender) -> Self {
        Self { chat, sender, cancellation: CancellationToken::new(), questions: Mutex::default() }
    }

    pub fn cancel(&self) {
        self.cancellation.cancel();
    }

    pub fn is_cancelled(&self) -> bool {
        self.cancellation.is_cancelled()
    }

    pub async fn cancelled(&self) {
        self.cancellation.cancelled().await;
    }

    pub async fn unless_cancelled<T>(&self, work: impl Future<Output = T>) -> Option<T> {
        self.cancellation.run_until_cancelled(work).await
    }

    /// The response for a turn that ended of its own accord, unless it was cancelled.
    pub fn response(&self, reason: acp::StopReason) -> acp::PromptResponse {
        let cancelled = self.is_cancelled();
        acp::PromptResponse::new(if cancelled { acp::StopReason::Cancelled } else { reason })
    }

    pub async fn say(&self, text: &str) {
        self.update(acp::SessionUpdate::AgentMessageChunk(acp::ContentChunk::new(text.into())))
            .await;
    }

    pub async fn think(&self, text: &str) {
        self.update(acp::SessionUpdate::AgentThoughtChunk(acp::ContentChunk::new(text.into())))
            .await;
    }

    /// Shows a call that is about to run. Ids are ours, as a provider's need not be unique.
    pub async fn show_call(
        &self,
        title: &str,
        describe: impl FnOnce(acp::ToolCall) -> acp::ToolCall,
    ) -> ShownCall<'_> {
        let call = acp::ToolCall::new(format!("call_{}", random_hex::<8>()), title);
        let call = describe(call.status(acp::ToolCallStatus::InProgress));
        self.update(acp::SessionUpdate::ToolCall(call.clone())).await;
        ShownCall { turn: self, call }
    }

    pub async fn update(&self, update: acp::SessionUpdate) {
        self.send(methods::update(self.chat.as_str(), &update)).await;
    }

    pub async fn event(&self, event: Event) {
        let params = EventParams { session_id: self.chat.clone(), update: event };
        self.send(rpc::notification(extension::EVENT, &params)).await;
    }

    /// Tells the user something that is no part of the answer.
    pub async fn notice(&self, text: String) {
        self.event(Event::Notice { text }).await;
    }

    pub async fn send(&self, frame: String) {
        if self.sender.send(frame).await.is_err() {
            self.cancel();
        }
    }

    /// Takes the response to a permission request. Anything but our own "allow" is a no.
    pub fn settle_question(&self, id: &str, chosen: Option<acp::PermissionOptionId>) {
        if let Some(asker) = self.questions.lock().remove(id) {
            _ = asker.send(chosen == Some(ALLOW.into()));
        }
    }
}

impl ShownCall<'_> {
    /// Asks the user whether the call may run, showing them `content`.
    pub async fn ask(&self, content: Vec<acp::ToolCallContent>) -> bool {
        let id = self.call.tool_call_id.to_string();
        let (answer, answered) = oneshot::channel();
        self.turn.questions.lock().insert(id.clone(), answer);
        let params = json!({
            "sessionId": self.turn.chat,
            "toolCall": acp::ToolCallUpdate::from(self.call.clone().content(content)),
            "options": [
                { "optionId": ALLOW, "name": "Allow", "kind": "allow_once" },
                { "optionId": "deny", "name": "Deny", "kind": "reject_once" },
            ],
        });
        self.turn.send(rpc::request(&id, methods::REQUEST_PERMISSION, &params)).await;
        let allowed = self.turn.unless_cancelled(answered).await == Some(Ok(true));
        if allowed {
            let running = acp::ToolCallUpdateFields::new().status(acp::ToolCallStatus::InProgress);
            self.update(running, None).await;
        }
        allowed
    }

    pub async fn show_output(&self, output: String) {
        let meta = extension::to_meta(&extension::LiveOutput { output });
        self.update(acp::ToolCallUpdateFields::new(), Some(meta)).await;
    }

    pub async fn finish(self, succeeded: bool, fields: acp::ToolCallUpdateFields) {
        use acp::ToolCallStatus::{Completed, Failed};
        self.update(fields.status(if succeeded { Completed } else { Failed }), None).await;
    }

    async fn update(&self, fields: acp::ToolCallUpdateFields, meta: Option<acp::Meta>) {
        let update = acp::ToolCallUpdate::new(self.call.tool_call_id.clone(), fields).meta(meta);
        self.turn.update(acp::SessionUpdate::ToolCallUpdate(update)).await;
    }
}

/// The text blocks of a prompt, one after the other.
pub fn prompt_text(prompt: &acp::PromptRequest) -> String {
    let texts = prompt.prompt.iter().filter_map(|block| match block {
        acp::ContentBlock::Text(block) => Some(block.text.as_str()),
        _ => None,
    });
    texts.collect::<Vec<_>>().join("\n\n")
}
