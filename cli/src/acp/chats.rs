//! Opens and lists chats, and passes the editor's frames to the one that they name.

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use parking_lot::Mutex;
use remote_llm_client::{Chat, ChatEvents, ChatOptions, Project, Target};
use remote_llm_protocol::extension::{from_meta, to_meta};
use remote_llm_protocol::http::ChatInfo;
use remote_llm_protocol::methods::{Open, SetOption};
use remote_llm_protocol::{ChatId, Failure, FailureKind, Mode, Model};
use serde::Deserialize;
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
    pub async fn serve(self, id: Value, opening: Opening, params: Open) {
        match self.start(opening, params).await {
            Ok((relay, events)) => relay.run(id, events).await,
            Err(failure) => self.editor.reply(&id, Err(failure)).await,
        }
    }

    pub fn register(&self, chat: ChatId, orders: mpsc::UnboundedSender<Order>) {
        let mut open = self.open.lock();
        open.retain(|_, orders| !orders.is_closed());
        open.insert(chat, orders);
    }

    pub fn set_option(&self, id: &Value, request: SetOption) -> Result<(), Failure> {
        let Value::String(value) = request.value else {
            return Err(Failure::invalid("an option's value must be a string"));
        };
        let order = Order::SetOption { id: id.clone(), option: request.config_id, value };
        self.send(&request.session_id, order)
    }

    /// A chat that the gateway does not have counts as deleted, as one without a turn is not stored.
    pub async fn delete(self, chat: String) -> Result<Value, Failure> {
        let Ok(id) = chat.parse() else { return Ok(json!({})) };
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

    pub fn send(&self, chat: &str, order: Order) -> Result<(), Failure> {
        let orders =
            chat.parse().ok().and_then(|chat: ChatId| self.open.lock().get(&chat).cloned());
        orders.and_then(|orders| orders.send(order).ok()).ok_or_else(|| {
            Failure::new(FailureKind::NotFound, "that chat is not open")
                .hint("open it again from the history, or start a new one")
        })
    }

    async fn start(&self, opening: Opening, params: Open) -> Result<(Relay, ChatEvents), Failure> {
        let wishes: Wishes = from_meta(params.meta.as_ref())?.unwrap_or_default();
        let mut setup = self.setup.clone();
        setup.options.no_sync |= wishes.sync == Some(false);
        let (http, project) = (setup.http()?, locate(&setup, &params.cwd)?);
        let given = setup.chat_options();
        let (target, defaults) = match opening {
            Opening::New => (setup.new_chat(&project), given.clone()),
            Opening::Load | Opening::Resume => {
                let chat = params.chat()?.parse()?;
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
        let root = paths::as_the_editor_spells(&project.root, &params.cwd);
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

pub async fn list(setup: &Setup, cwd: Option<PathBuf>) -> Result<Value, Failure> {
    let cwd = cwd.map_or_else(std::env::current_dir, Ok);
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
