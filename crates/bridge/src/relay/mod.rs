//! One open chat: the editor's commands go to it, and its events come back as ACP frames.

mod local;
mod prompts;
mod questions;

use std::collections::{HashMap, VecDeque};
use std::path::PathBuf;
use std::sync::Arc;

use remote_llm_client::{Chat, ChatEvent, ChatEvents, Http, Opened, Project, Setup, Timeline};
use remote_llm_protocol::conversation::Steering;
use remote_llm_protocol::extension::{self, Event, to_meta};
use remote_llm_protocol::files::Skipped;
use remote_llm_protocol::{
    ChatId, Failure, FailureKind, Mode, SessionId, TurnId, acp, methods, rpc,
};
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;
use serde_json::{Value, json};
use tokio::sync::{Notify, mpsc};

use self::questions::Asked;
use crate::command::{ChatCommand, Inboxes};
use crate::greeting::Abilities;
use crate::paths::PathMap;
use crate::personal::Listed;
use crate::stdio::EditorOutput;
use crate::stock::{self, StockUpdates};

pub struct ChatRelay {
    pub setup: Setup,
    pub http: Http,
    pub project: Project,
    pub personal: Listed,
    /// The project's root as the editor spells it.
    pub root: PathBuf,
    pub paths: PathMap,
    pub editor: EditorOutput,
    pub inboxes: Inboxes,
    pub chat: Chat,
    /// Known from the start for an earlier chat, whose replay comes before it is open.
    pub id: Option<ChatId>,
    /// Known once the chat is open. It may change before the first turn.
    pub session: Option<SessionId>,
    pub abilities: Abilities,
    /// Only for an editor that does not know our events.
    pub stock: Option<StockUpdates>,
    pub pending: Pending,
}

/// What has begun and not ended.
#[derive(Default)]
pub struct Pending {
    /// The request that opens the chat and the way to reach us, until it is open.
    opening: Option<(Value, mpsc::UnboundedSender<ChatCommand>)>,
    /// What came before that, and would reach no editor that does not know the chat yet.
    early: Vec<ChatEvent>,
    running: Option<TurnId>,
    /// The editor's requests that wait for their answers.
    prompts: HashMap<TurnId, Value>,
    messages: HashMap<TurnId, Value>,
    option_changes: VecDeque<Value>,
    /// Without an id, the bridge itself has asked for the closing.
    closings: Vec<Option<Value>>,
    /// Our requests that the editor shows.
    questions: HashMap<String, Asked>,
    /// The user's words that the log repeats now came from this editor.
    has_shown_words: bool,
    cancelled: Arc<Notify>,
}

