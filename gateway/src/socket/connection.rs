//! The methods that a client may call. Anything that is not named here is refused.

use std::collections::HashMap;
use std::sync::Arc;

use remote_llm_protocol::extension::{self, Hello, Welcome};
use remote_llm_protocol::methods::{self, ClientMessage, Initialize, Request, SetOption};
use remote_llm_protocol::rpc::{self, Frame};
use remote_llm_protocol::{ChatId, Failure, FailureKind, PROJECT_ROOT, density};
use remote_llm_turns::session::Selection;
use serde_json::{Value, json};
use tokio::sync::mpsc;
use tokio::task::JoinSet;

use super::opening::Opening;
use super::outbox::Outgoing;
use crate::chat::{ChatHandle, StoredChat, stored_chats};
use crate::models::{ModelCatalog, Models};
use crate::revocation::Revocation;
use crate::session::{Session, Sessions};

pub struct Connection {
    pub sessions: Arc<Sessions>,
    pub models: Arc<Models>,
    pub session: Arc<Session>,
    pub revocation: Revocation,
    pub outbox: mpsc::Sender<Outgoing>,
    /// Each waits for a turn, then answers its prompt.
    pub replies: JoinSet<()>,
    /// The client knows our extension.
    pub extended: bool,
    pub takes_forms: bool,
    /// A chat that failed to open is kept as that failure, for the prompt in the same flight.
    pub chats: HashMap<ChatId, Result<ChatHandle, Failure>>,
}

impl Connection {
    pub async fn handle(&mut self, text: &str) {
        let message = match (Frame::parse(text), density::check(text)) {
            (Ok(Frame::Request { id, .. }), Err(failure)) => Err((id, failure.into())),
            (_, Err(failure)) => Err((Value::Null, failure.into())),
            (frame, Ok(())) => frame.map(ClientMessage::from).map_err(|error| (Value::Null, error)),
        };
        let (id, error) = match message {
            Ok(ClientMessage::Request { id, request: Ok(request) }) => {
                match self.call(&id, request, text.len()).await {
                    Ok(()) => return,
                    Err(failure) => (id, self.sessions.workspaces.conceal(failure).into()),
                }
            }
            Ok(ClientMessage::Cancel(chat)) => return drop(self.cancel(&chat)),
            // A client may answer a question of any chat that it follows.
            Ok(ClientMessage::Answer { id, outcome: Ok(result) }) => {
                let chats = self.chats.values().flatten();
                return chats.for_each(|chat| chat.questions.answer(&id, &result));
            }
            Ok(ClientMessage::Answer { .. } | ClientMessage::Ignored) => return,
            Ok(ClientMessage::Request { id, request: Err(error) }) | Err((id, error)) => {
                (id, error)
            }
        };
        self.send(Outgoing::Frame(rpc::error_response(&id, &error))).await;
    }

    pub fn chat(&self, id: &str) -> Result<ChatHandle, Failure> {
        let known = self.chats.get(&chat_id(id)?).cloned();
        known.unwrap_or_else(|| Err(no_such_chat().hint("open it first, with session/load")))
    }

    pub async fn catalog(&self) -> Result<ModelCatalog, Failure> {
        self.models.read_catalog(&self.session.user).await
    }

    pub async fn send(&self, outgoing: Outgoing) {
        let _ = self.outbox.send(outgoing).await;
    }

    async fn call(&mut self, id: &Value, request: Request, bytes: usize) -> Result<(), Failure> {
        let result = match request {
            Request::Initialize(initialize) => self.initialize(&initialize).await?,
            Request::New(open) => return self.open(id, Opening::New, &open).await,
            Request::Load(open) => return self.open(id, Opening::Load, &open).await,
            Request::Resume(open) => return self.open(id, Opening::Resume, &open).await,
            Request::Prompt(prompt) => return self.prompt(id, prompt, bytes).await,
            Request::SetMode(mode) => self.configure(mode.into()).await.map(|_| json!({}))?,
            Request::SetOption(option) => json!({"configOptions": self.configure(option).await?}),
            Request::List(_) => self.list().await?,
            Request::Close(chat) => self.close(&chat_id(&chat.session_id)?).await,
            Request::Delete(chat) => self.delete(&chat_id(&chat.session_id)?).await?,
            Request::Confirm(confirm) => json!(self.session.confirm(&confirm.confirmed).await?),
            Request::Steer(steer) => return self.steer(id, steer),
            Request::StopTask(stop) => self.stop_task(stop)?,
            Request::SetModel(_) | Request::Fork(_) => {
                self.send(Outgoing::Frame(rpc::error_response(id, &request.unsupported()))).await;
                return Ok(());
            }
        };
        self.send(Outgoing::Frame(rpc::response(id, &result))).await;
        Ok(())
    }

    async fn initialize(&mut self, initialize: &Initialize) -> Result<Value, Failure> {
        let mut result = methods::initialized();
        self.takes_forms = initialize.takes_forms();
        if let Some(hello) = extension::from_meta::<Hello>(initialize.meta.as_ref())? {
            (self.extended, self.takes_forms) = (true, true);
            let (sessions, user) = (&self.sessions, &self.session.user);
            let offering = async {
                let Some(project) = &hello.project else { return Ok(Vec::new()) };
                self.session.greet(&hello).await?;
                sessions.offering(user, project).await
            };
            let (me, offering) = tokio::try_join!(sessions.store.me(user), offering)?;
            result["_meta"] = extension::to_meta(&Welcome { me, offering }).into();
        }
        Ok(result)
    }

    async fn configure(&self, option: SetOption) -> Result<Vec<Value>, Failure> {
        let (chat, catalog) = (self.chat(&option.session_id)?, self.catalog().await?);
        chat.record.lock().set_option(&catalog, &option.config_id, &option.value)?;
        chat.save().await?;
        // Or a chat that was made read-only could come back in `auto`.
        self.session.saver.save_chat(&self.session.id, &chat.id).await?;
        Ok(chat.record.lock().options(&catalog))
    }

    async fn list(&self) -> Result<Value, Failure> {
        let chats = stored_chats(&self.session.storage, &self.session.key).await?;
        let describe = |chat: StoredChat| {
            let title = chat.record?.title;
            Some(
                json!({"sessionId": chat.id, "cwd": PROJECT_ROOT, "title": title, "updatedAt": chat.active_at}),
            )
        };
        Ok(json!({"sessions": chats.into_iter().filter_map(describe).collect::<Vec<_>>()}))
    }

    async fn close(&mut self, chat: &ChatId) -> Value {
        self.session.cancel(Selection::Chat(chat.clone()));
        self.chats.remove(chat);
        self.send(Outgoing::Unfollow(chat.clone())).await;
        json!({})
    }

    async fn delete(&mut self, chat: &ChatId) -> Result<Value, Failure> {
        let own = usize::from(matches!(self.chats.get(chat), Some(Ok(_))));
        self.session.chats.check_followers(chat, own).await?;
        let result = self.close(chat).await;
        self.session.chats.delete(chat).await?;
        self.session.save_to_objects().await.map(|()| result)
    }
}

pub fn chat_id(id: &str) -> Result<ChatId, Failure> {
    id.parse().map_err(|_| no_such_chat())
}

pub fn no_such_chat() -> Failure {
    Failure::new(FailureKind::NotFound, "there is no such chat in this session")
}
