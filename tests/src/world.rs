//! What most scenarios of the gateway start from.

use std::fs;
use std::path::PathBuf;

use remote_llm_protocol::extension::META_KEY;
use remote_llm_testkit::{Relay, eventually};
use serde_json::{Value, json};

use crate::{AcpClient, Project, Running, Server, ServerBuilder};

/// A server with the scripted agent, and one user whose client reaches it through a relay.
pub struct World {
    pub server: Server,
    pub relay: Relay,
    pub project: Project,
    pub user: String,
    pub token: String,
}

impl World {
    pub async fn start() -> Self {
        Self::with(Server::builder()).await
    }

    pub async fn with(server: ServerBuilder) -> Self {
        let server = server.scripted_agent().start().await;
        let relay = Relay::start(server.gateway).await;
        let (user, token) = server.create_user(json!({"name": "ann"})).await;
        let mut project = Project::new(&server, &token);
        project.through(&relay);
        project.write(".gitignore", "go\n");
        project.write("notes.txt", "mine\n");
        project.commit();
        Self { server, relay, project, user, token }
    }

    /// Starts one turn of the scripted agent.
    pub fn play(&self, steps: &[&str]) -> Running {
        self.project.spawn(&["--model", "scripted", "-p", &steps.join("\n")])
    }

    /// Lets every agent past its step `wait-for go`.
    pub fn go(&self) {
        for copy in self.server.copies() {
            fs::write(copy.join("go"), "").unwrap();
        }
    }

    /// The only session's.
    pub fn copy(&self) -> PathBuf {
        let [copy] = self.server.copies().try_into().unwrap();
        copy
    }

    pub async fn call(&self, method: &str, path: &str, body: Value) -> (u16, Value) {
        self.server.call(self.server.gateway, &self.token, method, path, body).await
    }

    pub async fn get(&self, path: &str) -> Value {
        let (status, body) = self.server.get(&self.token, path).await;
        assert_eq!(status, 200, "{body}");
        body
    }

    pub async fn items(&self, path: &str) -> Vec<Value> {
        self.get(path).await["items"].as_array().unwrap().clone()
    }

    pub async fn change_user(&self, fields: Value) {
        self.server.change_user(&self.user, fields).await;
    }

    pub async fn until_no_turn_runs(&self) {
        eventually("the turns to end", async || {
            self.items("/v1/chats").await.iter().all(|chat| chat["running"] == false).then_some(())
        })
        .await;
    }

    /// A stock client with a new chat.
    pub async fn chat(&self, session: &str, wishes: Value) -> (AcpClient, String) {
        let mut client = AcpClient::connect(&self.server, &self.token, session).await;
        client.initialize().await;
        let chat = client.new_chat(wishes).await;
        (client, chat)
    }

    /// A raw client with our extension, in the chat `talk` of the scripted agent.
    pub async fn join(&self, mode: &str, after: u64) -> AcpClient {
        let (server, relay) = (&self.server, self.relay.address());
        let mut client = AcpClient::connect_at(server, relay, &self.token, "raw").await.unwrap();
        let hello = json!({META_KEY: {"project": "raw", "label": "raw"}});
        client.request("initialize", json!({"protocolVersion": 1, "_meta": hello})).await.unwrap();
        let chat = json!({"chat": "talk", "model": "scripted", "mode": mode, "after": after});
        client.new_chat(chat).await;
        client
    }
}
