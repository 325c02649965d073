//! One open chat: the editor's commands go to it, and its events come back as ACP frames.

use std::collections::{HashMap, HashSet, VecDeque};
use std::path::PathBuf;

use remote_llm_client::{
    Chat, ChatEvent, ChatEvents, Finished, Opened, Permission, Project, Prompt, Setup,
};
use remote_llm_protocol::extension::{self, Event, to_meta};
use remote_llm_protocol::files::Skipped;
use remote_llm_protocol::{ChatId, Failure, FailureKind, Mode, TurnId, acp, methods, rpc};
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;
use serde_json::{Value, json};
use tokio::sync::mpsc;

use crate::command::{ChatCommand, Inboxes, PromptOptions};
use crate::paths::PathMap;
use crate::project::blocking;
use crate::stdio::EditorOutput;
use crate::stock::{self, StockUpdates};

pub struct ChatRelay {
    pub setup: Setup,
    pub project: Project,
    /// The project's root as the editor spells it.
    pub root: PathBuf,
    pub paths: PathMap,
    pub editor: EditorOutput,
    pub inboxes: Inboxes,
    pub chat: Chat,
    /// Known from the start for an earlier chat, whose replay comes before it is open.
    pub id: Option<ChatId>,
    /// Only for an editor that does not know our events.
    pub stock: Option<StockUpdates>,
    pub pending: Pending,
}

/// What has begun and not ended.
#[derive(Default)]
pub struct Pending {
    /// The request that opens the chat and the way to reach us, until it is open.
    opening: Option<(Value, mpsc::UnboundedSender<ChatCommand>)>,
    running: Option<TurnId>,
    /// The editor's requests that wait for their answers.
    prompts: HashMap<TurnId, Value>,
    option_changes: VecDeque<Value>,
    /// Without an id, the bridge itself has asked for the closing.
    closings: Vec<Option<Value>>,
    /// Our requests that the editor shows.
    questions: HashSet<String>,
}

impl ChatRelay {
    pub async fn run(mut self, request: Value, mut events: ChatEvents) {
        let (sender, mut commands) = mpsc::unbounded_channel();
        self.pending.opening = Some((request, sender));
        let mut is_wanted = true;
        let mut end = Failure::new(FailureKind::Interrupted, "the chat was closed");
        loop {
            tokio::select! {
                command = commands.recv(), if is_wanted => match command {
                    Some(command) => self.carry_out(command).await,
                    None => is_wanted = false,
                },
                event = events.recv() => match event {
                    Some(event) => {
                        if let ChatEvent::Failed(failure) = &event {
                            end = failure.clone();
                        }
                        self.pass_on(event).await;
                    }
                    None => break,
                },
            }
            let is_idle = self.pending.prompts.is_empty() && self.pending.running.is_none();
            if !is_wanted || is_idle && !self.pending.closings.is_empty() {
                self.chat.close();
            }
        }
        self.withdraw_questions().await;
        commands.close();
        while let Some(command) = commands.recv().await {
            self.carry_out(command).await;
        }
        let unanswered = self.pending.prompts.into_values().chain(self.pending.option_changes);
        for id in unanswered.chain(self.pending.opening.map(|(id, _)| id)) {
            self.editor.reply(&id, Err(end.clone())).await;
        }
        for id in self.pending.closings.into_iter().flatten() {
            self.editor.reply(&id, Ok(json!({}))).await;
        }
    }

    async fn carry_out(&mut self, command: ChatCommand) {
        match command {
            ChatCommand::Prompt { id, blocks, options } => {
                if let Err(failure) = self.prompt(&id, blocks, options).await {
                    self.editor.reply(&id, Err(failure)).await;
                }
            }
            ChatCommand::Cancel => self.chat.cancel(),
            ChatCommand::Answer { request, option } => {
                if self.pending.questions.remove(&request) {
                    self.chat.answer(&request, option);
                }
            }
            ChatCommand::SetOption { id, option, value } => {
                self.pending.option_changes.push_back(id);
                self.chat.set_option(&option, &value);
            }
            ChatCommand::Close { id, detach } => {
                self.pending.closings.push(id);
                if detach { self.chat.close() } else { self.chat.cancel() }
            }
        }
    }

    async fn prompt(
        &mut self,
        id: &Value,
        mut blocks: Vec<acp::ContentBlock>,
        options: PromptOptions,
    ) -> Result<(), Failure> {
        if let Some(stock) = &self.stock
            && let Some(line) = stock::slash_command(&blocks)
        {
            let (setup, project) = (self.setup.clone(), self.project.clone());
            let wording = stock.wording;
            let text = blocking(move || (wording.run_slash_command)(&setup, &project, &line));
            self.update(wording.message(&text.await?, "diff")).await;
            self.editor.reply(id, Ok(json!({ "stopReason": "end_turn" }))).await;
            return Ok(());
        }
        self.paths.map_prompt(&mut blocks);
        let turn = options.turn.unwrap_or_else(TurnId::random);
        if self.pending.prompts.contains_key(&turn) {
            return Err(Failure::invalid(format!("a prompt for the turn {turn} is under way")));
        }
        if let Some(review) = options.review {
            self.chat.set_review(review);
        }
        self.chat.prompt_as(turn.clone(), Prompt::Content(blocks));
        self.pending.prompts.insert(turn, id.clone());
        Ok(())
    }

