//! Opens an agent's own chat: a new one, an earlier one, or one that goes on from a bookmark.

use std::fs::File;
use std::io::Read;

use remote_llm_protocol::methods::{Fork, InChat, Open, Request};
use remote_llm_protocol::{ChatId, Failure};
use remote_llm_storage::atomic::{self, Flush};
use remote_llm_storage::blocking;
use serde_json::Value;

use crate::agent::refused;
use crate::bookmark::history_file;
use crate::mcp::McpEndpoint;
use crate::profile::Setup;
use crate::{Agent, Bookmark, Launch};

/// Which chat of its own an agent is to open.
#[derive(Clone, Debug, Default, PartialEq)]
pub enum OwnChat {
    #[default]
    New,
    /// By the agent's own id.
    Existing(String),
    /// A new one, which goes on from this place in an earlier one.
    From(Bookmark),
}

impl Agent {
    pub(crate) async fn open_chat(
        &mut self,
        chat: OwnChat,
        launch: &Launch,
        setup: &Setup,
    ) -> Result<(), Failure> {
        let params = Open {
            session_id: None,
            cwd: launch.sandbox.project_path().to_owned(),
            mcp_servers: self.mcp.iter().map(McpEndpoint::acp_server).collect(),
            meta: Some(setup.meta.clone()),
        };
        let resumed = match &chat {
            OwnChat::Existing(chat) => self.resume(chat, params.clone()).await?,
            OwnChat::From(bookmark) => self.open_at(bookmark, launch, params.clone()).await?,
            OwnChat::New => false,
        };
        if !resumed {
            let result = self.call(Request::New(params)).await?.map_err(refused("open a chat"))?;
            self.take_chat(&result)?;
        }
        self.context_lost = !resumed && chat != OwnChat::New;
        for (id, value) in &setup.options {
            self.set_option(id, value.as_str()).await?;
        }
        // Last, since the levels depend on the model.
        self.set_effort(launch.effort.as_deref()).await
    }

    /// Ends a chat that has had no prompt, before the `next` is opened.
    pub(crate) async fn close_chat(&mut self, next: &OwnChat) -> Result<(), Failure> {
        let session_id = std::mem::take(&mut self.chat);
        if session_id.is_empty() {
            return Ok(());
        }
        let is_next = matches!(next, OwnChat::Existing(chat) if *chat == session_id);
        let close = Request::Close(InChat { session_id, meta: None });
        match is_next {
            true => self.call(close).await?.map(drop).map_err(refused("close a chat")),
            false => self.link.send(close.frame(&"close")).await,
        }
    }

    async fn resume(&mut self, chat: &str, mut params: Open) -> Result<bool, Failure> {
        params.session_id = Some(chat.to_owned());
        let request = if self.capabilities["sessionCapabilities"]["resume"].is_object() {
            Request::Resume(params)
        } else if self.capabilities["loadSession"] == true {
            Request::Load(params)
        } else {
            return Ok(false);
        };
        // Agents have no common error for a chat that they do not know.
        let Ok(result) = self.call(request).await? else { return Ok(false) };
        self.chat = chat.to_owned();
        self.take_options(&result);
        Ok(true)
    }

    /// From the answer to a request for a new chat.
    fn take_chat(&mut self, result: &Value) -> Result<(), Failure> {
        let chat = result["sessionId"].as_str().filter(|chat| (1..=1024).contains(&chat.len()));
        self.chat = chat.ok_or_else(|| Failure::other("the agent's chat has no id"))?.into();
        self.take_options(result);
        Ok(())
    }

    /// Opens a new chat that has all that came before the bookmark. False if the agent cannot.
    async fn open_at(
        &mut self,
        bookmark: &Bookmark,
        launch: &Launch,
        mut open: Open,
    ) -> Result<bool, Failure> {
        match bookmark.clone() {
            Bookmark::Cursor { chat, cursor } => {
                open.session_id = Some(chat);
                match self.call(Request::Fork(Fork { open, cursor_id: Some(cursor) })).await? {
                    Ok(result) => self.take_chat(&result).map(|()| true),
                    Err(_) => Ok(false),
                }
            }
            Bookmark::History { name, bytes } => {
                let (directory, chat) = (launch.state_directory.clone(), ChatId::random());
                let path = history_file(&directory, &chat);
                let copy = move || {
                    let Ok(kept) = File::open(directory.join(name)) else { return Ok(false) };
                    let mut start = Vec::new();
                    kept.take(bytes).read_to_end(&mut start)?;
                    atomic::replace(&path, &[&start], Flush::Yes).map(|()| true)
                };
                Ok(blocking("copy the chat's history", copy).await?
                    && self.resume(chat.as_str(), open).await?)
            }
        }
    }
}
