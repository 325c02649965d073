//! Rewind, fork and retry, through the bridge as an editor uses them.

mod agents;
mod files;
mod retry;

use remote_llm_tests::Project;
use serde_json::{Value, json};

use crate::bridge::editor::Editor;

/// An editor with one open chat.
struct Desk {
    editor: Editor,
    chat: String,
}

impl Desk {
    async fn new(project: &Project, model: &str) -> Self {
        let mut editor = Editor::extended(project).await;
        Self { chat: editor.new_chat(project.root(), model).await, editor }
    }

    /// Another editor, which has been sent the chat from its start.
    async fn load(project: &Project, chat: &str) -> Self {
        let mut editor = Editor::extended(project).await;
        editor.open("session/load", project.root(), Some(chat), json!({})).await.unwrap();
        Self { editor, chat: chat.to_owned() }
    }

    /// Ends this editor first, so that the next has its session.
    async fn reload(self, project: &Project, chat: &str) -> Self {
        self.editor.quit().await;
        Self::load(project, chat).await
    }

    /// Gives what the agent said.
    async fn prompt(&mut self, text: &str) -> String {
        self.editor.frames.clear();
        self.editor.prompt(&self.chat, text).await.unwrap();
        self.editor.text("agent_message_chunk")
    }

    async fn try_call(&mut self, method: &str, mut params: Value) -> Result<Value, Value> {
        params["sessionId"] = json!(self.chat);
        self.editor.request(&format!("_remote-llm/{method}"), params).await
    }

    async fn call(&mut self, method: &str, params: Value) -> Value {
        self.try_call(method, params).await.unwrap()
    }

    async fn prompts(&mut self) -> Vec<Value> {
        self.call("prompts", json!({})).await["prompts"].as_array().unwrap().clone()
    }

    async fn titles(&mut self) -> Vec<String> {
        self.prompts().await.iter().map(|it| it["title"].as_str().unwrap().to_owned()).collect()
    }

    /// The id of the prompt at this place, from 0.
    async fn turn(&mut self, place: usize) -> Value {
        self.prompts().await[place]["turn"].take()
    }

    async fn rewind(&mut self, place: usize, scope: &str) -> Value {
        let before = self.turn(place).await;
        self.call("rewind", json!({"before": before, "scope": scope})).await
    }

    /// Gives the new chat's id.
    async fn fork(&mut self, before: Value) -> String {
        self.call("fork", json!({ "before": before })).await["chat"].as_str().unwrap().to_owned()
    }

    async fn event(&mut self, kind: &str) -> Value {
        let frame = self.editor.wait_for(|frame| frame["params"]["event"]["kind"] == kind).await;
        frame["params"]["event"].clone()
    }
}
