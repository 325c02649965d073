//! What a built-in agent can do while it answers a prompt.

use std::collections::HashMap;
use std::sync::Arc;

use parking_lot::Mutex;
use remote_llm_protocol::conversation::Task;
use remote_llm_protocol::extension::{self, Event, EventParams};
use remote_llm_protocol::rpc::RpcError;
use remote_llm_protocol::{ChatId, Failure, acp, methods, random_hex, rpc};
use serde_json::{Value, json};
use tokio::sync::{oneshot, watch};
use tokio_util::sync::CancellationToken;

use super::tasks::{OpenTask, Tasks};
use crate::FrameSender;

const ALLOW: &str = "allow";

type Answer = Result<Value, RpcError>;
type Message = Vec<acp::ContentBlock>;

/// One running turn, or a subagent's part in it. Sending cannot fail: when the link is gone, the
/// turn is cancelled.
pub struct BuiltinTurn {
    chat: ChatId,
    sender: FrameSender,
    tasks: Arc<Tasks>,
    cancellation: CancellationToken,
    questions: Arc<Mutex<HashMap<String, oneshot::Sender<Answer>>>>,
    /// What the user has said since the model's last call.
    messages: watch::Sender<Vec<Message>>,
    /// The task under which its updates are shown.
    subagent: Option<String>,
}

/// A tool call that the client has been shown, until it has its result.
pub struct ShownCall<'a> {
    pub turn: &'a BuiltinTurn,
    call: acp::ToolCall,
}

impl BuiltinTurn {
    pub fn new(chat: ChatId, sender: FrameSender, tasks: Arc<Tasks>) -> Self {
        let (cancellation, questions, messages, subagent) = Default::default();
        Self { chat, sender, tasks, cancellation, questions, messages, subagent }
    }

    pub fn for_subagent(&self, task: &OpenTask) -> Self {
        Self {
            cancellation: task.stop.clone(),
            questions: self.questions.clone(),
            subagent: Some(task.id().to_owned()),
            ..Self::new(self.chat.clone(), self.sender.clone(), self.tasks.clone())
        }
    }

    pub fn is_subagents(&self) -> bool {
        self.subagent.is_some()
    }

    pub fn tasks(&self) -> &Tasks {
        &self.tasks
    }

    pub fn steer(&self, message: Message) {
        self.messages.send_modify(|messages| messages.push(message));
    }

    pub fn take_messages(&self) -> Vec<Message> {
        self.messages.send_replace(Vec::new())
    }

    pub async fn message_waits(&self) {
        _ = self.messages.subscribe().wait_for(|messages| !messages.is_empty()).await;
    }

    /// Their results are for the chat's own conversation.
    pub fn ended_tasks(&self) -> Vec<Arc<OpenTask>> {
        if self.is_subagents() { Vec::new() } else { self.tasks.ended() }
    }

    /// Whether a message or a task's result waits for the model.
    pub fn has_news(&self) -> bool {
        !self.messages.borrow().is_empty() || !self.ended_tasks().is_empty()
    }

    pub fn child_cancellation(&self) -> CancellationToken {
        self.cancellation.child_token()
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
        match (self.subagent.clone(), update) {
            (None, update) => self.send(methods::update(self.chat.as_str(), &update)).await,
            // The fill that clients show is that of the chat's own context.
            (Some(_), acp::SessionUpdate::UsageUpdate(_)) => {}
            (Some(task), update) => {
                self.event(Event::TaskUpdate { task, update: json!(update) }).await
            }
        }
    }

    pub async fn show_task(&self, task: Task) {
        self.event(Event::Task { task }).await;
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

    /// `None` if the turn is cancelled first. A failure says why nobody was asked.
    pub async fn ask_form(&self, message: &str, schema: Value) -> Option<Result<Value, Failure>> {
        let params = json!({
            "sessionId": self.chat,
            "mode": "form",
            "message": message,
            "requestedSchema": schema,
        });
        Some(self.request(methods::ASK_QUESTION, &params).await?.map_err(Failure::from))
    }

    pub fn settle_question(&self, id: &str, answer: Answer) {
        if let Some(asker) = self.questions.lock().remove(id) {
            _ = asker.send(answer);
        }
    }

    async fn request(&self, method: &str, params: &Value) -> Option<Answer> {
        let id = format!("ask_{}", random_hex::<8>());
        let (answer, answered) = oneshot::channel();
        self.questions.lock().insert(id.clone(), answer);
        self.send(rpc::request(&id, method, params)).await;
        self.unless_cancelled(answered).await?.ok()
    }
}

impl ShownCall<'_> {
    /// Asks the user whether the call may run, showing them `content`. Anything but our own
    /// "allow" is a no.
    pub async fn ask(&self, content: Vec<acp::ToolCallContent>) -> bool {
        let params = json!({
            "sessionId": self.turn.chat,
            "toolCall": acp::ToolCallUpdate::from(self.call.clone().content(content)),
            "options": [
                { "optionId": ALLOW, "name": "Allow", "kind": "allow_once" },
                { "optionId": "deny", "name": "Deny", "kind": "reject_once" },
            ],
        });
        let answer = self.turn.request(methods::REQUEST_PERMISSION, &params).await;
        let allowed = answer.and_then(methods::chosen) == Some(ALLOW.into());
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
