//! Opens and deletes chats, and passes the editor's frames to the one that they name.

use remote_llm_client::{Chat, ChatEvents, ChatOptions, Setup, Target, reopen};
use remote_llm_protocol::extension::from_meta;
use remote_llm_protocol::methods::{Open, SetOption};
use remote_llm_protocol::{Failure, Mode, Model, acp, requests};
use serde::Deserialize;
use serde_json::{Value, json};

use crate::command::{ChatCommand, Inboxes};
use crate::greeting::Abilities;
use crate::paths::{self, PathMap};
use crate::personal::Listed;
use crate::project::locate;
use crate::relay::{ChatRelay, Pending};
use crate::stdio::EditorOutput;
use crate::stock::{StockUpdates, Wording};

#[derive(Clone)]
pub struct Chats {
    pub setup: Setup,
    wording: Wording,
    pub editor: EditorOutput,
    pub abilities: Abilities,
    pub inboxes: Inboxes,
    pub personal: Listed,
}

requests! {
    pub enum OpenRequest {
        New(Opening) = "session/new",
        Load(Opening) = "session/load",
        Resume(Opening) = "session/resume",
    }
}

/// Unlike a gateway, the bridge reads the servers: they run on the editor's own machine.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Opening {
    #[serde(default)]
    mcp_servers: Vec<acp::McpServer>,
    #[serde(flatten)]
    params: Open,
}

#[derive(Default, Deserialize)]
struct OpeningOptions {
    model: Option<Model>,
    mode: Option<Mode>,
    effort: Option<String>,
    review: Option<bool>,
    sync: Option<bool>,
}

impl Chats {
    pub fn new(setup: Setup, wording: Wording, editor: EditorOutput) -> Self {
        Self {
            setup,
            wording,
            editor,
            abilities: Abilities::default(),
            inboxes: Inboxes::default(),
            personal: Listed::default(),
        }
    }

    /// Opens a chat, answers the request, and relays the chat until it closes.
    pub async fn serve(self, id: Value, request: OpenRequest) {
        match self.start(request).await {
            Ok((relay, events)) => relay.run(id, events).await,
            Err(failure) => self.editor.reply(&id, Err(failure)).await,
        }
    }

    pub fn set_option(&self, id: &Value, request: SetOption) -> Result<(), Failure> {
        let Value::String(value) = request.value else {
            return Err(Failure::invalid("an option's value must be a string"));
        };
        let command = ChatCommand::SetOption { id: id.clone(), option: request.config_id, value };
        self.inboxes.send(&request.session_id, command)
    }

    /// A chat that the gateway does not have counts as deleted, as one without a turn is not stored.
    pub async fn delete(self, chat: String) -> Result<Value, Failure> {
        let Ok(id) = chat.parse() else { return Ok(json!({})) };
        self.inboxes.leave(&id, false).await;
        let http = self.setup.http()?;
        if let Some(chat) = http.chats(None).await?.iter().find(|chat| chat.id == id) {
            http.delete_chat(chat).await?;
        }
        Ok(json!({}))
    }

    async fn start(&self, request: OpenRequest) -> Result<(ChatRelay, ChatEvents), Failure> {
        let (Opening { mcp_servers, params }, with_history) = match request {
            OpenRequest::New(opening) => (opening, None),
            OpenRequest::Load(opening) => (opening, Some(true)),
            OpenRequest::Resume(opening) => (opening, Some(false)),
        };
        let asked: OpeningOptions = from_meta(params.meta.as_ref())?.unwrap_or_default();
        let mut setup = self.setup.clone();
        setup.options.no_sync |= asked.sync == Some(false);
        let (http, project) = (setup.http()?, locate(&setup, &params.cwd)?);
        let given = setup.attended_options();
        let (target, defaults) = match with_history {
            None => (setup.new_chat(&project), given.clone()),
            Some(with_history) => {
                let chat = params.chat()?.parse()?;
                let found = setup.earlier_chat(&http, &project, Some(&chat)).await?;
                self.inboxes.leave(&found.id, true).await;
                // An earlier chat keeps its own settings.
                (reopen(found, with_history), ChatOptions::default())
            }
        };
        let options = ChatOptions {
            model: asked.model.or(defaults.model),
            mode: asked.mode.or(defaults.mode),
            effort: asked.effort.or(defaults.effort),
            review: asked.review.unwrap_or(given.review),
            mcp_servers,
            no_forms: !self.abilities.forms,
            ..given
        };
        let was_used = match &target {
            Target::New(among) => among.ids().any(|it| project.has_uploaded_to(&it)),
            Target::Existing { session, .. } => project.has_uploaded_to(session),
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
            PathMap::new(roots.iter().map(AsRef::as_ref).filter(|_| is_synced), cfg!(windows));
        let (chat, events) = Chat::open(http.clone(), project.clone(), target, options)?;
        // A stock editor does not say when its user types, and may open a chat with its window.
        if !self.abilities.extension && was_used {
            chat.get_ready();
        }
        let relay = ChatRelay {
            setup,
            http,
            project,
            personal: self.personal.clone(),
            session: None,
            root,
            paths,
            editor: self.editor.clone(),
            inboxes: self.inboxes.clone(),
            chat,
            id,
            abilities: self.abilities,
            stock: (!self.abilities.extension)
                .then(|| StockUpdates::new(self.wording, self.abilities)),
            pending: Pending::default(),
        };
        Ok((relay, events))
    }
}
