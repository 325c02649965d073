//! Opens and lists chats, and passes the editor's frames to the one that they name.

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use parking_lot::Mutex;
use remote_llm_client::{Chat, ChatEvents, ChatOptions, Project, Target};
use remote_llm_protocol::extension::{from_meta, to_meta};
use remote_llm_protocol::http::ChatInfo;
use remote_llm_protocol::{ChatId, Failure, FailureKind, Mode, Model, acp, rpc};
use serde::Deserialize;
use serde_json::value::RawValue;
use serde_json::{Value, json};
use tokio::sync::mpsc;

use super::editor::Editor;
use super::order::Order;
use super::paths::{self, Paths};
use super::relay::Relay;
use crate::setup::{self, Setup};

#[derive(Clone)]
pub struct Chats {
    pub setup: Setup,
    pub editor: Editor,
    /// The editor knows our extension.
    pub extended: bool,
    open: Arc<Mutex<HashMap<ChatId, mpsc::UnboundedSender<Order>>>>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Opening {
    New,
    Load,
    Resume,
}

#[derive(Deserialize)]
pub struct Place {
    pub cwd: PathBuf,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Open {
    cwd: PathBuf,
    session_id: Option<ChatId>,
    #[serde(rename = "_meta")]
    meta: Option<acp::Meta>,
}

#[derive(Default, Deserialize)]
struct Wishes {
    model: Option<Model>,
    mode: Option<Mode>,
    effort: Option<String>,
    review: Option<bool>,
    sync: Option<bool>,
}

impl Chats {
    pub fn new(setup: Setup, editor: Editor) -> Self {
        Self { setup, editor, extended: false, open: Arc::default() }
    }

    /// Opens a chat, answers the request, and relays the chat until it closes.
    pub async fn serve(self, id: Value, opening: Opening, params: Box<RawValue>) {
        match self.start(opening, &params).await {
            Ok((relay, events)) => relay.run(id, events).await,
            Err(failure) => self.editor.reply(&id, Err(failure)).await,
        }
    }

    pub fn register(&self, chat: ChatId, orders: mpsc::UnboundedSender<Order>) {
        let mut open = self.open.lock();
        open.retain(|_, orders| !orders.is_closed());
        open.insert(chat, orders);
    }

    pub fn order(
        &self,
        params: &RawValue,
        make: impl FnOnce(Value) -> Result<Order, Failure>,
    ) -> Result<(), Failure> {
        let params: Value = rpc::decode(params)?;
        let chat = params["sessionId"].as_str().unwrap_or_default().to_owned();
        self.send(&chat, make(params)?)
    }

    /// Takes the response to a permission request. An error in place of one allows nothing.
    pub fn answer(&self, id: &Value, result: Option<&RawValue>) {
        let Some((chat, request)) = id.as_str().and_then(|id| id.split_once('/')) else { return };
        let response =
            result.and_then(|raw| rpc::decode::<acp::RequestPermissionResponse>(raw).ok());
        let option = match response.map(|response| response.outcome) {
            Some(acp::RequestPermissionOutcome::Selected(selected)) => Some(selected.option_id),
            _ => None,
        };
        let _ = self.send(chat, Order::Answer { request: request.to_owned(), option });
    }

    /// A chat that the gateway does not have counts as deleted, as one without a turn is not stored.
    pub async fn delete(self, params: Box<RawValue>) -> Result<Value, Failure> {
        let request: acp::DeleteSessionRequest = rpc::decode(&params)?;
        let Ok(id) = request.session_id.to_string().parse() else { return Ok(json!({})) };
        self.leave(&id, false).await;
        let http = self.setup.http()?;
        if let Some(chat) = http.chats(None).await?.iter().find(|chat| chat.id == id) {
            http.delete_chat(chat).await?;
        }
        Ok(json!({}))
    }

    pub fn leave_all(&self) {
        self.open.lock().clear();
    }

