//! The methods that a client may call. Anything that is not named here is refused.

use std::collections::HashMap;
use std::sync::Arc;

use remote_llm_protocol::extension::{self, Confirm, Hello, Welcome};
use remote_llm_protocol::rpc::{self, Frame, RpcError};
use remote_llm_protocol::{ChatId, Failure, FailureKind, PROJECT_ROOT, acp, density};
use serde::Deserialize;
use serde_json::value::RawValue;
use serde_json::{Value, json};
use tokio::sync::mpsc;
use tokio::task::JoinSet;

use super::outbox::Outgoing;
use crate::Gateway;
use crate::chat::{Chat, StoredChat, stored_chats};
use crate::models::Menu;
use crate::passes::Pass;
use crate::session::Session;
use crate::turn::Stop;

pub struct Connection {
    pub gateway: Gateway,
    pub session: Arc<Session>,
    pub pass: Arc<Pass>,
    pub outbox: mpsc::Sender<Outgoing>,
    /// Each waits for a turn, then answers its prompt.
    pub replies: JoinSet<()>,
    /// The client knows our extension.
    pub extended: bool,
    /// A chat that failed to open is kept as that failure, for the prompt in the same flight.
    pub chats: HashMap<ChatId, Result<Arc<Chat>, Failure>>,
}

/// The fields that we read from any request. A client's `cwd` and `mcpServers` are not among them.
#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct Parameters {
    pub session_id: Option<String>,
    pub prompt: Vec<acp::ContentBlock>,
    mode_id: Value,
    config_id: String,
    value: Value,
    #[serde(rename = "_meta")]
    pub meta: Option<acp::Meta>,
}

impl Connection {
    pub fn new(
        gateway: Gateway,
        session: Arc<Session>,
        pass: Arc<Pass>,
        outbox: mpsc::Sender<Outgoing>,
    ) -> Self {
        let (replies, chats) = (JoinSet::new(), HashMap::new());
        Self { gateway, session, pass, outbox, replies, extended: false, chats }
    }

    pub async fn handle(&mut self, text: &str) {
        let frame = match (Frame::parse(text), density::check(text)) {
            (Ok(Frame::Request { id, .. }), Err(failure)) => Err((id, failure.into())),
            (_, Err(failure)) => Err((Value::Null, failure.into())),
            (frame, Ok(())) => frame.map_err(|error| (Value::Null, error)),
        };
        let (id, error) = match frame {
            Ok(Frame::Request { id, method, params }) => {
                match self.call(&id, &method, params).await {
                    Ok(()) => return,
                    Err(failure) => (id, self.gateway.workspaces.conceal(failure).into()),
                }
            }
            Ok(Frame::Notification { method, params }) => {
                if method == "session/cancel" {
                    let _ = rpc::decode(params).and_then(|parameters| self.cancel(&parameters));
                }
                return;
            }
            Ok(Frame::Response { id, result }) => return self.answer(&id, result.ok()),
            Err(refusal) => refusal,
        };
        self.send(Outgoing::Frame(rpc::error_response(&id, &error))).await;
    }

    pub fn chat(&self, parameters: &Parameters) -> Result<Arc<Chat>, Failure> {
        let known = self.chats.get(&chat_id(parameters)?).cloned();
        known.unwrap_or_else(|| Err(no_such_chat().hint("open it first, with session/load")))
    }

    pub async fn send(&self, outgoing: Outgoing) {
        let _ = self.outbox.send(outgoing).await;
    }