impl Pending {
    fn is_idle(&self) -> bool {
        self.prompts.is_empty() && self.messages.is_empty() && self.running.is_none()
    }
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
            if !is_wanted || self.pending.is_idle() && !self.pending.closings.is_empty() {
                self.chat.close();
            }
        }
        self.withdraw(|_| true).await;
        commands.close();
        while let Some(command) = commands.recv().await {
            self.carry_out(command).await;
        }
        let unanswered = self
            .pending
            .prompts
            .into_values()
            .chain(self.pending.messages.into_values())
            .chain(self.pending.option_changes);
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
            ChatCommand::Call { id, call } => {
                self.editor.reply_later(&id, call.run(self.chat.clone(), self.timeline()));
            }
            ChatCommand::Cancel => {
                self.pending.cancelled.notify_waiters();
                self.chat.cancel();
            }
            ChatCommand::Steer { id, steer } => {
                if let Err(failure) = self.steer(&id, steer).await {
                    self.editor.reply(&id, Err(failure)).await;
                }
            }
            ChatCommand::StopTask(task) => self.chat.stop_task(&task),
            ChatCommand::Answer { request, outcome } => self.answered(&request, outcome).await,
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

    async fn pass_on(&mut self, mut event: ChatEvent) {
        if let ChatEvent::Log(Event::TaskUpdate { update, .. }) = &mut event {
            self.paths.map_update(update);
        }
        match &event {
            // Most of a long chat is such chunks, which need not be taken apart.
            ChatEvent::Update(update) if self.stock.is_none() && is_text_chunk(&update.raw) => {
                return self.update(&update.raw).await;
            }
            ChatEvent::Update(update) => return self.pass_on_update(json!(update.raw)).await,
            ChatEvent::Permission(permission) => return self.ask_permission(permission).await,
            ChatEvent::Local(local) => return self.pass_on_local(local).await,
            ChatEvent::Question(question) => return self.ask_question(question).await,
            ChatEvent::OptionSet { options, failure } => {
                let result = failure.clone().map_or(Ok(json!({ "configOptions": options })), Err);
                if let Some(id) = self.pending.option_changes.pop_front() {
                    self.editor.reply(&id, result).await;
                }
                return;
            }
            ChatEvent::Log(Event::PermissionSettled { request, .. }) => {
                return self.withdraw(|asked| asked.at_the_gateway() == Some(request)).await;
            }
            ChatEvent::Log(Event::TurnStarted { turn, .. }) => {
                self.pending.running = Some(turn.clone())
            }
            ChatEvent::Log(Event::TurnEnded(_)) => self.withdraw_turns_questions().await,
            ChatEvent::Opened(opened) => self.opened(opened).await,
            ChatEvent::Port(_) if self.pending.opening.is_some() => {
                return self.pending.early.push(event);
            }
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
        match event {
            ChatEvent::Log(Event::TurnStarted { turn, .. }) => {
                self.taken(&turn, json!({ "outcome": "startedNewTurn" })).await;
            }
            ChatEvent::Log(Event::Steered { message }) => {
                self.taken(&message, json!(Steering::Injected)).await;
            }
            ChatEvent::Opened(_) => {
                for event in std::mem::take(&mut self.pending.early) {
                    Box::pin(self.pass_on(event)).await;
                }
            }
            ChatEvent::Finished(finished) => self.finished(&finished).await,
            _ => {}
        }
    }

    async fn pass_on_update(&mut self, mut update: Value) {
        self.paths.map_update(&mut update);
        self.show(update).await;
    }

    async fn show(&mut self, update: Value) {
        let Some(stock) = &mut self.stock else { return self.update(update).await };
        let updates = match update["sessionUpdate"].as_str() {
            Some("user_message_chunk") if self.pending.has_shown_words => return,
            Some("available_commands_update") => vec![stock.commands(Some(&update))],
            // The approval of a plan changes the mode, and some editors know no options.
            Some("config_option_update") => {
                let mode = current_mode(&update["configOptions"]).map(
                    |mode| json!({ "sessionUpdate": "current_mode_update", "currentModeId": mode }),
                );
                [update].into_iter().chain(mode).collect()
            }
            _ => stock.outputs.convert(update, &self.paths),
        };
        for update in updates {
            self.update(update).await;
        }
    }

    async fn opened(&mut self, opened: &Opened) {
        let Opened { session, chat, synced, me, options, running, .. } = opened;
        (self.id, self.session) = (Some(chat.clone()), Some(session.clone()));
        let Some((request, commands)) = self.pending.opening.take() else { return };
        self.pending.running.clone_from(running);
        self.inboxes.register(chat.clone(), commands);
        let root = self.root.to_string_lossy();
        let ours = json!({ "root": root, "synced": synced, "me": me, "running": running });
        let result = json!({ "sessionId": chat, "configOptions": options, "modes": modes(options), "_meta": to_meta(&ours) });
        self.editor.reply(&request, Ok(result)).await;
        if let Some(update) = self.stock.as_mut().map(|stock| stock.commands(None)) {
            self.update(update).await;
            if Listed::is_due(&self.setup).await.unwrap_or(false) {
                let text = "Agents can use your own instructions and skills; /personal lists them";
                self.update(stock::remark(text)).await;
            }
        }
    }

    fn timeline(&self) -> Timeline {
        let open = self.session.clone().zip(self.id.clone());
        let (session, chat) = open.expect("commands reach only an open chat");
        Timeline::new(self.http.clone(), self.project.clone(), session, chat)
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
    let describe =
        |mode: Mode| json!({ "id": mode, "name": mode, "description": mode.description() });
    let modes = |mode| json!({ "currentModeId": mode, "availableModes": Mode::ALL.map(describe) });
    current_mode(&json!(options)).map_or(Value::Null, modes)
}

fn current_mode(options: &Value) -> Option<Value> {
    let option = options.as_array()?.iter().find(|option| option["id"] == "mode")?;
    Some(option["currentValue"].clone())
}

fn with_reasons(event: &ChatEvent) -> Value {
    let mut value = json!(event);
    if let ChatEvent::Skipped { files } | ChatEvent::Withheld { files } = event {
        let describe = |Skipped { path, reason }: &Skipped| json!({ "path": path, "reason": reason, "reasonText": reason.to_string() });
        value["files"] = files.iter().map(describe).collect();
    }
    value
}