    fn send(&self, chat: &str, order: Order) -> Result<(), Failure> {
        let orders =
            chat.parse().ok().and_then(|chat: ChatId| self.open.lock().get(&chat).cloned());
        orders.and_then(|orders| orders.send(order).ok()).ok_or_else(|| {
            Failure::new(FailureKind::NotFound, "that chat is not open")
                .hint("open it again from the history, or start a new one")
        })
    }

    async fn start(
        &self,
        opening: Opening,
        params: &RawValue,
    ) -> Result<(Relay, ChatEvents), Failure> {
        let Open { cwd, session_id, meta } = rpc::decode(params)?;
        let wishes: Wishes = from_meta(meta.as_ref())?.unwrap_or_default();
        let mut setup = self.setup.clone();
        setup.options.no_sync |= wishes.sync == Some(false);
        let (http, project) = (setup.http()?, locate(&setup, &cwd)?);
        let given = setup.chat_options();
        let (target, defaults) = match (opening, session_id) {
            (Opening::New, _) => (setup.new_chat(&project), given.clone()),
            (_, None) => return Err(Failure::invalid("the request has no sessionId")),
            (_, Some(chat)) => {
                let found = setup.earlier_chat(&http, &project, Some(&chat)).await?;
                self.leave(&found.id, true).await;
                // An earlier chat keeps its own settings.
                (setup::reopen(found, opening == Opening::Load), ChatOptions::default())
            }
        };
        let options = ChatOptions {
            model: wishes.model.or(defaults.model),
            mode: wishes.mode.or(defaults.mode),
            effort: wishes.effort.or(defaults.effort),
            review: wishes.review.unwrap_or(given.review),
            unattended: false,
            long_lived: true,
            give_up_after: None,
            ..given
        };
        let (id, is_synced) = match &target {
            Target::New(_) => (None, !setup.options.no_sync),
            Target::Existing { session, chat, .. } => {
                (Some(chat.clone()), project.is_copied_to(session))
            }
        };
        let root = paths::as_the_editor_spells(&project.root, &cwd);
        let roots = [&root, &project.root].map(|root| root.to_string_lossy());
        let paths =
            Paths::new(roots.iter().map(AsRef::as_ref).filter(|_| is_synced), cfg!(windows));
        let (chat, events) = Chat::open(http, project.clone(), target, options)?;
        Ok((Relay::new(self.clone(), chat, id, root, paths, project), events))
    }

    /// Waits until the chat has let go of its session, so that the next opening can take it.
    /// Without `detach`, its turn is cancelled and the changes come back first.
    async fn leave(&self, chat: &ChatId, detach: bool) {
        let orders = self.open.lock().remove(chat);
        if let Some(orders) = orders {
            let _ = orders.send(Order::Close { id: None, detach });
            orders.closed().await;
        }
    }
}

pub async fn list(setup: &Setup, params: &RawValue) -> Result<Value, Failure> {
    let request: Option<acp::ListSessionsRequest> = rpc::decode(params)?;
    let cwd = request.and_then(|request| request.cwd).map_or_else(std::env::current_dir, Ok);
    let cwd = cwd.map_err(|error| Failure::because("cannot find the current directory", &error))?;
    let chats = setup.http()?.chats(Some(&locate(setup, &cwd)?.key)).await?;
    let describe = |chat: ChatInfo| {
        let ours = json!({ "model": chat.model, "mode": chat.mode, "running": chat.running });
        json!({
            "sessionId": chat.id, "cwd": cwd.to_string_lossy(), "title": chat.title,
            "updatedAt": chat.active_at, "_meta": to_meta(&ours),
        })
    };
    Ok(json!({ "sessions": Value::from_iter(chats.into_iter().map(describe)) }))
}

pub fn locate(setup: &Setup, cwd: &Path) -> Result<Project, Failure> {
    if !cwd.is_absolute() {
        return Err(Failure::invalid(format!("cwd must be an absolute path, not {cwd:?}")));
    }
    Project::locate(&setup.state, cwd, setup.options.workspace.as_deref())
}