    async fn call(&mut self, id: &Value, method: &str, params: &RawValue) -> Result<(), Failure> {
        let parameters =
            || rpc::decode::<Option<Parameters>>(params).map(Option::unwrap_or_default);
        let result = match method {
            "initialize" => self.initialize(&parameters()?).await?,
            "session/new" | "session/load" | "session/resume" => {
                return self.open(id, method, &parameters()?).await;
            }
            "session/prompt" => return self.prompt(id, parameters()?, params.get().len()).await,
            "session/set_mode" => {
                let parameters = parameters()?;
                self.configure(&parameters, "mode", &parameters.mode_id).await?;
                json!({})
            }
            "session/set_config_option" => {
                let parameters = parameters()?;
                let options = self.configure(&parameters, &parameters.config_id, &parameters.value);
                json!({"configOptions": options.await?})
            }
            "session/list" => self.list().await?,
            "session/close" => self.close(&chat_id(&parameters()?)?).await,
            "session/delete" => self.delete(&chat_id(&parameters()?)?).await?,
            extension::CONFIRM => {
                let Confirm { confirmed } = rpc::decode(params)?;
                json!(self.gateway.confirm(&self.session, &confirmed).await?)
            }
            _ => {
                let refusal = rpc::error_response(id, &RpcError::unknown_method(method));
                self.send(Outgoing::Frame(refusal)).await;
                return Ok(());
            }
        };
        self.send(Outgoing::Frame(rpc::response(id, &result))).await;
        Ok(())
    }

    async fn initialize(&mut self, parameters: &Parameters) -> Result<Value, Failure> {
        let mut result = json!({
            "protocolVersion": 1,
            "agentInfo": {"name": "remote-llm", "version": env!("CARGO_PKG_VERSION")},
            "agentCapabilities": {
                "loadSession": true,
                "promptCapabilities": {"image": true, "embeddedContext": true},
                "sessionCapabilities": {"list": {}, "resume": {}, "close": {}, "delete": {}},
            },
            "authMethods": [],
        });
        if let Some(hello) = extension::from_meta::<Hello>(parameters.meta.as_ref())? {
            self.extended = true;
            self.session.greet(&hello).await?;
            let (gateway, user) = (&self.gateway, &self.session.user);
            let (me, offering) =
                tokio::try_join!(gateway.store.me(user), gateway.offering(user, &hello.project))?;
            result["_meta"] = extension::to_meta(&Welcome { me, offering }).into();
        }
        Ok(result)
    }

    async fn configure(
        &self,
        parameters: &Parameters,
        option: &str,
        value: &Value,
    ) -> Result<Vec<Value>, Failure> {
        let (chat, menu) = (self.chat(parameters)?, self.menu().await?);
        chat.record.lock().set_option(&menu, option, value)?;
        chat.save().await?;
        Ok(chat.record.lock().options(&menu))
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
        self.session.queue.stop(|turn| turn.chat.id == *chat, &Stop::Cancelled);
        self.chats.remove(chat);
        self.send(Outgoing::Unfollow(chat.clone())).await;
        json!({})
    }

    async fn delete(&mut self, chat: &ChatId) -> Result<Value, Failure> {
        let own = usize::from(matches!(self.chats.get(chat), Some(Ok(_))));
        self.session.await_audience(chat, own).await?;
        let result = self.close(chat).await;
        self.session.discard_chat(chat).await.map(|()| result)
    }

    /// A client may answer a question of any chat that it follows.
    fn answer(&self, id: &Value, result: Option<&RawValue>) {
        let response = result.and_then(|it| rpc::decode::<acp::RequestPermissionResponse>(it).ok());
        if let Some((id, response)) = id.as_str().zip(response) {
            for chat in self.chats.values().flatten() {
                chat.questions.answer(id, &response.outcome);
            }
        }
    }

    pub async fn menu(&self) -> Result<Menu, Failure> {
        Menu::read(&self.gateway, &self.session.user).await
    }
}

pub fn chat_id(parameters: &Parameters) -> Result<ChatId, Failure> {
    let id =
        parameters.session_id.as_ref().ok_or_else(|| Failure::invalid("sessionId is missing"))?;
    id.parse().map_err(|_| no_such_chat())
}

pub fn no_such_chat() -> Failure {
    Failure::new(FailureKind::NotFound, "there is no such chat in this session")
}