    async fn pass_on(&mut self, event: ChatEvent) {
        match &event {
            // Most of a long chat is such chunks, which need not be taken apart.
            ChatEvent::Update(update) if self.stock.is_none() && is_text_chunk(&update.raw) => {
                return self.update(&update.raw).await;
            }
            ChatEvent::Update(update) => return self.pass_on_update(json!(update.raw)).await,
            ChatEvent::Permission(permission) => return self.ask(permission).await,
            ChatEvent::OptionSet { options, failure } => {
                let result = failure.clone().map_or(Ok(json!({ "configOptions": options })), Err);
                if let Some(id) = self.pending.option_changes.pop_front() {
                    self.editor.reply(&id, result).await;
                }
                return;
            }
            ChatEvent::Log(Event::PermissionSettled { request, .. }) => {
                return self.withdraw(request).await;
            }
            ChatEvent::Log(Event::TurnStarted { turn, .. }) => {
                self.pending.running = Some(turn.clone())
            }
            ChatEvent::Log(Event::TurnEnded(_)) => self.withdraw_questions().await,
            ChatEvent::Opened(opened) => self.opened(opened).await,
            // The error that answers the request says it all.
            ChatEvent::Failed(_) if self.pending.opening.is_some() => return,
            _ => {}
        }
        let is_own = matches!(&event, ChatEvent::Finished(it) if self.pending.prompts.contains_key(&it.turn));
        match &mut self.stock {
            None => {
                let params = json!({ "sessionId": self.id, "event": with_reasons(&event) });
                self.editor.send(rpc::notification(extension::EVENT, &params)).await;
            }
            Some(stock) => {
                if let Some(update) = stock.on(&event, self.pending.running.is_some(), is_own) {
                    self.update(update).await;
                }
            }
        }
        if let ChatEvent::Finished(finished) = event {
            self.finished(&finished).await;
        }
    }

    async fn pass_on_update(&mut self, mut update: Value) {
        if let Some(stock) = &mut self.stock {
            let is_own = self
                .pending
                .running
                .as_ref()
                .is_some_and(|turn| self.pending.prompts.contains_key(turn));
            match update["sessionUpdate"].as_str() {
                // The editor has shown its own prompt already.
                Some("user_message_chunk") if is_own => return,
                Some("available_commands_update") => update = stock.commands(Some(&update)),
                _ => {}
            }
        }
        self.paths.map_update(&mut update);
        self.update(update).await;
    }

    async fn opened(&mut self, opened: &Opened) {
        let Opened { chat, synced, me, options, running, .. } = opened;
        self.id = Some(chat.clone());
        let Some((request, commands)) = self.pending.opening.take() else { return };
        self.pending.running.clone_from(running);
        self.inboxes.register(chat.clone(), commands);
        let root = self.root.to_string_lossy();
        let ours = json!({ "root": root, "synced": synced, "me": me, "running": running });
        let result = json!({ "sessionId": chat, "configOptions": options, "modes": modes(options), "_meta": to_meta(&ours) });
        self.editor.reply(&request, Ok(result)).await;
        if let Some(update) = self.stock.as_mut().map(|stock| stock.commands(None)) {
            self.update(update).await;
        }
    }

    async fn finished(&mut self, finished: &Finished) {
        if self.pending.running.take_if(|turn| *turn == finished.turn).is_some() {
            self.withdraw_questions().await;
        }
        let Some(id) = self.pending.prompts.remove(&finished.turn) else { return };
        let ended = json!({ "stopReason": finished.stop_reason() });
        self.editor.reply(&id, finished.failure.clone().map_or(Ok(ended), Err)).await;
    }

    async fn ask(&mut self, permission: &Permission) {
        let mut params = json!(permission.request);
        self.paths.map_update(&mut params["toolCall"]);
        self.pending.questions.insert(permission.id.clone());
        let id = self.question_id(&permission.id);
        self.editor.send(rpc::request(&id, methods::REQUEST_PERMISSION, &params)).await;
    }

    async fn withdraw(&mut self, question: &str) {
        if self.pending.questions.remove(question) {
            let params = json!({ "requestId": self.question_id(question) });
            self.editor.send(rpc::notification("$/cancel_request", &params)).await;
        }
    }

    async fn withdraw_questions(&mut self) {
        for question in self.pending.questions.clone() {
            self.withdraw(&question).await;
        }
    }

    /// A response names no chat, so the id must.
    fn question_id(&self, question: &str) -> String {
        format!("{}/{question}", self.chat_id())
    }

    fn chat_id(&self) -> &str {
        self.id.as_ref().map_or("", ChatId::as_str)
    }

    async fn update(&self, update: impl Serialize) {
        self.editor.send(methods::update(self.chat_id(), &update)).await;
    }
}

/// Such an update has no path to map.
fn is_text_chunk(update: &RawValue) -> bool {
    #[derive(Deserialize)]
    #[serde(rename_all = "camelCase")]
    struct Chunk<'a> {
        session_update: &'a str,
        #[serde(borrow)]
        content: Content<'a>,
    }
    #[derive(Deserialize)]
    struct Content<'a> {
        r#type: &'a str,
    }
    serde_json::from_str::<Chunk>(update.get())
        .is_ok_and(|it| it.session_update.ends_with("_chunk") && it.content.r#type == "text")
}

/// For editors that know modes but not options.
fn modes(options: &[acp::SessionConfigOption]) -> Value {
    let current = options.iter().map(|option| json!(option)).find(|option| option["id"] == "mode");
    let describe =
        |mode: Mode| json!({ "id": mode, "name": mode, "description": mode.description() });
    current.map_or(Value::Null, |option| json!({ "currentModeId": option["currentValue"], "availableModes": Mode::ALL.map(describe) }))
}

fn with_reasons(event: &ChatEvent) -> Value {
    let mut value = json!(event);
    if let ChatEvent::Skipped { files } | ChatEvent::Withheld { files } = event {
        let describe = |Skipped { path, reason }: &Skipped| json!({ "path": path, "reason": reason, "reasonText": reason.to_string() });
        value["files"] = files.iter().map(describe).collect();
    }
    value
}
